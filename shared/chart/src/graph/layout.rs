//! Where a figure's parts go. Each box is laid out by itself, innermost first.
//!
//! dagre puts boxes and labels in rows. An arrow crosses each row straight down, in a lane of its
//! own, and bends only in the gaps between rows, so it can never run through a box or a text.

use std::collections::BTreeMap;

use dagre::{
    EdgeLabel, LayoutOptions, NodeLabel,
    graph::{Graph, GraphOptions},
    layout::types::{Align, LabelPos},
};
use unicode_width::UnicodeWidthStr;

use super::figure::{Figure, Shape};

/// The height of a line, and the width of a character, of the 12-pixel monospace font.
pub(super) const LINE: f64 = 15.0;
const CHARACTER: f64 = 7.3;
pub(super) const PADDING: f64 = 9.0;
const MARGIN: f64 = 16.0;
const BETWEEN_PORTS: f64 = 16.0;
const DOT: f64 = 10.0;

/// A box with more boxes and arrows than this is a table: arrows would be slow and unreadable.
const MOST_PARTS: usize = 240;
const TABLE_WIDTH: f64 = 1400.0;

#[derive(Clone, Copy, Default)]
pub(super) struct Area {
    pub x: f64,
    pub y: f64,
    pub width: f64,
    pub height: f64,
}

pub(super) struct Placed<'f> {
    pub figure: &'f Figure,
    /// Within its parent's content.
    pub area: Area,
    pub notes: Vec<String>,
    /// Where its own content starts.
    pub content: (f64, f64),
    pub inner: Vec<Placed<'f>>,
    /// One for each of the figure's arrows, or none in a table.
    pub routes: Vec<Route>,
}

pub(super) struct Route {
    /// Upright stretches as `(x, from y, to y)`, each joined to the next by a curve.
    pub lanes: Vec<(f64, f64, f64)>,
    pub label: Option<Area>,
}

impl Area {
    fn centre(&self) -> (f64, f64) {
        (self.x + self.width / 2.0, self.y + self.height / 2.0)
    }
}

fn width<'t>(lines: impl IntoIterator<Item = &'t String>) -> f64 {
    lines.into_iter().map(|line| line.width()).max().unwrap_or(0) as f64 * CHARACTER
}

/// `more` are notes besides the figure's own.
pub(super) fn place(figure: &Figure, more: Vec<String>) -> Placed<'_> {
    let crowded = figure.inner.len() + figure.arrows.len() > MOST_PARTS;
    let mut listed = vec![Vec::new(); figure.inner.len()];
    for arrow in figure.arrows.iter().filter(|_| crowded) {
        let note = format!("{} → {}", arrow.lines.join(", "), figure.inner[arrow.to].name);
        listed[arrow.from].push(note.trim_start().to_owned());
    }
    let mut inner: Vec<_> =
        figure.inner.iter().zip(listed).map(|(one, more)| place(one, more)).collect();
    let routes = match crowded || figure.arrows.is_empty() {
        true => table(&mut inner),
        false => tidiest_rows(figure, &mut inner),
    };
    let lanes = routes.iter().flat_map(|route| &route.lanes);
    let lanes = lanes.map(|&(x, y, _)| Area { x, y, ..Area::default() });
    let areas =
        inner.iter().map(|one| one.area).chain(routes.iter().filter_map(|route| route.label));
    let (mut left, mut right, mut top, mut bottom) = (f64::MAX, f64::MIN, f64::MAX, f64::MIN);
    for area in areas.chain(lanes) {
        (left, right) = (left.min(area.x), right.max(area.x + area.width));
        (top, bottom) = (top.min(area.y), bottom.max(area.y + area.height));
    }
    let notes = [figure.notes.clone(), more].concat();
    let mut area = Area {
        width: (width(notes.iter().chain([&figure.name])) + 3.0 * PADDING).max(64.0),
        height: (1 + notes.len()) as f64 * LINE + 2.0 * PADDING,
        ..Area::default()
    };
    let mut content = (0.0, 0.0);
    if figure.shape == Shape::Start && notes.is_empty() {
        (area.width, area.height) = (DOT, DOT);
    } else if !inner.is_empty() {
        area.width = area.width.max(right - left + 2.0 * MARGIN);
        content = ((area.width - left - right) / 2.0, area.height - top);
        area.height += bottom - top + MARGIN;
    }
    Placed { figure, area, notes, content, inner, routes }
}

fn table(inner: &mut [Placed]) -> Vec<Route> {
    let (mut x, mut y, mut bottom) = (0.0, 0.0, 0.0_f64);
    for Placed { area, .. } in inner {
        if x > 0.0 && x + area.width > TABLE_WIDTH {
            (x, y) = (0.0, bottom + MARGIN);
        }
        (area.x, area.y) = (x, y);
        (x, bottom) = (x + area.width + MARGIN, bottom.max(y + area.height));
    }
    Vec::new()
}

