//! From files to charts. Compiling goes on past a mistake, so that one pass reports them all.

mod actions;
mod children;
mod fields;
mod files;
mod gates;
mod header;
mod http;
mod invocations;
mod limits;
mod options;
mod policy;
mod reader;
mod rules;
mod states;
mod steps;
mod transitions;
mod triggers;
mod workspace;

use std::{collections::HashMap, rc::Rc, sync::Arc};

use indexmap::IndexMap;
use serde_json::Value;
use sprag_protocol::{
    Object,
    api::{Bundle, Mistake},
};

pub use self::files::Param;
use self::{files::Resolved, reader::Reader};
use crate::{
    Chart, ChartId, Definition, Fields, Mistakes, StateId,
    chart::{Site, Stage, Trigger},
    schema::Vocabulary,
    yaml::Node,
};

const MOST_CHARTS: usize = 64;

/// Reads a file that a bundle lacks, or says why not.
pub type Read<'a> = dyn Fn(&str) -> Result<String, String> + 'a;

/// Params by name. One without a value is open.
type Bound = IndexMap<String, Option<Value>>;

struct Compiler<'a> {
    reader: Reader,
    read: &'a Read<'a>,
    given: Bundle,
    /// Only the files that were used.
    used: Bundle,
    parsed: HashMap<String, Rc<Node>>,
    /// The files being compiled, outermost first.
    stack: Vec<String>,
    charts: Vec<Option<Chart>>,
    children: Vec<Definition>,
    /// How many charts have been begun, those of children included.
    built: usize,
    open: Vec<Mistake>,
}

/// Builds one chart.
struct Builder<'a, 'b> {
    compiler: &'a mut Compiler<'b>,
    id: ChartId,
    chart: Chart,
    bound: Bound,
}

pub(crate) fn all(bundle: Bundle, read: &Read) -> Result<Definition, Mistakes> {
    let mut compiler = Compiler::new(bundle, read);
    if let Some(resolved) = compiler.resolve_main() {
        compiler.open = resolved.open.clone();
        compiler.build(resolved, None);
    }
    Mistakes::unless_empty(compiler.reader.mistakes)?;
    let charts = compiler.charts.into_iter().flatten().collect();
    Ok(Definition::new(compiler.used, charts, compiler.children, compiler.open))
}

pub(crate) fn params(bundle: Bundle, read: &Read) -> Result<Vec<Param>, Mistakes> {
    let mut compiler = Compiler::new(Bundle { params: Object::new(), ..bundle }, read);
    let resolved = compiler.resolve_main();
    Mistakes::unless_empty(compiler.reader.mistakes)?;
    Ok(resolved.map(|resolved| resolved.params).unwrap_or_default())
}

pub(crate) fn vocabulary(bundle: Bundle) -> Result<Vocabulary, Mistakes> {
    let mut compiler = Compiler::new(bundle, &|_| Err("it is not in the bundle".to_owned()));
    compiler.reader.vocabulary = Some(Vocabulary::new());
    if let Some(resolved) = compiler.resolve_main() {
        compiler.build(resolved, None);
    }
    Mistakes::unless_empty(compiler.reader.mistakes)?;
    Ok(compiler.reader.vocabulary.unwrap_or_default())
}

impl<'a> Compiler<'a> {
    fn new(given: Bundle, read: &'a Read<'a>) -> Self {
        let used = Bundle {
            main: given.main.clone(),
            files: Default::default(),
            params: given.params.clone(),
        };
        let (reader, parsed) = Default::default();
        Self {
            reader,
            read,
            given,
            used,
            parsed,
            stack: Vec::new(),
            charts: Vec::new(),
            children: Vec::new(),
            built: 0,
            open: Vec::new(),
        }
    }

    fn build(&mut self, resolved: Resolved, used_by: Option<(ChartId, StateId)>) -> ChartId {
        let Resolved { name, root, bound, layers, .. } = resolved;
        let id = ChartId(self.charts.len());
        self.charts.push(None);
        self.built += 1;
        let chart = Chart {
            name,
            input: Fields::default(),
            events: IndexMap::new(),
            triggers: Vec::new(),
            limits: Default::default(),
            steps: IndexMap::new(),
            rules: Vec::new(),
            params: values_of(&bound),
            context: Vec::new(),
            agents: IndexMap::new(),
            output: None,
            states: Vec::new(),
            ids: Arc::default(),
            used_by,
            expressions: Vec::new(),
        };
        self.stack.push(root.at.source.name.clone());
        let mut builder = Builder { compiler: self, id, chart, bound };
        builder.header(&root);
        builder.states(&root);
        builder.triggers(&root);
        builder.rules(&root);
        for (layer, bound) in layers {
            builder.bound = bound;
            builder.limits(&layer);
            builder.rules(&layer);
        }
        builder.note_reads();
        self.charts[id.0] = Some(builder.chart);
        self.stack.pop();
        id
    }
}

impl Builder<'_, '_> {
    fn reader(&mut self) -> &mut Reader {
        &mut self.compiler.reader
    }
}

impl Site {
    fn at(state: StateId) -> Self {
        Self { state, trigger: None, extra: None, before_workspace: false, stage: Stage::Running }
    }

    fn on(state: StateId, trigger: &Trigger) -> Self {
        Self { trigger: Some(trigger.clone()), ..Self::at(state) }
    }
}

fn values_of(bound: &Bound) -> Object {
    bound.iter().map(|(name, value)| (name.clone(), value.clone().unwrap_or_default())).collect()
}
