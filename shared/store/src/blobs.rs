//! What never changes once written, and may be larger than an item: values and definitions.

use sprag_protocol::RunId;

use crate::{
    Error, Store, compress, decompress,
    item::{Item, LARGEST_BODY, number, text},
};

impl Store {
    /// Writes one of a run's large values. Do so before the save that names it.
    pub async fn put_value(&self, run: RunId, digest: &str, json: &[u8]) -> Result<(), Error> {
        self.put_blob(&run.to_string(), &format!("value#{digest}"), json).await
    }

    /// Reads one of a run's large values.
    pub async fn value(&self, run: RunId, digest: &str) -> Result<Vec<u8>, Error> {
        let found = self.blob(&run.to_string(), &format!("value#{digest}")).await?;
        found.ok_or_else(|| Error::Damaged(format!("run {run} lacks its value {digest}")))
    }

    /// Writes a definition's bundle.
    pub async fn put_definition(&self, hash: &str, bundle: &[u8]) -> Result<(), Error> {
        self.put_blob(&format!("definition#{hash}"), "bundle", bundle).await
    }

    /// Reads a definition's bundle.
    pub async fn definition(&self, hash: &str) -> Result<Option<Vec<u8>>, Error> {
        self.blob(&format!("definition#{hash}"), "bundle").await
    }

    /// Points a workflow's name at a definition that has been written.
    pub async fn name_workflow(&self, name: &str, hash: &str) -> Result<(), Error> {
        self.put(Item::new(format!("workflow#{name}"), "name").with("hash", Some(text(hash)))).await
    }

    /// The hash that a workflow's name points to.
    pub async fn workflow(&self, name: &str) -> Result<Option<String>, Error> {
        let found = self.get(format!("workflow#{name}"), "name").await?;
        found.map(|item| item.text("hash").map(str::to_owned)).transpose()
    }

    /// The first part is written last, so whoever finds it finds them all.
    async fn put_blob(&self, partition: &str, name: &str, bytes: &[u8]) -> Result<(), Error> {
        let parts: Vec<_> = bytes.chunks(LARGEST_BODY - LARGEST_BODY / 100).collect();
        for (index, part) in parts.iter().enumerate().rev() {
            // Each is compressed alone, so that two releases writing one blob cannot garble it.
            let item = Item::new(partition, format!("{name}#{index}")).with_body(compress(part));
            self.put(item.with("parts", Some(number(parts.len())))).await?;
        }
        Ok(())
    }

    async fn blob(&self, partition: &str, name: &str) -> Result<Option<Vec<u8>>, Error> {
        let Some(first) = self.get(partition, format!("{name}#0")).await? else { return Ok(None) };
        let mut bytes = decompress(first.body()?)?;
        for index in 1..first.number("parts")? {
            let part = self.get(partition, format!("{name}#{index}")).await?;
            bytes.extend(decompress(
                part.ok_or_else(|| Error::Damaged(format!("{name} lacks part {index}")))?.body()?,
            )?);
        }
        Ok(Some(bytes))
    }
}
