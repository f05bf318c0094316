//! The search against brute force: the real machine, run every way on small random charts.

use std::collections::{BTreeMap, BTreeSet, HashSet, VecDeque};

use fastrand::Rng;
use serde_json::{Value, json};
use sprag_chart::{Arrival, Definition, Event, Halt, Machine, Party, Step, Values};
use sprag_protocol::{Time, api::Bundle};

const EVENTS: [&str; 3] = ["x", "y", "z"];
const MOST_GUARDS: usize = 3;

struct Maker {
    rng: Rng,
    /// Each state's path and type.
    states: Vec<(String, &'static str)>,
    guards: usize,
}

impl Maker {
    fn tree(&mut self, path: &str, depth: usize, in_parallel: bool) -> Value {
        let kind = match self.rng.u8(..10) {
            _ if depth == 0 => "compound",
            0..=1 if depth < 3 => "compound",
            2 if depth < 3 => "parallel",
            3 if !in_parallel => "final",
            _ => "atomic",
        };
        self.states.push((path.to_owned(), kind));
        let told = |what: &str| json!([{ "emit": { "type": what, "state": path } }]);
        let mut state = json!({ "id": format!("i{}", path.replace('.', "_")), "entry": told("enter"), "exit": told("exit") });
        if matches!(kind, "parallel" | "final") {
            state["type"] = kind.into();
        }
        if matches!(kind, "compound" | "parallel") {
            for name in &["a", "b", "c"][..self.rng.usize(2..4)] {
                let inner = format!("{path}.{name}");
                state["states"][name] =
                    self.tree(inner.trim_start_matches('.'), depth + 1, kind == "parallel");
            }
            if depth > 0 && self.rng.u8(..3) == 0 {
                let (id, depth) = (
                    format!("i{}_h", path.replace('.', "_")),
                    ["deep", "shallow"][self.rng.usize(..2)],
                );
                state["states"]["h"] = json!({ "id": id, "type": "history", "history": depth });
                self.states.push((format!("{path}.h"), "history"));
            }
        }
        state
    }

    /// A guard reads a bit of its own from the event, so that it really goes either way.
    fn transition(&mut self, by_event: bool) -> Value {
        let target = &self.states[self.rng.usize(1..self.states.len())].0;
        let mut one = json!({ "target": format!("#i{}", target.replace('.', "_")), "reenter": self.rng.bool() });
        if by_event && self.guards < MOST_GUARDS && self.rng.u8(..3) == 0 {
            one["guard"] = format!("event.bits[{}]", self.guards).into();
            self.guards += 1;
        }
        if by_event && self.rng.u8(..5) == 0 {
            one["actions"] = json!([{ "raise": "own" }]);
        }
        one
    }

