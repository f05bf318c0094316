//! The screen: a header, the two panes, banners, and a line of keys or a question.

use ratatui::{
    Frame,
    layout::{Constraint, Layout, Rect},
    style::Style,
    text::{Line, Span},
    widgets::{Block, Borders, Padding, Paragraph},
};
use sprag_protocol::{Time, usage::Usage};

use super::{
    detail::detail,
    model::{Model, Sheet},
    rows::Row,
    text::{end_of, fit, width, wrap},
};
use crate::{deployment::Deployment, follow::lifecycle::Change, look, print};

/// The columns of a row's time, and of its cost.
const FIGURE: usize = 7;

/// Says whether older events are wanted.
pub fn draw(frame: &mut Frame, model: &mut Model, deployment: &Deployment) -> bool {
    let (now, room) =
        (model.ended_at.unwrap_or_else(chrono::Utc::now), usize::from(frame.area().width));
    let banners = banners(model, deployment, room);
    let tall = banners.len().min(usize::from(frame.area().height) / 3) as u16;
    let [top, middle, news, bottom] = Layout::vertical([
        Constraint::Length(1),
        Constraint::Fill(1),
        Constraint::Length(tall),
        Constraint::Length(1),
    ])
    .areas(frame.area());
    frame.render_widget(header(model, room, now), top);
    frame.render_widget(Paragraph::new(banners), news);
    footer(frame, model, bottom);
    model.page = usize::from(middle.height).saturating_sub(2).max(1);
    if let Some(sheet) = &mut model.sheet {
        show_sheet(frame, sheet, middle);
        return false;
    }
    let [left, right] = Layout::horizontal([
        Constraint::Length((middle.width / 3).clamp(30, 52).min(middle.width / 2)),
        Constraint::Fill(1),
    ])
    .areas(middle);
    let list = titled(frame, left, "States and steps", Borders::TOP);
    frame.render_widget(Paragraph::new(outline(model, list, now)), list);
    let row = &model.rows.0[model.selected()];
    let name = if row.state.is_empty() { &model.run.workflow } else { &row.state };
    let title =
        format!("{name}{}", if model.scroll.0 > 0 { " (scrolled; End returns)" } else { "" });
    let inner = titled(frame, right, &title, Borders::TOP | Borders::LEFT);
    let inner = Block::new().padding(Padding::left(1)).inner(inner);
    let (lines, wants_older) = detail(model, (inner.width.into(), inner.height.into()), now);
    frame.render_widget(Paragraph::new(lines), inner);
    wants_older
}

/// Draws a border, and returns the area inside it.
fn titled(frame: &mut Frame, area: Rect, title: &str, borders: Borders) -> Rect {
    let title = format!(" {} ", fit(title, usize::from(area.width).saturating_sub(4)).trim_end());
    let block = Block::new()
        .borders(borders)
        .border_style(Style::new().dim())
        .title(Span::styled(title, Style::new().not_dim().bold()));
    frame.render_widget(&block, area);
    block.inner(area)
}

fn header(model: &Model, room: usize, now: Time) -> Line<'static> {
    let run = &model.run;
    let usage = if run.usage.tokens > 0 { format!("  {}", run.usage) } else { String::new() };
    let time = print::duration(model.rows.0[0].ms(now));
    let text = format!(" {}  {}  {}  {time}{usage}", run.workflow, run.id.short(), run.status);
    Line::styled(fit(&text, room), Style::new().reversed())
}

pub fn mark(row: &Row) -> (char, Style) {
    match row.ended.as_ref().map(|(_, end)| end) {
        None => ('▶', Style::new().yellow()),
        Some(Change::Failed { .. }) => ('✗', Style::new().red()),
        Some(Change::Cancelled(_)) => ('■', Style::new().dim()),
        Some(Change::Cached) => ('↺', Style::new().blue()),
        Some(_) => ('✓', Style::new().green()),
    }
}

fn cost(usage: Usage) -> String {
    match usage.tokens {
        0 => String::new(),
        all if all == usage.unpriced_tokens => format!("{}k", all.div_ceil(1000)),
        _ => format!("${:.2}", usage.dollars),
    }
}

