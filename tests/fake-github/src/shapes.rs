//! GitHub's JSON for each thing, with every field that its description requires.

use serde_json::{Value, json};

use crate::{
    APP_ID, BOT, SLUG,
    auth::app_permissions,
    world::{CheckRun, Comment, Hub, Site},
};

/// When whatever the test did not make was made.
pub const LONG_AGO: &str = "2020-01-01T00:00:00Z";

/// The App that runs checks.
pub const CI: &str = "ci[bot]";

/// Adds the fields of one object to another.
pub fn with(mut object: Value, more: Value) -> Value {
    let Value::Object(more) = more else { panic!("{more} is not an object") };
    object.as_object_mut().expect("an object").extend(more);
    object
}

/// Gives each of these fields, named without its suffix, the same value.
pub fn fill(mut object: Value, names: &str, suffix: &str, value: impl Into<Value>) -> Value {
    let value = value.into();
    for name in names.split_whitespace() {
        object[format!("{name}{suffix}")] = value.clone();
    }
    object
}

pub fn node(id: u64, fields: Value) -> Value {
    with(json!({ "id": id, "node_id": format!("N_{id}") }), fields)
}

pub fn links(names: &str, url: &str) -> Value {
    fill(json!({}), names, "", json!({ "href": url }))
}

fn id_of(name: &str) -> u64 {
    name.bytes().fold(7, |id, byte| (id * 31 + u64::from(byte)) % 1_000_000_007)
}

impl Hub {
    pub fn user(&self, login: &str) -> Value {
        let url = format!("{}/users/{}", self.api(), login.trim_end_matches("[bot]"));
        let kind = if login.ends_with("[bot]") { "Bot" } else { "User" };
        let user = json!({
            "login": login, "type": kind, "site_admin": false, "gravatar_id": "", "url": url,
        });
        let urls = "avatar events followers following gists html organizations received_events \
            repos starred subscriptions";
        fill(node(id_of(login), user), urls, "_url", url)
    }

    pub fn app(&self, bot: &str) -> Value {
        let (id, slug) = if bot == BOT { (APP_ID, SLUG) } else { (id_of(bot), "ci") };
        let url = format!("{}/apps/{slug}", self.url);
        let app = json!({
            "slug": slug, "name": slug, "description": null, "owner": self.user("acme"),
            "permissions": app_permissions(), "events": [], "html_url": url, "external_url": url,
        });
        fill(node(id, app), "created updated", "_at", LONG_AGO)
    }

    fn via_app(&self, author: &str) -> Value {
        if author.ends_with("[bot]") { self.app(author) } else { Value::Null }
    }
}

