//! `demo`: the shipped `task` workflow on a scratch repository, with a scripted agent.

use std::{
    fs,
    path::Path,
    process::{Command, ExitCode},
};

use anyhow::{Context, ensure};
use serde_json::{Value, json};
use sprag_client::Call;
use sprag_protocol::{
    Object,
    api::{self, LocalOptions, Status},
};

use crate::{
    deployment::Deployment,
    dev,
    follow::{self, Answerer},
    print, run, terminal,
    workflow::Source,
};

const FILES: [(&str, &str); 2] = [
    ("greet.sh", "echo \"Helo, $1!\"\n"),
    (
        "test.sh",
        "got=$(sh greet.sh Ada)\n[ \"$got\" = \"Hello, Ada!\" ] || { echo \"got: $got\"; exit 1; }\n",
    ),
];

pub async fn demo(yes: bool) -> anyhow::Result<ExitCode> {
    let scratch = tempfile::Builder::new().prefix("sprag-demo-").tempdir()?;
    let repository = scratch.path().join("greeter");
    make_repository(&repository)?;
    let data = dev::data::open(Some(scratch.path().join("data")))?;
    let server = dev::Server::start(&data, &Default::default(), Default::default(), None)
        .await?
        .context("the scratch folder is in use")?;
    tokio::spawn(server.serve());
    let deployment = Deployment::local(data);

    tell!("A scripted agent will mend a failing test in a scratch repository, in a real sandbox.");
    tell!("It cannot push. Its branch lands only when its commit is approved.\n");
    let runner = json!({ "command": ["sh", "-ec", include_str!("agent.sh")] });
    let params =
        json!({ "repos": repository, "runner": runner, "model": "none", "test": "sh test.sh" });
    let workflow =
        crate::workflow::push::store(&deployment, &Source::open("task")?.runnable(object(params))?)
            .await?;
    let input = object(json!({ "prompt": "Make the tests pass.", "branch": "fix-greeting" }));
    // The agent is sprag's own script, so it may run where nothing can be confined.
    let started = run::start(
        &deployment,
        workflow,
        input,
        LocalOptions { unconfined: true, ..Default::default() },
    )
    .await?;

    let answerer = match yes || !terminal::is_attended() {
        true => Answerer::Script(vec![
            ("approve", Object::new()),
            ("request_changes", object(json!({ "notes": "Say how to run it." }))),
        ]),
        false => Answerer::Terminal,
    };
    let id = started.id;
    let Some(ended) = follow::follow(&deployment, started, 0, answerer).await? else {
        let cancelled: api::Run =
            deployment.send(Call::post(format!("/v1/runs/{id}/cancel"), &json!({}))).await?;
        follow::tidied(&deployment, cancelled).await;
        return Ok(ExitCode::FAILURE);
    };
    ensure!(
        ended.status == Status::Done && ended.output["outcome"] == "approved",
        "the demo did not land its branch"
    );
    tell!(
        "\nThe branch has landed:\n{}",
        git(&repository, &["log", "--format=  %h %s%d", "fix-greeting"])?
    );
    tell!("To give a real agent a task, go to one of your repositories and run: sprag run task");
    print::json(&ended.output);
    Ok(ExitCode::SUCCESS)
}

fn object(value: Value) -> Object {
    value.as_object().cloned().unwrap_or_default()
}

fn make_repository(path: &Path) -> anyhow::Result<()> {
    fs::create_dir(path)?;
    for (name, text) in FILES {
        fs::write(path.join(name), text)?;
    }
    git(path, &["init", "--quiet", "--initial-branch=main"])?;
    git(path, &["add", "."])?;
    git(
        path,
        &[
            "-c",
            "user.name=sprag",
            "-c",
            "user.email=sprag@localhost",
            "commit",
            "--quiet",
            "-m",
            "Add a greeter",
        ],
    )
    .map(drop)
}

/// With none of the user's configuration, which might sign commits or run hooks.
fn git(folder: &Path, arguments: &[&str]) -> anyhow::Result<String> {
    let mut git = Command::new("git");
    git.args(arguments)
        .current_dir(folder)
        .env_clear()
        .envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    let output =
        git.env("GIT_CONFIG_NOSYSTEM", "1").output().context("cannot run git; is it installed?")?;
    ensure!(output.status.success(), "git failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
