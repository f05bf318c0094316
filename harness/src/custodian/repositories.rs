//! The custodian's bare repositories. An agent's commits enter only as checked objects, so no
//! hook, replace ref or setting of the agent's can affect a diff or a push.

use std::{
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, bail, ensure};
use axum::body::Body;
use futures::TryStreamExt;
use serde_json::{Value, json};
use sprag_protocol::{
    sandbox::{Orders, is_commit},
    workspace::{Plan, Repo},
};
use tokio::io::AsyncReadExt;
use tokio_util::io::StreamReader;

use super::{
    git::{self, inward, outward},
    login::Logins,
};

/// Where each repository's starting commit is, here and in its checkout.
pub(crate) const BASE_REF: &str = "refs/sprag/base";

/// As JSON, which is how it is sent and stored.
const LARGEST_DIFF: usize = 2 << 20;
const PUSH_TRIES: u32 = 3;

pub(super) struct Repositories {
    folder: PathBuf,
    pub logins: Logins,
    pub plan: Plan,
    /// The first repository's starting commit.
    pub base: Option<String>,
}

impl Repositories {
    /// Clones the workspace's repositories, unless it has been prepared before.
    pub async fn open(folder: &Path, logins: Logins, orders: &Orders) -> anyhow::Result<Self> {
        let mut opened =
            Self { folder: folder.to_owned(), logins, plan: orders.workspace.clone(), base: None };
        if orders.prepared {
            ensure!(folder.exists(), "its volume is gone");
        } else {
            let _ = tokio::fs::remove_dir_all(folder).await;
            tokio::fs::create_dir_all(folder).await?;
            for (index, (name, repo)) in opened.plan.repos.iter().enumerate() {
                let branch = (index == 0).then_some(opened.plan.branch.as_str());
                clone(&opened.path(name), &opened.logins, repo, branch)
                    .await
                    .with_context(|| format!("cannot clone {}", repo.url))?;
            }
        }
        if let Ok((first, _)) = opened.first() {
            opened.base =
                Some(git::run(inward(&first, ["rev-parse", "--verify", BASE_REF])).await?);
        }
        Ok(opened)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.join(format!("{name}.git"))
    }

    pub fn named(&self, name: &str) -> Option<(PathBuf, &Repo)> {
        self.plan.repos.get(name).map(|repo| (self.path(name), repo))
    }

    fn first(&self) -> anyhow::Result<(PathBuf, &Repo)> {
        self.plan
            .repos
            .keys()
            .next()
            .and_then(|name| self.named(name))
            .context("the workspace has no repository")
    }

    /// Takes in a commit of the first checkout, with everything that it reaches.
    pub async fn import(&self, commit: &str, pack: Body) -> anyhow::Result<()> {
        ensure!(is_commit(commit), "that is no commit's hash");
        let (path, _) = self.first()?;
        let mut index =
            inward(&path, ["index-pack", "--stdin", "--strict", "--max-input-size=2147483648"])
                .stdin(Stdio::piped())
                .spawn()?;
        let mut input = index.stdin.take().expect("it is piped");
        let mut pack = StreamReader::new(pack.into_data_stream().map_err(std::io::Error::other));
        let feed = async move { drop(tokio::io::copy(&mut pack, &mut input).await) };
        git::checked(tokio::join!(index.wait_with_output(), feed).0?)?;
        ensure!(
            git::run(inward(&path, ["cat-file", "-t", commit])).await? == "commit",
            "{commit} is not a commit"
        );
        git::run(inward(&path, ["rev-list", "--quiet", "--objects", commit, "--not", "--all"]))
            .await?;
        git::run(inward(&path, ["update-ref", &seen_ref(commit), commit])).await.map(drop)
    }

    /// The first repository, if `commit` is its base or was imported.
    async fn holding(&self, commit: &str) -> anyhow::Result<(PathBuf, &Repo)> {
        let (path, repo) = self.first()?;
        let imported = async || {
            is_commit(commit)
                && git::run(inward(&path, ["show-ref", "--verify", &seen_ref(commit)]))
                    .await
                    .is_ok()
        };
        ensure!(
            self.base.as_deref() == Some(commit) || imported().await,
            "the workspace was never at commit {commit}"
        );
        Ok((path, repo))
    }

