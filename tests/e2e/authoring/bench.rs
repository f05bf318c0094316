//! How long `check` takes, and what a step costs on a large chart.

use std::{process::Command, time::Instant};

use sprag_chart::{Definition, shipped};
use sprag_protocol::{Time, api::Bundle};
use sprag_run::{Input, Known, step};

use crate::support::{Lab, SPRAG};

const TIMES: usize = 11;
const STEPS: u64 = 2000;

/// A ring of gates, each with an event and a guard of its own.
fn ring(states: usize) -> String {
    let events: String = (0..states).map(|n| format!("  e{n}: {{}}\n")).collect();
    let state = |n| {
        let (next, guard) = ((n + 1) % states, "context.open == 1");
        format!("  s{n}: {{ gate: {{}}, on: {{ e{n}: {{ guard: {guard}, target: s{next} }} }} }}\n")
    };
    let (rule, states) =
        ("{ enter: s2, only_after: e0, at: s0 }", (0..states).map(state).collect::<String>());
    format!(
        "name: ring\ncontext: {{ open: 1 }}\nrules: [{rule}]\nevents:\n{events}states:\n{states}"
    )
}

fn median(mut measure: impl FnMut()) -> f64 {
    let once = |_| {
        let began = Instant::now();
        measure();
        began.elapsed().as_secs_f64()
    };
    let mut times: Vec<_> = (0..TIMES).map(once).collect();
    times.sort_by(f64::total_cmp);
    times[TIMES / 2]
}

#[test]
#[ignore = "a benchmark; run tests/bench/run"]
fn check() {
    let (lab, sprag) =
        (Lab::new(), std::env::var("SPRAG_BIN").unwrap_or_else(|_| SPRAG.to_owned()));
    let large = lab.write("ring.yaml", &ring(1000)).display().to_string();
    let files = shipped::WORKFLOWS.map(|(name, _)| (name, name));
    for (name, file) in files.into_iter().chain([("1000 states", large.as_str())]) {
        let seconds = median(|| {
            assert!(
                Command::new(&sprag)
                    .args(["check", "--strict", file])
                    .output()
                    .unwrap()
                    .status
                    .success()
            );
        });
        println!("check {name}: {:.1} ms", seconds * 1e3);
    }
}

/// Answers `STEPS` gates, and reads the run after each as a caller would.
#[inline(never)]
fn go_round(definition: &Definition, states: u64) {
    let (mut known, by) = (Known::default(), String::new);
    let start = Input::Start {
        origin: Default::default(),
        input: Default::default(),
        terms: Default::default(),
        by: by(),
    };
    let mut run =
        step(definition, None, &start, Time::UNIX_EPOCH, &mut known).unwrap().unwrap().run;
    for count in 0..STEPS {
        let (gate, event) = (format!("s{}", count % states), format!("e{}", count % states));
        let answer =
            Input::Answer { gate, visit: count + 1, event, data: Default::default(), by: by() };
        run = step(definition, Some(&run), &answer, Time::UNIX_EPOCH, &mut known)
            .unwrap()
            .unwrap()
            .run;
        assert_eq!(run.view(definition, &known.values).unwrap().gates.len(), 1);
    }
}

#[test]
#[ignore = "a benchmark; run tests/bench/run"]
fn step_by_chart_size() {
    let [small, large] = [5, 1000].map(|states| {
        let definition = Definition::compile(&Bundle::of("ring.yaml", &ring(states))).unwrap();
        let each = median(|| go_round(&definition, states as u64)) / STEPS as f64;
        println!("step on {states} states: {:.1} us", each * 1e6);
        each
    });
    println!("step on 1000 states against 5: {:.2} times", large / small);
}
