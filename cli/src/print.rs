//! Results go to standard output and progress to standard error. Much of both was written by an
//! agent, so nothing is printed that a terminal would obey.

use std::{io::Write, process::ExitCode};

use serde_json::Value;
use sprag_protocol::Time;
use tracing_subscriber::EnvFilter;

/// A cell that is wider than this pushes its own row along, and no other.
const WIDEST: usize = 200;

/// Prints a result.
macro_rules! say {
    ($($text:tt)*) => { $crate::print::line(std::io::stdout(), &format!($($text)*)) };
}

/// Prints progress.
macro_rules! tell {
    ($($text:tt)*) => { $crate::print::line(std::io::stderr(), &format!($($text)*)) };
}

/// A reader that has gone, as `head` does, is no error.
pub fn line(mut stream: impl Write, text: &str) {
    let _ = stream.write_all((harmless(text) + "\n").as_bytes());
}

/// Prints a result as one line of JSON.
pub fn json(value: &impl serde::Serialize) {
    say!("{}", serde_json::to_string(value).expect("results encode as JSON"));
}

/// Spells out control characters and those that reorder text, in a form that is also JSON's.
pub fn harmless(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.replace("\r\n", "\n").chars() {
        match character {
            '\n' | '\t' => shown.push(character),
            '\0'..='\x1f'
            | '\x7f'..='\u{9f}'
            | '\u{61c}'
            | '\u{200e}'
            | '\u{200f}'
            | '\u{202a}'..='\u{202e}'
            | '\u{2066}'..='\u{2069}' => {
                shown.push_str(&format!("\\u{:04x}", character as u32));
            }
            _ => shown.push(character),
        }
    }
    shown
}

pub fn exit_code(success: bool) -> ExitCode {
    if success { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Text as itself, and anything else as JSON.
pub fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// The first line of `text`, in at most `most` characters.
pub fn brief(text: &str, most: usize) -> String {
    let short: String = text.lines().next().unwrap_or_default().chars().take(most).collect();
    if short.len() < text.trim_end().len() { short + "..." } else { short }
}

/// How long ago, in its largest unit.
pub fn age(time: Time) -> String {
    let seconds = (chrono::Utc::now() - time).num_seconds().max(0);
    let units = [(86_400, 'd'), (3600, 'h'), (60, 'm')];
    let (size, unit) = units.into_iter().find(|(size, _)| seconds >= *size).unwrap_or((1, 's'));
    format!("{}{unit} ago", seconds / size)
}

/// A length of time, in its two largest units.
pub fn duration(ms: u64) -> String {
    match ms / 1000 {
        ..10 => format!("{}.{}s", ms / 1000, ms % 1000 / 100),
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        seconds @ ..86_400 => format!("{}h{:02}m", seconds / 3600, seconds % 3600 / 60),
        seconds => format!("{}d{:02}h", seconds / 86_400, seconds % 86_400 / 3600),
    }
}

/// What starts each line about a state. The root's path is empty.
pub fn prefix(state: &str) -> String {
    format!("[{}]", if state.is_empty() { "run" } else { state })
}

/// Prints rows under a header, in columns.
pub fn table<const N: usize>(header: [&str; N], rows: impl Iterator<Item = [String; N]>) {
    let rows: Vec<_> = [header.map(str::to_owned)].into_iter().chain(rows).collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter()
            .map(|row| row[column].chars().count())
            .filter(|width| *width <= WIDEST)
            .max()
            .unwrap_or(0)
    });
    for row in rows {
        let pad = |(cell, width): (&String, usize)| {
            cell.clone() + &" ".repeat(width.saturating_sub(cell.chars().count()))
        };
        let cells: Vec<_> = row.iter().zip(widths).map(pad).collect();
        say!("{}", cells.join("  ").trim_end());
    }
}

/// For the long-lived commands. `RUST_LOG` says how much. Metrics are for CloudWatch, and never part of a log.
pub fn log_to_stderr() {
    let filter =
        EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("warn,sprag=info"));
    let filter = filter.add_directive("metric=off".parse().expect("it is a directive"));
    tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).init();
}
