use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{App, Error, app::Access, repo::segment, text, tokens::Scope};

/// The most bytes in a report.
const REPORT: usize = 24_000;

/// The most failures that are described. The rest are named.
const DESCRIBED: usize = 10;

/// How all of a commit's checks stand together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// It has no checks, or none yet.
    None,
    /// All have finished, and none failed.
    Passed,
    /// Some are unfinished, and none has failed.
    Pending,
    /// One has failed, whether or not the others have finished.
    Failed,
}

/// A commit's check runs and statuses.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checks {
    /// How they stand.
    pub outcome: Verdict,
    /// What those that failed said, in at most 24,000 bytes. Empty if none did.
    pub report: String,
}

impl App {
    /// Reads the latest result of each check on a commit.
    pub async fn checks(&self, repo: &str, commit: &str) -> Result<Checks, Error> {
        let access = self.on(repo, Scope::Checks)?;
        let commit = format!("/commits/{}", segment(commit)?);
        let suites = access.list(&format!("{commit}/check-suites"), "/check_suites").await?;
        let runs = access.list(&format!("{commit}/check-runs"), "/check_runs").await?;
        let statuses = access.list(&format!("{commit}/status"), "/statuses").await?;

        // A suite knows of jobs that have no run yet, or could not start. An empty one that is
        // unfinished says nothing: GitHub queues one for every App that might have checks.
        let suites = suites.iter().filter(|suite| match verdict(suite) {
            Verdict::Pending => suite["latest_check_runs_count"] != 0,
            Verdict::Failed => suite["latest_check_runs_count"] == 0,
            Verdict::None | Verdict::Passed => false,
        });
        let all: Vec<&Value> = runs.iter().chain(&statuses).chain(suites).collect();
        let outcome = all.iter().map(|check| verdict(check)).max().unwrap_or(Verdict::None);

        let failed: Vec<_> = all.into_iter().filter(|c| verdict(c) == Verdict::Failed).collect();
        let (described, named) = failed.split_at(failed.len().min(DESCRIBED));
        // Each has an equal share, so that one long log cannot hide the others.
        let share = REPORT / (described.len() + 1);
        let mut parts = Vec::new();
        for check in described {
            parts.push(describe(&access, check, share).await?);
        }
        parts.extend(named.iter().map(|check| heading(check)));
        Ok(Checks { outcome, report: cap(&parts.join("\n\n"), REPORT) })
    }
}

/// Of a run, a suite or a status.
fn verdict(check: &Value) -> Verdict {
    match result(check) {
        "success" | "neutral" | "skipped" => Verdict::Passed,
        "pending" => Verdict::Pending,
        _ => Verdict::Failed,
    }
}

fn result(check: &Value) -> &str {
    let conclusion = check["conclusion"].as_str().filter(|_| check["status"] == "completed");
    conclusion.or(check["state"].as_str()).unwrap_or("pending")
}

fn heading(check: &Value) -> String {
    let names = [&check["name"], &check["context"], &check["app"]["name"]];
    let name = names.into_iter().find_map(Value::as_str).unwrap_or("A check");
    format!("## {name}: {}", result(check))
}

async fn describe(access: &Access<'_>, check: &Value, share: usize) -> Result<String, Error> {
    let output = &check["output"];
    let mut notes = Vec::new();
    if output["annotations_count"].as_u64().is_some_and(|count| count > 0) {
        let page =
            access.get(&format!("/check-runs/{}/annotations?per_page=100", check["id"])).await?;
        let mut annotations: Vec<_> = page.as_array().into_iter().flatten().collect();
        annotations.sort_by_key(|note| note["annotation_level"] != "failure");
        notes.extend(annotations.into_iter().map(|note| {
            let said = joined(&[&note["title"], &note["message"], &note["raw_details"]], ": ");
            format!("{}:{}: {said}", note["path"].as_str().unwrap_or_default(), note["start_line"])
        }));
    }
    let about = [&check["html_url"], &check["target_url"], &check["description"], &output["title"]];
    let mut parts = vec![
        heading(check),
        joined(&about, "\n"),
        cap(&joined(&[&output["summary"], &output["text"]], "\n"), share / 2),
        notes.join("\n"),
    ];
    parts.retain(|part| !part.is_empty());
    Ok(cap(&parts.join("\n"), share))
}

fn joined(values: &[&Value], by: &str) -> String {
    let texts = values.iter().filter_map(|value| value.as_str()).filter(|text| !text.is_empty());
    texts.collect::<Vec<_>>().join(by)
}

/// Drops the middle, since a log tends to end with its error. Logs are not Markdown, so only
/// invisible characters are cleaned out.
fn cap(log: &str, bytes: usize) -> String {
    const GAP: &str = "\n[cut]\n";
    let log = text::visible(log);
    if log.len() <= bytes {
        return log;
    }
    let half = (bytes - GAP.len()) / 2;
    let (head, tail) = (log.floor_char_boundary(half), log.ceil_char_boundary(log.len() - half));
    format!("{}{GAP}{}", &log[..head], &log[tail..])
}
