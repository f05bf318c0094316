//! An invocation's measurements, in CloudWatch's embedded metric format.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

/// CloudWatch takes this many values for one metric in one line.
const MOST_VALUES: usize = 100;

/// Names that end in `_ms` are durations, and the rest are counts.
#[derive(Default)]
pub(crate) struct Metrics(BTreeMap<String, Vec<f64>>);

impl Metrics {
    pub fn record(&mut self, name: String, value: f64) {
        self.0.entry(name).or_default().push(value);
    }

    /// None if nothing was measured. There is one dimension, since each value of one is billed.
    pub fn line(self, deployment: &str) -> Option<Map<String, Value>> {
        let (mut line, mut declared) = (Map::new(), Vec::new());
        for (name, mut values) in self.0 {
            let (unit, value) = if name.ends_with("_ms") {
                // The longest are what alarms look at.
                values.sort_by(|a, b| b.total_cmp(a));
                values.truncate(MOST_VALUES);
                ("Milliseconds", json!(values))
            } else {
                ("Count", json!(values.iter().sum::<f64>()))
            };
            declared.push(json!({ "Name": name, "Unit": unit }));
            line.insert(name, value);
        }
        let directive =
            json!({ "Namespace": "sprag", "Dimensions": [["deployment"]], "Metrics": declared });
        let now = chrono::Utc::now().timestamp_millis();
        line.insert("_aws".into(), json!({ "Timestamp": now, "CloudWatchMetrics": [directive] }));
        line.insert("deployment".into(), deployment.into());
        (!declared.is_empty()).then_some(line)
    }
}
