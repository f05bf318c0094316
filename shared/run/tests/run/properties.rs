//! What must hold of any chart, tried on random ones. A failure names its seed.

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::{Value, json};
use sprag_chart::Definition;
use sprag_protocol::{
    api::{Bundle, Status},
    sandbox::{News, Quit, Work},
};
use sprag_run::{Input, Known, Run, step};

use crate::kit::{Kit, at_commit, exited};

const EVENTS: [&str; 4] = ["a", "b", "c", "raised"];
const SEEDS: u64 = 400;

/// A random tree of states. Each state's id is its path, with dashes.
fn tree(rng: &mut Rng, path: &str, depth: u32, paths: &mut Vec<String>) -> Value {
    paths.push(path.to_owned());
    let mut state = json!({ "id": path });
    if depth == 0 || (depth < 3 && rng.u8(..10) < 6) {
        let parallel = rng.u8(..10) < 3;
        if parallel {
            state["type"] = json!("parallel");
        }
        for index in 0..rng.u8(2..4) {
            state["states"][format!("s{index}")] =
                tree(rng, &format!("{path}-s{index}"), depth + 1, paths);
        }
        let history = json!({ "type": "history", "history": rng.choice(["shallow", "deep"]) });
        for (name, mut special, chance) in [
            ("h", history, 4),
            ("f", json!({ "type": "final" }), 3 * u8::from(!parallel && depth > 0)),
        ] {
            if rng.u8(..10) < chance {
                special["id"] = json!(format!("{path}-{name}"));
                paths.push(format!("{path}-{name}"));
                state["states"][name] = special;
            }
        }
    }
    state
}

/// Gives each state random transitions and, with `work`, an invocation. Entries and exits are emitted.
fn wire(rng: &mut Rng, state: &mut Value, paths: &[String], work: bool) {
    let id = state["id"].as_str().unwrap().to_owned();
    if state["type"] == "history" {
        return;
    }
    state["entry"] = json!([{ "emit": { "type": "entry", "id": id } }]);
    state["exit"] = json!([{ "emit": { "type": "exit", "id": id } }]);
    if state["type"] == "final" {
        return;
    }
    let transition = |rng: &mut Rng| {
        let mut actions = vec![json!({ "assign": { "n": "{{ context.n + 1 }}" } })];
        actions.extend((rng.u8(..10) == 0).then(|| json!({ "raise": "raised" })));
        actions.extend((rng.u8(..10) == 0).then(|| json!({ "answer": "{{ chain | length }}" })));
        let target = (rng.u8(..10) > 0).then(|| format!("#{}", rng.choice(paths).unwrap()));
        let guard = (rng.u8(..10) < 3).then_some("context.n % 3 == 0");
        json!({ "target": target, "reenter": rng.bool(), "guard": guard, "actions": actions })
    };
    for event in EVENTS.into_iter().chain(["agent.fault"]) {
        if rng.u8(..10) < 3 {
            state["on"][event] = transition(rng);
        }
    }
    if rng.u8(..10) == 0 {
        state["after"][format!("{}s", rng.u8(1..9))] = transition(rng);
    }
    if rng.u8(..20) == 0 {
        state["always"] = transition(rng);
        state["always"]["guard"] = json!("context.n % 7 == 3");
    }
    match rng.u8(..10) {
        _ if id == "r" => state["gate"] = json!({}),
        0 | 1 if work => {
            state["agent"] = json!({ "name": "coder", "prompt": "Go.", "continue": rng.bool() })
        }
        2 if work => state["gate"] = json!({}),
        3..=5 => {
            state["on_done"] = transition(rng);
            if work {
                state["command"] = json!(["make"]);
            }
        }
        _ => {}
    }
    for child in state
        .get_mut("states")
        .and_then(Value::as_object_mut)
        .into_iter()
        .flat_map(|states| states.values_mut())
    {
        wire(rng, child, paths, work);
    }
}

fn random_chart(rng: &mut Rng, work: bool) -> Value {
    let mut paths = Vec::new();
    let mut chart = tree(rng, "r", 0, &mut paths);
    wire(rng, &mut chart, &paths, work);
    chart["name"] = json!("random");
    chart["context"] = json!({ "n": 0 });
    chart["events"] = EVENTS.iter().map(|event| (*event, json!({}))).collect();
    chart["agents"] = json!({ "coder": { "runner": "opencode" } });
    if work {
        chart["workspace"] = json!({});
    }
    chart
}

/// Does one thing that the world might. Refusals are fine: they must just change nothing.
fn poke(rng: &mut Rng, kit: &mut Kit) {
    let (view, event) = (kit.view(), rng.choice(EVENTS).unwrap());
    let orders =
        kit.run().running_sandboxes().next().map(|_| kit.orders().orders).unwrap_or_default();
    match (rng.u8(..10), rng.choice(orders)) {
        (0, _) => kit.advance(rng.i64(1..10)),
        (1, Some(_)) => kit.lose_sandbox(),
        (2..=7, Some(order)) => match order.work {
            Work::Turn(turn) => {
                kit.report(News::Prompted { order: order.id, attempt: turn.attempt });
                match rng
                    .choice([Quit::Stopped, Quit::RanAway, Quit::ModelError])
                    .filter(|_| rng.u8(..4) == 0)
                {
                    Some(how) => drop(kit.report(News::Quit {
                        order: order.id,
                        attempt: turn.attempt,
                        how,
                        detail: String::new(),
                    })),
                    None => drop(kit.pick_number(
                        order.id,
                        turn.picks + 1,
                        event,
                        json!({}),
                        at_commit(rng.digit(3)),
                    )),
                }
            }
            _ if rng.bool() => drop(kit.report(News::Began { order: order.id })),
            _ => drop(kit.report(News::Output { order: order.id, output: exited(0) })),
        },
        _ => drop(
            rng.choice(view.gates)
                .map(|gate| kit.answer_visit(&gate.id, gate.visit, event, json!({}))),
        ),
    }
}

