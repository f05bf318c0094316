//! Starting invocations.

use std::time::Duration;

use serde_json::Value;
use sprag_protocol::{
    invocation::{ChildRun, Interactive, Worker, Workflow},
    sandbox::{Brief, Command},
};

use super::{Arrival, Event, Place, Progress, Speaker, Step};
use crate::{
    Halt, Invoke,
    chart::Agent,
    convert::{self, arguments},
    expression::Scope,
    invoke::TurnOptions,
    steps::{FINISH, Role},
};

const COMMAND_TIMEOUT_MS: u64 = 3_600_000;

impl Step<'_> {
    /// Starts the invocation of one state that was entered and is still active, or one that was
    /// waiting for its workspace. False when there is none left.
    pub(super) fn invoke_next(&mut self) -> Result<bool, Halt> {
        if let Some((place, event)) = self.entered.pop_front() {
            self.machine.invoke(place, Progress::Waiting(event));
        }
        let startable = self.machine.invocations.iter().find(|invocation| {
            matches!(invocation.progress, Progress::Waiting(_)) && !self.must_wait(invocation.place)
        });
        let Some((place, event)) = startable.map(|one| (one.place, one.event())) else {
            return Ok(!self.entered.is_empty());
        };
        // A mistake in a step keeps the steps before it finished, so that a retry starts here.
        let state = self.state(place);
        let of_steps = match state.role {
            Some(Role::Item { .. }) => false,
            Some(_) => true,
            None => !state.steps.is_empty(),
        };
        let nests = state.nests();
        if of_steps && nests {
            self.mark();
        }
        match self.begin(place, &event) {
            Err(Halt::Failed(why)) if of_steps && self.unattended => {
                if !nests {
                    self.mark();
                }
                self.abort(why);
                Ok(false)
            }
            result => result.map(|()| true),
        }
    }

    fn begin(&mut self, place: Place, event: &Event) -> Result<(), Halt> {
        let state = self.state(place);
        let invoke = state.invoke.as_ref().expect("only states that invoke are listed");
        self.take_bookmark(place);
        let invocation = self.machine.invocation_mut(place);
        let (id, is_new) = (invocation.id, invocation.retries == 0 && invocation.flow.is_none());
        let scope = self.scope(place, event);
        if let Some(Role::Step { condition: Some(condition), .. }) = &state.role
            && is_new
            && !self.machine.runs(id)
        {
            match condition.truth(&condition.eval(&scope)?) {
                Ok(true) => {}
                Ok(false) => return self.step_ended(place, Ok(None), None),
                Err(why) => return self.refuse(place, event, why),
            }
        }
        let timeout = state.policy.timeout.as_ref();
        let timeout =
            timeout.map(|one| one.read(&scope, convert::milliseconds)).transpose()?.flatten();
        let arguments = match self.arguments(place, invoke, &scope, timeout)? {
            Ok(arguments) => arguments,
            Err(why) => return self.refuse(place, event, why),
        };
        let (arguments, input) = match (invoke, arguments) {
            (Invoke::Use { .. }, Value::Object(input)) => (Value::Null, self.values.record(input)?),
            (_, arguments) => (arguments, Default::default()),
        };
        let arguments = self.values.keep(arguments)?;
        let invocation = self.machine.invocation_mut(place);
        invocation.progress = Progress::Running(arguments);
        invocation.event = state.reads_event.then(|| event.clone());
        // A sandbox times its own commands, so that their output is kept.
        if let Some(timeout) = timeout.filter(|_| !matches!(invoke, Invoke::Command(_)))
            && self.machine.timers.iter().all(|timer| timer.invocation != Some(id))
        {
            self.machine.set_timer(place, 0, Some(id), self.now + Duration::from_millis(timeout));
        }
        match invoke {
            Invoke::Use { chart, .. } if !self.machine.runs(id) => {
                self.count(place)?;
                match self
                    .machine
                    .invocation_mut(place)
                    .flow
                    .as_ref()
                    .and_then(|flow| flow.used.clone())
                {
                    Some(used) => self.resume(place, *chart, input, *used),
                    None => self.instantiate(id, *chart, Some(place), input),
                }
            }
            Invoke::Steps(steps) => self.proceed(place, &steps.0, event),
            _ => Ok(()),
        }
    }

    /// Ends an invocation with an error before it has started.
    fn refuse(&mut self, place: Place, event: &Event, why: String) -> Result<(), Halt> {
        self.mark();
        let invocation = self.machine.invocation_mut(place);
        invocation.event = Some(event.clone());
        self.arrivals.push_back(Arrival::Error(invocation.id, why));
        Ok(())
    }

    /// An invocation's arguments, or why the run's data makes it impossible.
    fn arguments(
        &self,
        place: Place,
        invoke: &Invoke,
        scope: &Scope,
        timeout: Option<u64>,
    ) -> Result<Result<Value, String>, Halt> {
        let chart = self.chart(place);
        Ok(Ok(match invoke {
            Invoke::Agent { name, continues, options } => {
                let speaker = Speaker::at(self.machine, self.definition, place, name);
                let fresh =
                    !continues || speaker.is_none_or(|speaker| !self.spoken.contains(&speaker));
                let mut brief = brief(&chart.agents[name], options, scope, fresh)?;
                let own = chart[place.state].events.get(FINISH).map(|finish| finish.data.schema());
                if let Some(own) =
                    own.filter(|own| *own != chart.describe(place.state, FINISH).schema)
                {
                    for prompt in std::iter::once(&mut brief.prompt).chain(&mut brief.follow_up) {
                        prompt.push_str(&format!("\n\nThis time, `{FINISH}` takes: {own}"));
                    }
                }
                json(brief)
            }
            Invoke::Gate { show, .. } => show.0.read(scope, convert::object)?.into(),
            Invoke::Command(options) => json(Command {
                argv: options.argv.read(scope, convert::argv)?,
                env: options.env.read(scope, convert::env)?,
                cwd: options.cwd.read(scope, convert::text)?,
                timeout_ms: timeout.unwrap_or(COMMAND_TIMEOUT_MS),
            }),
            Invoke::Push(commit) => commit.0.read(scope, convert::commit)?.into(),
            Invoke::Commit(options) => json(options.0.read(scope, arguments::commit)?),
            Invoke::Worktree(options) => json(options.0.read(scope, arguments::worktree)?),
            Invoke::Sync | Invoke::Steps(_) => Value::Null,
            Invoke::Interactive { agent, argv, cwd } => {
                let declared = agent.as_ref().map(|name| &chart.agents[name]);
                let model = declared.map(|agent| agent.model.read(scope, convert::text));
                json(Interactive {
                    argv: argv.0.read(scope, convert::setup)?,
                    agent: agent.clone(),
                    runner: declared.and_then(|agent| agent.runner.clone()),
                    model: model.transpose()?.flatten(),
                    access: declared.map(|agent| agent.access).unwrap_or_default(),
                    cwd: cwd.0.read(scope, convert::text)?,
                })
            }
            Invoke::Http(options) => return Ok(options.request(scope, timeout)?.map(json)),
            Invoke::Github(request) => json(request.0.read(scope, arguments::github)?),
            Invoke::Worker { queue, input, timeouts } => json(Worker {
                queue: queue.clone(),
                input: input.0.read(scope, convert::object)?,
                timeouts: timeouts.0.read(scope, arguments::timeouts)?,
            }),
            Invoke::Run(options) => {
                let child = match &options.workflow {
                    Workflow::Bundled(hash) => self.definition.child(hash),
                    Workflow::Pushed(_) => None,
                };
                let admit = |value| match (convert::object(value)?, child) {
                    (input, Some(child)) => child.root().input.admit(input),
                    (input, None) => Ok(input),
                };
                json(ChildRun {
                    workflow: options.workflow.clone(),
                    input: options.input.read(scope, admit)?,
                    wait: options.wait.read(scope, arguments::flag)?.unwrap_or(true),
                    subject: options.subject.read(scope, arguments::subject)?,
                })
            }
            Invoke::Use { chart, input } => {
                let fields = &self.definition[*chart].input;
                input.0.read(scope, |value| fields.admit(convert::object(value)?))?.into()
            }
        }))
    }

    /// Whether the invocation at `place` reads what only a cloned workspace can tell.
    fn must_wait(&self, place: Place) -> bool {
        self.state(place).reads_checkout
            && self.machine.workspace_at(self.definition, place).is_some_and(|one| !one.ready)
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
