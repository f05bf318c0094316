use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    App, Error,
    app::Access,
    comments::marker_line,
    error::decode,
    repo::{encode, segment},
    text,
    tokens::Scope,
};

/// How a pull request stands.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pull {
    /// Its number.
    pub number: u64,
    /// Its head commit.
    pub sha: String,
    /// Its head branch.
    pub branch: String,
    /// Whether that branch is in another repository. Then fetch `sha`, by `refs/pull/N/head`.
    pub fork: bool,
    /// The branch that it merges into.
    pub base: String,
    /// Whether it is open.
    pub open: bool,
    /// Whether it was merged.
    pub merged: bool,
}

impl Pull {
    pub(crate) fn read(pull: &Value) -> Result<Self, Error> {
        let (head, base) = (&pull["head"], &pull["base"]);
        Ok(Self {
            number: decode(pull["number"].clone())?,
            sha: decode(head["sha"].clone())?,
            branch: decode(head["ref"].clone())?,
            fork: head["repo"]["id"] != base["repo"]["id"],
            base: decode(base["ref"].clone())?,
            open: pull["state"] == "open",
            merged: !pull["merged_at"].is_null(),
        })
    }
}

/// The pull request that a workflow wants.
pub(crate) struct Proposal<'a> {
    pub title: &'a str,
    pub body: Option<&'a str>,
    pub head: &'a str,
    pub base: Option<&'a str>,
    pub draft: bool,
    pub closes: Option<u64>,
}

impl Proposal<'_> {
    fn closing(&self, body: String) -> String {
        match self.closes.map(|issue| format!("Closes #{issue}")) {
            Some(line) if !body.lines().any(|has| has == line) => text::with_line(&body, &line),
            _ => body,
        }
    }
}

impl App {
    /// A pull request as it is now.
    pub async fn pull(&self, repo: &str, number: u64) -> Result<Pull, Error> {
        Pull::read(&self.on(repo, Scope::ReadPulls)?.get(&format!("/pulls/{number}")).await?)
    }

    /// The open pull requests that have this commit. A status's delivery names none.
    pub async fn pulls_with(&self, repo: &str, commit: &str) -> Result<Vec<Pull>, Error> {
        let path = format!("/commits/{}/pulls", segment(commit)?);
        let pulls = self.on(repo, Scope::ReadPulls)?.list(&path, "").await?;
        // GitHub also lists those that a fork has open against its parent.
        let here = |pull: &&Value| {
            pull["base"]["repo"]["full_name"].as_str().is_some_and(|r| r.eq_ignore_ascii_case(repo))
        };
        pulls.iter().filter(here).filter(|pull| pull["state"] == "open").map(Pull::read).collect()
    }

    /// A review's text, then each of its inline comments under its file and line, all cleaned.
    pub async fn review_text(&self, repo: &str, number: u64, review: u64) -> Result<String, Error> {
        let access = self.on(repo, Scope::ReadPulls)?;
        let path = format!("/pulls/{number}/reviews/{review}");
        let words = |value: &Value| text::clean(value.as_str().unwrap_or_default());
        let mut parts = vec![words(&access.get(&path).await?["body"])];
        for comment in access.list(&format!("{path}/comments"), "").await? {
            let mut place = text::visible(comment["path"].as_str().unwrap_or_default());
            if let Some(line) = comment["line"].as_u64().or(comment["original_line"].as_u64()) {
                place = format!("{place}:{line}");
            }
            // A hunk ends at the line that the comment is on, and this list can lack its number.
            let hunk = text::visible(comment["diff_hunk"].as_str().unwrap_or_default());
            let code = hunk.lines().skip(1).last().map(|line| format!("> {line}\n\n"));
            parts.push(format!("{place}\n{}{}", code.unwrap_or_default(), words(&comment["body"])));
        }
        parts.retain(|part| !part.trim().is_empty());
        Ok(parts.join("\n\n"))
    }

    pub(crate) async fn propose(
        &self,
        repo: &str,
        proposal: &Proposal<'_>,
        marker: &str,
    ) -> Result<Value, Error> {
        let access = self.on(repo, Scope::WritePulls)?;
        let marker = marker_line("pull", marker);
        let head = encode(&format!("{}:{}", access.repo.owner, proposal.head));
        let mut pulls = access.list(&format!("/pulls?state=all&head={head}"), "").await?;
        pulls.retain(|pull| Pull::read(pull).is_ok_and(|p| p.branch == proposal.head && !p.fork));
        let open = pulls.iter().find(|pull| pull["state"] == "open");
        let (outcome, pull) = match (access.marked(&pulls, &marker).await?, open) {
            (Some(opened), _) => ("opened", opened),
            (None, Some(open)) => ("updated", access.update_pull(open, proposal).await?),
            (None, None) => match access.open_pull(proposal, &marker).await {
                Err(error) if error.says("no commits between") => ("unchanged", Value::Null),
                Err(error) if error.says("a pull request already exists") => {
                    return Err(Error::Passing("the pull request is not listed yet".into()));
                }
                opened => ("opened", opened?),
            },
        };
        let (number, url, sha) = (&pull["number"], &pull["html_url"], &pull["head"]["sha"]);
        Ok(json!({ "outcome": outcome, "number": number, "url": url, "sha": sha }))
    }
}

impl Access<'_> {
    async fn open_pull(&self, proposal: &Proposal<'_>, marker: &str) -> Result<Value, Error> {
        let base = match proposal.base {
            Some(base) => base.into(),
            None => self.get("").await?["default_branch"].take(),
        };
        let body = proposal.closing(text::inert(proposal.body.unwrap_or_default()));
        let pull = json!({
            "title": text::inert_title(proposal.title),
            "body": format!("{marker}\n{body}"),
            "head": proposal.head,
            "base": base,
            "draft": proposal.draft,
        });
        self.write(Method::POST, "/pulls", pull).await
    }

    async fn update_pull(&self, open: &Value, proposal: &Proposal<'_>) -> Result<Value, Error> {
        let kept = || open["body"].as_str().unwrap_or_default().to_owned();
        let body = proposal.closing(proposal.body.map_or_else(kept, text::inert));
        let mut change = json!({ "title": text::inert_title(proposal.title), "body": body });
        if let Some(base) = proposal.base.filter(|base| open["base"]["ref"] != *base) {
            change["base"] = base.into();
        }
        self.write(Method::PATCH, &format!("/pulls/{}", open["number"]), change).await
    }
}
