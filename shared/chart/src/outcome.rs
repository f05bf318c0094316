//! What each invocation gives, which outputs count as failures, and what is done about those.

use std::time::Duration;

use serde_json::{Value, json};

use crate::{Chart, Invoke, State, StateId, chart::Trigger, expression::Template, steps::Control};

/// The fields that tell a stand-in from a real output.
const STAND_IN: [&str; 2] = ["outcome", "reason"];

/// How much of a command's output a failure's reason quotes, in characters.
const QUOTED: usize = 400;

const GITHUB_SUCCESSES: [&str; 7] =
    ["posted", "labelled", "opened", "updated", "passed", "merged", "found"];

/// What stands beside an invocation.
#[derive(Debug, Default)]
pub(crate) struct Policy {
    pub timeout: Option<Template>,
    pub retry: Option<Retry>,
    pub optional: bool,
}

#[derive(Debug)]
pub(crate) struct Retry {
    /// The first one included.
    pub attempts: u32,
    pub back_off: BackOff,
    /// Outcomes, `error`, exit codes and statuses; else every failure that is safe to repeat.
    pub on: Option<Vec<String>>,
}

#[derive(Debug)]
pub(crate) struct BackOff {
    pub first: Duration,
    pub factor: f64,
    pub max: Duration,
}

impl Retry {
    /// The wait before the next attempt, if there is to be one after `retries` earlier retries.
    pub fn after(
        &self,
        retries: u32,
        output: &Value,
        failed: bool,
        error: bool,
    ) -> Option<Duration> {
        let outcome = output["outcome"].as_str().or(output["status"].as_str()).unwrap_or_default();
        // These two say only that there was an answer. Its code says how it went.
        let coded = matches!(outcome, "exited" | "responded") || output["exit_code"].is_i64();
        let names = |word: &String| match word.parse::<i64>() {
            Ok(code) => output["exit_code"] == code || output["status"] == code,
            Err(_) if word == "error" => error,
            Err(_) if coded => failed && (word == outcome || word == "failed"),
            Err(_) => word == outcome,
        };
        let wanted =
            self.on.as_ref().map_or(failed && outcome != "unknown", |on| on.iter().any(names));
        let BackOff { first, factor, max } = self.back_off;
        let wait = Duration::try_from_secs_f64(first.as_secs_f64() * factor.powf(retries.into()));
        (wanted && retries + 1 < self.attempts).then(|| wait.unwrap_or(max).min(max))
    }
}

impl Invoke {
    /// The fields of its output, where its kind decides them.
    pub(crate) fn fields(&self) -> Option<&'static [&'static str]> {
        Some(match self {
            Self::Command(_) => &["outcome", "exit_code", "tail"],
            Self::Push(_) | Self::Sync => &["outcome", "reason"],
            Self::Commit(_) => &["sha"],
            Self::Worktree(_) => &["path"],
            Self::Interactive { .. } => &["exit_code"],
            Self::Http(_) => &["outcome", "status", "body"],
            Self::Github(_) => {
                &["outcome", "url", "id", "number", "sha", "reason", "report", "items"]
            }
            Self::Run(_) => &["id", "status", "output"],
            Self::Steps(steps) => match steps.0 {
                Control::While { .. } => &["iterations"],
                Control::Pool { .. } => &["outcome", "done", "failed"],
                _ => return None,
            },
            _ => return None,
        })
    }

    /// What `retry.on` can name besides `error` and `timeout`, where its kind decides that.
    pub(crate) fn failures(&self) -> Option<&'static [&'static str]> {
        Some(match self {
            Self::Command(_) => &["failed", "exited", "killed", "unknown"],
            Self::Push(_) => &["rejected"],
            Self::Sync => &["conflict"],
            Self::Http(_) => &["failed", "responded", "unknown"],
            Self::Github(_) => &[
                "unchanged",
                "failed",
                "pending",
                "none",
                "conflict",
                "blocked",
                "moved",
                "closed",
            ],
            Self::Run(_) => &["failed", "cancelled"],
            Self::Interactive { .. } => &["failed"],
            Self::Commit(_) | Self::Worktree(_) | Self::Gate { .. } => &[],
            _ => return None,
        })
    }

    /// Why `output` is unsuccessful. What an author's own program or agent returns never is.
    pub(crate) fn failure(&self, output: &Value) -> Option<String> {
        let outcome = output["outcome"].as_str();
        let (code, status) = (&output["exit_code"], &output["status"]);
        let what = match (self, outcome) {
            (Self::Command(_) | Self::Interactive { .. }, None | Some("exited")) if *code == 0 => {
                return None;
            }
            (Self::Command(_) | Self::Interactive { .. }, None | Some("exited")) => {
                format!("it exited with {code}")
            }
            (Self::Http(_), Some("responded")) if matches!(status.as_u64(), Some(200..300)) => {
                return None;
            }
            (Self::Http(_), Some("responded")) => format!("the status was {status}"),
            (Self::Run(_), _) => match status.as_str() {
                Some(status @ ("failed" | "cancelled")) => {
                    format!("run {} ended as {status}", output["id"].as_str().unwrap_or_default())
                }
                _ => return None,
            },
            (Self::Push(_), Some("pushed")) | (Self::Sync, Some("current" | "merged")) => {
                return None;
            }
            (Self::Github(_), Some(outcome)) if GITHUB_SUCCESSES.contains(&outcome) => return None,
            (Self::Steps(_), Some("drained")) => return None,
            (_, Some(outcome)) if self.fields().is_some() => format!("its outcome was `{outcome}`"),
            _ => return None,
        };
        let detail =
            output["reason"].as_str().or(output["tail"].as_str()).unwrap_or_default().trim();
        let start = detail.char_indices().rev().nth(QUOTED - 1).map_or(0, |(at, _)| at);
        Some(if detail.is_empty() { what } else { format!("{what}: {}", &detail[start..]) })
    }
}

