use serde_json::json;

use super::{Call, Reply};
use crate::{
    BOT, Pull,
    world::{Review, Site},
};

fn number(site: &Site, call: &Call) -> Option<u64> {
    call.number("pull_number").filter(|number| site.repo.pull(*number).is_some())
}

pub fn get(site: &mut Site, call: &Call) -> Option<Reply> {
    Some(Reply::ok(site.pull_json(number(site, call)?)))
}

pub fn list(site: &mut Site, call: &Call) -> Option<Reply> {
    let state = call.query.get("state").map_or("open", String::as_str);
    // As on GitHub, a head without its owner filters nothing.
    let head = call.query.get("head").filter(|head| head.contains(':'));
    let pulls = site.repo.pulls().rev().map(|(issue, _)| site.pull_json(issue.number));
    let pulls = pulls.filter(|pull| {
        (state == "all" || pull["state"] == state)
            && head.is_none_or(|h| pull["head"]["label"] == *h)
    });
    Some(call.page(pulls.collect()))
}

pub fn with_commit(site: &mut Site, call: &Call) -> Option<Reply> {
    let (git, sha) = (&site.repo.git, &call.path["commit_sha"]);
    let pulls = site.repo.pulls().filter(|(_, pull)| {
        pull.sha == *sha || git.contains(&pull.sha, sha) && !git.contains(&pull.base, sha)
    });
    Some(call.page(pulls.map(|(issue, _)| site.pull_json(issue.number)).collect()))
}

pub fn open(site: &mut Site, call: &Call) -> Option<Reply> {
    let (branch, base) = (call.text("head"), call.text("base"));
    let branches = site.repo.git.branches();
    let Some(sha) = branches.get(branch).cloned() else {
        return Some(Reply::invalid_field("head"));
    };
    let same = |pull: &Pull| !pull.fork && pull.branch == branch && pull.base == base;
    Some(if let Some(refusal) = call.too_long() {
        refusal
    } else if call.text("title").is_empty() {
        Reply::invalid_field("title")
    } else if !branches.contains_key(base) {
        Reply::invalid_field("base")
    } else if site.repo.pulls().any(|(issue, pull)| issue.open && same(pull)) {
        Reply::invalid(&format!(
            "A pull request already exists for {}:{branch}.",
            site.repo.owner()
        ))
    } else if site.repo.git.contains(&branches[base], &sha) {
        Reply::invalid(&format!("No commits between {base} and {branch}"))
    } else {
        let (branch, base, draft) = (branch.into(), base.into(), call.body["draft"] == true);
        let pull = Pull { branch, sha, base, draft, fork: false, merged: None };
        let number = site.open(BOT, call.text("title"), call.text("body"), Some(pull));
        Reply::new(201, site.pull_json(number))
    })
}

pub fn update(site: &mut Site, call: &Call) -> Option<Reply> {
    let number = number(site, call)?;
    if let Some(refusal) = call.too_long() {
        return Some(refusal);
    }
    if call.body["base"].as_str().is_some_and(|base| site.repo.git.resolve(base).is_none()) {
        return Some(Reply::invalid_field("base"));
    }
    let issue = site.touch(number);
    let base = &mut issue.pull.as_mut()?.base;
    for (field, kept) in [("title", &mut issue.title), ("body", &mut issue.body), ("base", base)] {
        if let Some(text) = call.body[field].as_str() {
            *kept = text.into();
        }
    }
    site.announce(number, "edited", BOT, json!({}));
    Some(Reply::ok(site.pull_json(number)))
}

pub fn merge(site: &mut Site, call: &Call) -> Option<Reply> {
    const UNMERGEABLE: &str = "Pull Request is not mergeable";
    let number = number(site, call)?;
    let pull = site.repo.pull(number)?;
    let method = call.body["merge_method"].as_str().unwrap_or("merge");
    Some(if !site.repo.issues[&number].open {
        Reply::error(405, UNMERGEABLE)
    } else if call.body["sha"].as_str().is_some_and(|sha| sha != pull.sha) {
        Reply::error(409, "Head branch was modified. Review and try the merge again.")
    } else if pull.draft {
        Reply::error(405, "Pull Request is still a draft")
    } else if let Some(reason) = &site.repo.merges_blocked {
        Reply::error(405, reason)
    } else if !site.repo.merge_methods.iter().any(|allowed| allowed == method) {
        Reply::error(405, &format!("The {method} method is not allowed on this repository."))
    } else if let Some(sha) = site.merge(BOT, number, method) {
        Reply::ok(
            json!({ "sha": sha, "merged": true, "message": "Pull Request successfully merged" }),
        )
    } else {
        Reply::error(405, UNMERGEABLE)
    })
}

fn find_review<'a>(site: &'a Site, call: &Call) -> Option<&'a Review> {
    let (number, id) = (number(site, call)?, call.number("review_id")?);
    site.repo.reviews.iter().find(|review| review.number == number && review.json["id"] == id)
}

pub fn review(site: &mut Site, call: &Call) -> Option<Reply> {
    Some(Reply::ok(find_review(site, call)?.json.clone()))
}

pub fn inline(site: &mut Site, call: &Call) -> Option<Reply> {
    Some(call.page(find_review(site, call)?.inline.clone()))
}
