//! What a test does as somebody other than the App.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use serde_json::json;

use crate::{
    Issue, MAINTAINER, Pull,
    git::Git,
    shapes::{CI, fill, links, node, with},
    world::{CheckRun, RepoState, Review, Site, World},
};

/// One repository. A login that ends in `[bot]` is an App's; any other is a person's. Nothing here
/// asks for permission, and each change queues the deliveries that GitHub would send.
#[derive(Clone)]
pub struct Repo {
    pub(crate) world: Arc<Mutex<World>>,
    name: String,
}

/// The result of a check run.
#[derive(Clone, Debug, Default)]
pub struct Check {
    /// Its name. A later run with this name replaces it.
    pub name: String,
    /// Such as `success` or `failure`.
    pub conclusion: String,
    /// Its output's title.
    pub title: String,
    /// Its output's summary.
    pub summary: String,
    /// Its output's text.
    pub text: String,
    /// Each a path, a line and a message.
    pub annotations: Vec<(String, u64, String)>,
}

impl Check {
    /// One that succeeded.
    pub fn passed(name: &str) -> Self {
        Self { name: name.into(), conclusion: "success".into(), ..Self::default() }
    }

    /// One that failed.
    pub fn failed(name: &str, summary: &str) -> Self {
        Self { conclusion: "failure".into(), summary: summary.into(), ..Self::passed(name) }
    }
}

impl Repo {
    pub(crate) fn create(shared: &Arc<Mutex<World>>, name: &str) -> Self {
        let World { hub, repos } = &mut *shared.lock();
        let sibling = repos.iter().find(|repo| name.split('/').next() == Some(repo.owner()));
        repos.push(RepoState {
            id: hub.id(),
            name: name.into(),
            installation: sibling.map_or_else(|| hub.id(), |repo| repo.installation),
            git: Git::init(hub.root.join(format!("{name}.git"))),
            roles: [(MAINTAINER.into(), "write".into())].into(),
            merge_methods: ["merge", "squash", "rebase"].map(Into::into).into(),
            merges_blocked: None,
            issues: BTreeMap::new(),
            comments: Vec::new(),
            reviews: Vec::new(),
            checks: Vec::new(),
            statuses: Vec::new(),
        });
        Self { world: shared.clone(), name: name.into() }
    }

    pub(crate) fn at<T>(&self, act: impl FnOnce(&mut Site) -> T) -> T {
        act(&mut self.world.lock().site(&self.name).expect("repositories are never removed"))
    }

    /// Gives someone the role `admin`, `maintain`, `write`, `triage`, `read` or `none`.
    pub fn set_role(&self, user: &str, role: &str) {
        self.at(|site| site.repo.roles.insert(user.into(), role.into()));
    }

    /// Allows only these of `merge`, `squash` and `rebase`.
    pub fn allow_merges(&self, methods: &[&str]) {
        self.at(|site| site.repo.merge_methods = methods.iter().map(|&m| m.into()).collect());
    }

    /// Refuses the App's merges with these words, as branch protection does; or no longer.
    pub fn block_merges(&self, reason: Option<&str>) {
        self.at(|site| site.repo.merges_blocked = reason.map(Into::into));
    }

    /// Opens an issue, and gives its number. An empty body is sent as null.
    pub fn open_issue(&self, user: &str, title: &str, body: &str) -> u64 {
        self.at(|site| site.open(user, title, body, None))
    }

    /// Opens a pull request from a branch into `main`, and gives its number.
    pub fn open_pull(&self, user: &str, branch: &str, title: &str) -> u64 {
        let sha = self.head(branch).expect("a branch with that name");
        self.at(|site| site.open(user, title, "", Some(into_main(branch, sha, false))))
    }

    /// Opens a pull request from `main` of the user's fork. Only `refs/pull/N/head` has its commit.
    pub fn open_fork_pull(&self, user: &str, title: &str, files: &[(&str, &str)]) -> u64 {
        self.at(|site| {
            let sha = site.repo.git.commit(Some("main"), user, files);
            site.open(user, title, "", Some(into_main("main", sha, true)))
        })
    }

    /// Adds a label.
    pub fn label(&self, user: &str, number: u64, name: &str) {
        self.at(|site| site.set_label(user, number, name, true));
    }

    /// Comments, and gives the comment's id.
    pub fn comment(&self, user: &str, number: u64, body: &str) -> u64 {
        self.at(|site| site.comment(user, number, body)["id"].as_u64().expect("an id"))
    }

    /// Edits a comment.
    pub fn edit_comment(&self, user: &str, id: u64, body: &str) {
        self.at(|site| site.edit_comment(user, id, body)).expect("a comment with that id");
    }

    /// Deletes a comment.
    pub fn delete_comment(&self, user: &str, id: u64) {
        self.at(|site| {
            let index = site.repo.comments.iter().position(|comment| comment.id == id);
            let index = index.expect("a comment with that id");
            site.announce_comment(index, "deleted", user);
            site.repo.comments.remove(index);
        });
    }

    /// Closes an issue, or a pull request without merging it.
    pub fn close(&self, user: &str, number: u64) {
        self.at(|site| site.close(user, number));
    }

    /// Merges a pull request, and gives the merge commit.
    pub fn merge(&self, user: &str, number: u64) -> String {
        self.at(|site| site.merge(user, number, "merge")).expect("a merge with no conflict")
    }

