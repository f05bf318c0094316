use std::{path::Path, process::Command, sync::Arc};

use fake_github::{APP_ID, BOT, REPO};
use sprag_github::{App, Error, Token, manifest};

use crate::{count, identity, start};

fn git(folder: &Path, args: &[&str]) -> bool {
    let mut git = Command::new("git");
    git.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).current_dir(folder);
    git.env("GIT_TERMINAL_PROMPT", "0").env("GIT_CONFIG_NOSYSTEM", "1");
    git.args(["-c", "user.name=Test", "-c", "user.email=test@example.com"]).args(args);
    git.output().unwrap().status.success()
}

fn signed_in(url: &str, token: &Token) -> String {
    url.replace("://", &format!("://x-access-token:{}@", token.secret))
}

#[tokio::test]
async fn either_form_of_key_signs_in_however_its_lines_were_stored() {
    let (github, _) = start().await;
    let pem = github.pem();
    for pem in [github.pkcs8_pem(), pem.replace('\n', "\\n"), pem.replace('\n', "\r\n"), pem] {
        let app = App::new(APP_ID, &pem, &github.api_url(), github.clock()).unwrap();
        assert_eq!(app.identity().await.unwrap(), identity());
    }
    let no_key = App::new(APP_ID, "a key", &github.api_url(), github.clock());
    assert!(matches!(no_key, Err(Error::Invalid(_))));
}

#[tokio::test]
async fn a_jwt_for_another_app_or_time_is_refused() {
    let (github, _) = start().await;
    let then = github.clock()();
    let other = App::new(1, &github.pem(), &github.api_url(), github.clock()).unwrap();
    let slow = App::new(APP_ID, &github.pem(), &github.api_url(), Arc::new(move || then)).unwrap();
    github.advance(600);
    for app in [other, slow] {
        assert!(matches!(app.identity().await, Err(Error::Refused { status: 401, .. })));
    }
}

#[tokio::test]
async fn a_token_is_kept_until_shortly_before_it_expires() {
    let (github, app) = start().await;
    let first = app.git_token(REPO, false).await.unwrap();
    github.advance(45 * 60);
    assert_eq!(app.git_token(REPO, false).await.unwrap(), first);
    github.advance(10 * 60);
    assert_ne!(app.git_token(REPO, false).await.unwrap(), first);
    assert_eq!((count(&github, "/installation"), count(&github, "/access_tokens")), (1, 2));
    assert!(!format!("{first:?}").contains(&first.secret));
}

#[tokio::test]
async fn a_revoked_token_is_replaced() {
    let (github, app) = start().await;
    assert_eq!(app.may_write(REPO, "alice").await, Ok(true));
    github.revoke_tokens();
    assert_eq!(app.may_write(REPO, "alice").await, Ok(true));
}

#[tokio::test]
async fn a_git_token_reaches_one_repository_and_pushes_only_if_asked() {
    let (github, app) = start().await;
    let other = github.add_repo("acme/other");
    github.push_commit("alice", "topic", &[("a", "1")]);
    let number = github.open_pull("alice", "topic", "Topic");
    github.take_deliveries();
    let (read, write) = (app.git_token(REPO, false).await, app.git_token(REPO, true).await);
    let (read, write, url) = (read.unwrap(), write.unwrap(), github.clone_url());
    let folder = tempfile::tempdir().unwrap();
    let git = |args: &[&str]| git(folder.path(), args);

    assert!(!git(&["ls-remote", &url]));
    assert!(!git(&["ls-remote", &signed_in(&other.clone_url(), &write)]));
    assert!(git(&["clone", "--branch=topic", &signed_in(&url, &read), "."]));
    assert!(git(&["fetch", "origin", &format!("refs/pull/{number}/head")]));
    assert!(git(&["commit", "--allow-empty", "-m", "More"]));
    assert!(!git(&["push", "origin", "topic"]));
    assert!(git(&["push", &signed_in(&url, &write), "topic"]));

    let sent = github.take_deliveries();
    assert_eq!(
        sent.iter().map(|d| d.name()).collect::<Vec<_>>(),
        ["push", "pull_request.synchronize"]
    );
    assert_eq!(sent[1].payload["sender"]["login"], BOT);
    assert_eq!(github.head(&format!("refs/pull/{number}/head")), github.head("topic"));
}

