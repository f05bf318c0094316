//! A placed figure as SVG.

use super::{
    figure::{Arrow, Figure, Shape},
    layout::{Area, LINE, PADDING, Placed, Route, place},
};

const HEAD: f64 = 7.0;
const BASELINE: f64 = 11.5;
const BORDER: f64 = 4.0;

const COLOURS: &str = "<style>.chart{color:#1f2933}.paper{fill:#fff}.agent>rect{fill:#2563eb;fill-opacity:.1}\
    .gate>rect{fill:#d97706;fill-opacity:.18}.mishap{color:#9b2c2c}.active>rect{stroke:#15803d}</style>\
    <rect class=\"paper\" width=\"100%\" height=\"100%\"/>";

pub(super) fn draw(figure: &Figure, active: &[String], coloured: bool) -> String {
    let mut placed = place(figure, Vec::new());
    (placed.area.x, placed.area.y) = (BORDER, BORDER);
    let [width, height] =
        [placed.area.width, placed.area.height].map(|size| (size + 2.0 * BORDER).ceil());
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" class=\"chart\" role=\"img\" \
         aria-label=\"The chart of {}\" width=\"{width}\" height=\"{height}\" \
         viewBox=\"0 0 {width} {height}\" font-family=\"ui-monospace, 'DejaVu Sans Mono', Menlo, \
         Consolas, monospace\" font-size=\"12\" fill=\"currentColor\">\n{}{}</svg>",
        escape(&figure.name),
        if coloured { COLOURS } else { "" },
        state(&placed, active),
    )
}

fn state(placed: &Placed, active: &[String]) -> String {
    let Placed { figure, area: Area { x, y, width, height }, notes, content, inner, routes } =
        placed;
    if figure.shape == Shape::Start && notes.is_empty() {
        let r = width / 2.0;
        return format!(
            "<circle class=\"start\" cx=\"{:.1}\" cy=\"{:.1}\" r=\"{r}\"/>\n",
            x + r,
            y + r
        );
    }
    let named = figure.is_state() && !figure.path.is_empty();
    let lit = named && active.iter().any(|leaf| leads_to(&figure.path, leaf));
    let (class, radius, dashes) = match figure.shape {
        Shape::Plain => ("state", 7, "none"),
        Shape::Final => ("state final", 7, "none"),
        Shape::History => ("state history", 16, "none"),
        Shape::Region => ("state region", 2, "6 4"),
        Shape::Start | Shape::Any => ("any", 16, "2 3"),
    };
    let classes = [class, figure.kind, if lit { "active" } else { "" }];
    let classes: Vec<_> = classes.into_iter().filter(|class| !class.is_empty()).collect();
    let path =
        if named { format!(" data-state=\"{}\"", escape(&figure.path)) } else { String::new() };
    let (stroke, shade) = match (lit, inner.is_empty()) {
        (true, true) => (3.0, 0.18),
        (true, false) => (2.0, 0.04),
        (false, true) => (1.0, 0.05),
        (false, false) => (1.0, 0.015),
    };
    let mut out = format!(
        "<g class=\"{}\"{path} transform=\"translate({x:.1} {y:.1})\"><rect width=\"{width:.1}\" \
         height=\"{height:.1}\" rx=\"{radius}\" fill-opacity=\"{shade}\" stroke=\"currentColor\" \
         stroke-width=\"{stroke}\" stroke-dasharray=\"{dashes}\"/>",
        classes.join(" "),
    );
    if figure.shape == Shape::Final {
        out += &format!(
            "<rect x=\"3\" y=\"3\" width=\"{:.1}\" height=\"{:.1}\" rx=\"4\" fill=\"none\" stroke=\"currentColor\"/>",
            width - 6.0,
            height - 6.0,
        );
    }
    let (left, anchor) =
        if inner.is_empty() { (width / 2.0, "middle") } else { (1.5 * PADDING, "start") };
    let weight = if figure.is_state() { "bold" } else { "normal" };
    let look = format!("class=\"name\" text-anchor=\"{anchor}\" font-weight=\"{weight}\"");
    out += &text(&look, left, PADDING, std::slice::from_ref(&figure.name));
    let look = format!("class=\"note\" text-anchor=\"{anchor}\" fill-opacity=\"0.75\"");
    out += &text(&look, left, PADDING + LINE, notes);
    if !inner.is_empty() {
        out += &format!("\n<g transform=\"translate({:.1} {:.1})\">\n", content.0, content.1);
        out.extend(figure.arrows.iter().zip(routes).map(|(one, route)| arrow(one, route)));
        out.extend(inner.iter().map(|inner| state(inner, active)));
        out += "</g>";
    }
    out + "</g>\n"
}

