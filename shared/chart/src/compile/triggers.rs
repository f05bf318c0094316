//! Triggers, and the names of GitHub's webhooks.

use croner::parser::{CronParser, Seconds, Year};
use serde_json::Value;

use super::Builder;
use crate::{
    Cause, StartTrigger, StateId,
    chart::{Site, Stage},
    convert::{self, arguments},
    unknown,
    yaml::Node,
};

const CAUSES: [&str; 3] = ["github", "command", "cron"];

/// Known so that a slip can be caught. GitHub adds more, so a name unlike any of these is taken.
const WEBHOOKS: &str = "branch_protection_configuration branch_protection_rule check_run \
    check_suite code_scanning_alert commit_comment create custom_property custom_property_values \
    delete dependabot_alert deploy_key deployment deployment_protection_rule deployment_review \
    deployment_status discussion discussion_comment fork gollum installation \
    installation_repositories installation_target issue_comment issue_dependencies issues label \
    member membership merge_group meta milestone organization package page_build ping project \
    project_card project_column projects_v2 projects_v2_item projects_v2_status_update public \
    pull_request pull_request_review pull_request_review_comment pull_request_review_thread push \
    registry_package release repository repository_advisory repository_dispatch repository_import \
    repository_ruleset repository_vulnerability_alert secret_scanning_alert \
    secret_scanning_alert_location secret_scanning_scan security_advisory security_and_analysis \
    sponsorship star status sub_issues team team_add watch workflow_dispatch workflow_job \
    workflow_run";

const ISSUE_ACTIONS: &str = "assigned closed deleted demilestoned edited labeled locked milestoned \
    opened pinned reopened synchronize transferred typed unassigned unlabeled unlocked unpinned \
    untyped enqueued dequeued stacked";

impl Builder<'_, '_> {
    pub fn triggers(&mut self, root: &Node) {
        for node in root.get("triggers").map_or(&[][..], Node::items) {
            let trigger = self.trigger(node);
            self.chart.triggers.extend(trigger);
        }
    }

    fn trigger(&mut self, node: &Node) -> Option<StartTrigger> {
        self.reader()
            .keys(node, &[&CAUSES[..], &["if", "input", "subject", "description"]].concat());
        let site = Site { stage: Stage::Trigger, ..Site::at(StateId::ROOT) };
        let condition = node.get("if").and_then(|written| self.expression(written, &site));
        let fields = self.chart.input.clone();
        self.gives(node, "input", &fields);
        let input = self.typed(node, "input", &site, convert::object);
        let subject = node.get("subject").map(|one| self.converted(one, &site, arguments::subject));
        let causes: Vec<_> = CAUSES.iter().filter_map(|key| node.entry(key)).collect();
        let [written] = causes[..] else {
            self.reader()
                .refuse(&node.at, "a trigger has exactly one of `github`, `command` and `cron`");
            return None;
        };
        let (cause, schedule) =
            self.fixed_as(&written.value, |value| cause(&written.key, value))?;
        Some(StartTrigger { cause, schedule, condition, input, subject })
    }
}

fn cause(key: &str, value: Value) -> Result<(Cause, Option<Box<croner::Cron>>), String> {
    if key == "command" {
        return Ok((Cause::Command(arguments::name(value, "a command")?.to_lowercase()), None));
    }
    let text = convert::text(value)?.unwrap_or_default();
    if key == "github" {
        let (event, action) = webhook(&text)?;
        return Ok((
            Cause::Github { event: event.to_owned(), action: action.map(str::to_owned) },
            None,
        ));
    }
    let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).build();
    match parser.parse(&text) {
        Ok(schedule) => Ok((Cause::Cron(text), Some(Box::new(schedule)))),
        Err(why) => {
            Err(format!("`{text}` is no schedule; write five fields, like \"0 3 * * *\" ({why})"))
        }
    }
}

/// Splits `event` or `event.action`.
pub(super) fn webhook(text: &str) -> Result<(&str, Option<&str>), String> {
    let (event, action) =
        text.split_once('.').map_or((text, None), |(event, action)| (event, Some(action)));
    let fits = |part: &str| {
        !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
    };
    if !fits(event) || !action.is_none_or(fits) {
        return Err(format!(
            "`{text}` is no GitHub event; write one like `push` or `issues.labeled`"
        ));
    }
    no_slip("GitHub event", event, WEBHOOKS)?;
    if let Some(action) = action.filter(|_| ["issues", "pull_request"].contains(&event)) {
        no_slip("action", action, ISSUE_ACTIONS)?;
    }
    Ok((event, action))
}

fn no_slip(what: &str, name: &str, known: &str) -> Result<(), String> {
    let nearest = known.split_whitespace().map(|one| strsim::osa_distance(name, one)).min();
    match nearest {
        Some(1 | 2) => Err(unknown(what, name, known.split_whitespace())),
        _ => Ok(()),
    }
}
