//! The examples at the end of `--help`.

use clap::Command;

const EXAMPLES: [(&str, &[&str]); 16] = [
    (
        "sprag",
        &[
            "demo",
            "run task -i prompt='Fix the flaky test'",
            "watch",
            "steer 3f2a 'Leave the schema alone'",
            "help run",
        ],
    ),
    ("demo", &["demo", "demo --yes"]),
    (
        "run",
        &[
            "run task -i prompt='Fix the flaky test'",
            "run task -p repos=. -p runner=claude -p model=anthropic/MODEL -i prompt=@issue.md",
            "run release.yaml -i version=1.4 --detach",
            "run release.yaml -i version=1.4 --json > events.ndjson",
        ],
    ),
    (
        "answer",
        &["answer 3f2a approve --visit 2", "answer 3f2a request_changes -d notes='Add a test'"],
    ),
    ("cancel", &["cancel 3f2a"]),
    ("attach", &["attach 3f2a", "attach 3f2a -- git log"]),
    ("watch", &["watch", "watch 3f2a", "watch 3f2a --plain"]),
    ("logs", &["logs 3f2a", "logs 3f2a --follow --tail 20", "logs 3f2a --json | jq -r .kind"]),
    (
        "steer",
        &[
            "steer 3f2a 'Leave the schema alone'",
            "steer 3f2a --interrupt 'That is the wrong folder'",
            "steer 3f2a --stop",
            "steer 3f2a --pause",
        ],
    ),
    ("runs", &["runs", "runs -n 100 --json"]),
    ("status", &["status 3f2a", "status 3f2a --json | jq .context"]),
    ("diff", &["diff 3f2a", "diff 3f2a > change.txt"]),
    ("check", &["check release.yaml"]),
    ("push", &["push release.yaml"]),
    ("pick", &["pick run_tests", "pick finish -d summary='The tests pass'"]),
    (
        "completions",
        &[
            "completions bash > ~/.local/share/bash-completion/completions/sprag",
            "completions zsh > ~/.zfunc/_sprag",
            "completions fish > ~/.config/fish/completions/sprag.fish",
        ],
    ),
];

pub fn of(name: &str) -> String {
    let lines = EXAMPLES.iter().filter(|(one, _)| *one == name).flat_map(|(_, lines)| *lines);
    lines.fold("Examples:".to_owned(), |text, line| format!("{text}\n  sprag {line}"))
}

/// Gives a command its examples, unless it has its own.
pub fn add(command: Command) -> Command {
    let name = command.get_name().to_owned();
    match command.get_after_help().is_none() && EXAMPLES.iter().any(|(one, _)| *one == name) {
        true => command.after_help(of(&name)),
        false => command,
    }
}