/// The line stops short of its label and goes on after it, so the label needs no background.
fn arrow(arrow: &Arrow, Route { lanes, label }: &Route) -> String {
    let ((x, start, mut before), (tip_x, _, tip_y)) = (lanes[0], lanes[lanes.len() - 1]);
    let down = (tip_y - start).signum();
    let neck = tip_y - down * HEAD;
    let (mut line, mut before_x) = (format!("M{x:.1} {start:.1}V{before:.1}"), x);
    for &(x, from, to) in &lanes[1..] {
        let [from, to] = [from, to].map(|y| if (y - neck) * down > 0.0 { neck } else { y });
        let middle = (before + from) / 2.0;
        line += &format!("C{before_x:.1} {middle:.1} {x:.1} {middle:.1} {x:.1} {from:.1}");
        if let Some(label) =
            label.filter(|label| (2.0 * label.y + label.height - from - to).abs() < 2.0)
        {
            let (centre, half) = ((from + to) / 2.0, down * label.height / 2.0);
            line += &format!("V{:.1}M{x:.1} {:.1}", centre - half, centre + half);
        }
        line += &format!("V{to:.1}");
        (before_x, before) = (x, to);
    }
    let look = "class=\"label\" text-anchor=\"middle\"";
    let words = label.map(|area| text(look, area.x + area.width / 2.0, area.y, &arrow.lines));
    let (class, dashes) = if arrow.mishap { (" mishap", "4 3") } else { ("", "none") };
    format!(
        "<g class=\"transition{class}\" fill=\"currentColor\"><path d=\"{line}\" fill=\"none\" \
         stroke=\"currentColor\" stroke-opacity=\"0.7\" stroke-dasharray=\"{dashes}\"/>\
         <path d=\"M{tip_x:.1} {tip_y:.1}L{:.1} {neck:.1}h7z\"/>{}</g>\n",
        tip_x - 3.5,
        words.unwrap_or_default(),
    )
}

fn text(look: &str, x: f64, top: f64, lines: &[String]) -> String {
    let line = |(index, line): (usize, &String)| {
        let y = top + BASELINE + index as f64 * LINE;
        format!("<text {look} x=\"{x:.1}\" y=\"{y:.1}\">{}</text>", escape(line))
    };
    lines.iter().enumerate().map(line).collect()
}

/// Whether the state at `path` is `leaf` or above it.
fn leads_to(path: &str, leaf: &str) -> bool {
    let mut parts = leaf.split('.');
    path.split('.').all(|own| {
        parts.next().is_some_and(|part| own == part || (own == "*" && part.parse::<u64>().is_ok()))
    })
}

/// XML has no way to write most control characters, so they are replaced.
fn escape(text: &str) -> String {
    let character = |character: char| match character {
        '&' | '<' | '>' | '"' | '\'' => format!("&#{};", character as u32),
        _ if character.is_control() || ('\u{fffe}'..='\u{ffff}').contains(&character) => {
            char::REPLACEMENT_CHARACTER.to_string()
        }
        _ => character.to_string(),
    };
    text.chars().map(character).collect()
}
