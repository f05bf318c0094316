//! The process that sees to it that nothing outlives the program that started it.

use std::{
    ffi::OsString, fs::Permissions, os::unix::fs::PermissionsExt, process::Command, time::Duration,
};

use rustix::process::{
    Pid, Signal, WaitOptions, WaitStatus, getpid, kill_process, kill_process_group, wait,
};
use sprag_protocol::sandbox::layout::remove_tree;
use tokio::signal::unix::{SignalKind, signal};

use super::{ENV_PREFIX, Policy, own_program, system};

/// How long a program has between being asked to end and being killed.
const GRACE: Duration = Duration::from_secs(2);

/// Runs `argv` confined by `policy`, which is JSON, with a temporary folder of its own.
///
/// Returns its exit code once it and all its descendants are gone. SIGTERM ends them. Where the
/// program died of a signal, so does this process.
pub async fn warden(policy: &str, argv: &[OsString]) -> anyhow::Result<u8> {
    let (mut told_to_end, mut child_ended) =
        (signal(SignalKind::terminate())?, signal(SignalKind::child())?);
    system::adopt_orphans()?;
    let mut policy: Policy = serde_json::from_str(policy)?;
    let temporary = temporary_folder(policy.temporary.as_deref())?;
    policy.write.push(temporary.path().to_owned());
    let mut confined = Command::new(own_program()?);
    confined.args(["confine", &serde_json::to_string(&policy)?, "--"]).args(argv);
    for name in policy.temporary_aliases.iter().map(String::as_str).chain(["TMPDIR"]) {
        confined.env(format!("{ENV_PREFIX}{name}"), temporary.path());
    }
    let program = Pid::from_child(&confined.spawn()?);

    let mut ended = async || loop {
        if let (Some(status), _) = reap(program) {
            return status;
        }
        child_ended.recv().await;
    };
    let mut status = tokio::select! {
        status = ended() => Some(status),
        _ = told_to_end.recv() => None,
    };
    if status.is_none() {
        let _ = kill_process_group(program, Signal::TERM)
            .or_else(|_| kill_process(program, Signal::TERM));
        status = tokio::time::timeout(GRACE, ended()).await.ok();
    }
    let _ = kill_process_group(program, Signal::KILL);
    // Killing a child makes its own children this process's, so this reaches them all.
    while let (_, true) = reap(program) {
        for child in system::children() {
            let _ = kill_process(child, Signal::KILL);
        }
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    let _ = remove_tree(&temporary.keep());
    match status.and_then(WaitStatus::exit_status) {
        Some(code) => Ok(code as u8),
        None => Ok(kill_process(getpid(), Signal::KILL).map(|()| 1)?),
    }
}

fn temporary_folder(name: Option<&str>) -> std::io::Result<tempfile::TempDir> {
    let mut folder = tempfile::Builder::new();
    folder.prefix("sprag-").permissions(Permissions::from_mode(0o700));
    if let Some(name) = name {
        let _ = remove_tree(&std::env::temp_dir().join(format!("sprag-{name}")));
        folder.rand_bytes(0).suffix(name);
    }
    folder.tempdir()
}

/// Collects every child that has ended. Returns the status of `program` if it was among them, and
/// whether any child is left.
fn reap(program: Pid) -> (Option<WaitStatus>, bool) {
    let mut found = None;
    loop {
        match wait(WaitOptions::NOHANG) {
            Ok(Some((pid, status))) if pid == program => found = Some(status),
            Ok(Some(_)) => {}
            Ok(None) => return (found, true),
            Err(_) => return (found, false),
        }
    }
}