    /// Reviews a pull request's head, and gives the review's id. `state` is `approved`,
    /// `changes_requested` or `commented`. An inline comment is a path, a line and its words.
    pub fn review(
        &self,
        user: &str,
        number: u64,
        state: &str,
        body: &str,
        inline: &[(&str, u64, &str)],
    ) -> u64 {
        self.at(|site| {
            let (id, at) = (site.hub.id(), site.touch(number).updated_at.clone());
            let sha = site.repo.pull(number).expect("a pull request").sha.clone();
            let url = site.page(&format!("/pull/{number}#pullrequestreview-{id}"));
            let common = json!({
                "user": site.hub.user(user), "commit_id": sha, "author_association": "NONE",
                "html_url": url, "pull_request_url": url,
                "_links": links("self html pull_request", &url),
            });
            let review = json!({ "body": body, "state": state.to_uppercase(), "submitted_at": at });
            let review = node(id, with(review, common.clone()));
            let pull = site.pull_json(number);
            let sent = json!({ "state": state, "body": Some(body).filter(|b| !b.is_empty()) });
            let sent = with(review.clone(), sent);
            let payload = json!({ "action": "submitted", "review": sent, "pull_request": pull });
            site.emit("pull_request_review", user, payload);
            let inline = inline.iter().map(|&(path, line, body)| {
                let file = site.repo.git.file(&sha, path).unwrap_or_default();
                let code = file.lines().nth((line as usize).saturating_sub(1)).unwrap_or_default();
                let comment = json!({
                    "path": path, "line": line, "position": line, "original_position": line,
                    "body": body, "diff_hunk": format!("@@ -0,0 +{line} @@\n+{code}"), "url": url,
                    "original_commit_id": sha, "pull_request_review_id": id,
                    "created_at": at, "updated_at": at,
                });
                let comment = node(site.hub.id(), with(comment, common.clone()));
                let payload =
                    json!({ "action": "created", "comment": comment, "pull_request": pull });
                site.emit("pull_request_review_comment", user, payload);
                comment
            });
            let inline = inline.collect();
            site.repo.reviews.push(Review { number, json: review, inline });
            id
        })
    }

    /// Starts a check run on a commit.
    pub fn start_check(&self, sha: &str, name: &str) {
        self.finish_check(sha, Check { name: name.into(), ..Check::default() });
    }

    /// Finishes a check run, started or not, and the commit's suite if no other is running.
    pub fn finish_check(&self, sha: &str, check: Check) {
        self.at(|site| {
            let action = if check.conclusion.is_empty() { "created" } else { "completed" };
            site.repo.checks.retain(|run| run.sha != sha || run.check.name != check.name);
            let run = CheckRun { id: site.hub.id(), sha: sha.into(), check, at: site.hub.stamp() };
            site.repo.checks.push(run);
            let run = site.run_json(site.repo.checks.last().expect("just added"));
            // GitHub names whoever set a check off, who can be the App, as its sender.
            let pull = site.repo.pulls().find(|(_, pull)| pull.sha == sha);
            let sender = pull.map_or(CI, |(issue, _)| &issue.author).to_owned();
            let suite = run["check_suite"].clone();
            site.emit("check_run", &sender, json!({ "action": action, "check_run": run }));
            if suite["status"] == "completed" {
                site.emit(
                    "check_suite",
                    &sender,
                    json!({ "action": "completed", "check_suite": suite }),
                );
            }
        });
    }

    /// Sets a commit's status: `pending`, `success`, `failure` or `error`.
    pub fn set_status(&self, sha: &str, context: &str, state: &str, description: &str) {
        self.at(|site| {
            let status = json!({
                "sha": sha, "context": context, "state": state, "description": description,
                "url": site.api("/statuses"), "target_url": null, "avatar_url": null,
            });
            let status =
                fill(node(site.hub.id(), status), "created updated", "_at", site.hub.stamp());
            site.repo.statuses.retain(|old| old["sha"] != sha || old["context"] != context);
            site.repo.statuses.push(status.clone());
            let tips = site.repo.git.branches().into_iter().filter(|(_, tip)| tip == sha);
            let tips = tips.map(|(name, _)| json!({ "name": name, "commit": { "sha": sha } }));
            site.emit("status", CI, with(status, json!({ "branches": tips.collect::<Vec<_>>() })));
        });
    }

    /// Commits these paths and contents to a branch, made from `main` if new, and gives the commit.
    pub fn push_commit(&self, user: &str, branch: &str, files: &[(&str, &str)]) -> String {
        self.at(|site| {
            let before = site.repo.git.branches();
            let parent = before.get(branch).unwrap_or(&before["main"]);
            let sha = site.repo.git.commit(Some(parent), user, files);
            site.repo.git.set(&format!("refs/heads/{branch}"), &sha);
            site.pushed(user, &before);
            sha
        })
    }

    /// Where git finds it, given an installation token.
    pub fn clone_url(&self) -> String {
        self.at(|site| site.page(".git"))
    }

    /// The commit that a branch or other reference names.
    pub fn head(&self, reference: &str) -> Option<String> {
        self.at(|site| site.repo.git.resolve(reference))
    }

    /// A file's content on a branch or at a commit.
    pub fn file(&self, reference: &str, path: &str) -> Option<String> {
        self.at(|site| site.repo.git.file(reference, path))
    }

    /// An issue or a pull request as it is now.
    pub fn issue(&self, number: u64) -> Issue {
        self.at(|site| site.repo.issues.get(&number).cloned()).expect("an issue with that number")
    }

    /// Every pull request, open or not, oldest first.
    pub fn pulls(&self) -> Vec<Issue> {
        self.at(|site| site.repo.pulls().map(|(issue, _)| issue.clone()).collect())
    }
}

fn into_main(branch: &str, sha: String, fork: bool) -> Pull {
    Pull { branch: branch.into(), sha, base: "main".into(), draft: false, fork, merged: None }
}
