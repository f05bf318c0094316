//! Running git in the custodian's own repositories.

use std::{ffi::OsStr, path::Path, process::Stdio, time::Duration};

use anyhow::Context;
use tokio::process::Command;

/// For anything that talks to a host.
const TIMEOUT: Duration = Duration::from_secs(20 * 60);

/// Git for talking to a repository's host: it has the user's configuration and credentials, and
/// never asks a question.
pub(super) fn outward<S: AsRef<OsStr>>(
    repository: Option<&Path>,
    arguments: impl IntoIterator<Item = S>,
) -> Command {
    let mut git = Command::new("git");
    // Set by git for its hooks, from which sprag may have been started.
    for name in
        ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_NAMESPACE"]
    {
        git.env_remove(name);
    }
    git.envs(repository.map(|path| ("GIT_DIR", path)))
        .envs([
            ("GIT_TERMINAL_PROMPT", "0"),
            ("GIT_ALLOW_PROTOCOL", "file:git:http:https:ssh"),
            ("GIT_NO_REPLACE_OBJECTS", "1"),
            ("LC_ALL", "C"),
        ])
        .args([
            "-c",
            "http.lowSpeedLimit=1",
            "-c",
            "http.lowSpeedTime=60",
            "-c",
            "gc.auto=0",
            "-c",
            "maintenance.auto=false",
        ])
        .args(arguments)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true);
    git
}

/// Git for reading what an agent made. No configuration can change what it prints.
pub(super) fn inward<S: AsRef<OsStr>>(
    repository: &Path,
    arguments: impl IntoIterator<Item = S>,
) -> Command {
    let mut git = outward(
        Some(repository),
        ["-c", "core.quotePath=false", "-c", "core.attributesFile=/dev/null"],
    );
    git.args(arguments).envs([("GIT_CONFIG_GLOBAL", "/dev/null"), ("GIT_CONFIG_NOSYSTEM", "1")]);
    git
}

pub(super) async fn attempt(mut git: Command) -> anyhow::Result<std::process::Output> {
    tokio::time::timeout(TIMEOUT, git.output())
        .await
        .context("git took too long")?
        .context("cannot run git")
}

/// What it printed, trimmed; or what it complained of.
pub(super) async fn run(git: Command) -> anyhow::Result<String> {
    checked(attempt(git).await?)
}

pub(super) fn checked(output: std::process::Output) -> anyhow::Result<String> {
    anyhow::ensure!(output.status.success(), "{}", complaint(&output.stderr));
    Ok(String::from_utf8_lossy(&output.stdout).trim_end().to_owned())
}

pub(super) fn complaint(stderr: &[u8]) -> String {
    String::from_utf8_lossy(stderr).trim().chars().take(2000).collect()
}