fn outline(model: &Model, area: Rect, now: Time) -> Vec<Line<'static>> {
    let (rows, selected, height) = (&model.rows.0, model.selected(), usize::from(area.height));
    let top = match model.chosen {
        None => rows.len().saturating_sub(height),
        Some(_) => selected.saturating_sub(height / 2).min(rows.len().saturating_sub(height)),
    };
    let figures = if model.run.usage.tokens > 0 { 2 * FIGURE } else { FIGURE };
    let line = |(index, row): (usize, &Row)| {
        let (name, usage, (mark, colour)) = match index {
            0 => (model.run.workflow.as_str(), model.run.usage, (' ', Style::new())),
            _ => (
                row.name(),
                row.usage().unwrap_or_else(|| model.tracker.usage(&row.state)),
                mark(row),
            ),
        };
        let pointer = if index == selected { '›' } else { ' ' };
        let start = format!(
            "{pointer}{}",
            if index == 0 {
                String::new()
            } else {
                format!("{}{mark} ", " ".repeat(row.depth().min(8) - 1))
            }
        );
        let name = fit(name, usize::from(area.width).saturating_sub(width(&start) + figures + 1));
        let numbers = format!("{:>FIGURE$}{:>FIGURE$}", print::duration(row.ms(now)), cost(usage));
        let style = if index == selected { Style::new().bold() } else { Style::new() };
        Line::from(vec![
            Span::styled(start, colour),
            Span::styled(name, style),
            Span::styled(numbers, Style::new().dim()),
        ])
    };
    rows.iter().enumerate().skip(top).take(height).map(line).collect()
}

fn banners(model: &Model, deployment: &Deployment, room: usize) -> Vec<Line<'static>> {
    let run = &model.run;
    let news = model.news.iter().map(|news| Line::styled(fit(news, room), Style::new().cyan()));
    let gates = run
        .gates
        .iter()
        .map(|gate| format!("Gate {} waits for you: {}", gate.id, look::events(gate).join(", ")));
    let ended = run.status.is_over().then(|| format!("The run has ended as {}.", run.status));
    let standing = look::notices(deployment, run).into_iter().chain(gates).chain(ended);
    news.chain(standing.flat_map(|text| wrap(&text, room, Style::new().yellow().bold()))).collect()
}

fn footer(frame: &mut Frame, model: &Model, area: Rect) {
    let (run, room) = (&model.run, usize::from(area.width));
    if let Some(form) = &model.form {
        let label = format!("{}: ", fit(&form.label(), room * 3 / 4).trim_end());
        let typed = end_of(&form.typed, room.saturating_sub(width(&label) + 1));
        frame.set_cursor_position(((width(&label) + width(&typed)) as u16, area.y));
        return frame.render_widget(
            Line::from(vec![Span::styled(label, Style::new().bold()), typed.into()]),
            area,
        );
    }
    let (sheet, live) = (model.sheet.is_some(), !run.status.is_over());
    let keys = [
        ("↑↓ choose", !sheet),
        ("↑↓ PgUp PgDn scroll", sheet),
        ("f follow", !sheet && model.chosen.is_some() && live && room > 90),
        ("a answer", !run.gates.is_empty()),
        ("d diff", !sheet),
        ("s steer", !sheet && !run.turns.is_empty()),
        ("t attach", !sheet && !run.workspaces.is_empty()),
        ("c cancel", !sheet && live),
        ("? keys", !sheet),
        (if sheet { "Esc close" } else { "q leave" }, true),
    ];
    let keys: Vec<_> =
        keys.into_iter().filter_map(|(key, offered)| offered.then_some(key)).collect();
    frame.render_widget(Line::styled(keys.join("  "), Style::new().dim()), area);
}

fn show_sheet(frame: &mut Frame, sheet: &mut Sheet, area: Rect) {
    let inner = titled(frame, area, &sheet.title, Borders::TOP);
    let coloured = |line: &str| {
        let style = match line.as_bytes() {
            [b'+', ..] => Style::new().green(),
            [b'-', ..] => Style::new().red(),
            [b'@', b'@', ..] => Style::new().cyan(),
            _ => Style::new(),
        };
        wrap(line, inner.width.into(), style)
    };
    let height = usize::from(inner.height);
    let lines: Vec<_> =
        sheet.text.lines().flat_map(coloured).take(sheet.top.saturating_add(height)).collect();
    sheet.top = lines.len().saturating_sub(height);
    frame.render_widget(Paragraph::new(lines[sheet.top..].to_vec()), inner);
}
