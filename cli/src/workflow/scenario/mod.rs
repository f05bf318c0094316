//! `test`: scenarios, played against the function that steps real runs.

mod expect;
mod file;
mod lines;
mod outside;
mod stage;

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, anyhow, bail};
use serde_json::json;
use sprag_chart::{Coverage, Mistakes, shipped};
use sprag_protocol::Object;

use self::{
    file::{File, Scenario},
    stage::Stage,
};
use super::Source;
use crate::print;

const ENDINGS: [&str; 3] = [".test.yaml", ".test.yml", ".test.json"];
const SKIPPED: [&str; 2] = ["node_modules", "target"];

pub fn test(paths: &[PathBuf], json: bool) -> anyhow::Result<ExitCode> {
    let mut all_passed = true;
    for path in paths {
        let mut files = Vec::new();
        find(path, &mut files).with_context(|| format!("cannot read {}", path.display()))?;
        if files.is_empty() {
            bail!(
                "there is no *.test.yaml file in {}; `sprag init` writes an example",
                path.display()
            );
        }
        for file in files {
            let passed = test_file(file.strip_prefix(".").unwrap_or(&file), json);
            all_passed &= passed.inspect_err(|error| tell!("error: {error:#}")).unwrap_or(false);
        }
    }
    Ok(print::exit_code(all_passed))
}

/// The workflow that a file of scenarios is named for.
fn workflow_beside(path: &Path) -> Option<PathBuf> {
    let name = path.file_name()?.to_str()?;
    let beside =
        |ending: &&str| Some(format!("{}{}", name.strip_suffix(ending)?, &ending[".test".len()..]));
    Some(path.with_file_name(ENDINGS.iter().find_map(beside)?))
}

fn find(path: &Path, files: &mut Vec<PathBuf>) -> std::io::Result<()> {
    if !path.metadata()?.is_dir() {
        let beside = || {
            path.with_extension(format!("test.{}", path.extension().unwrap_or_default().display()))
        };
        files.push(if workflow_beside(path).is_some() { path.to_owned() } else { beside() });
        return Ok(());
    }
    let mut entries = std::fs::read_dir(path)?.collect::<Result<Vec<_>, _>>()?;
    entries.sort_by_key(std::fs::DirEntry::file_name);
    for entry in entries {
        let name = entry.file_name().to_string_lossy().into_owned();
        if entry.file_type()?.is_dir()
            && !name.starts_with('.')
            && !SKIPPED.contains(&name.as_str())
        {
            find(&entry.path(), files)?;
        } else if workflow_beside(&entry.path()).is_some() {
            files.push(entry.path());
        }
    }
    Ok(())
}

fn test_file(path: &Path, json: bool) -> anyhow::Result<bool> {
    let (name, file) = (path.display().to_string(), File::read(path)?);
    let workflow = match file.workflow {
        Some(shipped) if shipped::text(&shipped).is_some() => shipped.into(),
        Some(relative) => path.with_file_name("").join(relative),
        None => workflow_beside(path).unwrap_or_default(),
    };
    let source = Source::open(&workflow.to_string_lossy()).with_context(|| name.clone())?;
    let whole = source.compile(file.params.clone())?;
    let (mut coverage, mut results) = (Coverage::default(), Vec::new());
    for scenario in &file.scenarios {
        let failure = play(&source, &file.params, scenario, &name, &mut coverage).err();
        results.push((&scenario.name, failure.map(|error| format!("{error:#}"))));
    }
    let mut missed = source.located(Mistakes(coverage.missed(&whole))).0;
    missed.sort();
    if json {
        let scenarios =
            results.iter().map(|(name, failure)| json!({ "name": name, "failure": failure }));
        let scenarios: Vec<_> = scenarios.collect();
        print::json(
            &json!({ "file": name, "scenarios": scenarios, "taken": coverage.count(), "never_taken": missed }),
        );
    } else {
        say!("{name}");
        for (name, failure) in &results {
            match failure {
                None => say!("  ok    {name}"),
                Some(why) => say!("  FAIL  {name}\n        {}", why.replace('\n', "\n        ")),
            }
        }
        say!(
            "  {} of {} transitions were taken",
            coverage.count(),
            coverage.count() + missed.len()
        );
        missed.iter().for_each(|one| say!("  never taken: {one}"));
    }
    Ok(results.iter().all(|(_, failure)| failure.is_none()))
}

fn play(
    source: &Source,
    params: &Object,
    scenario: &Scenario,
    file: &str,
    coverage: &mut Coverage,
) -> anyhow::Result<()> {
    let definition =
        source.compile(params.clone().into_iter().chain(scenario.params.clone()).collect())?;
    if let Some(open) = source.located(Mistakes(definition.open.clone())).0.first() {
        bail!("{} in `params`", open.to_string().split(" with `-p").next().unwrap_or_default());
    }
    let mut stage = Stage::start(&definition, scenario)?;
    let played = scenario.script.iter().try_for_each(|line| {
        stage.play(&line.value).map_err(|why| anyhow!("{file}:{}: {why:#}", line.referenced.line()))
    });
    coverage.merge(stage.known.values.taken.take().unwrap_or_default());
    played
}
