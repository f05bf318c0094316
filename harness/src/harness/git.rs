//! The `commit`, `worktree` and `sync` invocations. Each is safe to repeat.

use std::time::Duration;

use anyhow::Context;
use serde_json::{Value, json};
use sprag_protocol::{
    InvocationId,
    invocation::{Commit, Worktree},
    sandbox::{Access, News},
};
use tokio::io::AsyncWriteExt;
use tokio_util::sync::CancellationToken;

use super::{
    Harness,
    process::{Process, first_words},
};

const TIMEOUT: Duration = Duration::from_secs(20 * 60);

/// Takes the order's id, and reads the message. The reflog tells a repeat which commit it made.
const COMMIT: &str = r#"
git add --all
git diff --cached --quiet && ! git rev-parse --quiet --verify MERGE_HEAD >/dev/null ||
    GIT_REFLOG_ACTION="sprag $1" git commit --quiet --no-verify --file - >&2
git log --walk-reflogs --max-count=1 --format='%H %gs' | sed -n "s/ sprag $1:.*//p""#;

/// Takes its path, its name and what it starts from.
const WORKTREE: &str = r#"
[ -e "$1/.git" ] || git worktree add --quiet --force -B "sprag-worktree/$2" "$1" "$3" >&2"#;

/// Takes the branch. A merge that fails is undone, so the checkout is never left half merged.
const SYNC: &str = r#"
git fetch --quiet --prune origin
theirs=refs/remotes/origin/$1
if ! git rev-parse --quiet --verify "$theirs" >/dev/null || git merge-base --is-ancestor "$theirs" HEAD; then
    echo current
elif said=$(git merge --no-edit --no-verify -m "Merge what others pushed to $1" "$theirs" 2>&1); then
    echo merged
else
    git merge --abort 2>/dev/null || true
    printf 'conflict\n`git merge origin/%s` said:\n%s' "$1" "$said"
fi"#;

impl Harness {
    pub(super) async fn run_git(
        &self,
        order: InvocationId,
        stop: &CancellationToken,
        work: impl Future<Output = anyhow::Result<Value>>,
    ) -> Option<News> {
        let done = stop.run_until_cancelled(tokio::time::timeout(TIMEOUT, work)).await?;
        Some(match done.context("git took too long").flatten() {
            Ok(output) => News::Output { order, output },
            Err(error) => News::Error { order, reason: format!("{error:#}") },
        })
    }

    pub(super) async fn commit(
        &self,
        order: InvocationId,
        Commit { message, cwd }: Commit,
    ) -> anyhow::Result<Value> {
        let sha = self.script(cwd.as_deref(), COMMIT, &[&order.to_string()], message).await?;
        Ok(json!({ "sha": Some(sha).filter(|sha| !sha.is_empty()) }))
    }

    pub(super) async fn add_worktree(
        &self,
        Worktree { name, reference }: Worktree,
    ) -> anyhow::Result<Value> {
        let path = self.volume.worktrees().join(&name).display().to_string();
        let from = reference.as_deref().unwrap_or("HEAD");
        self.script(None, WORKTREE, &[&path, &name, from], String::new()).await?;
        Ok(json!({ "path": path }))
    }

    pub(super) async fn sync(&self) -> anyhow::Result<Value> {
        let said = self.script(None, SYNC, &[&self.volume.plan.branch], String::new()).await?;
        let (outcome, reason) = said
            .split_once('\n')
            .map_or((&*said, None), |(outcome, reason)| (outcome, Some(reason)));
        Ok(json!({ "outcome": outcome, "reason": reason }))
    }

    async fn script(
        &self,
        cwd: Option<&str>,
        script: &str,
        arguments: &[&str],
        input: String,
    ) -> anyhow::Result<String> {
        let mut cell = self.volume.cell("git", Access::Write, cwd, "sh")?;
        cell.policy.write.push(self.volume.repos());
        cell.set([("LC_ALL", "C")]);
        let mut process = Process::script(&cell, script, arguments)?;
        let mut to = process.child.stdin.take().expect("it is piped");
        tokio::spawn(async move { to.write_all(input.as_bytes()).await });
        process.finish(first_words).await
    }
}
