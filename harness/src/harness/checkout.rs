//! Making the checkouts, and seeing how they stand. Git runs confined here too, since a
//! repository's configuration can make it run anything.

use std::time::Duration;

use anyhow::Context;
use futures::TryFutureExt;
use sprag_protocol::sandbox::{Access, Checkout, News, is_commit};
use tokio::io::AsyncWriteExt;
use tokio_util::io::ReaderStream;

use super::{
    Harness,
    process::{Process, first_words},
    spares::Kind,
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

/// Takes the repositories' names. Waits for a line, then prints a word for each kind of work, and
/// the first one's head. Its two halves run at once.
const LOOK: &str = r##"
    read -r _
    first=$1; shift
    {
        others=$(git -C "$first" rev-list -n 1 --all --not HEAD --remotes --tags "$BASE")
        for name in "$@" .worktrees/*; do
            [ -e "$name/.git" ] || continue
            case $name in .worktrees/*) known=$(git -C "$first" rev-parse HEAD) ;; *) known= ;; esac
            others=$others$(git -C "$name" status --porcelain --untracked-files=normal &&
                git -C "$name" rev-list -n 1 --all --not --remotes --tags "$BASE" $known)
        done
        [ -z "$others" ] || echo elsewhere
    } &
    state=$(git -C "$first" status --porcelain=v2 --branch --no-ahead-behind --untracked-files=normal)
    wait $!
    case $state in *"
"[!#]*) echo dirty ;; esac
    printf '%.200s\n' "$state""##;

/// Takes a repository's name, a commit, and a commit that the custodian has.
const PACK: &str = r#"
    cd "$1"
    git rev-list --objects --ignore-missing "$2" "^$BASE" "^$3" | git pack-objects --quiet --stdout"#;

const LOOK_WITHIN: Duration = Duration::from_secs(20);
const PACK_WITHIN: Duration = Duration::from_secs(600);

/// The last commit that the custodian took in.
pub(super) type Imported = Option<String>;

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
            let names = plan.repos.keys().map(String::as_str);
            let arguments: Vec<_> = [plan.branch.as_str()].into_iter().chain(names).collect();
            self.git(Access::Write, CLONE, &arguments)?.finish(first_words).await
        };
        Some(match clone.await {
            Ok(_) => News::Prepared { base: None },
            Err(error) => News::Lost { reason: format!("cannot make the checkouts: {error:#}") },
        })
    }

    /// How the checkouts stand. A new head is handed to the custodian before it is named.
    pub(super) async fn look(&self, imported: &mut Imported) -> anyhow::Result<Checkout> {
        let Some(first) = self.volume.plan.repos.keys().next() else {
            return Ok(Checkout::default());
        };
        let mut look = self.spare(Kind::Look)?;
        // One that has ended says why when it is waited for.
        let _ = look.child.stdin.take().expect("it is piped").write_all(b"\n").await;
        let seen = look.finish(first_words);
        let seen = tokio::time::timeout(LOOK_WITHIN, seen).await.context("git took too long")??;
        let head = seen
            .lines()
            .find_map(|line| line.strip_prefix("# branch.oid "))
            .filter(|head| is_commit(head))
            .context("HEAD is not a commit")?
            .to_owned();
        if imported.as_ref() != Some(&head) {
            let arguments = [first, &head, imported.as_deref().unwrap_or(BASE_REF)];
            let send = |pack| {
                self.link
                    .import(&head, reqwest::Body::wrap_stream(ReaderStream::new(pack)))
                    .err_into()
            };
            let sent = self.git(Access::Read, PACK, &arguments)?.finish(send);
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

    pub(super) fn start_look(&self) -> anyhow::Result<Process> {
        let names: Vec<_> = self.volume.plan.repos.keys().map(String::as_str).collect();
        self.git(Access::Read, LOOK, &names)
    }

    fn git(&self, access: Access, script: &str, arguments: &[&str]) -> anyhow::Result<Process> {
        let mut cell = self.volume.git_cell(access)?;
        cell.set([
            ("BASE", BASE_REF),
            ("ORIGIN", ORIGIN),
            ("GIT_OPTIONAL_LOCKS", "0"),
            ("GIT_NO_REPLACE_OBJECTS", "1"),
        ]);
        cell.set([("FRESH", format!("http.extraHeader={FRESH_HEADER}: yes"))]);
        Process::script(&cell, script, arguments)
    }
}