    /// The commits since the base, a summary, and the patch. One that is too long says so first.
    pub async fn diff(&self, commit: &str) -> anyhow::Result<String> {
        let (path, _) = self.holding(commit).await?;
        let range = format!("{BASE_REF}..{commit}");
        let log = git::run(inward(
            &path,
            ["log", "--reverse", "--max-count=200", "--format=%h %<(200,trunc)%s", &range],
        ))
        .await?;
        let mut patch = inward(
            &path,
            ["diff", "--no-ext-diff", "--no-textconv", "--stat=100", "--patch", BASE_REF, commit],
        )
        .spawn()?;
        let mut bytes = Vec::new();
        patch
            .stdout
            .take()
            .expect("it is piped")
            .take(LARGEST_DIFF as u64 + 1)
            .read_to_end(&mut bytes)
            .await?;
        if bytes.len() <= LARGEST_DIFF {
            git::checked(patch.wait_with_output().await?)?;
        }
        let commits: Vec<_> = log.lines().map(str::trim_end).collect();
        let mut text = format!("{}\n\n{}", commits.join("\n"), String::from_utf8_lossy(&bytes));
        let whole = text.len();
        while json!(text).to_string().len() > LARGEST_DIFF {
            text.truncate(text.floor_char_boundary(text.len() * 9 / 10));
        }
        if text.len() < whole {
            let rest =
                format!("sprag attach RUN -- git --no-replace-objects diff {BASE_REF} {commit}");
            text = format!("THIS DIFF IS CUT SHORT. To read all of it, run: {rest}\n\n{text}");
        }
        Ok(text)
    }

    /// Pushes exactly `commit` to the branch, and never by force. Returns the invocation's output.
    pub async fn push(&self, commit: &str) -> anyhow::Result<Value> {
        let (path, repo) = self.holding(commit).await?;
        let refspec = format!("{commit}:refs/heads/{}", self.plan.branch);
        let mut tries = 0;
        loop {
            let flags = [
                "push",
                "--porcelain",
                "--no-verify",
                "--no-follow-tags",
                "--no-recurse-submodules",
                "--",
            ];
            let push = outward(Some(&path), flags.into_iter().chain([repo.url.as_str(), &refspec]));
            let output = git::attempt(self.logins.lend(push, &repo.url, true).await?).await?;
            let (printed, complaint) =
                (String::from_utf8_lossy(&output.stdout), git::complaint(&output.stderr));
            if output.status.success() {
                return Ok(json!({ "outcome": "pushed", "reason": null }));
            } else if let Some(line) = printed.lines().find(|line| line.starts_with('!')) {
                let remote =
                    complaint.lines().filter(|line| line.starts_with("remote:")).map(str::trim_end);
                let reason: Vec<_> = line.rsplit('\t').take(1).chain(remote).collect();
                return Ok(json!({ "outcome": "rejected", "reason": reason.join("\n") }));
            }
            tries += 1;
            if tries == PUSH_TRIES {
                bail!("cannot push to {}: {complaint}", repo.url);
            }
            tokio::time::sleep(Duration::from_secs(tries.into())).await;
        }
    }
}

fn seen_ref(commit: &str) -> String {
    format!("refs/sprag/seen/{commit}")
}

/// Starts from `branch` where that exists, else from the repository's `ref`, else from its HEAD.
async fn clone(
    path: &Path,
    logins: &Logins,
    repo: &Repo,
    branch: Option<&str>,
) -> anyhow::Result<()> {
    let mut clone = outward(None, ["clone", "--bare", "--quiet", "--template=", "--", &repo.url]);
    clone.arg(path);
    git::run(logins.lend(clone, &repo.url, false).await?).await?;
    let resolve = async |name: &str| {
        git::run(inward(
            path,
            ["rev-parse", "--verify", "--end-of-options", &format!("{name}^{{commit}}")],
        ))
        .await
        .ok()
    };
    let existing = match branch {
        Some(branch) => resolve(&format!("refs/heads/{branch}")).await,
        None => None,
    };
    let base = match (existing, &repo.reference) {
        (Some(base), _) => base,
        (None, None) => {
            resolve("HEAD").await.context("its default branch has no commit yet; make one first")?
        }
        (None, Some(name)) => match resolve(name).await {
            Some(base) => base,
            None => {
                let fetch = outward(Some(path), ["fetch", "--quiet", "--", &repo.url, name]);
                git::run(logins.lend(fetch, &repo.url, false).await?)
                    .await
                    .with_context(|| format!("it has no `{name}`"))?;
                resolve("FETCH_HEAD").await.with_context(|| format!("`{name}` is not a commit"))?
            }
        },
    };
    git::run(inward(path, ["update-ref", BASE_REF, &base])).await.map(drop)
}
