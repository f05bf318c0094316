//! A definition as nested boxes, with arrows only between the boxes of one parent.

use sprag_protocol::invocation::Workflow;

use crate::{
    Chart, Definition, Invoke, State, StateId,
    chart::{Kind, Transition, Trigger},
    expression::Expression,
    steps::{Control, Role},
};

const LONGEST_CONDITION: usize = 40;
const LONGEST_LINE: usize = 24;

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Shape {
    #[default]
    Plain,
    Final,
    History,
    /// One of the parts of its parent that are all active at once.
    Region,
    /// The dot that its parent starts from.
    Start,
    /// Stands for every state of its parent.
    Any,
}

#[derive(Default)]
pub(super) struct Figure {
    pub shape: Shape,
    /// As a run shows it, with `*` for an item's index.
    pub path: String,
    pub name: String,
    /// The key of its invocation.
    pub kind: &'static str,
    pub notes: Vec<String>,
    pub inner: Vec<Figure>,
    pub arrows: Vec<Arrow>,
}

/// All the transitions from one of a figure's inner figures to another.
pub(super) struct Arrow {
    pub from: usize,
    pub to: usize,
    pub lines: Vec<String>,
    /// Whether it is taken only when something has gone wrong.
    pub mishap: bool,
}

impl Figure {
    pub fn of(definition: &Definition) -> Self {
        let root = definition.root();
        Self { name: root.name.clone(), ..Self::chart(definition, root, "") }
    }

    fn chart(definition: &Definition, chart: &Chart, prefix: &str) -> Self {
        let mut root = Self::state(definition, chart, StateId::ROOT, prefix);
        let drawn = chart.states.iter().filter(|state| state.role.is_none());
        for transition in drawn.flat_map(|state| &state.transitions) {
            root.add_transition(chart, transition);
        }
        root
    }

    fn state(definition: &Definition, chart: &Chart, id: StateId, prefix: &str) -> Self {
        let state = &chart[id];
        let name = state.path.rsplit('.').next().unwrap_or_default().to_owned();
        let mut figure = Self { path: join(prefix, &state.path), name, ..Self::default() };
        figure.describe(definition, state);
        let inner = |id: &StateId| Self::state(definition, chart, *id, prefix);
        figure.inner = state.children.iter().chain(&state.histories).map(inner).collect();
        match &state.kind {
            Kind::Compound { initial } => {
                for target in initial {
                    let (start, (to, deeper)) =
                        (figure.mark(Shape::Start), below(chart, id, *target));
                    figure.link(start, to, deeper.map(|path| format!("to {path}")), false);
                }
            }
            Kind::Parallel => {
                let regions = figure.inner.iter_mut().take(state.children.len());
                regions.for_each(|region| region.shape = Shape::Region);
            }
            Kind::Final { fail, .. } => {
                figure.shape = Shape::Final;
                figure.notes.extend(fail.as_ref().map(|_| "fails".to_owned()));
            }
            Kind::History { deep, .. } => {
                figure.shape = Shape::History;
                figure.notes.push(if *deep { "deep history" } else { "history" }.to_owned());
            }
            Kind::Atomic => {}
        }
        if let Some(Invoke::Use { chart: used, .. }) = &state.invoke {
            let used = &definition[*used];
            let inner =
                Self { name: used.name.clone(), ..Self::chart(definition, used, &figure.path) };
            if figure.inner.is_empty() && inner.notes.is_empty() {
                (figure.inner, figure.arrows) = (inner.inner, inner.arrows);
            } else {
                figure.inner.push(Self { shape: Shape::Region, ..inner });
            }
        }
        if let Some(control) = state.control() {
            figure.add_steps(definition, chart, state, control, prefix);
        }
        figure
    }

    fn describe(&mut self, definition: &Definition, state: &State) {
        if let Some(Role::Step { condition: Some(condition), .. }) = &state.role {
            self.notes.push(format!("if {}", short(condition)));
        }
        let Some(invoke) = &state.invoke else { return };
        self.kind = invoke.key();
        let mut note = match invoke {
            Invoke::Agent { name, .. } => format!("agent {name}"),
            Invoke::Worker { queue, .. } => format!("worker {queue}"),
            Invoke::Use { chart, .. } => format!("use {}", definition[*chart].name),
            Invoke::Run(options) => match &options.workflow {
                Workflow::Bundled(hash) => {
                    format!("run {}", definition.child(hash).map_or("", |one| &one.root().name))
                }
                Workflow::Pushed(name) => format!("run {name}"),
            },
            Invoke::Steps(steps) => match &steps.0 {
                Control::Sequence => "steps".to_owned(),
                Control::While { condition, .. } => format!("while {}", short(condition)),
                Control::Parallel { .. } => "parallel".to_owned(),
                Control::ForEach { .. } => "for each item".to_owned(),
                Control::Pool { .. } => "pool".to_owned(),
            },
            _ => self.kind.to_owned(),
        };
        let policy = &state.policy;
        note.extend(policy.retry.as_ref().map(|retry| format!(", {} tries", retry.attempts)));
        note.extend(policy.optional.then_some(", optional"));
        self.notes.push(note);
    }

