use reqwest::Method;
use serde_json::{Value, json};

use crate::{App, Error, Pull, error::decode, tokens::Scope};

/// Each method, with the repository's setting that allows it.
const METHODS: [(&str, &str); 3] = [
    ("merge", "allow_merge_commit"),
    ("squash", "allow_squash_merge"),
    ("rebase", "allow_rebase_merge"),
];

impl App {
    /// The output's `sha` is the merge's commit when `merged`, and otherwise the head.
    pub(crate) async fn merge(
        &self,
        repo: &str,
        number: u64,
        commit: &str,
        method: Option<&str>,
    ) -> Result<Value, Error> {
        if let Some(method) = method.filter(|method| METHODS.iter().all(|(m, _)| m != method)) {
            return Err(Error::Invalid(format!("`{method}` is not merge, squash or rebase")));
        }
        if commit.len() < 40 || !commit.bytes().all(|b| b.is_ascii_hexdigit()) {
            return Err(Error::Invalid(format!("`{commit}` is not a commit's full hash")));
        }
        let access = self.on(repo, Scope::Merge)?;
        let path = format!("/pulls/{number}");
        if let Some(output) = settled(&access.get(&path).await?, commit)? {
            return Ok(output);
        }
        let method = match method {
            Some(method) => method,
            None => {
                let settings = access.get("").await?;
                METHODS.iter().find(|(_, allow)| settings[allow] != false).unwrap_or(&METHODS[0]).0
            }
        };
        let ask = json!({ "sha": commit, "merge_method": method });
        let (status, reason) = match access.write(Method::PUT, &format!("{path}/merge"), ask).await
        {
            Ok(mut merged) => {
                return Ok(output("merged", &decode::<String>(merged["sha"].take())?, None));
            }
            Err(Error::Refused { status: status @ (403 | 405 | 409 | 422), message }) => {
                (status, message)
            }
            Err(error) => return Err(error),
        };
        // One status covers many reasons, which the pull request itself tells apart.
        let pull = access.get(&path).await?;
        if let Some(output) = settled(&pull, commit)? {
            return Ok(output);
        }
        let says = |words| reason.to_lowercase().contains(words);
        if says("merge conflict") {
            return Ok(output("conflict", commit, Some(&reason)));
        }
        // GitHub has yet to catch up with a push or another merge.
        let undecided = says("not mergeable") && pull["mergeable"].is_null();
        if undecided || says("was modified") || says("already in progress") {
            return Err(Error::Passing(format!("{status}: {reason}")));
        }
        Ok(output("blocked", commit, Some(&reason)))
    }
}

/// The output, if the pull request's state leaves nothing to try.
fn settled(raw: &Value, commit: &str) -> Result<Option<Value>, Error> {
    let pull = Pull::read(raw)?;
    let same = pull.sha.eq_ignore_ascii_case(commit);
    let (outcome, reason) = if pull.merged && same {
        return Ok(Some(output(
            "merged",
            raw["merge_commit_sha"].as_str().unwrap_or(commit),
            None,
        )));
    } else if pull.merged {
        ("closed", format!("It was merged at another commit, {}.", pull.sha))
    } else if !pull.open {
        ("closed", "It was closed without being merged.".into())
    } else if !same {
        ("moved", format!("Its head is now {}.", pull.sha))
    } else if raw["mergeable_state"] == "dirty" {
        ("conflict", format!("It conflicts with {}.", pull.base))
    } else {
        return Ok(None);
    };
    Ok(Some(output(outcome, &pull.sha, Some(&reason))))
}

fn output(outcome: &str, sha: &str, reason: Option<&str>) -> Value {
    json!({ "outcome": outcome, "sha": sha, "reason": reason })
}
