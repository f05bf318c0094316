//! Writing commands for people to read and to paste.

/// One word, as a shell would need it written.
pub fn quoted(word: &str) -> String {
    let is_bare = |one: char| one.is_alphanumeric() || "-_./:=@%+,".contains(one);
    match !word.is_empty() && word.chars().all(is_bare) {
        true => word.to_owned(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}
