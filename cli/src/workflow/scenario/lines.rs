//! What each line of a script does.

use anyhow::{Context, anyhow, bail};
use sprag_chart::Invoke;
use sprag_protocol::{
    InvocationId, SandboxId,
    github::Subject,
    sandbox::{News, Quit, Turn, Work},
};
use sprag_run::{Heard, Input, Refusal};

use super::{
    expect::difference,
    file::Line,
    stage::{PERSON, Stage, choose},
};
use crate::{look, print};

impl Stage<'_> {
    pub fn play(&mut self, line: &Line) -> anyhow::Result<()> {
        self.feed.clear();
        let result = self.act(line);
        let view = self.view()?;
        let why = view.error.as_ref().map(|why| format!(": {why}")).unwrap_or_default();
        let failure =
            |what: String| anyhow!("{what}\nthe run is {}{why}", look::whereabouts(&view));
        match (result.map_err(|error| format!("{error:#}")), &line.refused) {
            (Ok(()), None) => {}
            (Err(why), Some(words)) if why.contains(words) => {}
            (Ok(()), Some(_)) => return Err(failure("it was not refused".to_owned())),
            (Err(why), _) => return Err(failure(why)),
        }
        let Some(expected) = &line.expect else { return Ok(()) };
        difference("expect", expected, &self.facts()?).map_or(Ok(()), |what| Err(failure(what)))
    }

    fn act(&mut self, line: &Line) -> anyhow::Result<()> {
        let (at, by) = (line.at.as_deref(), PERSON.to_owned());
        let reason = || line.reason.clone().unwrap_or_else(|| "the scenario says so".to_owned());
        match line {
            Line { pick: Some(event), .. } => self.pick(event, line),
            Line { answer: Some(event), .. } => {
                let gates = self.view()?.gates.into_iter().map(|gate| (gate.id.clone(), gate));
                let gate = choose("open gate", at, gates.collect())?;
                let data = self.known.values.record(line.data.clone())?;
                self.apply(Input::Answer {
                    gate: gate.id,
                    visit: gate.visit,
                    event: event.clone(),
                    data,
                    by,
                })
            }
            Line { github: Some(signal), .. } => self.signal(signal, line),
            Line { done: Some(state), .. } => {
                self.end(state, Ok(line.output.clone()), line.commit.as_deref())
            }
            Line { error: Some(state), .. } => {
                self.end(state, Err(reason()), line.commit.as_deref())
            }
            Line { fault: Some(state), .. } => {
                let (sandbox, order, turn) = self.turn(Some(state))?;
                let news = News::Quit {
                    order,
                    attempt: turn.attempt,
                    how: Quit::Unavailable,
                    detail: reason(),
                };
                let seen = self.seen(line.commit.as_deref())?;
                self.apply(Input::Report { sandbox, news, seen })
            }
            Line { lose: Some(reason), .. } => {
                let sandbox = match at {
                    Some(_) => self.order(self.invocation("running state", at, |_| true)?)?.0,
                    None => {
                        self.run().running_sandboxes().last().context("no sandbox is running")?
                    }
                };
                self.apply(Input::Report {
                    sandbox,
                    news: News::Lost { reason: reason.clone() },
                    seen: None,
                })
            }
            Line { advance: Some(next), .. } if next == "next" => self.advance(None),
            Line { advance: Some(length), .. } => {
                let length = humantime::parse_duration(length)
                    .ok()
                    .filter(|length| length.as_secs() < 1 << 32);
                self.advance(Some(
                    self.now + length.context("write `advance` like 30s, 2h or next")?,
                ))
            }
            Line { cancel: true, .. } => self.apply(Input::Cancel { by }),
            Line { retry: true, .. } => {
                self.apply(Input::Retry { request: Default::default(), by })
            }
            _ => Ok(()),
        }
    }

    fn invocation(
        &self,
        what: &str,
        at: Option<&str>,
        wanted: fn(&Invoke) -> bool,
    ) -> anyhow::Result<InvocationId> {
        let running = self.running()?.into_iter().filter(|(_, _, invoke, _)| wanted(invoke));
        choose(what, at, running.map(|(path, id, ..)| (path, id)).collect())
    }

    fn turn(&self, at: Option<&str>) -> anyhow::Result<(SandboxId, InvocationId, Turn)> {
        let id = self.invocation("state with an agent at work", at, |one| {
            matches!(one, Invoke::Agent { .. })
        })?;
        let (sandbox, order) = self.order(id)?;
        let Work::Turn(turn) = order.work else { bail!("that is no turn") };
        Ok((sandbox, id, *turn))
    }

    fn pick(&mut self, event: &str, line: &Line) -> anyhow::Result<()> {
        let (sandbox, turn, Turn { picks, .. }) = self.turn(line.at.as_deref())?;
        let (data, seen) =
            (self.known.values.record(line.data.clone())?, self.seen(line.commit.as_deref())?);
        self.apply(Input::Pick {
            sandbox,
            turn,
            pick: picks + 1,
            event: event.to_owned(),
            data,
            seen,
        })?;
        self.picked = Some((turn, picks + 1));
        let receipt = self.run().receipt(&self.known, None, turn, picks + 1)?;
        receipt
            .refused
            .filter(|_| !receipt.moved)
            .map_or(Ok(()), |why| Err(Refusal::Conflict(why).into()))
    }

    fn signal(&mut self, signal: &str, line: &Line) -> anyhow::Result<()> {
        let unnamed = || Subject { repo: PERSON.to_owned(), number: 0 };
        let mut fields = line.data.clone();
        fields.entry("text").or_insert("".into());
        let shown = self.view()?.gates.into_iter().find_map(|gate| gate.commit);
        let heard = Heard {
            delivery: self.run().seq.to_string(),
            on: self.run().subject().cloned().unwrap_or_else(unnamed),
            author: PERSON.to_owned(),
            at: self.now,
            signal: signal.to_owned(),
            command: None,
            commit: shown.filter(|_| signal != "pushed"),
            fields: self.known.values.keep(fields.into())?,
        };
        self.apply(Input::Github(heard))?;
        let ignored = self
            .feed
            .iter()
            .find_map(|told| told.get("ignored").filter(|_| told["signal"] == signal));
        ignored.map_or(Ok(()), |why| Err(anyhow!("it was ignored: {}", print::plain(why))))
    }
}
