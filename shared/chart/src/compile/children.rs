//! Invocations of other workflows: `use` and `run`.

use std::mem::{replace, take};

use sprag_protocol::{api::Bundle, invocation::Workflow};

use super::{
    Builder, MOST_CHARTS,
    files::{Given, Resolved, file_name},
};
use crate::{
    Definition, Invoke,
    chart::Site,
    convert::{self, arguments},
    invoke::RunOptions,
    shipped,
    yaml::Node,
};

/// Marks a name as the deployment's, even where a shipped workflow has it.
const PUSHED: &str = "pushed:";

impl Builder<'_, '_> {
    pub fn nested(&mut self, node: &Node, site: &Site) -> Option<Invoke> {
        let mut reference = node;
        if node.is_map() {
            self.reader().keys(node, &["workflow", "with", "input"]);
            reference = self.reader().required(node, "workflow")?;
        }
        self.room(node)?;
        let resolved =
            self.compiler.resolve_named(reference, node.get("with"), &self.bound, Given::new())?;
        self.require_bound(node, &resolved);
        let chart = self.compiler.build(resolved, Some((self.id, site.state)));
        let fields = self.compiler.charts[chart.0].as_ref()?.input.clone();
        self.gives(node, "input", &fields);
        Some(Invoke::Use { chart, input: self.object(node, "input", site) })
    }

    pub fn child(&mut self, node: &Node, site: &Site) -> Option<Invoke> {
        let node = &node.or_under("workflow");
        self.reader().keys(node, &["workflow", "with", "input", "wait", "subject"]);
        let written = self.reader().required(node, "workflow")?;
        let workflow = match self.fixed_as(written, convert::text).map(Option::unwrap_or_default) {
            Some(name) if name.contains(['/', '.']) || shipped::text(&name).is_some() => {
                Workflow::Bundled(self.bundled(node, written, &name)?)
            }
            Some(name) => {
                let name = name.strip_prefix(PUSHED).unwrap_or(&name);
                self.reader().name(&written.at, name, "a workflow's name", "-_");
                if let Some(with) = node.entry("with") {
                    let why = format!(
                        "`{name}` is looked up in the deployment, where its params are already bound"
                    );
                    self.reader().refuse(&with.at, why);
                }
                Workflow::Pushed(name.to_owned())
            }
            None => Workflow::Pushed(String::new()),
        };
        Some(Invoke::Run(Box::new(RunOptions {
            workflow,
            input: self.typed(node, "input", site, convert::object),
            wait: self.typed(node, "wait", site, arguments::flag),
            subject: self.typed(node, "subject", site, arguments::subject),
        })))
    }

    /// Compiles a child as a definition of its own, and returns its hash.
    fn bundled(&mut self, node: &Node, written: &Node, name: &str) -> Option<String> {
        self.room(node)?;
        let mut given = Given::new();
        for entry in self.reader().entries(node.get("with")) {
            given.insert(entry.key.clone(), (self.fixed(&entry.value), entry.at.clone()));
        }
        let main = file_name(&written.at.source.name, name);
        let params =
            given.iter().filter_map(|(name, (value, _))| Some((name.clone(), value.clone()?)));
        let own =
            Bundle { main: main.clone(), files: Default::default(), params: params.collect() };

        let compiler = &mut *self.compiler;
        let (used, parsed) = (replace(&mut compiler.used, own), take(&mut compiler.parsed));
        let (charts, children) = (take(&mut compiler.charts), take(&mut compiler.children));
        if let Some(resolved) = compiler.resolve(&main, &written.at, given) {
            self.require_bound(node, &resolved);
            self.compiler.build(resolved, None);
        }
        let compiler = &mut *self.compiler;
        compiler.parsed = parsed;
        let bundle = replace(&mut compiler.used, used);
        compiler.used.files.extend(bundle.files.clone());
        let charts = replace(&mut compiler.charts, charts).into_iter().flatten().collect();
        let child =
            Definition::new(bundle, charts, replace(&mut compiler.children, children), Vec::new());

        self.gives(node, "input", &child.charts.first()?.input);
        let hash = child.hash.clone();
        if self.compiler.children.iter().all(|other| other.hash != hash) {
            self.compiler.children.push(child);
        }
        Some(hash)
    }

    fn room(&mut self, node: &Node) -> Option<()> {
        if self.compiler.built >= MOST_CHARTS {
            self.reader()
                .refuse(&node.at, format!("a workflow can use at most {MOST_CHARTS} charts"));
            return None;
        }
        Some(())
    }

    fn require_bound(&mut self, node: &Node, resolved: &Resolved) {
        for param in resolved.params.iter().filter(|param| param.open) {
            self.reader().refuse(&node.at, format!("`with` must give the param `{}`", param.name));
        }
    }
}
