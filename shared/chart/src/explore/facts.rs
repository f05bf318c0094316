//! What can be said of a chart's guards and invocations without running it.

use std::{collections::HashMap, rc::Rc, sync::Arc};

use indexmap::IndexSet;
use minijinja::machinery::{
    ast::{BinOpKind, CallArg, Expr, UnaryOpKind},
    parse_expr,
};
use serde_json::Value;

use super::world::World;
use crate::{
    Chart, Definition, Invoke, Party, State, StateId,
    chart::Action,
    expression::{Expression, Scope, Template},
    steps::{Control, Role},
};

/// A variable's value as JSON, where the search knows it.
pub(super) type Known = Option<Rc<str>>;

/// As much of a condition as the search can follow.
enum Test {
    Unknown,
    Not(Box<Test>),
    Both(Box<[Test; 2]>),
    In(StateId),
    Equals(usize, String),
    Flag(usize),
}

pub(super) struct Facts<'d> {
    pub chart: &'d Chart,
    /// What tests read: `context.NAME`, or `steps.NAME.output.event` of an `ask`.
    pub variables: IndexSet<String>,
    /// By state.
    pub work: Vec<Work>,
    /// Each condition's test, and whether it reads a count.
    conditions: HashMap<*const Expression, (Test, bool)>,
}

/// What a state's invocation means to the search.
#[derive(Clone, Copy, Default)]
pub(super) struct Work {
    /// Its steps are searched one by one.
    pub stepped: bool,
    pub spends: bool,
    /// `agent.fault` or `workspace.lost` can come out of it.
    pub faults: bool,
    pub loses: bool,
}

impl<'d> Facts<'d> {
    pub fn of(definition: &'d Definition, chart: &'d Chart) -> Self {
        let ruled: Vec<_> = chart.rules.iter().flat_map(|rule| rule.claim.states()).collect();
        let work = chart.all().map(|(id, _)| Work::of(definition, chart, id, &ruled)).collect();
        let mut facts =
            Self { chart, work, variables: IndexSet::new(), conditions: HashMap::new() };
        let counters = counters(chart);
        for state in &chart.states {
            let own = match &state.role {
                Some(Role::Step { condition, .. }) => condition.as_ref(),
                _ => None,
            };
            let repeats = match state.control() {
                Some(Control::While { condition, .. }) => Some(condition),
                _ => None,
            };
            let guards = state.transitions.iter().filter_map(|one| one.guard.as_ref());
            for condition in guards.chain(own).chain(repeats) {
                let test =
                    parse_expr(&condition.source).map_or(Test::Unknown, |tree| facts.test(&tree));
                let counts = condition.paths().any(|path| {
                    path.touches("context", |name| counters.contains(name))
                        || (path.root() == "steps"
                            && path.0.get(2).is_some_and(|one| one == "executions"))
                        || (path.root() == "loop"
                            && repeats.is_some_and(|one| Arc::ptr_eq(one, condition)))
                });
                facts.conditions.insert(Arc::as_ptr(condition), (test, counts));
            }
        }
        facts
    }

    /// Whether a condition holds, if the search can tell.
    pub fn decide(&self, condition: &Arc<Expression>, world: &World) -> Option<bool> {
        self.conditions[&Arc::as_ptr(condition)].0.decide(world)
    }

    /// Whether a condition reads something that counts passes, and so may be a loop's bound.
    pub fn counts(&self, condition: &Arc<Expression>) -> bool {
        self.conditions[&Arc::as_ptr(condition)].1
    }

    /// Notes that a context variable gets this value.
    pub fn assign(&self, world: &mut World, name: &str, value: &Template) {
        if let Some(index) = self.variables.get_index_of(&format!("context.{name}")) {
            let literal =
                value.expressions().is_empty().then(|| value.eval(&Scope::of(&self.chart.params)));
            world.known[index] = literal.and_then(Result::ok).map(|value| value.to_string().into());
        }
    }

    /// Notes which event, if any, ended a step.
    pub fn answer(&self, world: &mut World, step: StateId, event: Option<&str>) {
        let name = self.chart[step].step_name().unwrap_or_default();
        if let Some(index) = self.variables.get_index_of(&format!("steps.{name}.output.event")) {
            world.known[index] = Some(Value::from(event).to_string().into());
        }
    }

