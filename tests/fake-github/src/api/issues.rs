use serde_json::{Value, json};

use super::{Call, Reply};
use crate::{
    BOT, Issue,
    shapes::{LONG_AGO, node, with},
    world::Site,
};

fn number(site: &Site, call: &Call) -> Option<u64> {
    call.number("issue_number").filter(|number| site.repo.issues.contains_key(number))
}

pub fn comments(site: &mut Site, call: &Call) -> Option<Reply> {
    let number = number(site, call)?;
    let here = site.repo.comments.iter().filter(|comment| comment.number == number);
    Some(call.page(here.map(|comment| site.comment_json(comment)).collect()))
}

pub fn comment(site: &mut Site, call: &Call) -> Option<Reply> {
    let number = number(site, call)?;
    call.too_long().or_else(|| Some(Reply::new(201, site.comment(BOT, number, call.text("body")))))
}

pub fn edit(site: &mut Site, call: &Call) -> Option<Reply> {
    let id = call.number("comment_id")?;
    call.too_long().or_else(|| site.edit_comment(BOT, id, call.text("body")).map(Reply::ok))
}

pub fn react(site: &mut Site, call: &Call) -> Option<Reply> {
    let (id, content) = (call.number("comment_id")?, call.text("content").to_owned());
    let reactions = &mut site.repo.comments.iter_mut().find(|c| c.id == id)?.reactions;
    let reaction =
        json!({ "content": content, "user": site.hub.user(BOT), "created_at": LONG_AGO });
    let new = !reactions.contains(&content);
    reactions.extend(new.then_some(content));
    Some(Reply::new(if new { 201 } else { 200 }, node(id, reaction)))
}

pub fn label(site: &mut Site, call: &Call) -> Option<Reply> {
    let number = number(site, call)?;
    for name in call.body["labels"].as_array()?.iter().filter_map(Value::as_str) {
        site.set_label(BOT, number, name, true);
    }
    Some(Reply::ok(site.labels_json(number).into()))
}

pub fn unlabel(site: &mut Site, call: &Call) -> Option<Reply> {
    let number = number(site, call)?;
    Some(match site.set_label(BOT, number, &call.path["name"], false) {
        true => Reply::ok(site.labels_json(number).into()),
        false => Reply::error(404, "Label does not exist"),
    })
}

/// Searches the one repository that the token can see.
pub fn search(site: &mut Site, call: &Call) -> Option<Reply> {
    let mut quoted = false;
    let query = call.query.get("q")?.to_lowercase();
    let terms = query.split(|c| {
        quoted ^= c == '"';
        c == ' ' && !quoted
    });
    let terms: Vec<_> = terms.map(|term| term.replace('"', "")).collect();
    let kinds = ["is:issue", "is:pr", "is:pull-request", "type:issue", "type:pr"];
    if !terms.iter().any(|term| kinds.contains(&term.as_str())) {
        return Some(Reply::error(422, "Query must include 'is:issue' or 'is:pull-request'"));
    }
    let found = site.repo.issues.values().rev().filter(|issue| {
        terms.iter().all(|term| match term.strip_prefix('-') {
            Some(term) => !matches(issue, term),
            None => matches(issue, term),
        })
    });
    let items = found.map(|issue| {
        let issue = site.issue_json(issue.number);
        // Here alone, the description allows no null body.
        let body = issue["body"].as_str().unwrap_or_default().to_owned();
        with(issue, json!({ "score": 1.0, "body": body }))
    });
    let result = json!({ "incomplete_results": false, "search_type": "lexical" });
    Some(call.page_in(result, "items", items.collect()))
}

fn matches(issue: &Issue, term: &str) -> bool {
    match term.split_once(':') {
        Some(("repo", _)) => true,
        Some(("is" | "state", "open")) => issue.open,
        Some(("is" | "state", "closed")) => !issue.open,
        Some(("is" | "type", "issue")) => issue.pull.is_none(),
        Some(("is" | "type", "pr" | "pull-request")) => issue.pull.is_some(),
        Some(("author", login)) => issue.author.eq_ignore_ascii_case(login),
        Some(("no", "label")) => issue.labels.is_empty(),
        Some(("label", any)) => {
            any.split(',').any(|name| issue.labels.iter().any(|l| l.to_lowercase() == name))
        }
        _ => format!("{}\n{}", issue.title, issue.body).to_lowercase().contains(term),
    }
}
