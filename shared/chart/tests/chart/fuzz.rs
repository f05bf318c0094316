//! Mutated workflow files. Whatever a file says, it gets mistakes or a chart, and never a panic.

use fastrand::Rng;
use serde_json::{Value, json};
use sprag_chart::{Arrival, Definition, Event, Halt, Machine, Step, Values, parse_value, shipped};
use sprag_protocol::{Time, api::Bundle};

use crate::schema::{EVERYTHING, with_parts};

/// `SPRAG_FUZZ_SEEDS` asks for more.
const SEEDS: u64 = 1200;
const ARRIVALS: usize = 30;

const SPLINTERS: [&str; 16] = [
    "{{", "}}", "{%", "&a ", "*a", "<<: ", "\u{feff}", "\r", "\t", "é日本", "\0", "[", "- ", "#",
    "'", "\n---\n",
];

fn oddities() -> Value {
    json!([
        null, true, 0, -1, 1e300, u64::MAX, "", ".", "#", "*", "0s", "99999999999y", "584000000000y", "parallel",
        "final", "history", "{{ 1 // 0 }}", "{{ range(100000) | list }}", "{{ steps }}", "{{ loop }}",
        "main.yaml", [], {}, [[]], [{}], [null], { "": null }, { "steps": [{ "name": "z", "steps": [] }] },
    ])
}

/// The JSON pointer of everything in `value`.
fn pointers(value: &Value, at: String, all: &mut Vec<String>) {
    match value {
        Value::Object(map) => map.iter().for_each(|(key, inner)| {
            pointers(inner, format!("{at}/{}", key.replace('~', "~0").replace('/', "~1")), all)
        }),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .for_each(|(index, inner)| pointers(inner, format!("{at}/{index}"), all)),
        _ => {}
    }
    all.push(at);
}

fn mutate_tree(rng: &mut Rng, mut file: Value) -> String {
    for _ in 0..rng.usize(1..3) {
        let mut all = Vec::new();
        pointers(&file, String::new(), &mut all);
        let (here, there) = (rng.choice(&all).unwrap(), rng.choice(&all).unwrap());
        let (key, graft) =
            (there.rsplit('/').next().unwrap(), file.pointer(there).unwrap().clone());
        match (rng.u8(..5), file.pointer_mut(here).unwrap()) {
            (0 | 1, Value::Object(map)) => drop(map.insert(key.to_owned(), graft)),
            (2, Value::Object(map)) => map.retain(|_, _| rng.u8(..4) > 0),
            (0 | 3, place) => *place = graft,
            (_, place) => *place = rng.choice(oddities().as_array().unwrap()).unwrap().clone(),
        }
    }
    format!("{file:#}")
}

fn mutate_text(rng: &mut Rng, text: &str) -> String {
    let mut characters: Vec<char> = text.chars().collect();
    let start = rng.usize(..characters.len());
    let end = characters.len().min(start + rng.usize(..12));
    characters.splice(start..end, rng.choice(SPLINTERS).unwrap().chars().take(rng.usize(..6)));
    characters.into_iter().collect()
}

/// Compiles, checks, draws and runs a file. Says whether it compiled.
fn exercise(bundle: &Bundle, rng: &mut Rng) -> bool {
    let Ok(definition) = Definition::compile(bundle) else { return false };
    let report = definition.examine();
    assert_eq!(report.problems.is_empty(), definition.check().is_ok());
    assert!(!definition.mermaid().is_empty());
    if rng.u8(..8) == 0 {
        assert!(!definition.svg(&[]).contains("NaN"));
    }
    let _ = wander(&definition, rng);
    true
}

