//! Making the checkouts, and seeing how they stand. Git runs confined here too, since a
//! repository's configuration can make it run anything.

use std::time::Duration;

use anyhow::{Context, ensure};
use futures::TryFutureExt;
use sprag_protocol::sandbox::{Access, Checkout, News, is_commit};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    process::ChildStdout,
};
use tokio_util::io::ReaderStream;

use super::{
    Harness,
    process::{Output, Process, last_words},
    volume::ORIGIN,
};
use crate::{
    confine,
    custodian::{BASE_REF, FRESH_HEADER},
};

/// Takes the branch, then the repositories' names.
const CLONE: &str = r#"
    branch=$1; shift
    for name; do
        git -c "$FRESH" clone --quiet --no-checkout "$ORIGIN$name" "$name"
        git -c "$FRESH" -C "$name" fetch --quiet origin "$BASE:$BASE"
        git -C "$name" checkout --quiet -B "$branch" "$BASE"
    done"#;

/// Takes the repositories' names. Waits for a line, then prints the first one's head and a word
/// for each kind of work.
const LOOK: &str = r#"
    read -r _
    first=$1; shift
    git -C "$first" rev-parse --verify HEAD
    changes=$(git -C "$first" status --porcelain --untracked-files=normal)
    [ -z "$changes" ] || echo dirty
    others=$(git -C "$first" rev-list -n 1 --all --not HEAD --remotes --tags "$BASE")
    for name in "$@" .worktrees/*; do
    [ -e "$name/.git" ] || continue
    case $name in .worktrees/*) known=$(git -C "$first" rev-parse HEAD) ;; *) known= ;; esac
    others=$others$(git -C "$name" status --porcelain && git -C "$name" rev-list -n 1 --all --not --remotes --tags "$BASE" $known)
    done
    [ -z "$others" ] || echo elsewhere"#;

/// Takes a repository's name, a commit, and a commit that the custodian has.
const PACK: &str = r#"
    cd "$1"
    git rev-list --objects --ignore-missing "$2" "^$BASE" "^$3" | git pack-objects --quiet --stdout"#;

const LOOK_WITHIN: Duration = Duration::from_secs(20);
const PACK_WITHIN: Duration = Duration::from_secs(600);

/// What one look at the checkouts leaves for the next.
pub(super) struct Looking {
    /// The last commit that the custodian took in.
    pub imported: Option<String>,
    /// The next look, confined already, since confining it takes longer than looking.
    pub waiting: Option<Process>,
}

impl Harness {
    /// Fills the volume if it is new. Returns what the run should be told, if anything.
    pub(super) async fn prepare(&self) -> Option<News> {
        let repos = self.volume.repos();
        if let Some(why) = confine::unconfinable().filter(|_| !self.volume.surroundings.unconfined)
        {
            return Some(News::Broken {
                reason: format!("its agents cannot be kept apart on this node: {why}"),
            });
        } else if self.orders.borrow().prepared {
            return (!repos.exists())
                .then(|| News::Lost { reason: "its checkouts are gone".into() });
        }
        let clone = async {
            let _ = tokio::fs::remove_dir_all(&repos).await;
            tokio::fs::create_dir_all(&repos).await?;
            let plan = &self.volume.plan;
            let arguments: Vec<_> =
                [&plan.branch].into_iter().chain(plan.repos.keys()).cloned().collect();
            finish(self.git(Access::Write, CLONE, &arguments)?, read).await
        };
        Some(match clone.await {
            Ok(_) => News::Prepared { base: None },
            Err(error) => News::Lost { reason: format!("cannot make the checkouts: {error:#}") },
        })
    }

    /// How the checkouts stand. A new head is handed to the custodian before it is named.
    pub(super) async fn look(
        &self,
        Looking { imported, waiting }: &mut Looking,
    ) -> anyhow::Result<Checkout> {
        let names: Vec<_> = self.volume.plan.repos.keys().cloned().collect();
        let Some(first) = names.first() else { return Ok(Checkout::default()) };
        let start = || self.git(Access::Read, LOOK, &names);
        let alive = waiting.take_if(|look| matches!(look.child.try_wait(), Ok(None)));
        let mut look = alive.map_or_else(start, Ok)?;
        // One that has ended says why when it is waited for.
        let _ = look.child.stdin.take().expect("it is piped").write_all(b"\n").await;
        let seen = finish(look, read);
        let seen = tokio::time::timeout(LOOK_WITHIN, seen).await.context("git took too long")??;
        *waiting = start().ok();
        let head = seen
            .lines()
            .next()
            .filter(|head| is_commit(head))
            .context("HEAD is not a commit")?
            .to_owned();
        if imported.as_ref() != Some(&head) {
            let arguments =
                [first.clone(), head.clone(), imported.clone().unwrap_or(BASE_REF.to_owned())];
            let send = |pack| {
                self.link
                    .import(&head, reqwest::Body::wrap_stream(ReaderStream::new(pack)))
                    .err_into()
            };
            let sent = finish(self.git(Access::Read, PACK, &arguments)?, send);
            tokio::time::timeout(PACK_WITHIN, sent).await.context("git took too long")??;
            *imported = Some(head.clone());
        }
        let says = |word| seen.lines().any(|line| line == word);
        Ok(Checkout {
            dirty: says("dirty"),
            elsewhere: says("elsewhere"),
            head: Some(head),
            diff: None,
        })
    }

    fn git(&self, access: Access, script: &str, arguments: &[String]) -> anyhow::Result<Process> {
        let mut cell = self.volume.git_cell(access)?;
        cell.set([
            ("BASE", BASE_REF),
            ("ORIGIN", ORIGIN),
            ("GIT_OPTIONAL_LOCKS", "0"),
            ("GIT_NO_REPLACE_OBJECTS", "1"),
        ]);
        cell.set([("FRESH", format!("http.extraHeader={FRESH_HEADER}: yes"))]);
        let argv: Vec<&str> = ["sh", "-ec", script, "sh"]
            .into_iter()
            .chain(arguments.iter().map(String::as_str))
            .collect();
        Process::start(&cell, &argv, Output::Piped)
    }
}

/// Gives what `consume` makes of a script's output, once the script has succeeded.
async fn finish<T, F: Future<Output = anyhow::Result<T>>>(
    mut process: Process,
    consume: impl FnOnce(ChildStdout) -> F,
) -> anyhow::Result<T> {
    let consumed = consume(process.child.stdout.take().expect("it is piped")).await?;
    let status = process.child.wait().await?;
    ensure!(status.success(), "{}", last_words(&process.end().await.1));
    Ok(consumed)
}

async fn read(output: ChildStdout) -> anyhow::Result<String> {
    let mut text = String::new();
    output.take(4096).read_to_string(&mut text).await?;
    Ok(text)
}