/// Calls `each` with every random run, after it has been poked at.
fn random_runs(mut each: impl FnMut(u64, &Value, &mut Kit)) {
    let mut steps = 0;
    for seed in 0..SEEDS {
        let mut rng = Rng::with_seed(seed);
        let chart = random_chart(&mut rng, seed % 2 == 1);
        let mut kit = Kit::unstarted(&Bundle::of("random.json", &chart.to_string()));
        if kit.begin(json!({})).is_ok() {
            (0..25).for_each(|_| poke(&mut rng, &mut kit));
            steps += kit.history.len();
            each(seed, &chart, &mut kit);
        }
    }
    assert!(steps > 10 * SEEDS as usize, "the charts hardly moved: {steps} steps");
}

/// A compound state has exactly one active child, a parallel state all, and an inactive one none.
fn is_legal(state: &Value, active: &BTreeSet<String>) -> bool {
    let is_active = |state: &Value| active.contains(state["id"].as_str().unwrap());
    let all: Vec<_> =
        state["states"].as_object().into_iter().flat_map(|states| states.values()).collect();
    let children: Vec<_> = all.iter().filter(|child| child["type"] != "history").collect();
    let expected = match (is_active(state), state["type"] == "parallel") {
        (false, _) => 0,
        (true, true) => children.len(),
        (true, false) => children.len().min(1),
    };
    all.iter().filter(|child| is_active(child)).count() == expected
        && children.iter().all(|child| is_legal(child, active))
}

#[test]
fn the_configuration_is_always_legal_and_entries_and_exits_pair_up() {
    random_runs(|seed, chart, kit| {
        let mut entered = BTreeSet::new();
        for entry in &kit.history {
            let step = kit.supplying(&mut Known::default(), |known| entry.view(known)).0.unwrap();
            let ids = step.states.iter().map(|leaf| format!("r-{}", leaf.replace('.', "-")));
            let with_ancestors = |id: String| {
                id.match_indices('-')
                    .map(|(at, _)| id[..at].to_owned())
                    .chain([id.clone()])
                    .collect::<Vec<_>>()
            };
            let active: BTreeSet<String> = ids.flat_map(with_ancestors).collect();
            assert!(is_legal(chart, &active), "seed {seed}, step {}: {active:?}", step.seq);
            for item in &step.feed {
                match (item["type"].as_str(), item["id"].as_str()) {
                    (Some("entry"), Some(id)) => assert!(
                        entered.insert(id.to_owned()),
                        "seed {seed}: {id} was entered twice"
                    ),
                    (Some("exit"), Some(id)) => {
                        assert!(entered.remove(id), "seed {seed}: {id} was left twice")
                    }
                    _ => {}
                }
            }
            assert!(
                entered == active || (entered.len() == 1 && kit.view().status != Status::Active),
                "seed {seed}, step {}",
                step.seq
            );
        }
    });
}

/// The kit reloads the run before every step. This replays its history without ever reloading.
#[test]
fn saving_and_reloading_between_any_two_steps_changes_nothing() {
    random_runs(|seed, chart, kit| {
        let definition =
            Definition::compile(&Bundle::of("random.json", &chart.to_string())).unwrap();
        let (mut run, mut known): (Option<Run>, _) = (None, Known::default());
        for entry in &kit.history {
            let moved = kit.supplying(&mut known, |known| {
                step(&definition, run.as_ref(), &entry.input, entry.at, known)
            });
            let moved = moved
                .0
                .unwrap()
                .unwrap_or_else(|| panic!("seed {seed}: step {} did nothing", entry.seq));
            assert_eq!(&moved.entry, entry, "seed {seed}");
            run = Some(moved.run);
        }
        assert_eq!(run, Some(kit.run()), "seed {seed}");
    });
}

#[test]
fn any_input_a_second_time_moves_nothing_and_cancelling_answers_every_pick() {
    random_runs(|seed, _, kit| {
        for entry in kit.history.clone() {
            let moved = kit.apply(|_| entry.input.clone());
            let succeeds = !matches!(entry.input, Input::Report { .. });
            assert!(
                moved == Ok(false) || (!succeeds && moved.is_err()),
                "seed {seed}: {:?} gave {moved:?}",
                entry.input
            );
        }
        let _ = kit.cancel();
        for entry in &kit.history {
            if let Input::Pick { turn, pick, .. } = entry.input {
                assert!(!kit.receipt((turn, pick)).outstanding, "seed {seed}");
            }
        }
        kit.advance(8 * 86_400);
        assert!(kit.run().expires_at().is_some(), "seed {seed}: something was left behind");
    });
}