fn wander(definition: &Definition, rng: &mut Rng) -> Result<(), Halt> {
    let (mut machine, mut values) = (Machine::new(Default::default()), Values::default());
    let fill = |schema: &Value| {
        let names = schema["required"].as_array().unwrap().iter();
        names.map(|name| (name.as_str().unwrap().to_owned(), json!("a/b"))).collect()
    };
    let input = &definition.root().input;
    let input = values.record(input.admit(fill(&input.schema())).map_err(Halt::Failed)?)?;
    let mut step = Step::new(&mut machine, definition, &mut values, Time::UNIX_EPOCH);
    step.start(input)?;
    for _ in 0..ARRIVALS {
        for workspace in &mut step.machine.workspaces {
            (workspace.ready, workspace.head) = (true, Some("0".repeat(40)));
        }
        while let Some(arrival) = step.settle()? {
            step.deliver(arrival)?;
        }
        step.machine.states(definition);
        let waits = |one: &&sprag_chart::Invocation| {
            let state = step.machine.state(definition, one.place);
            let outside = state.party().is_some() || state.invoke.as_ref().unwrap().awaits_output();
            outside && matches!(one.progress, sprag_chart::Progress::Running(_))
        };
        let running: Vec<_> = step.machine.invocations.iter().filter(waits).cloned().collect();
        let arrival = match (rng.choice(running), step.machine.next_timer()) {
            (_, Some((timer, _))) if rng.bool() => Arrival::Timer(timer),
            (Some(one), _) if step.machine.state(definition, one.place).party().is_some() => {
                let allowed = step.machine.allowed(definition, step.values, one.place, "github")?;
                let Some(name) = rng.choice(allowed) else { continue };
                let form =
                    step.machine.chart(definition, one.place).describe(one.place.state, name);
                let mut data = step.values.record(fill(&form.schema))?;
                data.insert("commit".into(), step.values.encode(&"0".repeat(40))?);
                Arrival::Sent(
                    one.place,
                    Event { name: name.to_owned(), sender: "github".into(), data },
                )
            }
            (Some(one), _) if rng.u8(..12) == 0 => Arrival::Error(one.id, "no".into()),
            (Some(one), _) => {
                let output = json!({ "exit_code": 0, "items": [1, 2], "sha": null });
                Arrival::Output(one.id, step.values.keep(output)?)
            }
            (None, _) => break,
        };
        step.deliver(arrival)?;
    }
    Ok(())
}

#[test]
fn no_mutated_file_panics_or_hangs() {
    let seeds = std::env::var("SPRAG_FUZZ_SEEDS").map_or(SEEDS, |count| count.parse().unwrap());
    let texts: Vec<_> =
        shipped::WORKFLOWS.iter().map(|(_, text)| *text).chain([EVERYTHING; 3]).collect();
    let trees: Vec<_> = texts.iter().map(|text| parse_value(text).unwrap()).collect();
    let (mut compiled, mut panicked) = (0, Vec::new());
    for seed in 0..seeds {
        let mut rng = Rng::with_seed(seed);
        let which = rng.usize(..texts.len());
        let text = match rng.u8(..4) {
            0 => mutate_text(&mut rng, texts[which]),
            _ => mutate_tree(&mut rng, trees[which].clone()),
        };
        let mut bundle = with_parts(&text);
        for (name, value) in [("repos", "/app"), ("runner", "opencode"), ("model", "a/b")] {
            if trees[which]["params"].get(name).is_some() {
                bundle.params.insert(name.into(), value.into());
            }
        }
        match std::panic::catch_unwind(move || exercise(&bundle, &mut rng)) {
            Ok(went) => compiled += u64::from(went),
            Err(_) => panicked.push(seed),
        }
    }
    assert!(panicked.is_empty(), "these seeds panicked: {panicked:?}");
    assert!(compiled > seeds / 10, "only {compiled} compiled");
}

#[test]
fn extreme_files_get_an_answer() {
    let nest = |open: &str, close: &str, depth: usize| {
        format!("{}1{}", open.repeat(depth), close.repeat(depth))
    };
    let guard = |text: String| format!("always: {{ guard: \"{text}\" }}");
    for (body, compiles) in [
        (guard(nest("(", ")", 5000)), false),
        (guard(nest("not ", "", 5000)), false),
        (guard(nest("true and ", "", 20_000)), false),
        (guard(format!("context{}", ".a".repeat(20_000))), false),
        (guard(nest("1 + ", "", 390) + " > 0"), true),
        (format!("output: '{{% if 1 %}}{}{{% endif %}}'", "{% elif 1 %}".repeat(20_000)), false),
        (format!("output: '{{% if 1 %}}{}{{% endif %}}'", "{% elif 1 %}".repeat(100)), true),
        (format!("output: {}", nest("[", "]", 5000)), false),
        ("states: { a: { after: { 584000000000y: a } } }".to_owned(), false),
        ("states: { a: { always: b }, b: { always: a } }".to_owned(), true),
        (
            "events: { e: {} }\nentry: [raise: e]\non: { e: { actions: [raise: e, raise: e] } }"
                .to_owned(),
            true,
        ),
    ] {
        let bundle = with_parts(&format!("name: extreme\n{body}"));
        assert_eq!(exercise(&bundle, &mut Rng::with_seed(0)), compiles, "{body:.60}");
    }
}
