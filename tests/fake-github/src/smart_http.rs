//! Serves the repositories through `git http-backend`, to those with a token.

use wiremock::{Request, ResponseTemplate};

use crate::{BOT, git, world::World};

pub fn respond(world: &mut World, request: &Request) -> ResponseTemplate {
    let refuse = |status, why: &str| ResponseTemplate::new(status).set_body_string(why);
    let (path, query) = (request.url.path(), request.url.query().unwrap_or_default());
    let services = ["/info/refs", "/git-upload-pack", "/git-receive-pack"];
    let Some((repo, service)) = services.iter().find_map(|s| Some((path.strip_suffix(s)?, *s)))
    else {
        return refuse(404, "Not Found");
    };
    let Some(grant) = world.hub.grant(request) else {
        return refuse(401, "Invalid username or token.")
            .insert_header("www-authenticate", r#"Basic realm="GitHub""#);
    };
    let repo = repo.trim_start_matches('/').trim_end_matches(".git");
    let Some(mut site) = world.site(repo).filter(|site| site.repo.name == grant.repo) else {
        return refuse(404, "Repository not found.");
    };
    let pushing = service == "/git-receive-pack";
    let write = pushing || request.url.query_pairs().any(|(_, value)| value == "git-receive-pack");
    if !grant.allows("contents", write) {
        return refuse(403, "Write access to repository not granted.");
    }

    let before = pushing.then(|| site.repo.git.branches());
    let mut backend = git::command(&request.body);
    backend
        .arg("http-backend")
        .env("GIT_PROJECT_ROOT", &site.hub.root)
        .env("GIT_HTTP_EXPORT_ALL", "1")
        .env("REQUEST_METHOD", request.method.as_str())
        .env("PATH_INFO", format!("/{}.git{service}", site.repo.name))
        .env("QUERY_STRING", query)
        .env("CONTENT_LENGTH", request.body.len().to_string());
    for (header, variable) in [
        ("content-type", "CONTENT_TYPE"),
        ("content-encoding", "HTTP_CONTENT_ENCODING"),
        ("git-protocol", "HTTP_GIT_PROTOCOL"),
    ] {
        backend.envs(request.headers.get(header).and_then(|v| Some((variable, v.to_str().ok()?))));
    }
    let output = backend.output().expect("git runs");
    if let Some(before) = before {
        site.pushed(BOT, &before);
    }

    let Some(end) = output.stdout.windows(4).position(|bytes| bytes == b"\r\n\r\n") else {
        return refuse(500, &String::from_utf8_lossy(&output.stderr));
    };
    let head = String::from_utf8_lossy(&output.stdout[..end]);
    let header = |name| head.lines().find_map(|line| line.strip_prefix(name));
    let status = header("Status: ").and_then(|status| status.get(..3)?.parse().ok());
    ResponseTemplate::new(status.unwrap_or(200u16))
        .set_body_raw(&output.stdout[end + 4..], header("Content-Type: ").unwrap_or("text/plain"))
}
