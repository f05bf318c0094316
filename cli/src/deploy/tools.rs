//! Running the usual tools, or for a dry run printing their commands.

use std::process::Stdio;

use anyhow::{Context, ensure};
use serde_json::Value;
use sprag_harness::shell::quoted;
use sprag_protocol::settings::Aws;
use tokio::process::Command;

pub struct Tools<'a> {
    pub aws: &'a Aws,
    pub dry_run: bool,
}

fn written(command: &Command) -> String {
    let command = command.as_std();
    let settings = command.get_envs().filter_map(|(name, value)| {
        Some(format!("{}={}", name.display(), quoted(&value?.to_string_lossy())))
    });
    let words = [command.get_program()].into_iter().chain(command.get_args());
    settings.chain(words.map(|word| quoted(&word.to_string_lossy()))).collect::<Vec<_>>().join(" ")
}

fn missing(command: &Command) -> String {
    format!("cannot run `{}`; install it", command.as_std().get_program().display())
}

impl Tools<'_> {
    /// An `aws` command: the fixed words of `line`, then `values`, each as one argument.
    pub fn aws(&self, line: &str, values: &[&str]) -> Command {
        let mut command = Command::new("aws");
        command.args(line.split(' ')).args(values);
        command.args(["--region", &self.aws.region, "--output", "json"]);
        command.args(self.aws.profile.iter().flat_map(|profile| ["--profile", profile]));
        command
    }

    /// Runs a command whose output is progress.
    pub async fn run(&self, mut command: Command) -> anyhow::Result<()> {
        let line = written(&command);
        if self.dry_run {
            say!("{line}");
            return Ok(());
        }
        tell!("$ {line}");
        let status = command.stdout(std::io::stderr()).status().await;
        ensure!(status.with_context(|| missing(&command))?.success(), "this failed: {line}");
        Ok(())
    }

    /// Runs a command for its JSON, which is null in a dry run.
    pub async fn ask(&self, mut command: Command) -> anyhow::Result<Value> {
        let line = written(&command);
        if self.dry_run {
            say!("{line}");
            return Ok(Value::Null);
        }
        let output = command.stdin(Stdio::null()).output().await;
        let output = output.with_context(|| missing(&command))?;
        let said = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "{}\n  from: {line}", said.trim());
        match output.stdout.trim_ascii() {
            [] => Ok(Value::Null),
            json => serde_json::from_slice(json).with_context(|| format!("no JSON from: {line}")),
        }
    }

    /// Like [`ask`](Self::ask), with none where the failure has `absent` in it.
    pub async fn find(&self, command: Command, absent: &str) -> anyhow::Result<Option<Value>> {
        match self.ask(command).await {
            Err(error)
                if error
                    .to_string()
                    .lines()
                    .any(|line| !line.starts_with("  from") && line.contains(absent)) =>
            {
                Ok(None)
            }
            found => Ok(Some(found?).filter(|_| !self.dry_run)),
        }
    }

    /// The text at a pointer of what [`ask`](Self::ask) gave, or in a dry run `placeholder`.
    pub fn text(&self, reply: &Value, pointer: &str, placeholder: &str) -> anyhow::Result<String> {
        let found = reply.pointer(pointer).and_then(Value::as_str);
        let found = found.or(self.dry_run.then_some(placeholder));
        Ok(found.with_context(|| format!("AWS's reply has no {pointer}"))?.to_owned())
    }
}
