//! Reading workflow files, and `push`.

pub mod check;
pub mod init;
pub mod push;
pub mod replay;
pub mod scenario;
pub mod text;

use std::path::{Path, PathBuf};

use anyhow::Context;
use serde_json::{Value, json};
use sprag_chart::{Definition, Mistakes, Param, shipped};
use sprag_protocol::{
    Object,
    api::{Bundle, Mistake},
};

use crate::pairs::{self, Pair};

/// A workflow that is not compiled yet.
pub struct Source {
    bundle: Bundle,
    folder: PathBuf,
}

pub fn is_file(reference: &str) -> bool {
    reference.contains(['/', '.'])
        || (shipped::text(reference).is_none() && Path::new(reference).is_file())
}

fn read(path: &Path) -> Result<String, String> {
    text::read(std::fs::File::open(path).map_err(|why| why.to_string())?)
}

impl Source {
    /// A file, or a shipped workflow by its name.
    pub fn open(reference: &str) -> anyhow::Result<Self> {
        if let Some(text) = shipped::text(reference) {
            return Ok(Self {
                bundle: Bundle::of(&format!("{}{reference}", shipped::PREFIX), text),
                folder: PathBuf::new(),
            });
        }
        let path = Path::new(reference);
        let text = read(path)
            .map_err(anyhow::Error::msg)
            .with_context(|| format!("cannot read {reference}"))?;
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        Ok(Self {
            bundle: Bundle::of(&name, &text),
            folder: path.parent().unwrap_or(Path::new("")).to_owned(),
        })
    }

    pub fn params(&self) -> Result<Vec<Param>, Mistakes> {
        Definition::params(self.bundle.clone(), &|name| read(&self.folder.join(name)))
            .map_err(|found| self.located(found))
    }

    /// `pairs` as values for its params.
    pub fn typed(&self, pairs: &[Pair]) -> anyhow::Result<Object> {
        let params = if pairs.is_empty() { Vec::new() } else { self.params()? };
        let properties: Value =
            params.into_iter().map(|param| (param.name, param.schema)).collect();
        pairs::typed(pairs, &json!({ "properties": properties }))
    }

    pub fn compile(&self, params: Object) -> Result<Definition, Mistakes> {
        let bundle = Bundle { params, ..self.bundle.clone() };
        Definition::gather(bundle, &|name| read(&self.folder.join(name)))
            .map_err(|found| self.located(found))
    }

    /// Compiles it, and requires it to be fit to run.
    pub fn runnable(&self, params: Object) -> Result<Definition, Mistakes> {
        let definition = self.compile(params)?;
        definition.runnable().map_err(|found| self.located(found))?;
        Ok(definition)
    }

    /// Names each file as the user would from where they are.
    pub fn located(&self, mut mistakes: Mistakes) -> Mistakes {
        for Mistake { file, .. } in
            mistakes.0.iter_mut().filter(|mistake| !mistake.file.starts_with(shipped::PREFIX))
        {
            *file = self.folder.join(&*file).display().to_string();
        }
        mistakes
    }
}
