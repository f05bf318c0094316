//! What a pod's status means.

use chrono::TimeDelta;
use serde_json::Value;
use sprag_protocol::{Time, sandbox::Health};

use super::api::Object;

/// A pod with a node that has not started by now never will. A large image can take minutes.
const START_WITHIN: TimeDelta = TimeDelta::minutes(20);
const SLOW_AFTER: TimeDelta = TimeDelta::seconds(15);
/// Kubernetes tries these for ever, and they never come right by themselves.
const HOPELESS: [&str; 4] =
    ["CreateContainerConfigError", "CreateContainerError", "ErrImageNeverPull", "InvalidImageName"];
const PULL_FAILED: [&str; 2] = ["ErrImagePull", "ImagePullBackOff"];
/// What registries say of an image that is not there, or not for this cluster.
const NO_SUCH_IMAGE: [&str; 5] =
    ["not found", "manifest unknown", "denied", "nauthorized", "Forbidden"];

/// The claim's UID, if it is there to stay and is the one that the run knows.
pub(super) fn volume<'a>(
    claim: Option<&'a Object>,
    known: Option<&str>,
) -> Result<&'a str, String> {
    match claim.filter(|claim| claim.deadline().is_none()) {
        None => Err("its volume was deleted".into()),
        Some(claim) if known.is_some_and(|uid| uid != claim.uid()) => {
            Err("its volume was replaced by another".into())
        }
        Some(claim) if claim.text("/status/phase") == "Lost" => {
            Err("the disk behind its volume is gone".into())
        }
        Some(claim) => Ok(claim.uid()),
    }
}

fn words(status: &Value) -> String {
    let [reason, message] =
        ["reason", "message"].map(|key| status[key].as_str().unwrap_or_default().trim());
    let message = &message[message.ceil_char_boundary(message.len().saturating_sub(600))..];
    [reason, message].into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(": ")
}

/// The pod's own reason comes before any container's, which can exit with 0 when it is evicted.
pub(super) fn pod(pod: &Object, now: Time) -> Health {
    let status = &pod.0["status"];
    let list = |key: &str| status[key].as_array().map_or(&[][..], Vec::as_slice);
    let condition = |kind: &str, value: &str| {
        list("conditions").iter().find(|one| one["type"] == kind && one["status"] == value)
    };
    let containers = list("containerStatuses");
    let ended = || {
        containers
            .iter()
            .map(|one| (one, &one["state"]["terminated"]))
            .filter(|(_, end)| end.is_object())
    };

    if let Some(disruption) = condition("DisruptionTarget", "True") {
        return Health::Gone(format!("its pod was evicted ({})", words(disruption)));
    } else if status["phase"] == "Failed" && status["reason"].is_string() {
        return Health::Gone(format!("its pod failed ({})", words(status)));
    } else if pod.deadline().is_some() {
        return Health::Gone("its pod was deleted".into());
    } else if let Some((container, _)) = ended().find(|(_, end)| end["reason"] == "OOMKilled") {
        return Health::Gone(match container["name"] == "work" {
            true => "it ran out of memory; raise the workspace's `memory`".into(),
            false => "its custodian ran out of memory".into(),
        });
    } else if let Some((container, end)) = ended().max_by_key(|(_, end)| end["exitCode"] != 0) {
        return Health::Gone(format!(
            "its {} container exited with {} ({})",
            container["name"].as_str().unwrap_or_default(),
            end["exitCode"],
            words(end)
        ));
    } else if status["phase"] == "Failed" || status["phase"] == "Succeeded" {
        return Health::Gone("its pod ended".into());
    } else if let Some(unscheduled) = condition("PodScheduled", "False") {
        return Health::Waiting(words(unscheduled));
    }
    for waiting in containers.iter().map(|one| &one["state"]["waiting"]) {
        let (reason, words) = (waiting["reason"].as_str().unwrap_or_default(), words(waiting));
        let pull_failed = PULL_FAILED.contains(&reason);
        if HOPELESS.contains(&reason)
            || (pull_failed && NO_SUCH_IMAGE.iter().any(|sign| words.contains(sign)))
        {
            return Health::Broken(format!("its pod cannot start ({words})"));
        } else if pull_failed {
            return Health::Gone(format!("its image could not be pulled ({words})"));
        }
    }
    let scheduled = condition("PodScheduled", "True")
        .and_then(|one| one["lastTransitionTime"].as_str()?.parse::<Time>().ok());
    match scheduled.filter(|_| status["phase"] == "Pending").map(|since| now - since) {
        Some(age) if age > START_WITHIN => Health::Broken(format!(
            "its pod did not start in {} minutes; `kubectl describe pod` says why",
            START_WITHIN.num_minutes()
        )),
        Some(age) if age > SLOW_AFTER => {
            Health::Waiting("its node is pulling its images or attaching its volume".into())
        }
        _ => Health::Running,
    }
}
