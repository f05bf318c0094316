//! An agent's processes, which are told from all others by their home.

use std::{fs, path::Path};

use rustix::process::{Pid, Signal, kill_process};

use crate::support::eventually;

/// The processes whose home is this one of the test's own.
fn at_home(home: &Path) -> Vec<Pid> {
    let variable = format!("HOME={}", home.display());
    let lives_there = |process: fs::DirEntry| {
        let pid = Pid::from_raw(process.file_name().to_str()?.parse().ok()?)?;
        let env = fs::read(process.path().join("environ")).ok()?;
        env.split(|byte| *byte == 0).any(|one| one == variable.as_bytes()).then_some(pid)
    };
    fs::read_dir("/proc").unwrap().flatten().filter_map(lives_there).collect()
}

pub async fn vacated(home: &Path) {
    eventually("the agent's end", async || at_home(home).is_empty().then_some(())).await;
}

pub async fn kill_all_at_home(home: &Path) {
    let agent = at_home(home);
    assert!(!agent.is_empty());
    // Stopped first, so that none of them sees another end.
    for signal in [Signal::STOP, Signal::KILL] {
        agent.iter().for_each(|pid| _ = kill_process(*pid, signal));
    }
    vacated(home).await;
}