impl State {
    /// Whether a timeout or an error can become its output.
    fn may_stand_in(&self) -> bool {
        self.policy.optional || self.policy.timeout.is_some()
    }
}

impl Chart {
    /// The fields of a state's output, where the file alone decides them.
    pub(crate) fn output_fields<'a>(&'a self, state: &'a State) -> Option<Vec<&'a str>> {
        let mut fields = match state.invoke.as_ref()? {
            Invoke::Agent { .. } => Vec::new(),
            Invoke::Gate { .. } => vec!["event", "commit"],
            other => other.fields()?.to_vec(),
        };
        for transition in state.transitions.iter().filter(|_| state.role.is_some()) {
            if let Trigger::Event(event) = &transition.trigger {
                fields.extend(self.declared(transition.source, event)?.data.names());
            }
        }
        if state.may_stand_in() {
            let more: Vec<_> = STAND_IN.into_iter().filter(|one| !fields.contains(one)).collect();
            fields.extend(more);
        }
        Some(fields)
    }

    /// Those of a stand-in's fields that an expression reads of this state's output, which a real
    /// output must then have too.
    pub(crate) fn stand_in_reads(&self, id: StateId) -> Vec<&'static str> {
        let state = &self[id];
        let reads = |field: &&str| {
            self.expressions.iter().any(|(expression, site)| {
                expression.paths().any(|path| match &path.0[..] {
                    [root, name, output, read, ..] if root == "steps" => {
                        state.step_name() == Some(name) && output == "output" && read == field
                    }
                    [root, output, read, ..] if root == "event" => {
                        site.state == id && output == "output" && read == field
                    }
                    _ => false,
                })
            })
        };
        STAND_IN.into_iter().filter(|_| state.may_stand_in()).filter(reads).collect()
    }

    /// The output that stands for a timeout or an error. Its usual fields are there, as null, so
    /// that expressions can read them.
    pub(crate) fn stand_in(&self, state: &State, outcome: &str, reason: Option<&str>) -> Value {
        let mut output = json!({ "outcome": outcome });
        if let Some(reason) = reason {
            output["reason"] = reason.into();
        }
        with_fields(output, &self.output_fields(state).unwrap_or_default())
    }
}

/// `output`, with null for each of `fields` that it lacks.
pub(crate) fn with_fields(mut output: Value, fields: &[&str]) -> Value {
    if let Value::Object(object) = &mut output {
        fields.iter().for_each(|field| _ = object.entry(*field).or_insert(Value::Null));
    }
    output
}