#[tokio::test]
async fn only_those_who_can_push_may_write() {
    let (github, app) = start().await;
    for (role, may) in [("admin", true), ("maintain", true), ("triage", false), ("none", false)] {
        github.set_role("bob", role);
        assert_eq!(app.may_write(REPO, "bob").await, Ok(may), "{role}");
    }
    assert_eq!(app.may_write(REPO, "other[bot]").await, Ok(false));
    assert_eq!(app.may_write("acme/uninstalled", "alice").await, Ok(false));
    github.fail_requests(1);
    assert!(matches!(app.may_write(REPO, "alice").await, Err(Error::Passing(_))));
}

#[tokio::test]
async fn a_name_that_would_change_the_path_is_never_sent() {
    let (github, app) = start().await;
    for repo in ["acme", "acme/..", "acme/widgets/issues", "acme/widgets?x", "acme/a b"] {
        assert!(matches!(app.git_token(repo, false).await, Err(Error::Invalid(_))), "{repo}");
    }
    assert!(matches!(app.may_write(REPO, "..").await, Err(Error::Invalid(_))));
    assert!(github.requests().is_empty());
}

#[tokio::test]
async fn a_clone_url_names_a_repository_only_on_this_github() {
    let (github, local) = start().await;
    let on = |api| App::new(APP_ID, &github.pem(), api, github.clock());
    let (public, server) = (on("https://api.github.com"), on("https://git.example/api/v3/"));
    let (public, server) = (public.unwrap(), server.unwrap());
    for (app, url, ours) in [
        (&local, &*github.clone_url(), true),
        (&public, "https://github.com/acme/widgets", true),
        (&public, "https://GitHub.com/acme/widgets.git/", true),
        (&public, "git@github.com:acme/widgets.git", true),
        (&server, "https://git.example/acme/widgets.git", true),
        (&server, "https://github.com/acme/widgets.git", false),
        (&public, "http://github.com/acme/widgets", false),
        (&public, "https://github.com@git.example/acme/widgets", false),
        (&public, "https://github.com.example/acme/widgets", false),
        (&public, "https://github.com/acme/widgets/issues", false),
        (&public, "/acme/widgets", false),
    ] {
        assert_eq!(app.repo_of(url).as_deref(), ours.then_some(REPO), "{url}");
    }
    assert!(matches!(on("http://git.example/api/v3"), Err(Error::Invalid(_))));
}

#[tokio::test]
async fn the_manifest_flow_ends_in_an_app_that_works() {
    let (github, _) = start().await;
    let manifest = manifest::Manifest {
        name: "a \"quoted\" <name>".into(),
        homepage: "https://sprag.example".into(),
        webhook_url: "https://sprag.example/github".into(),
        redirect_url: "http://127.0.0.1/done".into(),
    };
    assert_eq!(manifest.json()["default_permissions"].get("workflows"), None);
    let form = manifest.form(&github.api_url(), Some("acme"), "a b").unwrap();
    let page = github.api_url().replace("/api/v3", "/organizations/acme/settings/apps/new");
    assert!(form.contains(&format!(r#"action="{page}?state=a%20b""#)), "{form}");
    assert!(!form.contains("<name>") && !form.contains("\"quoted"), "{form}");

    let code = github.manifest_code();
    let made = manifest::convert(&github.api_url(), &code).await.unwrap();
    let app = App::new(made.id, &made.pem, &github.api_url(), github.clock()).unwrap();
    assert_eq!(app.identity().await.unwrap().slug, Some(made.slug));
    let again = manifest::convert(&github.api_url(), &code).await;
    assert!(matches!(again, Err(Error::Refused { status: 404, .. })));
}
