use std::sync::Arc;

use sprag_protocol::api::Mistake;

#[derive(Debug)]
pub(crate) struct Source {
    pub name: String,
    pub text: String,
}

/// A place in a workflow file.
#[derive(Clone, Debug)]
pub(crate) struct Position {
    pub source: Arc<Source>,
    pub line: u32,
    pub column: u32,
}

impl Position {
    pub fn mistake(&self, message: impl Into<String>) -> Mistake {
        let file = self.source.name.clone();
        Mistake { file, line: self.line, column: self.column, message: message.into() }
    }

    /// Where `needle` next stands, so that an error in a long text points at the word itself.
    pub fn find(&self, needle: &str) -> Self {
        let lines = (1..).zip(self.source.text.lines()).skip(self.line as usize - 1);
        for (line, text) in lines {
            let skip = if line == self.line { self.column as usize - 1 } else { 0 };
            let start = text.char_indices().nth(skip).map_or(text.len(), |(at, _)| at);
            if let Some(found) = text[start..].find(needle) {
                let column = text[..start + found].chars().count() as u32 + 1;
                return Self { source: self.source.clone(), line, column };
            }
        }
        self.clone()
    }
}

/// A file's text, without its byte-order mark. It is UTF-8 unless that mark says UTF-16.
pub fn decode(bytes: &[u8]) -> Result<String, String> {
    let (text, encoding, damaged) = encoding_rs::UTF_8.decode(bytes);
    let bad =
        |character| character == '\0' || (damaged && character == char::REPLACEMENT_CHARACTER);
    match text.split('\n').position(|line| line.contains(bad)) {
        Some(line) => {
            Err(format!("line {} is not {} text; save it as UTF-8", line + 1, encoding.name()))
        }
        None => Ok(text.into_owned()),
    }
}
