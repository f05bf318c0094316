//! The plain view: prefixed lines on standard error, or lines of JSON on standard output.

use std::collections::HashSet;

use serde::Serialize;
use serde_json::json;
use sprag_protocol::{
    Time,
    api::{self, Status},
    transcript::Event,
    usage::Usage,
};

use super::{
    Answerer,
    lifecycle::{Lifecycle, Tracker},
    tidied,
    updates::{Update, Updates},
};
use crate::{
    deployment::Deployment,
    look::{self, transcript},
    print,
};

enum Item<'a> {
    Event(&'a Event),
    Step(&'a api::Step),
    Lifecycle(Lifecycle),
}

struct Plain<'a> {
    deployment: &'a Deployment,
    json: bool,
    /// Steps up to this one are not printed.
    after: u64,
    tracker: Tracker,
    standing: Option<(Status, Usage, Vec<String>)>,
    announced: HashSet<u64>,
}

pub async fn follow(
    deployment: &Deployment,
    run: api::Run,
    after: u64,
    mut answerer: Answerer,
    json: bool,
) -> anyhow::Result<Option<api::Run>> {
    let (tracker, standing, announced) = Default::default();
    let mut view = Plain { deployment, json, after, tracker, standing, announced };
    let following = async {
        let told = match after {
            0 => None,
            _ => transcript::tail(deployment, run.id, None, 1).await?.pop(),
        };
        let mut updates = Updates::after(deployment, run.id, 0, told.map_or(0, |event| event.seq));
        loop {
            match updates.next().await? {
                Update::Moved(run, steps, events) => {
                    view.moved(&run, &steps, &events);
                    view.stand(&run).await;
                    if run.status.is_over() {
                        return anyhow::Ok(*run);
                    }
                    view.attend(&run, &mut answerer).await?;
                }
                Update::Stored(events) => {
                    events.iter().for_each(|event| view.print(Item::Event(event)))
                }
                Update::Trouble(why) => tell!("{why}"),
                Update::Live(_) => {}
            }
        }
    };
    tokio::select! {
        ended = following => Ok(Some(tidied(deployment, ended?).await)),
        _ = tokio::signal::ctrl_c() => Ok(None),
    }
}

fn emit(kind: &str, fields: &impl Serialize) {
    #[derive(Serialize)]
    struct Typed<'a, T> {
        r#type: &'a str,
        #[serde(flatten)]
        fields: T,
    }
    print::json(&Typed { r#type: kind, fields });
}

impl Plain<'_> {
    /// Prints steps and events in the order of their times, and each of the two in its own order.
    fn moved(&mut self, run: &api::Run, steps: &[api::Step], events: &[Event]) {
        let lifecycle = self.tracker.follow(run, steps).into_iter();
        let mut items: Vec<(u64, Time, Item)> =
            (steps.iter().map(|step| (step.seq, step.at, Item::Step(step))))
                .chain(lifecycle.map(|one| (one.step, one.at, Item::Lifecycle(one))))
                .filter(|(seq, ..)| *seq > self.after)
                .collect();
        items.sort_by_key(|(seq, ..)| *seq);
        let mut events = events.iter().peekable();
        for (_, at, item) in items {
            while let Some(event) = events.next_if(|event| event.at <= at) {
                self.print(Item::Event(event));
            }
            self.print(item);
        }
        events.for_each(|event| self.print(Item::Event(event)));
    }

    fn print(&self, item: Item) {
        match (item, self.json) {
            (Item::Event(event), true) => emit("transcript", event),
            (Item::Event(event), false) => {
                transcript::prefixed(event, false).for_each(|line| tell!("{line}"))
            }
            (Item::Lifecycle(one), true) => print::json(&one),
            (Item::Lifecycle(one), false) => lines(&one.state, &one.change.to_string()),
            (Item::Step(step), true) => {
                for item in &step.feed {
                    emit("news", &json!({ "step": step.seq, "at": step.at, "item": item }));
                }
            }
            (Item::Step(step), false) => {
                look::besides(step).iter().for_each(|text| lines("", text))
            }
        }
    }

    /// Says what has changed in how the run stands.
    async fn stand(&mut self, run: &api::Run) {
        let notices = look::notices(self.deployment, run);
        let now = (run.status, run.usage, notices);
        let before = self.standing.replace(now.clone());
        if self.json && before.as_ref() != Some(&now) {
            emit(
                "status",
                &json!({ "status": run.status, "paused": run.paused, "usage": run.usage, "notices": now.2 }),
            );
        }
        let told = before.map(|(.., notices)| notices).unwrap_or_default();
        now.2.iter().filter(|line| !told.contains(line)).for_each(|line| tell!("{line}"));
        if look::waits(run).any(|line| !told.contains(&line)) {
            self.deployment.renew_environment().await;
        }
    }

    async fn attend(&mut self, run: &api::Run, answerer: &mut Answerer) -> anyhow::Result<()> {
        for gate in run.gates.iter().filter(|gate| self.announced.insert(gate.visit)) {
            if self.json {
                emit("gate", gate);
            }
            // Updates queue up while a person is asked, so this one may be old news.
            let asks = !matches!(answerer, Answerer::Elsewhere);
            let now =
                if asks { self.deployment.run(&run.id.to_string()).await? } else { run.clone() };
            if now.gates.iter().any(|open| open.visit == gate.visit) {
                answerer.attend(self.deployment, &now, gate).await?;
            }
        }
        Ok(())
    }
}

fn lines(state: &str, text: &str) {
    text.trim_end().lines().for_each(|line| tell!("{} {line}", print::prefix(state)));
}