    fn test(&mut self, tree: &Expr) -> Test {
        let not = |test| Test::Not(Box::new(test));
        let found = match tree {
            Expr::UnaryOp(one) if matches!(one.op, UnaryOpKind::Not) => {
                Some(not(self.test(&one.expr)))
            }
            Expr::BinOp(two) => match two.op {
                BinOpKind::ScAnd => {
                    Some(Test::Both(Box::new([self.test(&two.left), self.test(&two.right)])))
                }
                BinOpKind::ScOr => {
                    let neither = [not(self.test(&two.left)), not(self.test(&two.right))];
                    Some(not(Test::Both(Box::new(neither))))
                }
                BinOpKind::Eq => self.equals(&two.left, &two.right),
                BinOpKind::Ne => self.equals(&two.left, &two.right).map(not),
                _ => None,
            },
            Expr::Test(test)
                if test.name == "none"
                    && path(&test.expr).is_some_and(|path| path.starts_with("context.")) =>
            {
                self.variable(&test.expr).map(|index| Test::Equals(index, "null".to_owned()))
            }
            Expr::Call(call) => match (path(&call.expr).as_deref(), &call.args[..]) {
                (Some("in_state"), [CallArg::Pos(Expr::Const(id))]) => id
                    .value
                    .as_str()
                    .and_then(|id| self.chart.ids.get(id))
                    .map(|state| Test::In(*state)),
                _ => None,
            },
            _ => self.variable(tree).map(Test::Flag),
        };
        found.unwrap_or(Test::Unknown)
    }

    /// Only with text, since numbers and booleans equal each other in more ways than JSON's.
    fn equals(&mut self, left: &Expr, right: &Expr) -> Option<Test> {
        let Expr::Const(constant) = right else { return None };
        let text = Value::from(constant.value.as_str()?).to_string();
        Some(Test::Equals(self.variable(left)?, text))
    }

    fn variable(&mut self, tree: &Expr) -> Option<usize> {
        let (path, chart) = (path(tree)?, self.chart);
        let followed = match path.split('.').collect::<Vec<_>>()[..] {
            ["context", _] => true,
            ["steps", name, "output", "event"] => {
                let mut named = chart.all().filter(|(_, state)| state.step_name() == Some(name));
                named.all(|(id, state)| {
                    state.party() == Some(Party::Gate) && chart.top(id) == StateId::ROOT
                })
            }
            _ => false,
        };
        followed.then(|| self.variables.insert_full(path).0)
    }
}

impl Test {
    fn decide(&self, world: &World) -> Option<bool> {
        match self {
            Self::Unknown => None,
            Self::Not(test) => test.decide(world).map(|holds| !holds),
            Self::Both(tests) => match [tests[0].decide(world), tests[1].decide(world)] {
                [Some(false), _] | [_, Some(false)] => Some(false),
                [first, second] => first.and(second),
            },
            Self::In(state) => Some(world.active.contains(state)),
            Self::Equals(variable, value) => Some(world.known[*variable].as_deref()? == value),
            Self::Flag(variable) => match world.known[*variable].as_deref()? {
                "true" => Some(true),
                "false" | "null" => Some(false),
                _ => None,
            },
        }
    }
}

impl Work {
    fn of(definition: &Definition, chart: &Chart, id: StateId, ruled: &[StateId]) -> Self {
        let state = &chart[id];
        let spends =
            |state: &State| matches!(state.invoke, Some(Invoke::Agent { .. } | Invoke::Run(_)));
        if !state.nests() {
            return Self { spends: spends(state), ..Self::default() };
        }
        let mut inside: Vec<&State> = match state.control() {
            Some(_) => chart.states[id.0..state.end.0].iter().collect(),
            None => vec![state],
        };
        let mut next = 0;
        while let Some(&inner) = inside.get(next) {
            if let Some(Invoke::Use { chart, .. }) = &inner.invoke {
                inside.extend(&definition[*chart].states);
            }
            next += 1;
        }
        let has = |party| inside.iter().any(|inner| inner.party() == Some(party));
        let stepped = match state.control() {
            Some(Control::Sequence | Control::While { .. }) => true,
            // Branches multiply the worlds, so they are followed only where they can matter.
            Some(Control::Parallel { .. }) => {
                has(Party::Agent)
                    || has(Party::Gate)
                    || ruled.iter().any(|one| chart.below(id).contains(one))
            }
            _ => false,
        };
        Self {
            stepped,
            spends: !stepped && inside.iter().any(|inner| spends(inner)),
            faults: state.control().is_none() && has(Party::Agent),
            loses: !stepped && inside.iter().any(|inner| inner.workspace.is_some()),
        }
    }
}

/// The context variables that are computed from themselves.
fn counters(chart: &Chart) -> IndexSet<&str> {
    let actions = chart.states.iter().flat_map(|state| {
        state.transitions.iter().flat_map(|one| &one.actions).chain(&state.entry).chain(&state.exit)
    });
    let assignments = actions.flat_map(|action| match action {
        Action::Assign(assignments) => &assignments[..],
        _ => &[],
    });
    let grows = |(name, value): &&(String, Template)| {
        value.reads(|path| path.touches("context", |read| read == name))
    };
    assignments.filter(grows).map(|(name, _)| name.as_str()).collect()
}

fn path(tree: &Expr) -> Option<String> {
    match tree {
        Expr::Var(variable) => Some(variable.id.to_owned()),
        Expr::GetAttr(field) => Some(format!("{}.{}", path(&field.expr)?, field.name)),
        _ => None,
    }
}
