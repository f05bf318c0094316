use std::{collections::HashMap, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sprag_chart::{Definition, Record, Stored, Values, digest, encoded};
use sprag_protocol::{InvocationId, Time, WorkspaceId, api, steer::Outcome, turn::Receipt};

use crate::{Input, Need, Refusal};

/// One step in a run's history: enough to take it again and to confirm the result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// Its number, from 1.
    pub seq: u64,
    /// The time that it was given.
    pub at: Time,
    /// What it was given.
    pub input: Input,
    /// The hash of the definition that it ran under.
    pub definition: String,
    /// A digest of the encoded run after it.
    pub digest: String,
    /// The active leaf states after it.
    pub states: Vec<String>,
    /// The list of what it told watchers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub feed: Option<Stored>,
    /// What it closed of the things that inputs name. The run forgets them, so that it does not grow.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub settled: Vec<Settled>,
}

/// What an input names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Name {
    /// A gate's visit.
    Visit(u64),
    /// A turn's pick.
    Pick(InvocationId, u32),
    /// An intervention, by a digest of its key.
    Steer(u64),
    /// A worker task's lease, by its key; 0 stands for a person.
    Lease(InvocationId, u64),
}

/// How something that an input names ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settled {
    /// Which.
    pub name: Name,
    /// Tells a repeat from a conflict. A visit that closed unanswered has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) fingerprint: Option<String>,
    /// A pick's receipt, and whose sandbox may read it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) receipt: Option<(WorkspaceId, Receipt<Stored>)>,
    /// What became of an intervention.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) outcome: Option<Outcome>,
}

impl Settled {
    pub(crate) fn bare(name: Name) -> Self {
        Self { name, fingerprint: None, receipt: None, outcome: None }
    }
}

/// What has been loaded from outside a run. None of it ever changes.
#[derive(Clone, Debug, Default)]
pub struct Known {
    /// Large values.
    pub values: Values,
    /// Definitions other than the run's own, by hash.
    pub definitions: HashMap<String, Arc<Definition>>,
    /// What history says of each name that was looked up.
    pub settled: HashMap<Name, Option<Settled>>,
}

impl Known {
    pub(crate) fn recall(&self, name: Name) -> Result<Option<&Settled>, Refusal> {
        self.settled.get(&name).map(Option::as_ref).ok_or(Refusal::Needs(Need::Settled(name)))
    }

    /// Equal for inputs that say the same thing, whatever the order of their keys.
    pub(crate) fn fingerprint(&self, words: &[&str], data: &Record) -> Result<String, Refusal> {
        let mut data = self.values.object(data)?;
        data.retain(|_, value| !value.is_null());
        let mut data = Value::from(data);
        data.sort_all_objects();
        Ok(digest(&encoded(&(words, data)))[..16].to_owned())
    }
}

impl Entry {
    /// The entry as the API shows it.
    pub fn view(&self, known: &Known) -> Result<api::Step, Refusal> {
        let feed = self.feed.as_ref().map(|feed| known.values.decode(feed)).transpose()?;
        Ok(api::Step {
            seq: self.seq,
            at: self.at,
            input: self.input.view(&known.values)?,
            definition: self.definition.clone(),
            digest: self.digest.clone(),
            states: self.states.clone(),
            feed: feed.unwrap_or_default(),
        })
    }
}
