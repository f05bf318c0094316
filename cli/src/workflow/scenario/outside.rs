//! Ending an invocation in the way that whoever carries it out would.

use anyhow::bail;
use serde_json::{Value, json};
use sprag_chart::{Invoke, Stored};
use sprag_protocol::{InvocationId, Object, sandbox::News, worker::Word};
use sprag_run::{Effect, Input, Performed, WorkerInput, child_id};

use super::stage::{PERSON, Stage, choose, commit};

impl Stage<'_> {
    pub fn end(
        &mut self,
        state: &str,
        result: Result<Object, String>,
        head: Option<&str>,
    ) -> anyhow::Result<()> {
        let running =
            self.running()?.into_iter().filter(|(_, _, invoke, _)| invoke.awaits_output());
        let running = running.map(|(path, id, invoke, arguments)| (path, (id, invoke, arguments)));
        let (id, invoke, arguments) = choose("running state", Some(state), running.collect())?;
        let result = match result {
            Ok(given) => {
                let mut output = self.success(id, invoke, &arguments, head);
                given.into_iter().for_each(|(field, value)| output[field] = value);
                Ok(self.known.values.keep(output)?)
            }
            Err(reason) => Err(reason),
        };
        if invoke.needs_sandbox() {
            let news = match result {
                Ok(output) => News::Output { order: id, output },
                Err(reason) => News::Error { order: id, reason },
            };
            let (sandbox, seen) = (self.order(id)?.0, self.seen(head)?);
            return self.apply(Input::Report { sandbox, news, seen });
        }
        match (invoke, result) {
            _ if head.is_some() => {
                bail!("`{state}` does not run in a workspace, so it makes no `commit`")
            }
            (Invoke::Worker { queue, .. }, result) => self.work(id, queue, result),
            (Invoke::Run(_), Ok(output)) if arguments["wait"] == true => {
                self.apply(Input::Child { invocation: id, output })
            }
            (_, result) => self.call(id, result.map_or_else(Performed::Refused, Performed::Output)),
        }
    }

    fn work(
        &mut self,
        task: InvocationId,
        queue: &str,
        result: Result<Stored, String>,
    ) -> anyhow::Result<()> {
        let (attempt, lease) =
            (self.attempts.get(&task).copied().unwrap_or_default(), self.run().seq);
        let word = result.map_or_else(|reason| Word::Fail { reason }, Word::Complete);
        for input in [
            WorkerInput::Take { attempt, lease },
            WorkerInput::Say { queue: queue.to_owned(), lease, word },
        ] {
            self.apply(Input::Work { task, input, by: PERSON.into() })?;
        }
        Ok(())
    }

    /// Calls are put off until the script ends them, so this has the run lease them again.
    fn call(&mut self, id: InvocationId, outcome: Performed) -> anyhow::Result<()> {
        let mut reclaim = true;
        while self.take(&Input::Wake { reclaim })? {
            let index = self.tasks.iter().position(|task| task.effect == Effect::Invoke(id));
            if let Some(task) = index.and_then(|index| self.tasks.remove(index)) {
                return self.apply(Input::Performed {
                    task: task.id,
                    attempt: task.attempt,
                    outcome,
                });
            }
            while self.oblige()? {}
            reclaim = false;
        }
        bail!("the run has not asked for that to be carried out")
    }

    /// The output of an invocation that went well.
    fn success(
        &self,
        id: InvocationId,
        invoke: &Invoke,
        arguments: &Value,
        head: Option<&str>,
    ) -> Value {
        let url = format!("https://github.example/{PERSON}");
        let action = |name: &str| arguments["action"].get(name).is_some();
        match invoke {
            Invoke::Command(_) => json!({ "outcome": "exited", "exit_code": 0, "tail": "" }),
            Invoke::Push(_) => json!({ "outcome": "pushed", "reason": null }),
            Invoke::Commit(_) => json!({ "sha": head.map(commit) }),
            Invoke::Worktree(_) => {
                json!({ "path": format!("/work/{}", crate::print::plain(&arguments["name"])) })
            }
            Invoke::Sync => json!({ "outcome": "current", "reason": null }),
            Invoke::Interactive { .. } => json!({ "exit_code": 0 }),
            Invoke::Http(_) => json!({ "outcome": "responded", "status": 200, "body": null }),
            Invoke::Run(_) => {
                json!({ "id": child_id(self.run().id(), id), "status": "done", "output": null })
            }
            Invoke::Github(_) if action("comment") => {
                json!({ "outcome": "posted", "id": 1, "url": url })
            }
            Invoke::Github(_) if action("label") => json!({ "outcome": "labelled" }),
            Invoke::Github(_) if action("pull_request") => {
                json!({ "outcome": "opened", "number": 1, "url": url })
            }
            Invoke::Github(_) if action("checks") => json!({ "outcome": "passed" }),
            Invoke::Github(_) if action("merge") => {
                json!({ "outcome": "merged", "sha": commit("merge") })
            }
            Invoke::Github(_) => json!({ "outcome": "found", "items": [] }),
            _ => json!({}),
        }
    }
}
