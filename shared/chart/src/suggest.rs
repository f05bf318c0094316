const MOST_LISTED: usize = 12;
const LONGEST_QUOTED: usize = 80;

/// Says that `name` is no known `what`, with the nearest known name or else all of them.
pub fn unknown<S: AsRef<str>>(
    what: &str,
    name: &str,
    known: impl IntoIterator<Item = S>,
) -> String {
    let name: String = name.chars().take(LONGEST_QUOTED).collect();
    let known: Vec<S> = known.into_iter().collect();
    let known: Vec<&str> = known.iter().map(AsRef::as_ref).collect();
    let lower = name.to_lowercase();
    let nearest = known
        .iter()
        .map(|other| (strsim::osa_distance(&lower, &other.to_lowercase()), other))
        .filter(|(distance, _)| *distance <= name.chars().count().div_ceil(3))
        .min_by_key(|(distance, _)| *distance);
    let hint = match nearest {
        Some((_, other)) => format!("; did you mean `{other}`?"),
        None if known.is_empty() => "; there are none here".to_owned(),
        None if known.len() <= MOST_LISTED => format!("; expected one of: {}", known.join(", ")),
        None => String::new(),
    };
    format!("unknown {what} `{name}`{hint}")
}
