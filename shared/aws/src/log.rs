//! One line of JSON for each event, with the request and the run that it belongs to.

use std::{fmt::Debug, io::Write, sync::Arc};

use parking_lot::Mutex;
use serde_json::{Map, Value};
use tracing::{
    Event, Subscriber,
    field::{Field, Visit},
    level_filters::LevelFilter,
    span::{Attributes, Id},
};
use tracing_subscriber::{
    Layer,
    filter::Targets,
    layer::{Context, SubscriberExt},
    registry::LookupSpan,
    util::SubscriberInitExt,
};

use crate::{metrics::Metrics, optional};

const METRIC: &str = "metric";

/// Lambda gives a process one invocation at a time.
#[derive(Clone)]
pub(crate) struct Log {
    deployment: String,
    function: Option<String>,
    current: Arc<Mutex<(Option<String>, Metrics)>>,
}

/// Writes the invocation's metrics when dropped, which is before the reply and so before a freeze.
pub(crate) struct Invocation<'a>(&'a Log);

impl Log {
    /// `SPRAG_LOG` can make sprag's own events finer than `info`. Libraries stay at warnings, since
    /// below that they print whole requests, with tokens and prompts in them.
    pub fn install(deployment: &str) -> Self {
        let level = optional("SPRAG_LOG").and_then(|level| level.parse().ok());
        let filter = Targets::new()
            .with_default(LevelFilter::WARN)
            .with_target("sprag", level.unwrap_or(LevelFilter::INFO).max(LevelFilter::INFO))
            .with_target(METRIC, LevelFilter::INFO);
        let log = Self {
            deployment: deployment.to_owned(),
            function: optional("AWS_LAMBDA_FUNCTION_NAME"),
            current: Arc::default(),
        };
        tracing_subscriber::registry().with(filter).with(log.clone()).init();
        log
    }

    pub fn begin(&self, request: &str) -> Invocation<'_> {
        self.current.lock().0 = Some(request.to_owned());
        Invocation(self)
    }

    fn write(&self, mut line: Map<String, Value>, request: Option<String>) {
        line.insert("function".into(), self.function.clone().into());
        line.insert("request".into(), request.into());
        let _ = std::io::stdout().write_all(format!("{}\n", Value::Object(line)).as_bytes());
    }
}

impl Drop for Invocation<'_> {
    fn drop(&mut self) {
        let (request, metrics) = std::mem::take(&mut *self.0.current.lock());
        if let Some(line) = metrics.line(&self.0.deployment) {
            self.0.write(line, request);
        }
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Log {
    fn on_new_span(&self, attributes: &Attributes, id: &Id, context: Context<S>) {
        if let Some(span) = context.span(id).filter(|span| span.name() == "run") {
            let mut fields = Fields::default();
            attributes.record(&mut fields);
            span.extensions_mut().insert(fields);
        }
    }

    fn on_event(&self, event: &Event, context: Context<S>) {
        let mut fields = Fields::default();
        event.record(&mut fields);
        if event.metadata().target() == METRIC {
            let numbers = fields.0.into_iter().filter_map(|(name, v)| Some((name, v.as_f64()?)));
            return numbers.for_each(|(name, value)| self.current.lock().1.record(name, value));
        }
        let mut line = Map::new();
        let now = chrono::Utc::now().to_rfc3339_opts(chrono::SecondsFormat::Millis, true);
        line.insert("timestamp".into(), now.into());
        line.insert("level".into(), event.metadata().level().as_str().into());
        let mut spans = context.event_scope(event).into_iter().flatten();
        let run = spans.find_map(|span| span.extensions().get::<Fields>()?.0.get("id").cloned());
        line.extend(run.map(|run| ("run".to_owned(), run)));
        line.extend(fields.0);
        let request = self.current.lock().0.clone();
        self.write(line, request);
    }
}

#[derive(Default)]
struct Fields(Map<String, Value>);

macro_rules! plain {
    ($($method:ident $type:ty),*) => {$(
        fn $method(&mut self, field: &Field, value: $type) {
            self.0.insert(field.name().to_owned(), value.into());
        }
    )*};
}

impl Visit for Fields {
    plain!(record_f64 f64, record_i64 i64, record_u64 u64, record_bool bool, record_str &str);

    fn record_u128(&mut self, field: &Field, value: u128) {
        self.record_f64(field, value as f64);
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}
