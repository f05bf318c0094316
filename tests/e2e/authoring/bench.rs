//! How long `check` takes, and what a step costs on a large chart.

use std::{process::Command, time::Instant};

use sprag_chart::{Definition, shipped};
use sprag_protocol::{Time, api::Bundle};
use sprag_run::{Input, Known, step};

use crate::support::{Lab, SPRAG};

const TIMES: usize = 11;
const STEPS: u64 = 1000;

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

fn seconds(work: impl FnOnce()) -> f64 {
    let began = Instant::now();
    work();
    began.elapsed().as_secs_f64()
}

fn median(mut times: [f64; TIMES]) -> f64 {
    times.sort_by(f64::total_cmp);
    times[TIMES / 2]
}

#[test]
#[ignore = "a benchmark; run tests/bench/run"]
fn check() {
    let lab = Lab::new();
    let large = lab.write("ring.yaml", &ring(1000)).display().to_string();
    let files = shipped::WORKFLOWS.map(|(name, _)| (name, name));
    for (name, file) in files.into_iter().chain([("1000 states", large.as_str())]) {
        let check = || {
            let output = Command::new(SPRAG).args(["check", "--strict", file]).output().unwrap();
            assert!(output.status.success(), "{output:?}");
        };
        println!("check {name}: {:.1} ms", median([(); TIMES].map(|()| seconds(check))) * 1e3);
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
    let sizes = [5, 1000];
    let charts =
        sizes.map(|size| Definition::compile(&Bundle::of("ring.yaml", &ring(size))).unwrap());
    // In turn, so that a busy moment falls on both.
    let times =
        [(); TIMES].map(|()| [0, 1].map(|n| seconds(|| go_round(&charts[n], sizes[n] as u64))));
    let [small, large] = [0, 1].map(|n| median(times.map(|pair| pair[n])) / STEPS as f64);
    println!("step on 5 states: {:.1} us", small * 1e6);
    println!("step on 1000 states: {:.1} us", large * 1e6);
    println!("step on 1000 states against 5: {:.2} times", large / small);
}
