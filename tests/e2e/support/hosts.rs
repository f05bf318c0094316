//! A git host and a package registry, each of which demands a credential.

use std::{
    io::Write,
    process::{Command, Stdio},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;
use wiremock::{Mock, MockServer, Request, ResponseTemplate, matchers};

use super::Lab;

pub const GIT_PASSWORD: &str = "the-git-hosts-password";
pub const REGISTRY_TOKEN: &str = "the-registrys-token";

/// Serves the repositories in the lab's home under `/git`, and the package `tool` under `/registry`.
pub async fn serve(lab: &Lab) -> MockServer {
    let (server, home) = (lab.server().await, lab.home.clone());
    let git = move |request: &Request| {
        let header = |name| request.headers.get(name).map_or("", |value| value.to_str().unwrap());
        let mut backend = Command::new("git")
            .arg("http-backend")
            .env("GIT_PROJECT_ROOT", &home)
            .envs([
                ("GIT_HTTP_EXPORT_ALL", "1"),
                ("REMOTE_USER", "test"),
                ("REQUEST_METHOD", request.method.as_str()),
            ])
            .envs([
                ("PATH_INFO", &request.url.path()[4..]),
                ("QUERY_STRING", request.url.query().unwrap_or_default()),
            ])
            .envs([
                ("CONTENT_TYPE", header("content-type")),
                ("HTTP_CONTENT_ENCODING", header("content-encoding")),
            ])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        backend.stdin.take().unwrap().write_all(&request.body).unwrap();
        let output = backend.wait_with_output().unwrap().stdout;
        let end = output.windows(4).position(|four| four == b"\r\n\r\n").unwrap();
        let head = |name| {
            str::from_utf8(&output[..end]).unwrap().lines().find_map(|line| line.strip_prefix(name))
        };
        ResponseTemplate::new(head("Status: ").map_or(200, |status| status[..3].parse().unwrap()))
            .set_body_raw(&output[end + 4..], head("Content-Type: ").unwrap_or("text/plain"))
    };
    let login =
        format!("Basic {}", BASE64_STANDARD.encode(format!("x-access-token:{GIT_PASSWORD}")));
    Mock::given(matchers::path_regex("^/git/"))
        .and(matchers::header("authorization", &*login))
        .respond_with(git)
        .mount(&server)
        .await;
    let index =
        json!({ "file": format!("{}/registry/tool.sh", server.uri()), "you": REGISTRY_TOKEN });
    let replies = [
        ("/registry/index", ResponseTemplate::new(200).set_body_json(index)),
        ("/registry/tool.sh", ResponseTemplate::new(200).set_body_string("#!/bin/sh\necho 42\n")),
        ("/admin", ResponseTemplate::new(200).set_body_string("the admin page")),
    ];
    for (path, reply) in replies {
        Mock::given(matchers::path(path))
            .and(matchers::bearer_token(REGISTRY_TOKEN))
            .respond_with(reply)
            .mount(&server)
            .await;
    }
    let challenge = ResponseTemplate::new(401).insert_header("www-authenticate", "Basic");
    Mock::given(matchers::any()).respond_with(challenge).with_priority(9).mount(&server).await;
    server
}
