use std::{collections::BTreeSet, fmt, ops::Index};

use sprag_protocol::{
    Object,
    api::{Bundle, Mistake},
    runner::Runner,
};

use crate::{Chart, ChartId, Invoke, Param, compile, convert, digest, expression::Scope};

/// A workflow with every chart that it uses, compiled. It never changes.
#[derive(Debug)]
pub struct Definition {
    /// Covers the text of every file and the params.
    pub hash: String,
    /// Exactly what it was compiled from, shipped workflows included.
    pub bundle: Bundle,
    /// Says how to bind each param that is still open. Such a definition can be checked, not run.
    pub open: Vec<Mistake>,
    /// The workflows that its `run` invocations name by path or shipped name. Their files are in
    /// its own bundle too, and each one's bundle compiles by itself to the same hash.
    pub children: Vec<Definition>,
    pub(crate) charts: Vec<Chart>,
}

/// A secret that a workflow names, and where it is sent.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SecretUse {
    /// The secret's name.
    pub secret: String,
    /// The URL, as far as the file and params fix it. That is always past the host and port.
    pub url: String,
}

/// Everything wrong with a workflow, in the order of its files.
#[derive(Clone, Debug, thiserror::Error)]
pub struct Mistakes(pub Vec<Mistake>);

/// What one agent needs of the place where it runs.
#[derive(Clone, Debug, PartialEq)]
pub struct Needs {
    /// The agent's name.
    pub agent: String,
    /// Its program.
    pub runner: Runner,
    /// Its model, which may be unset; or nothing, where only the run will tell.
    pub model: Option<Option<String>>,
}

impl Definition {
    /// Compiles a bundle that holds every file that it names.
    pub fn compile(bundle: &Bundle) -> Result<Self, Mistakes> {
        Self::gather(bundle.clone(), &|_| {
            Err("it was not sent with the workflow; `sprag push` sends every file".to_owned())
        })
    }

    /// What on GitHub any of its gates maps to an event.
    pub fn github_signals(&self) -> impl Iterator<Item = &str> {
        let states = self.charts.iter().flat_map(|chart| &chart.states);
        let mappings = states.filter_map(|state| match &state.invoke {
            Some(Invoke::Gate { github, .. }) => Some(github),
            _ => None,
        });
        mappings.flatten().map(|one| one.signal.as_str())
    }

    /// Compiles a bundle, adding the files that it lacks from `read`, which is given their paths
    /// from the main file's folder.
    pub fn gather(bundle: Bundle, read: &compile::Read) -> Result<Self, Mistakes> {
        compile::all(bundle, read)
    }

    pub(crate) fn new(
        bundle: Bundle,
        charts: Vec<Chart>,
        children: Vec<Self>,
        open: Vec<Mistake>,
    ) -> Self {
        let hash = digest(&serde_json::to_vec(&bundle).expect("a bundle encodes"));
        Self { hash, bundle, open, children, charts }
    }

    /// The child that a `run` invocation's arguments name by its hash.
    pub fn child(&self, hash: &str) -> Option<&Self> {
        self.children.iter().find(|child| child.hash == hash)
    }

    /// The secrets of its `http` invocations and workspace services, and of its children's.
    pub fn secrets(&self) -> BTreeSet<SecretUse> {
        let mut all: BTreeSet<_> = self.children.iter().flat_map(Self::secrets).collect();
        for state in self.charts.iter().flat_map(|chart| &chart.states) {
            let mut add = |secret: &str, url: &str| {
                all.insert(SecretUse { secret: secret.to_owned(), url: url.to_owned() });
            };
            for service in state.workspace.iter().flat_map(|plan| plan.services.values()) {
                add(&service.secret, &service.url);
            }
            if let Some(Invoke::Http(options)) = &state.invoke {
                options.secrets().for_each(|secret| add(secret, &options.url.start));
            }
        }
        all
    }

    /// The worker queues that it and its children hand work to.
    pub fn queues(&self) -> BTreeSet<&str> {
        let states = self.charts.iter().flat_map(|chart| &chart.states);
        let own = states.filter_map(|state| match &state.invoke {
            Some(Invoke::Worker { queue, .. }) => Some(queue.as_str()),
            _ => None,
        });
        own.chain(self.children.iter().flat_map(Self::queues)).collect()
    }

    /// The params that a workflow takes, whatever `bundle` gives for them.
    pub fn params(bundle: Bundle, read: &compile::Read) -> Result<Vec<Param>, Mistakes> {
        compile::params(bundle, read)
    }

    /// Finds what compiles but would go wrong in a run, and rules that are broken.
    pub fn check(&self) -> Result<(), Mistakes> {
        Mistakes::unless_empty(self.problems())
    }

    /// Requires it to pass [`check`](Self::check), with no param left open.
    pub fn runnable(&self) -> Result<(), Mistakes> {
        Mistakes::unless_empty([self.problems(), self.open.clone()].concat())
    }

    /// The workflow's own chart.
    pub fn root(&self) -> &Chart {
        &self.charts[0]
    }

    /// Whether any state has a workspace.
    pub fn has_workspace(&self) -> bool {
        self.charts.iter().flat_map(|chart| &chart.states).any(|state| state.workspace.is_some())
    }

    /// How many agents its charts declare.
    pub fn agent_count(&self) -> usize {
        self.charts.iter().map(|chart| chart.agents.len()).sum()
    }

    /// What each turn will need, as far as the params and the admitted `input` decide it.
    pub fn needs(&self, input: &Object) -> Vec<Needs> {
        let mut all = Vec::new();
        for chart in &self.charts {
            let input = chart.used_by.is_none().then_some(input);
            let scope = Scope { input, ..Scope::of(&chart.params) };
            for state in &chart.states {
                let (name, own) = match &state.invoke {
                    Some(Invoke::Agent { name, options, .. }) => (name, &options.model),
                    Some(Invoke::Interactive { agent: Some(name), .. }) => {
                        (name, &chart.agents[name].model)
                    }
                    _ => continue,
                };
                let agent = &chart.agents[name];
                let model = convert::first_text([own, &agent.model], &scope).ok();
                let needs =
                    agent.runner.clone().map(|runner| Needs { agent: name.clone(), runner, model });
                all.extend(needs.filter(|needs| !all.contains(needs)));
            }
        }
        all
    }
}

impl Index<ChartId> for Definition {
    type Output = Chart;

    fn index(&self, id: ChartId) -> &Chart {
        &self.charts[id.0]
    }
}

impl Mistakes {
    /// An error if there are any.
    pub fn unless_empty(mut mistakes: Vec<Mistake>) -> Result<(), Self> {
        mistakes.sort();
        mistakes.dedup();
        if mistakes.is_empty() { Ok(()) } else { Err(Self(mistakes)) }
    }
}

impl fmt::Display for Mistakes {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0.iter().map(Mistake::to_string).collect::<Vec<_>>().join("\n"))
    }
}
