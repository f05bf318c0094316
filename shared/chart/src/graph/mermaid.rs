//! A figure as a Mermaid state diagram.

use super::figure::{Figure, Shape};

pub(super) fn draw(figure: &Figure) -> String {
    let mut lines = vec!["stateDiagram-v2".to_owned()];
    state(figure, "s", 1, &mut lines);
    lines.join("\n")
}

/// Ids are numbers, since a state's name may be one of Mermaid's own words.
fn state(figure: &Figure, id: &str, depth: usize, lines: &mut Vec<String>) {
    let indent = "  ".repeat(depth);
    let title = escape(std::iter::once(&figure.name).chain(&figure.notes), " · ");
    if figure.inner.is_empty() {
        return lines.push(format!("{indent}state \"{title}\" as {id}"));
    }
    lines.push(format!("{indent}state \"{title}\" as {id} {{"));
    let name = |index: usize| match figure.inner[index].shape {
        Shape::Start => "[*]".to_owned(),
        _ => format!("{id}_{index}"),
    };
    for (index, inner) in figure.inner.iter().enumerate() {
        if index > 0 && inner.shape == Shape::Region && figure.arrows.is_empty() {
            lines.push(format!("{indent}  --"));
        }
        if inner.shape != Shape::Start {
            state(inner, &name(index), depth + 1, lines);
        }
        if inner.shape == Shape::Final {
            lines.push(format!("{indent}  {} --> [*]", name(index)));
        }
    }
    for arrow in &figure.arrows {
        let colon = if arrow.lines.is_empty() { "" } else { ": " };
        let (from, to, label) = (name(arrow.from), name(arrow.to), escape(&arrow.lines, "<br>"));
        lines.push(format!("{indent}  {from} --> {to}{colon}{label}"));
    }
    lines.push(format!("{indent}}}"));
}

/// Writes as an entity whatever Mermaid could read as syntax or markup.
fn escape<'t>(parts: impl IntoIterator<Item = &'t String>, between: &str) -> String {
    let character = |character: char| match character {
        _ if character.is_alphanumeric() || " _-.,='→…".contains(character) => {
            character.to_string()
        }
        _ => format!("#{};", character as u32),
    };
    let parts = parts.into_iter().map(|part| part.chars().map(character).collect::<String>());
    parts.collect::<Vec<_>>().join(between)
}