    fn add_steps(
        &mut self,
        definition: &Definition,
        chart: &Chart,
        holder: &State,
        control: &Control,
        prefix: &str,
    ) {
        for id in &holder.steps {
            if matches!(chart[*id].role, Some(Role::Item { .. })) {
                let prefix = join(&self.path, "*");
                let step = |id: &StateId| Self::state(definition, chart, *id, &prefix);
                self.inner.extend(chart[*id].steps.iter().map(step));
            } else {
                self.inner.push(Self::state(definition, chart, *id, prefix));
            }
        }
        if matches!(control, Control::Parallel { .. }) {
            return self.inner.iter_mut().for_each(|branch| branch.shape = Shape::Region);
        }
        let Some(last) = self.inner.len().checked_sub(1) else { return };
        let start = self.mark(Shape::Start);
        self.link(start, 0, None, false);
        for step in 0..last {
            let draws = step == 0 && matches!(control, Control::Pool { .. });
            self.link(step, step + 1, draws.then(|| "each item".to_owned()), false);
        }
        if last > 0 && matches!(control, Control::While { .. }) {
            self.link(last, 0, Some("again".to_owned()), false);
        }
    }

    /// A transition that crosses a box's border is drawn from or to that box, and names its real
    /// ends. One that no arrow can show is a note on its state.
    fn add_transition(&mut self, chart: &Chart, transition: &Transition) {
        let source = transition.source;
        let mut label = transition.cause(chart);
        label.extend(transition.guard.as_ref().map(|guard| format!(" [{}]", short(guard))));
        let mishap = transition.trigger == Trigger::Error
            || crate::BUILT_IN.iter().any(|(name, _)| label.starts_with(name));
        if transition.targets.is_empty() {
            self.find(chart, source).notes.push(format!("on {label}"));
        }
        for target in transition.targets.iter().copied() {
            if chart.within(source, target) {
                let note = format!("on {label} → {}", self.find(chart, target).name);
                self.find(chart, source).notes.push(note);
                continue;
            }
            let common = chart.lineage(source).find(|outer| chart.within(target, *outer));
            let common = common.unwrap_or(StateId::ROOT);
            let (figure, (to, into)) = (self.find(chart, common), below(chart, common, target));
            let (from, out_of) = match common == source {
                true => (figure.mark(Shape::Any), None),
                false => below(chart, common, source),
            };
            let out_of = out_of.map(|path| format!("{path}: ")).unwrap_or_default();
            let into = into.map(|path| format!(" → {path}")).unwrap_or_default();
            figure.link(from, to, Some(format!("{out_of}{label}{into}")), mishap);
        }
    }

    fn find(&mut self, chart: &Chart, id: StateId) -> &mut Self {
        match chart[id].parent {
            Some(parent) => &mut self.find(chart, parent).inner[below(chart, parent, id).0],
            None => self,
        }
    }

    /// The index of its one inner figure of this shape.
    fn mark(&mut self, shape: Shape) -> usize {
        self.inner.iter().position(|inner| inner.shape == shape).unwrap_or_else(|| {
            let name = if shape == Shape::Any { "any state" } else { "" }.to_owned();
            self.inner.push(Self { shape, name, ..Self::default() });
            self.inner.len() - 1
        })
    }

    fn link(&mut self, from: usize, to: usize, line: Option<String>, mishap: bool) {
        let lines = line.as_deref().map(wrap).unwrap_or_default();
        match self.arrows.iter_mut().find(|arrow| (arrow.from, arrow.to) == (from, to)) {
            Some(arrow) => {
                arrow.lines.extend(lines);
                arrow.mishap &= mishap;
            }
            None => self.arrows.push(Arrow { from, to, lines, mishap }),
        }
    }

    pub fn is_state(&self) -> bool {
        !matches!(self.shape, Shape::Start | Shape::Any)
    }
}

/// Which of `outer`'s inner figures holds `id`, and the rest of the path if it lies deeper.
fn below(chart: &Chart, outer: StateId, id: StateId) -> (usize, Option<&str>) {
    let child = chart.lineage(id).find(|one| chart[*one].parent == Some(outer)).unwrap_or(id);
    let index =
        chart[outer].children.iter().chain(&chart[outer].histories).position(|one| *one == child);
    (index.unwrap_or(0), chart[id].path.get(chart[child].path.len() + 1..))
}

/// A long label has its guard on lines of its own.
fn wrap(label: &str) -> Vec<String> {
    let long = label.chars().count() > LONGEST_LINE;
    let mut lines: Vec<String> = Vec::new();
    for word in label.split(' ') {
        let opens_guard = long && lines.len() == 1 && word.starts_with('[');
        match lines.last_mut().filter(|_| !opens_guard) {
            Some(line) if line.chars().count() + word.chars().count() < LONGEST_LINE => {
                *line += &format!(" {word}");
            }
            _ => lines.push(word.to_owned()),
        }
    }
    lines
}

fn join(outer: &str, inner: &str) -> String {
    let dot = if outer.is_empty() || inner.is_empty() { "" } else { "." };
    format!("{outer}{dot}{inner}")
}

fn short(condition: &Expression) -> String {
    let words: Vec<_> = condition.source.split_whitespace().collect();
    let text = words.join(" ").replace("event.output.", "").replace("context.", "");
    match text.char_indices().nth(LONGEST_CONDITION) {
        Some((end, _)) => format!("{}…", text[..end].trim_end()),
        None => text,
    }
}
