//! Takes each request to git or to its route, once it has shown the right to be there.

use std::{io, net::TcpListener, sync::Arc};

use parking_lot::Mutex;
use wiremock::{Mock, MockServer, Request, ResponseTemplate, matchers::any};

use crate::{
    api::{Call, Handler, ROUTES, Reply},
    openapi, smart_http,
    world::World,
};

pub async fn serve(listener: TcpListener, world: &Arc<Mutex<World>>) -> MockServer {
    let server = MockServer::builder().listener(listener).disable_request_recording().start().await;
    // wiremock holds one lock while it matches and responds, so nothing comes between the two.
    let (asked, lossy, sound) = (world.clone(), world.clone(), world.clone());
    Mock::given(move |request: &Request| asked.lock().hub.faults.will_lose(request))
        .respond_with_err(move |request: &Request| {
            respond(&mut lossy.lock(), request);
            io::Error::new(io::ErrorKind::ConnectionReset, "the reply was lost")
        })
        .with_priority(1)
        .mount(&server)
        .await;
    Mock::given(any())
        .respond_with(move |request: &Request| respond(&mut sound.lock(), request))
        .mount(&server)
        .await;
    server
}

fn respond(world: &mut World, request: &Request) -> ResponseTemplate {
    let Some(path) = request.url.path().strip_prefix("/api/v3") else {
        return smart_http::respond(world, request);
    };
    let line = format!("{} {path}", request.method);
    world.hub.requests.push(line.clone());
    world.hub.faults.count(request);
    if world.hub.faults.failures > 0 {
        world.hub.faults.failures -= 1;
        return ResponseTemplate::new(502).set_body_string("<h1>Bad Gateway</h1>");
    }
    let routed = ROUTES.iter().find_map(|(route, handler)| {
        Some((route, handler, Call::matching(route, &line, request, &world.hub)?))
    });
    let Some((route, handler, call)) = routed else {
        world.hub.violations.push(format!("the fake GitHub has no route for {line}"));
        return Reply::not_found().into();
    };
    let reply = authorised(world, handler, &call, request).unwrap_or_else(Reply::not_found);
    world.hub.violations.extend(openapi::violations(route, &call, &reply));
    reply.into()
}

fn authorised(world: &mut World, to: &Handler, call: &Call, request: &Request) -> Option<Reply> {
    if !request.headers.contains_key("user-agent") {
        return Some(Reply::error(403, "Please make sure your request has a User-Agent header"));
    }
    match to {
        Handler::Open(handle) => return handle(world, call),
        Handler::Jwt(handle) if world.hub.has_jwt(request) => return handle(world, call),
        Handler::Jwt(_) => return Some(Reply::error(401, "A JSON web token could not be decoded")),
        Handler::Token(..) => {}
    }
    let (Some(grant), Handler::Token(needs, handle)) = (world.hub.grant(request), to) else {
        return Some(Reply::error(401, "Bad credentials"));
    };
    let now = world.hub.now().timestamp();
    if let Some(refusal) = world.hub.faults.refusal(now) {
        return Some(refusal);
    }
    // Every repository is private, so to a token for another it does not exist.
    if call.repo().is_some_and(|repo| !repo.eq_ignore_ascii_case(&grant.repo)) {
        return None;
    }
    let mut site = world.site(&grant.repo)?;
    let on_pull = call.number("issue_number").is_some_and(|n| site.repo.pull(n).is_some());
    let allowed = needs.split(' ').all(|need| {
        let (permission, level) = need.split_once(':').unwrap_or((need, "read"));
        grant.allows(if on_pull { "pull_requests" } else { permission }, level == "write")
    });
    let reply = match allowed {
        true => handle(&mut site, call).unwrap_or_else(Reply::not_found),
        false => Reply::error(403, "Resource not accessible by integration"),
    };
    Some(world.hub.faults.metered(reply, now))
}
