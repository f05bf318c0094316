//! Storing and finding definitions.

use std::sync::Arc;

use sprag_chart::{Definition, shipped};
use sprag_protocol::api::{self, Bundle};

use sprag_store::Span;

use crate::{Error, Service, records::Held};

const NAMES: &str = "workflows";

impl Service {
    /// Compiles, checks and stores a definition. Given a `name`, which must be the workflow's own,
    /// new runs of that name then use it. Live runs keep theirs.
    pub async fn push(&self, bundle: &Bundle, name: Option<&str>) -> Result<api::Workflow, Error> {
        let definition = Definition::compile(bundle)?;
        definition.runnable()?;
        let (own, hash) = (&definition.root().name, &definition.hash);
        if let Some(name) = name.filter(|name| name != own) {
            return Err(Error::invalid(format!(
                "the workflow's `name` is `{own}`, not `{name:.64}`; send it to /v1/workflows/{own}"
            )));
        }
        for secret in definition.secrets() {
            self.allow_secret(&secret.secret, &secret.url).map_err(Error::invalid)?;
        }
        // Children first, so that whoever finds a definition finds those that it starts.
        let mut family = vec![&definition];
        for index in 0.. {
            let Some(parent) = family.get(index) else { break };
            family.extend(&parent.children);
        }
        for one in family.into_iter().rev() {
            self.parts
                .store
                .put_definition(
                    &one.hash,
                    &serde_json::to_vec(&one.bundle).expect("a bundle encodes"),
                )
                .await?;
        }
        if name.is_some() {
            self.parts.store.name_workflow(own, hash).await?;
            self.put(Held::new(NAMES, own, ())).await?;
            self.register_triggers(&definition).await?;
        }
        let described = describe(&definition);
        self.cache.definitions.put(hash.clone(), Arc::new(definition));
        Ok(described)
    }

    /// The names of the pushed workflows, in order.
    pub async fn workflow_names(&self) -> Result<Vec<String>, Error> {
        let names = self.fetch_all::<()>(Span::all(NAMES), usize::MAX).await?;
        Ok(names.into_iter().map(|name| name.record.sort).collect())
    }

    /// The workflow that a name points to.
    pub async fn describe(&self, name: &str) -> Result<api::Workflow, Error> {
        Ok(describe(&*self.workflow(name, None).await?))
    }

    /// The workflow `name`: its definition with this hash, or else its current one.
    pub async fn workflow(&self, name: &str, hash: Option<&str>) -> Result<Arc<Definition>, Error> {
        let fits = |key: &&str| (1..=256).contains(&key.len());
        let hash = match hash {
            None if fits(&name) => self.parts.store.workflow(name).await?,
            given => given.filter(fits).map(str::to_owned),
        };
        let found = match &hash {
            Some(hash) => self.definition(hash).await?,
            None => None,
        };
        found.filter(|definition| definition.root().name == name).ok_or_else(|| {
            Error::not_found(match (hash, shipped::text(name)) {
                (Some(hash), _) => format!("workflow `{name:.64}` has no definition {hash}"),
                (None, Some(_)) => format!("`{name}` ships with sprag, and its params are open; bind them with `sprag push {name} -p ...`"),
                (None, None) => format!("there is no workflow `{name:.64}`; push it with `sprag push FILE`"),
            })
        })
    }

    /// A definition by its hash, compiled once per process.
    pub(crate) async fn definition(&self, hash: &String) -> Result<Option<Arc<Definition>>, Error> {
        if let Some(definition) = self.cache.definitions.get(hash) {
            return Ok(Some(definition));
        }
        let Some(json) = self.parts.store.definition(hash).await? else { return Ok(None) };
        let bundle =
            serde_json::from_slice(&json).map_err(|why| Error::damaged("a definition", why))?;
        let definition = Arc::new(
            Definition::compile(&bundle).map_err(|why| Error::damaged("a definition", why))?,
        );
        self.cache.definitions.put(hash.clone(), definition.clone());
        Ok(Some(definition))
    }
}

fn describe(definition: &Definition) -> api::Workflow {
    let root = definition.root();
    api::Workflow {
        name: root.name.clone(),
        hash: definition.hash.clone(),
        input: root.input.schema(),
    }
}
