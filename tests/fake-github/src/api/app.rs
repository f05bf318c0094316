use chrono::TimeDelta;
use serde_json::json;

use super::{Call, Reply};
use crate::{
    APP_ID, BOT, Delivery, SLUG, WEBHOOK_SECRET,
    auth::{Grant, app_permissions, pem},
    shapes::{LONG_AGO, fill, with},
    world::{Site, World, timestamp},
};

pub fn app(world: &mut World, _: &Call) -> Option<Reply> {
    Some(Reply::ok(world.hub.app(BOT)))
}

pub fn convert(world: &mut World, call: &Call) -> Option<Reply> {
    let codes = &mut world.hub.codes;
    codes.remove(codes.iter().position(|code| *code == call.path["code"])?);
    let secrets = json!({
        "client_id": "client", "client_secret": "secret",
        "webhook_secret": WEBHOOK_SECRET, "pem": pem(),
    });
    Some(Reply::new(201, with(world.hub.app(BOT), secrets)))
}

pub fn deliveries(world: &mut World, call: &Call) -> Option<Reply> {
    let attempts = world.hub.attempts.iter().rev().map(|(attempt, _)| attempt.clone());
    Some(call.page_by("cursor", attempts.collect()))
}

pub fn redeliver(world: &mut World, call: &Call) -> Option<Reply> {
    let id = call.number("delivery_id")?;
    let (_, delivery) = world.hub.attempts.iter().find(|(attempt, _)| attempt["id"] == id)?;
    world.hub.queue.push(Delivery { redelivery: true, ..delivery.clone() });
    Some(Reply::new(202, json!({})))
}

pub fn installation(world: &mut World, call: &Call) -> Option<Reply> {
    let site = world.site(&call.repo()?)?;
    let installation = json!({
        "id": site.repo.installation, "app_id": APP_ID, "app_slug": SLUG,
        "target_id": 1, "target_type": "Organization", "repository_selection": "selected",
        "permissions": app_permissions(), "events": [],
        "created_at": LONG_AGO, "updated_at": LONG_AGO,
    });
    let installation = fill(installation, "access_tokens html repositories", "_url", site.api(""));
    Some(Reply::ok(fill(
        installation,
        "account single_file_name suspended_by suspended_at",
        "",
        (),
    )))
}

pub fn mint(World { hub, repos }: &mut World, call: &Call) -> Option<Reply> {
    let installation = call.number("installation_id")?;
    let names = call.body["repositories"].as_array().map(Vec::as_slice);
    let (Some([name]), Some(asked)) = (names, call.body["permissions"].as_object()) else {
        let why = "a token must be narrowed to one repository and to named permissions";
        hub.violations.push(format!("{why}: {}", call.body));
        return Some(Reply::error(422, why));
    };
    let name = name.as_str()?;
    let mut installed = repos.iter().filter(|repo| repo.installation == installation).peekable();
    installed.peek()?;
    let Some(repo) = installed.find(|repo| repo.short_name().eq_ignore_ascii_case(name)) else {
        return Some(Reply::error(422, "There is at least one repository that does not exist."));
    };
    let expires_at = hub.now() + TimeDelta::hours(1);
    let all = Grant { repo: repo.name.clone(), permissions: app_permissions(), expires_at };
    if !asked.iter().all(|(permission, level)| all.allows(permission, level != "read")) {
        return Some(Reply::error(422, "The permissions requested are not granted."));
    }
    let token = format!("ghs_{APP_ID}_fake.{:040}.token", hub.id());
    hub.tokens.insert(token.clone(), Grant { permissions: asked.clone().into(), ..all });
    let minted =
        json!({ "token": token, "expires_at": timestamp(expires_at), "permissions": asked });
    Some(Reply::new(201, minted))
}

pub fn repository(site: &mut Site, _: &Call) -> Option<Reply> {
    Some(Reply::ok(site.repo_json()))
}

pub fn permission(site: &mut Site, call: &Call) -> Option<Reply> {
    let login = &call.path["username"];
    let unlisted = if login.ends_with("[bot]") { "none" } else { "read" };
    let role = site.repo.roles.get(login).map_or(unlisted, String::as_str);
    let permission = match role {
        "maintain" => "write",
        "triage" => "read",
        role => role,
    };
    let user = with(site.hub.user(login), json!({ "role_name": role }));
    Some(Reply::ok(json!({ "permission": permission, "role_name": role, "user": user })))
}
