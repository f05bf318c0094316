//! The changes that people and the App can both make, each with the deliveries that it causes.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::{
    Delivery, Issue, Pull,
    shapes::with,
    world::{Comment, Site},
};

impl Site<'_> {
    pub fn emit(&mut self, event: &str, sender: &str, payload: Value) {
        let common = json!({
            "repository": self.repo_json(),
            "sender": self.hub.user(sender),
            "installation": { "id": self.repo.installation },
        });
        let guid = format!("00000000-0000-4000-8000-{:012}", self.hub.id());
        self.hub.queue.push(Delivery::new(guid, event, with(payload, common)));
    }

    /// Changes an issue or a pull request, and moves its `updated_at`.
    pub fn touch(&mut self, number: u64) -> &mut Issue {
        let issue = self.repo.issues.get_mut(&number).expect("an issue with that number");
        issue.updated_at = self.hub.stamp();
        issue
    }

    pub fn announce(&mut self, number: u64, action: &str, sender: &str, more: Value) {
        let (event, item) = match self.repo.pull(number) {
            Some(_) => (
                "pull_request",
                json!({ "number": number, "pull_request": self.pull_json(number) }),
            ),
            None => ("issues", json!({ "issue": self.issue_json(number) })),
        };
        self.emit(event, sender, with(with(json!({ "action": action }), item), more));
    }

    pub fn open(&mut self, author: &str, title: &str, body: &str, pull: Option<Pull>) -> u64 {
        let number = self.repo.issues.len() as u64 + 1;
        if let Some(pull) = &pull {
            self.repo.git.set(&format!("refs/pull/{number}/head"), &pull.sha);
        }
        let at = self.hub.stamp();
        let issue = Issue {
            number,
            author: author.into(),
            title: title.into(),
            body: body.into(),
            labels: Vec::new(),
            open: true,
            pull,
            created_at: at.clone(),
            updated_at: at,
        };
        self.repo.issues.insert(number, issue);
        self.announce(number, "opened", author, json!({}));
        number
    }

    pub fn close(&mut self, user: &str, number: u64) {
        if self.repo.issues[&number].open {
            self.touch(number).open = false;
            self.announce(number, "closed", user, json!({}));
        }
    }

    /// Says whether anything changed.
    pub fn set_label(&mut self, user: &str, number: u64, name: &str, on: bool) -> bool {
        if self.repo.issues[&number].labels.iter().any(|label| label == name) == on {
            return false;
        }
        let labels = &mut self.touch(number).labels;
        labels.retain(|label| label != name);
        labels.extend(on.then(|| name.into()));
        let label = json!({ "label": self.label_json(name) });
        self.announce(number, if on { "labeled" } else { "unlabeled" }, user, label);
        true
    }

    pub fn comment(&mut self, author: &str, number: u64, body: &str) -> Value {
        let at = self.touch(number).updated_at.clone();
        self.repo.comments.push(Comment {
            id: self.hub.id(),
            number,
            author: author.into(),
            body: body.into(),
            created_at: at.clone(),
            updated_at: at,
            reactions: Vec::new(),
            read: false,
        });
        self.announce_comment(self.repo.comments.len() - 1, "created", author)
    }

    pub fn edit_comment(&mut self, user: &str, id: u64, body: &str) -> Option<Value> {
        let index = self.repo.comments.iter().position(|comment| comment.id == id)?;
        let comment = &mut self.repo.comments[index];
        (comment.body, comment.updated_at) = (body.into(), self.hub.stamp());
        Some(self.announce_comment(index, "edited", user))
    }

    pub fn announce_comment(&mut self, index: usize, action: &str, sender: &str) -> Value {
        let comment = &self.repo.comments[index];
        let (issue, comment) = (self.issue_json(comment.number), self.comment_json(comment));
        self.emit(
            "issue_comment",
            sender,
            json!({ "action": action, "issue": issue, "comment": comment }),
        );
        comment
    }

    /// Tells of each branch that has moved since `before`, and moves its pull requests with it.
    pub fn pushed(&mut self, pusher: &str, before: &BTreeMap<String, String>) {
        for (branch, after) in self.repo.git.branches() {
            let before = before.get(&branch).cloned().unwrap_or_else(|| "0".repeat(40));
            if before == after {
                continue;
            }
            let moved = json!({ "before": before, "after": after });
            let push =
                json!({ "ref": format!("refs/heads/{branch}"), "pusher": { "name": pusher } });
            self.emit("push", pusher, with(push, moved.clone()));
            let pulls = self.repo.pulls().filter(|(i, p)| i.open && !p.fork && p.branch == branch);
            for number in pulls.map(|(issue, _)| issue.number).collect::<Vec<_>>() {
                self.repo.git.set(&format!("refs/pull/{number}/head"), &after);
                self.touch(number).pull.as_mut().expect("a pull request").sha.clone_from(&after);
                self.announce(number, "synchronize", pusher, moved.clone());
            }
        }
    }

    /// Gives the new commit, unless there is a conflict. A rebase lands as one commit.
    pub fn merge(&mut self, user: &str, number: u64, method: &str) -> Option<String> {
        let Issue { title, body, pull, .. } = self.repo.issues[&number].clone();
        let (pull, git) = (pull.expect("a pull request"), &self.repo.git);
        let before = git.branches();
        let parents = [before[&pull.base].as_str(), &pull.sha];
        let tree = git.merged_tree(parents[0], parents[1])?;
        let parents = &parents[..if method == "merge" { 2 } else { 1 }];
        let sha = git.commit_tree(&tree, parents, user, &format!("{title} (#{number})"));
        git.set(&format!("refs/heads/{}", pull.base), &sha);
        self.touch(number).pull = Some(Pull { merged: Some(sha.clone()), ..pull.clone() });
        self.close(user, number);
        self.pushed(user, &before);
        for closed in closes(&format!("{title}\n{body}")) {
            if pull.base == "main" && self.repo.issues.contains_key(&closed) {
                self.close(user, closed);
            }
        }
        Some(sha)
    }
}

/// The issues named after a closing keyword.
fn closes(text: &str) -> Vec<u64> {
    let text = text.to_lowercase();
    let words: Vec<_> =
        text.split_whitespace().map(|word| word.trim_matches([':', '.', ','])).collect();
    let keywords = "close closes closed fix fixes fixed resolve resolves resolved";
    let pairs = words.windows(2).filter(|pair| keywords.split(' ').any(|word| word == pair[0]));
    pairs.filter_map(|pair| pair[1].strip_prefix('#')?.parse().ok()).collect()
}