    fn chart(&mut self) -> Value {
        let mut root = self.tree("", 0, false);
        for (path, kind) in
            self.states.clone().into_iter().filter(|(_, kind)| !["final", "history"].contains(kind))
        {
            let state = path
                .split('.')
                .filter(|name| !name.is_empty())
                .fold(&mut root, |outer, name| &mut outer["states"][name]);
            let invocations = [
                ("gate", json!({})),
                ("worker", json!("q")),
                ("agent", json!({ "name": "a", "prompt": "" })),
            ];
            let invoked = invocations
                .get(self.rng.usize(..4))
                .filter(|(key, _)| !path.is_empty() || *key == "gate");
            if let Some((key, value)) = invoked {
                state[key] = value.clone();
            }
            for key in EVENTS.into_iter().chain(["own", "agent.fault"]) {
                if self.rng.u8(..3) == 0 {
                    state["on"][key] = self.transition(EVENTS.contains(&key));
                }
            }
            let ends = invoked.is_some_and(|(key, _)| *key == "worker") || kind != "atomic";
            for key in ["on_done", "on_error"] {
                if ends && self.rng.bool() {
                    state[key] = self.transition(false);
                }
            }
        }
        root["events"] =
            EVENTS.iter().map(|name| (*name, json!({ "data": { "bits": "list" } }))).collect();
        root["events"]["own"] = json!({ "from": "chart" });
        root["events"]["z"]["from"] = ["agent", "gate"][self.rng.usize(..2)].into();
        (root["name"], root["agents"]) =
            ("random".into(), json!({ "a": { "runner": "opencode" } }));
        root
    }
}

/// Everything that can arrive at a machine, with the gate's or agent's path and its event.
fn arrivals(
    machine: &Machine,
    definition: &Definition,
    values: &mut Values,
) -> Vec<(Arrival, Option<(String, &'static str)>)> {
    let mut all = Vec::new();
    for one in &machine.invocations {
        let party = machine.state(definition, one.place).party();
        if one.progress == sprag_chart::Progress::Over {
            continue;
        } else if party.is_none() {
            all.push((Arrival::Output(one.id, values.keep(Value::Null).unwrap()), None));
            all.push((Arrival::Error(one.id, String::new()), None));
            continue;
        } else if party == Some(Party::Agent) {
            all.push((Arrival::Fault(one.id, Event::own("agent.fault", [])), None));
            if machine.works_below(definition, one.place) {
                continue;
            }
        }
        for (name, bits) in
            EVENTS.into_iter().flat_map(|name| (0..1 << MOST_GUARDS).map(move |bits| (name, bits)))
        {
            let bits: Value = (0..MOST_GUARDS).map(|bit| bits >> bit & 1 == 1).collect();
            let event = Event {
                sender: "party".into(),
                ..Event::own(name, [("bits", values.keep(bits).unwrap())])
            };
            if machine.takes(definition, values, one.place, &event).unwrap() {
                all.push((
                    Arrival::Sent(one.place, event),
                    Some((machine.path(definition, one.place), name)),
                ));
            }
        }
    }
    all
}

/// What brute force finds: the states reached, and for each rule the fewest events that break it.
fn brute_force(
    definition: &Definition,
    rules: &Value,
) -> Result<(BTreeSet<String>, BTreeMap<usize, usize>), Halt> {
    let (mut reached, mut broken, mut seen) = (BTreeSet::new(), BTreeMap::new(), HashSet::new());
    let mut values = Values::default();
    let mut waiting = VecDeque::from([(
        Machine::new(Default::default()),
        BTreeSet::<String>::new(),
        false,
        None::<(Arrival, Option<(String, &str)>)>,
        0,
    )]);
    while let Some((mut machine, mut active, mut granted, next, depth)) = waiting.pop_front() {
        let mut step = Step::new(&mut machine, definition, &mut values, Time::UNIX_EPOCH);
        match next {
            None => step.start(Default::default())?,
            Some((arrival, sent)) => {
                granted |= sent.is_some_and(|(at, event)| {
                    rules[1]["at"] == at && rules[1]["only_after"] == event
                });
                step.deliver(arrival)?;
            }
        }
        while let Some(arrival) = step.settle()? {
            step.deliver(arrival)?;
        }
        for told in step.feed {
            let state = told["state"].as_str().unwrap_or_default().to_owned();
            if told["type"] == "exit" {
                active.remove(&state);
            } else if told["type"] == "enter" {
                active.insert(state.clone());
                if (0..2).all(|n| active.contains(rules[0]["never_together"][n].as_str().unwrap()))
                {
                    broken.entry(0).or_insert(depth);
                }
                if rules[1]["enter"] == state && !granted {
                    broken.entry(1).or_insert(depth);
                }
                reached.insert(state);
            }
        }
        let running: BTreeSet<_> = machine
            .invocations
            .iter()
            .filter(|one| one.progress != sprag_chart::Progress::Over)
            .map(|one| one.place.state)
            .collect();
        if machine.end.is_none()
            && seen.insert(format!("{}{running:?}{granted}", json!(machine)["instances"]))
        {
            for next in arrivals(&machine, definition, &mut values) {
                waiting.push_back((
                    machine.clone(),
                    active.clone(),
                    granted,
                    Some(next),
                    depth + 1,
                ));
            }
        }
    }
    Ok((reached, broken))
}

#[test]
fn the_search_agrees_with_brute_force_on_states_rules_and_shortest_traces() {
    let (mut compared, mut breaches) = (0, 0);
    for seed in 0..400 {
        let mut maker = Maker { rng: Rng::with_seed(seed), states: Vec::new(), guards: 0 };
        let mut chart = maker.chart();
        let mut paths: Vec<_> = maker.states[1..]
            .iter()
            .filter(|(_, kind)| *kind != "history")
            .map(|(path, _)| path.clone())
            .collect();
        maker.rng.shuffle(&mut paths);
        chart["rules"] = json!([{ "never_together": paths[..2], "description": "0" }]);
        let has_party = |path: &&String| {
            let state = path.split('.').fold(&chart, |outer, name| &outer["states"][name]);
            !state["gate"].is_null() || !state["agent"].is_null()
        };
        if let Some(at) = paths.iter().find(has_party) {
            let rule = json!({ "enter": paths[paths.len() - 1], "only_after": "x", "at": at, "description": "1" });
            chart["rules"].as_array_mut().unwrap().push(rule);
        }
        let definition = Definition::compile(&Bundle::of("random.json", &chart.to_string()))
            .unwrap_or_else(|why| panic!("{why}"));
        // A chart that never settles has no behaviour to compare.
        let Ok((reached, broken)) = brute_force(&definition, &chart["rules"]) else { continue };
        let report = definition.examine();
        let unreached = report
            .warnings
            .iter()
            .filter_map(|one| one.message.strip_suffix("` can never be reached"));
        let unreached: Vec<_> = unreached.map(|path| format!("{}.", &path[1..])).collect();
        for path in &paths {
            let said = unreached.iter().any(|outer| format!("{path}.").starts_with(outer));
            assert_eq!(said, !reached.contains(path), "seed {seed}, {path}: {chart}");
        }
        let found = report
            .problems
            .iter()
            .filter_map(|one| one.message.strip_prefix("this rule is broken: "));
        let found: BTreeMap<usize, usize> =
            found.map(|text| (text[..1].parse().unwrap(), text.lines().count() - 2)).collect();
        assert_eq!(found, broken, "seed {seed}: {chart}\n{report:#?}");
        (compared, breaches) = (compared + 1, breaches + broken.len());
    }
    assert!(compared > 300 && breaches > 100, "{compared} charts, {breaches} broken rules");
}
