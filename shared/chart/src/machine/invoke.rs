//! Starting invocations.

use serde_json::Value;
use sprag_protocol::{
    InvocationId,
    sandbox::{Brief, Command},
};

use super::{Invocation, Place, Progress, Speaker, Step, convert};
use crate::{
    Halt, Invoke,
    chart::{Agent, TurnOptions},
    expression::{Scope, Template},
};

const COMMAND_TIMEOUT_MS: u64 = 3_600_000;

impl Step<'_> {
    /// Starts the invocation of one state that was entered and is still active, or one that was
    /// waiting for its workspace. False when there is none left.
    pub(super) fn invoke_next(&mut self) -> Result<bool, Halt> {
        if let Some((place, event)) = self.entered.pop_front() {
            let id = InvocationId(self.machine.number());
            self.machine.invocations.push(Invocation {
                id,
                place,
                progress: Progress::Waiting(event),
            });
        }
        let startable =
            self.machine.invocations.iter().enumerate().find_map(|(index, invocation)| {
                match &invocation.progress {
                    Progress::Waiting(event) if !self.must_wait(invocation.place) => {
                        Some((index, event.clone()))
                    }
                    _ => None,
                }
            });
        let Some((index, event)) = startable else { return Ok(!self.entered.is_empty()) };
        let Invocation { id, place, .. } = self.machine.invocations[index];
        let invoke = self.state(place).invoke.as_ref().expect("only states that invoke are listed");
        let scope = self.scope(place, &event);
        let arguments = match invoke {
            Invoke::Agent { name, continues, options } => {
                let speaker = Speaker::at(self.machine, self.definition, place, name);
                let fresh =
                    !continues || speaker.is_none_or(|speaker| !self.spoken.contains(&speaker));
                json(brief(&self.chart(place).agents[name], options, &scope, fresh)?)
            }
            Invoke::Gate { show, .. } => show.0.read(&scope, convert::object)?.into(),
            Invoke::Command(options) => json(Command {
                argv: options.argv.read(&scope, convert::argv)?,
                env: options.env.read(&scope, convert::env)?,
                cwd: options.cwd.read(&scope, convert::text)?,
                timeout_ms: options
                    .timeout
                    .read(&scope, convert::milliseconds)?
                    .unwrap_or(COMMAND_TIMEOUT_MS),
            }),
            Invoke::Push(commit) => commit.0.read(&scope, convert::commit)?.into(),
            Invoke::Use { chart, input } => {
                let fields = &self.definition[*chart].input;
                let input = input.0.read(&scope, |value| fields.admit(convert::object(value)?))?;
                let input = self.values.record(input)?;
                self.machine.invocations[index].progress =
                    Progress::Running(self.values.keep(Value::Null)?);
                self.count(place)?;
                self.instantiate(id, *chart, Some(place), input)?;
                return Ok(true);
            }
        };
        self.machine.invocations[index].progress = Progress::Running(self.values.keep(arguments)?);
        Ok(true)
    }

    /// Whether the invocation at `place` reads what only a cloned workspace can tell.
    fn must_wait(&self, place: Place) -> bool {
        if self.machine.workspace_at(self.definition, place).is_none_or(|workspace| workspace.ready)
        {
            return false;
        }
        let templates: Vec<&Template> = match &self.state(place).invoke {
            Some(Invoke::Agent { name, options, .. }) => {
                let agent = &self.chart(place).agents[name];
                vec![
                    &options.prompt,
                    &options.cwd,
                    &options.model,
                    &options.thinking,
                    &agent.instructions,
                ]
            }
            Some(Invoke::Command(options)) => vec![&options.argv, &options.env, &options.cwd],
            Some(
                Invoke::Gate { show: one, .. } | Invoke::Push(one) | Invoke::Use { input: one, .. },
            ) => vec![&one.0],
            None => Vec::new(),
        };
        let fact = |field: &str| field == "base" || field == "head";
        templates.iter().any(|template| template.reads(|path| path.touches("workspace", fact)))
    }
}

fn json(arguments: impl serde::Serialize) -> Value {
    serde_json::to_value(arguments).expect("arguments encode as JSON")
}

fn brief(agent: &Agent, options: &TurnOptions, scope: &Scope, fresh: bool) -> Result<Brief, Halt> {
    let prompt = |fresh| {
        let scope = scope.with(|running| running.fresh = Some(fresh));
        Ok(options.prompt.read(&scope, convert::text)?.unwrap_or_default())
    };
    let expected = prompt(fresh)?;
    // A conversation can turn out empty after all, so the prompt for that is kept too, if it renders.
    let (prompt, follow_up) = match (!fresh).then(|| prompt(true)) {
        Some(Ok(afresh)) if afresh != expected => (afresh, Some(expected)),
        Some(Err(missing @ Halt::Missing(_))) => return Err(missing),
        _ => (expected, None),
    };
    Ok(Brief {
        runner: agent
            .runner
            .clone()
            .ok_or_else(|| Halt::Failed("the runner's param is open".into()))?,
        model: convert::first_text([&options.model, &agent.model], scope)?,
        thinking: convert::first_text([&options.thinking, &agent.thinking], scope)?,
        instructions: agent.instructions.read(scope, convert::text)?,
        access: agent.access,
        cwd: options.cwd.read(scope, convert::text)?,
        prompt,
        follow_up,
    })
}