impl Site<'_> {
    pub fn api(&self, path: &str) -> String {
        format!("{}/repos/{}{path}", self.hub.api(), self.repo.name)
    }

    pub fn page(&self, path: &str) -> String {
        format!("{}/{}{path}", self.hub.url, self.repo.name)
    }

    pub fn repo_json(&self) -> Value {
        let allows = |method: &str| self.repo.merge_methods.iter().any(|m| m == method);
        let repo = json!({
            "name": self.repo.short_name(), "full_name": self.repo.name,
            "owner": self.hub.user(self.repo.owner()), "default_branch": "main",
            "url": self.api(""), "html_url": self.page(""), "clone_url": self.page(".git"),
            "allow_merge_commit": allows("merge"), "allow_squash_merge": allows("squash"),
            "allow_rebase_merge": allows("rebase"),
        });
        let urls = "archive assignees blobs branches collaborators comments commits compare \
            contents contributors deployments downloads events forks git_commits git_refs git_tags \
            git hooks issue_comment issue_events issues keys labels languages merges milestones \
            notifications pulls releases ssh stargazers statuses subscribers subscription svn tags \
            teams trees";
        let counts = "forks forks_count network_count open_issues open_issues_count size \
            stargazers_count subscribers_count watchers watchers_count";
        let off = "archived disabled fork has_discussions has_downloads has_pages has_projects \
            has_wiki";
        let repo = fill(node(self.repo.id, repo), urls, "_url", self.api(""));
        let repo = fill(fill(repo, counts, "", 0), off, "", false);
        let repo = fill(repo, "description homepage language license mirror_url", "", ());
        fill(fill(repo, "private has_issues", "", true), "created updated pushed", "_at", LONG_AGO)
    }

    pub fn label_json(&self, name: &str) -> Value {
        let label = json!({
            "name": name, "url": self.api("/labels"), "description": "", "color": "ededed",
            "default": false, "archived_at": null, "archived_by": null,
        });
        node(id_of(name), label)
    }

    pub fn labels_json(&self, number: u64) -> Vec<Value> {
        self.repo.issues[&number].labels.iter().map(|name| self.label_json(name)).collect()
    }

    pub fn issue_json(&self, number: u64) -> Value {
        let issue = &self.repo.issues[&number];
        let url = self.api(&format!("/issues/{number}"));
        let kind = if issue.pull.is_some() { "pull" } else { "issues" };
        let mut json = json!({
            "number": number, "title": issue.title,
            "body": Some(&issue.body).filter(|body| !body.is_empty()),
            "state": if issue.open { "open" } else { "closed" }, "locked": false,
            "user": self.hub.user(&issue.author), "author_association": "NONE",
            "performed_via_github_app": self.hub.via_app(&issue.author),
            "labels": self.labels_json(number), "assignee": null, "milestone": null,
            "comments": self.repo.comments.iter().filter(|c| c.number == number).count(),
            "created_at": issue.created_at, "updated_at": issue.updated_at,
            "closed_at": (!issue.open).then_some(&issue.updated_at),
            "url": url, "html_url": self.page(&format!("/{kind}/{number}")),
            "repository_url": self.api(""),
        });
        if issue.pull.is_some() {
            json["pull_request"] = fill(json!({ "url": url }), "html diff patch", "_url", &*url);
        }
        fill(node(self.repo.id * 100_000 + number, json), "comments events labels", "_url", url)
    }

    pub fn pull_json(&self, number: u64) -> Value {
        let issue = &self.repo.issues[&number];
        let pull = self.repo.pull(number).expect("a pull request");
        let url = self.api(&format!("/pulls/{number}"));
        let end = |owner: &str, branch: &str, sha: &str, repo: Value| {
            let (label, user) = (format!("{owner}:{branch}"), self.hub.user(owner));
            json!({ "label": label, "ref": branch, "sha": sha, "user": user, "repo": repo })
        };
        let (mut owner, mut source) = (self.repo.owner(), self.repo_json());
        if pull.fork {
            owner = &issue.author;
            let name = format!("{owner}/{}", self.repo.short_name());
            let clone_url = format!("{}/{name}.git", self.hub.url);
            let fork = json!({ "full_name": name, "fork": true, "clone_url": clone_url });
            source = with(source, node(id_of(&name), fork));
        }
        let base = self.repo.git.resolve(&pull.base).unwrap_or_default();
        let mergeable = issue.open.then(|| self.repo.git.merged_tree(&base, &pull.sha).is_some());
        let state = match mergeable {
            None => "unknown",
            Some(false) => "dirty",
            Some(true) if self.repo.merges_blocked.is_some() => "blocked",
            Some(true) => "clean",
        };
        let related = "comments commits statuses html issue review_comments review_comment self";
        let json = json!({
            "url": url, "_links": links(related, &url), "draft": pull.draft,
            "head": end(owner, &pull.branch, &pull.sha, source),
            "base": end(self.repo.owner(), &pull.base, &base, self.repo_json()),
            "mergeable": mergeable, "mergeable_state": state, "maintainer_can_modify": false,
            "merged": pull.merged.is_some(), "merge_commit_sha": pull.merged,
            "merged_at": pull.merged.as_ref().map(|_| &issue.updated_at),
            "merged_by": null, "auto_merge": null,
        });
        let urls = "commits diff issue patch review_comment review_comments statuses";
        let json = fill(with(self.issue_json(number), json), urls, "_url", url);
        fill(json, "additions changed_files commits deletions review_comments", "", 0)
    }

    pub fn comment_json(&self, comment: &Comment) -> Value {
        let Comment { id, number, .. } = comment;
        let json = json!({
            "body": comment.body, "user": self.hub.user(&comment.author),
            "author_association": "NONE",
            "performed_via_github_app": self.hub.via_app(&comment.author),
            "created_at": comment.created_at, "updated_at": comment.updated_at,
            "url": self.api(&format!("/issues/comments/{id}")),
            "html_url": self.page(&format!("/issues/{number}#issuecomment-{id}")),
            "issue_url": self.api(&format!("/issues/{number}")),
        });
        node(*id, json)
    }

    pub fn run_json(&self, run: &CheckRun) -> Value {
        let (check, url) = (&run.check, self.api(&format!("/check-runs/{}", run.id)));
        let done = !check.conclusion.is_empty();
        let suite = self.suite_json(&run.sha);
        let json = json!({
            "name": check.name, "head_sha": run.sha, "external_id": null, "app": self.hub.app(CI),
            "status": if done { "completed" } else { "in_progress" },
            "conclusion": done.then_some(&check.conclusion),
            "started_at": run.at, "completed_at": done.then_some(&run.at),
            "output": {
                "title": check.title, "summary": check.summary, "text": check.text,
                "annotations_count": check.annotations.len(), "annotations_url": url,
            },
            "pull_requests": suite["pull_requests"], "check_suite": suite, "url": url,
        });
        fill(node(run.id, json), "html details", "_url", self.page(&format!("/runs/{}", run.id)))
    }

    /// Every commit has one suite, which is queued until it has a run.
    pub fn suite_json(&self, sha: &str) -> Value {
        let runs: Vec<_> = self.repo.checks.iter().filter(|run| run.sha == sha).collect();
        let ended = |run: &&CheckRun| !run.check.conclusion.is_empty();
        let fine =
            |run: &&CheckRun| ["success", "neutral", "skipped"].contains(&&*run.check.conclusion);
        let (status, conclusion) = match runs.iter().all(ended) {
            _ if runs.is_empty() => ("queued", None),
            false => ("in_progress", None),
            true => ("completed", Some(if runs.iter().all(fine) { "success" } else { "failure" })),
        };
        let repo =
            json!({ "id": self.repo.id, "name": self.repo.short_name(), "url": self.api("") });
        let pulls = self.repo.pulls().filter(|(i, pull)| i.open && !pull.fork && pull.sha == sha);
        let pulls = pulls.map(|(issue, pull)| {
            json!({
                "id": issue.number, "number": issue.number, "url": self.api("/pulls"),
                "head": { "ref": pull.branch, "sha": sha, "repo": repo },
                "base": { "ref": pull.base, "sha": sha, "repo": repo },
            })
        });
        let branch = self.repo.git.branches().into_iter().find(|(_, tip)| tip == sha);
        let json = json!({
            "head_sha": sha, "head_branch": branch.map(|(name, _)| name),
            "before": null, "after": sha, "status": status, "conclusion": conclusion,
            "app": self.hub.app(CI), "repository": self.repo_json(),
            "pull_requests": pulls.collect::<Vec<_>>(), "latest_check_runs_count": runs.len(),
            "created_at": LONG_AGO, "updated_at": runs.last().map_or(LONG_AGO, |run| &run.at),
            "head_commit": {
                "id": sha, "tree_id": sha, "message": "", "timestamp": LONG_AGO,
                "author": null, "committer": null,
            },
            "url": self.api("/check-suites"), "check_runs_url": self.api("/check-runs"),
        });
        node(id_of(sha), json)
    }
}
