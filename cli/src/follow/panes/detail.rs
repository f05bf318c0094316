//! The right pane: the chosen row's transcript, or a roll-up of its branches.

use ratatui::{style::Style, text::Line};
use sprag_protocol::{Time, transcript::Event};

use super::{
    draw::mark,
    model::Model,
    rows::Row,
    text::{fit, style, wrap},
};
use crate::{
    follow::lifecycle::{Change, is_within, parent},
    look::{
        self,
        transcript::{Tone, lines},
    },
    print,
};

/// The lines that fit, and whether older events than those at hand would add to them.
pub fn detail(
    model: &mut Model,
    (room, height): (usize, usize),
    now: Time,
) -> (Vec<Line<'static>>, bool) {
    let index = model.selected();
    let (row, (scroll, frozen_at)) = (&model.rows.0[index], model.scroll);
    let wanted = scroll.saturating_add(height);
    // From the bottom up, so that the cost is that of what is shown.
    let mut shown = ending(model, row, room);
    shown.reverse();
    if row.parallel {
        shown.extend(roll_up(model, index, room, now).into_iter().rev());
    } else {
        let live = if scroll == 0 { model.provisional() } else { Vec::new() };
        let stored = model.stored.iter().filter(|event| scroll == 0 || event.seq <= frozen_at);
        // Where the lines of several states are mixed, each run of them is headed by its state.
        let heading =
            |state: &str| Line::styled(fit(&format!("── {state}"), room), Style::new().bold());
        let mut below: Option<&str> = None;
        for event in stored.chain(&live).rev().filter(|event| row.shows(event)) {
            if shown.len() >= wanted {
                break;
            }
            let (tone, lines) = lines(event, false);
            if let Some(state) = event.source.state.as_deref().filter(|_| !lines.is_empty()) {
                shown.extend(below.replace(state).filter(|below| *below != state).map(heading));
            }
            let wrapped =
                lines.iter().rev().flat_map(|line| wrap(line, room, style(tone)).into_iter().rev());
            shown.extend(wrapped.take(wanted - shown.len()));
        }
        shown.extend(below.filter(|state| *state != row.state).map(heading));
    }
    let oldest = model.stored.front().filter(|oldest| oldest.seq > 1 && oldest.at >= row.started);
    let wants_older = !row.parallel && shown.len() < wanted && oldest.is_some();
    let scroll = scroll.min(shown.len().saturating_sub(height));
    if !wants_older {
        model.scroll.0 = scroll;
    }
    let mut visible: Vec<_> = shown.into_iter().skip(scroll).take(height).collect();
    visible.reverse();
    (visible, wants_older)
}

/// How the row ended, or the gates that the run waits at.
fn ending(model: &Model, row: &Row, room: usize) -> Vec<Line<'static>> {
    let (run, bold) = (&model.run, Style::new().bold());
    let texts = match (&row.ended, &run.error) {
        (Some((_, end @ Change::Failed { .. })), _) => vec![(end.to_string(), style(Tone::Bad))],
        (Some((_, end)), _) => vec![(end.to_string(), style(Tone::Quiet))],
        (None, Some(error)) => vec![(format!("The run failed: {error}"), style(Tone::Bad))],
        (None, None) if !run.output.is_null() => vec![(format!("Output: {}", run.output), bold)],
        (None, None) => run
            .gates
            .iter()
            .map(|gate| (format!("\n{}", look::describe_gate(gate)), bold))
            .collect(),
    };
    texts.iter().flat_map(|(text, style)| wrap(text, room, *style)).collect()
}

/// For each branch: how it stands, and the last thing that it said.
fn roll_up(model: &Model, index: usize, room: usize, now: Time) -> Vec<Line<'static>> {
    let (outer, live) = (&model.rows.0[index].state, model.provisional());
    let branches: Vec<_> =
        model.rows.below(index).iter().filter(|row| parent(&row.state) == outer).collect();
    let mut shown = Vec::new();
    for branch in &branches {
        let how = match &branch.ended {
            Some((_, end)) => end.to_string(),
            None => format!("running for {}", print::duration(branch.ms(now))),
        };
        let (mark, colour) = mark(branch);
        shown.push(Line::styled(fit(&format!("{mark} {}: {how}", branch.name()), room), colour));
        let own = |event: &&Event| {
            event.source.state.as_ref().is_some_and(|state| is_within(state, &branch.state))
                && branch.shows(event)
        };
        let last = model
            .stored
            .iter()
            .chain(&live)
            .rev()
            .filter(own)
            .find_map(|event| lines(event, false).1.pop());
        shown.extend(
            last.map(|last| Line::styled(fit(&format!("    {last}"), room), style(Tone::Quiet))),
        );
    }
    let count = |wanted| branches.iter().filter(|row| mark(row).0 == wanted).count();
    let (running, failed) = (count('▶'), count('✗'));
    let sum = format!("{} branches: {running} running, {failed} failed", branches.len());
    shown.extend([Line::default(), Line::raw(sum)]);
    shown
}
