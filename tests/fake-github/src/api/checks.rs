use serde_json::json;

use super::{Call, Reply};
use crate::world::Site;

pub fn runs(site: &mut Site, call: &Call) -> Option<Reply> {
    let sha = site.repo.git.resolve(&call.path["ref"])?;
    let runs = site.repo.checks.iter().filter(|run| run.sha == sha);
    Some(call.page_in(json!({}), "check_runs", runs.map(|run| site.run_json(run)).collect()))
}

pub fn suites(site: &mut Site, call: &Call) -> Option<Reply> {
    let sha = site.repo.git.resolve(&call.path["ref"])?;
    Some(call.page_in(json!({}), "check_suites", vec![site.suite_json(&sha)]))
}

pub fn annotations(site: &mut Site, call: &Call) -> Option<Reply> {
    let id = call.number("check_run_id")?;
    let run = site.repo.checks.iter().find(|run| run.id == id)?;
    let annotations = run.check.annotations.iter().map(|(path, line, message)| {
        json!({
            "path": path, "start_line": line, "end_line": line, "message": message,
            "start_column": null, "end_column": null, "title": null, "raw_details": null,
            "annotation_level": "failure", "blob_href": site.page("/blob"),
        })
    });
    Some(call.page(annotations.collect()))
}

/// As on GitHub, a commit with no statuses is `pending`.
pub fn status(site: &mut Site, call: &Call) -> Option<Reply> {
    let sha = site.repo.git.resolve(&call.path["ref"])?;
    let all: Vec<_> = site.repo.statuses.iter().filter(|s| s["sha"] == sha).cloned().collect();
    let any = |state| all.iter().any(|status| status["state"] == state);
    let state = match any("failure") || any("error") {
        true => "failure",
        false if all.is_empty() || any("pending") => "pending",
        false => "success",
    };
    let url = site.api(&format!("/commits/{sha}"));
    let combined = json!({
        "state": state, "sha": sha, "repository": site.repo_json(), "url": url, "commit_url": url,
    });
    Some(call.page_in(combined, "statuses", all))
}