/// Of dagre's ways to line boxes up, takes the one whose arrows go least far sideways.
fn tidiest_rows(figure: &Figure, inner: &mut [Placed]) -> Vec<Route> {
    for (index, Placed { area, inner, .. }) in inner.iter_mut().enumerate() {
        let ends = figure.arrows.iter().filter(|arrow| arrow.from == index || arrow.to == index);
        if inner.is_empty() && area.width > DOT {
            area.width = area.width.max(ends.count() as f64 * BETWEEN_PORTS);
        }
    }
    let sideways = |align: &Option<Align>| {
        let routes = rows(figure, inner, *align);
        let bends = routes.iter().flat_map(|route| route.lanes.windows(2));
        bends.map(|pair| (pair[0].0 - pair[1].0).abs()).sum::<f64>() as u64
    };
    let ways = [None, Some(Align::UL), Some(Align::UR), Some(Align::DL), Some(Align::DR)];
    let best = ways.into_iter().min_by_key(sideways).flatten();
    rows(figure, inner, best)
}

fn rows(figure: &Figure, inner: &mut [Placed], align: Option<Align>) -> Vec<Route> {
    let mut graph =
        Graph::with_options(GraphOptions { directed: true, multigraph: true, compound: true });
    // dagre breaks cycles by a walk from its first node, so that is the start.
    let mut order: Vec<_> = (0..inner.len()).collect();
    order.sort_by_key(|index| figure.inner[*index].shape != Shape::Start);
    let name = |index: usize| format!("n{index}");
    for index in order {
        let Area { width, height, .. } = inner[index].area;
        graph.set_node(name(index), Some(NodeLabel { width, height, ..NodeLabel::default() }));
    }
    for arrow in &figure.arrows {
        let label = EdgeLabel {
            width: width(&arrow.lines),
            height: arrow.lines.len() as f64 * LINE,
            weight: if arrow.mishap { 1 } else { 4 },
            labelpos: LabelPos::Center,
            ..EdgeLabel::default()
        };
        graph.set_edge(name(arrow.from), name(arrow.to), Some(label), None);
    }
    let options = LayoutOptions {
        align,
        nodesep: 28.0,
        edgesep: 18.0,
        ranksep: 64.0,
        ..LayoutOptions::default()
    };
    dagre::layout(&mut graph, Some(options));

    // Half the height of each row, by its middle.
    let mut halves = BTreeMap::<i64, f64>::new();
    let mut fill = |x: Option<f64>, y: Option<f64>, width: f64, height: f64| {
        let (x, y) = (x.unwrap_or(0.0), y.unwrap_or(0.0));
        let half = halves.entry(y.round() as i64).or_default();
        *half = half.max(height / 2.0);
        Area { x: x - width / 2.0, y: y - height / 2.0, width, height }
    };
    for (index, Placed { area, .. }) in inner.iter_mut().enumerate() {
        let node = graph.node(&name(index)).expect("it was added");
        *area = fill(node.x, node.y, area.width, area.height);
    }
    let mut bends = Vec::new();
    for arrow in &figure.arrows {
        let edge = graph.edge(&name(arrow.from), &name(arrow.to), None).expect("it was added");
        let size = (width(&arrow.lines), arrow.lines.len() as f64 * LINE);
        let label = (!arrow.lines.is_empty()).then(|| fill(edge.x, edge.y, size.0, size.1));
        let between = edge.points.get(1..edge.points.len().saturating_sub(1)).unwrap_or_default();
        let mut points = vec![inner[arrow.from].area.centre()];
        points.extend(between.iter().map(|point| (point.x, point.y)));
        points.push(inner[arrow.to].area.centre());
        bends.push((points, label));
    }
    spread_ports(figure, inner, &mut bends);
    let route = |(arrow, (points, label)): (&super::figure::Arrow, Bends)| {
        let last = points.len() - 1;
        let down = (points[last].1 - points[0].1).signum();
        let lane = |&(x, y): &(f64, f64)| {
            let half = down * halves.get(&(y.round() as i64)).copied().unwrap_or(0.0);
            (x, y - half, y + half)
        };
        let mut lanes: Vec<_> = points.iter().map(lane).collect();
        lanes[0].1 = points[0].1 + down * inner[arrow.from].area.height / 2.0;
        lanes[last].2 = points[last].1 - down * inner[arrow.to].area.height / 2.0;
        Route { lanes, label }
    };
    figure.arrows.iter().zip(bends).map(route).collect()
}

/// An arrow's points, from the middle of one box to the middle of another, and its label.
type Bends = (Vec<(f64, f64)>, Option<Area>);

/// Gives each arrow its own place on a box's side, as near as it can be to where it is going.
fn spread_ports(figure: &Figure, inner: &[Placed], bends: &mut [Bends]) {
    let mut sides = BTreeMap::<(usize, bool), Vec<(f64, usize, usize)>>::new();
    for (index, (arrow, (points, _))) in figure.arrows.iter().zip(&*bends).enumerate() {
        let last = points.len() - 1;
        for (node, end, next) in [(arrow.from, 0, 1), (arrow.to, last, last - 1)] {
            let side = sides.entry((node, points[next].1 > points[end].1)).or_default();
            side.push((points[next].0, index, end));
        }
    }
    for ((node, _), mut ports) in sides {
        ports.sort_by(|a, b| a.0.total_cmp(&b.0));
        let area = inner[node].area;
        let inset = BETWEEN_PORTS.min(area.width / 2.0);
        let gap = BETWEEN_PORTS.min((area.width - 2.0 * inset) / ports.len() as f64);
        let mut least = area.x + inset;
        for (order, (wanted, arrow, end)) in ports.iter().enumerate() {
            let most = area.x + area.width - inset - gap * (ports.len() - 1 - order) as f64;
            let x = wanted.min(most).max(least);
            (bends[*arrow].0[*end].0, least) = (x, x + gap);
        }
    }
}
