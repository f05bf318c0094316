//! A file of scenarios.

use std::path::Path;

use anyhow::{Context, anyhow, ensure};
use serde::Deserialize;
use serde_json::Value;
use serde_saphyr::Spanned;
use sprag_protocol::{Object, RunId, github::Subject};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct File {
    pub workflow: Option<String>,
    #[serde(default)]
    pub params: Object,
    pub scenarios: Vec<Scenario>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scenario {
    pub name: String,
    #[serde(default)]
    pub params: Object,
    #[serde(default)]
    pub input: Object,
    pub subject: Option<Subject>,
    pub run: Option<RunId>,
    pub base: Option<String>,
    pub script: Vec<Spanned<Line>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Line {
    pub pick: Option<String>,
    pub answer: Option<String>,
    pub github: Option<String>,
    pub done: Option<String>,
    pub error: Option<String>,
    pub fault: Option<String>,
    pub lose: Option<String>,
    pub advance: Option<String>,
    pub cancel: bool,
    pub retry: bool,
    pub at: Option<String>,
    pub data: Object,
    pub output: Object,
    pub reason: Option<String>,
    pub commit: Option<String>,
    pub refused: Option<String>,
    pub expect: Option<Value>,
}

impl File {
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let name = path.display();
        let text =
            crate::workflow::read(path).map_err(|why| anyhow!("cannot read {name}: {why}"))?;
        let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
        let file: Self = serde_saphyr::from_str_with_options(&text, options)
            .with_context(|| name.to_string())?;
        ensure!(!file.scenarios.is_empty(), "{name} has no scenarios");
        for line in file.scenarios.iter().flat_map(|scenario| &scenario.script) {
            line.value.check().with_context(|| format!("{name}:{}", line.referenced.line()))?;
        }
        Ok(file)
    }
}

impl Line {
    /// A key that would be ignored is refused, since the scenario would not test what it says.
    fn check(&self) -> anyhow::Result<()> {
        let acts: [(&str, bool, &[&str]); 10] = [
            ("pick", self.pick.is_some(), &["at", "data", "commit"]),
            ("answer", self.answer.is_some(), &["at", "data"]),
            ("github", self.github.is_some(), &["data"]),
            ("done", self.done.is_some(), &["output", "commit"]),
            ("error", self.error.is_some(), &["reason", "commit"]),
            ("fault", self.fault.is_some(), &["reason", "commit"]),
            ("lose", self.lose.is_some(), &["at"]),
            ("advance", self.advance.is_some(), &[]),
            ("cancel", self.cancel, &[]),
            ("retry", self.retry, &[]),
        ];
        let given: Vec<_> = acts.iter().filter(|(_, given, _)| *given).collect();
        ensure!(
            given.len() == 1 || (given.is_empty() && self.expect.is_some()),
            "a line has `expect`, or one of: {}",
            acts.map(|(name, ..)| name).join(", ")
        );
        let (act, takes) =
            given.first().map_or(("expect", &[][..]), |(name, _, takes)| (*name, *takes));
        for (option, given) in [
            ("at", self.at.is_some()),
            ("data", !self.data.is_empty()),
            ("output", !self.output.is_empty()),
            ("reason", self.reason.is_some()),
            ("commit", self.commit.is_some()),
        ] {
            ensure!(!given || takes.contains(&option), "`{option}` does not go with `{act}`");
        }
        Ok(())
    }
}
