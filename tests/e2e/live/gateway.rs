//! The feed as on AWS: functions that hold nothing, behind a stand-in for API Gateway that turns
//! a WebSocket into `$connect`, `$default` and `$disconnect` events. The sandboxes are real.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{
    extract::{
        Query, Request, WebSocketUpgrade,
        ws::{Message, WebSocket},
    },
    http::StatusCode,
    middleware::{Next, from_fn},
    response::IntoResponse,
    routing::get,
};
use chrono::TimeDelta;
use serde_json::{Value, json};
use sprag_client::{live::Socket, local};
use sprag_embedded::{Embedded, TABLE};
use sprag_sandbox::{Driver, Local};
use sprag_service::{Feed, Parts, Routes, Service, Tokens};
use sprag_store::{Span, Store};
use tokio::{net::TcpListener, sync::mpsc};

use super::{
    AWAIT_GO, CHATTER, Frame, chatter, messages, start_command, ticket, touch, transcript, until,
    watch, watch_fitfully,
};
use crate::support::{Api, Lab, NOTES, PATIENCE, SPRAG, eventually, functions, says};

#[derive(Default)]
struct Gateway {
    connections: Mutex<HashMap<String, mpsc::UnboundedSender<Option<String>>>>,
    /// Each HTTP request's path, and each WebSocket message.
    invocations: Mutex<Vec<String>>,
    /// Whether posts to connections never return.
    stuck: Mutex<bool>,
    clock_ahead: Mutex<TimeDelta>,
}

struct Cloud {
    api: Api,
    store: Store,
    gateway: Arc<Gateway>,
    _claim: local::Claim,
}

impl Gateway {
    fn count(&self, words: &str) -> usize {
        self.invocations.lock().unwrap().iter().filter(|one| one.contains(words)).count()
    }

    async fn serve(self: Arc<Self>, service: Service, id: String, mut socket: WebSocket) {
        let (sender, mut posts) = mpsc::unbounded_channel();
        self.connections.lock().unwrap().insert(id.clone(), sender);
        loop {
            tokio::select! {
                post = posts.recv() => match post.flatten() {
                    Some(text) => {
                        assert!(text.len() <= 128 << 10);
                        drop(socket.send(Message::text(text)).await);
                    }
                    None => break,
                },
                message = socket.recv() => {
                    let Some(Ok(Message::Text(text))) = message else { break };
                    assert!(text.len() <= 32 << 10);
                    self.invocations.lock().unwrap().push(text.to_string());
                    let (service, id) = (service.clone(), id.clone());
                    tokio::spawn(async move { invoke(&service, &id, "MESSAGE", &text).await });
                }
            }
        }
        self.connections.lock().unwrap().remove(&id);
        invoke(&service, &id, "DISCONNECT", "").await;
    }
}

async fn invoke(service: &Service, id: &str, kind: &str, text: &str) -> Value {
    let event = json!({
        "requestContext": { "connectionId": id, "eventType": kind },
        "queryStringParameters": { "ticket": text },
        "body": text,
    });

    Box::pin(sprag_live::socket_event(service, &event)).await["statusCode"].clone()
}

async fn cloud(lab: &mut Lab, with_feed: bool) -> Cloud {
    std::fs::create_dir_all(&lab.data).unwrap();
    let store = Store::new(Embedded::open(&lab.data.join("table.db")).unwrap().client(), TABLE);
    store.create_table().await.unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (address, gateway) = (listener.local_addr().unwrap(), Arc::new(Gateway::default()));
    let [posting, timing, counting, serving] = std::array::from_fn(|_| gateway.clone());
    let feed = Feed::Gateway {
        url: format!("ws://{address}/gateway"),
        post: Box::new(move |id, text| {
            if *posting.stuck.lock().unwrap() {
                return Box::pin(std::future::pending());
            }
            let sent = posting
                .connections
                .lock()
                .unwrap()
                .get(&id)
                .is_some_and(|to| to.send(text).is_ok());
            Box::pin(async move { Ok(sent) })
        }),
    };
    let service = Service::new(Parts {
        feed: if with_feed { feed } else { Feed::Local },
        driver: Some(Driver::Local(Local {
            program: SPRAG.into(),
            data: lab.data.clone(),
            options: Default::default(),
            unconfinable: None,
            prices: Default::default(),
        })),
        clock: Box::new(move || chrono::Utc::now() + *timing.clock_ahead.lock().unwrap()),
        ..Parts::new(store.clone(), Tokens::new("admin", "key"))
    });
    let live = service.clone();
    let connect = async move |Query(query): Query<HashMap<String, String>>,
                              upgrade: WebSocketUpgrade| {
        let id = uuid::Uuid::new_v4().to_string();
        match invoke(&live, &id, "CONNECT", &query["ticket"]).await.as_u64().unwrap() {
            200 => upgrade.on_upgrade(move |socket| serving.serve(live, id, socket)),
            status => StatusCode::from_u16(status as u16).unwrap().into_response(),
        }
    };
    let routes = functions().into_iter().fold(Routes::default(), |all, (_, more)| all.merge(more));
    let router = routes.serve(service).route("/gateway", get(connect)).layer(from_fn(
        move |request: Request, next: Next| {
            counting.invocations.lock().unwrap().push(request.uri().path().to_owned());
            next.run(request)
        },
    ));
    tokio::spawn(axum::serve(listener, router).into_future());

    let (url, token) = (format!("http://{address}"), "admin".to_owned());
    let claim = local::Claim::try_take(&lab.data).unwrap().unwrap();
    // No process has this id, so the lab finds no server to end.
    let pid = i32::MAX as u32;
    claim
        .publish(&local::Server { url: url.clone(), token: token.clone(), pid, background: None })
        .unwrap();
    lab.set("SPRAG_URL", &url);
    lab.set("SPRAG_TOKEN", &token);
    Cloud { api: Api::new(url, token), store, gateway, _claim: claim }
}

#[tokio::test(flavor = "multi_thread")]
async fn behind_a_gateway_a_fitful_watcher_sees_exactly_what_is_stored() {
    let mut lab = Lab::new();
    let cloud = cloud(&mut lab, true).await;
    let run = start_command(&lab, &format!("{AWAIT_GO}; {CHATTER}")).await;
    let _stays = watch(&cloud.api, &run).await;
    touch(&cloud.api, &run, "go").await;
    let (seen, deltas, _) = watch_fitfully(&cloud.api, &run).await;
    assert!(
        deltas > 0 && seen == transcript(&cloud.api, &run).await && messages(&seen) == chatter()
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn an_unwatched_sandbox_sends_no_delta_and_polls_only_when_it_is_hinted() {
    let mut lab = Lab::new();
    let Cloud { api, gateway, _claim, .. } = cloud(&mut lab, true).await;
    let run = lab.task("while :; do echo tick; sleep 0.05; done", &[]).await;
    let batches = async |count| {
        let before = gateway.count("/transcript");
        eventually("batches", async || {
            (gateway.count("/transcript") >= before + count).then_some(())
        })
        .await;
        api.run(&run).await["seq"].as_u64().unwrap() as usize
    };
    let steps = batches(4).await;
    assert_eq!(gateway.count(r#""live""#), 0);
    assert!(gateway.count("/orders") <= 2 * steps + 2, "{:?}", gateway.invocations);

    let mut socket = watch(&api, &run).await;
    until(&mut socket, |frame| matches!(frame, Frame::Live { .. }).then_some(())).await;
    drop(socket);
    batches(2).await;
    let sent = gateway.count(r#""live""#);
    batches(2).await;
    assert_eq!(gateway.count(r#""live""#), sent);

    lab.sprag(&["steer", &run, "--stop"]).await.ok();
    lab.gate(&run, "review").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn runs_go_on_and_are_followed_with_no_feed_or_a_stuck_one() {
    for with_feed in [false, true] {
        let mut lab = Lab::new();
        let cloud = cloud(&mut lab, with_feed).await;
        *cloud.gateway.stuck.lock().unwrap() = true;
        let run = lab
            .task("sprag pick ask -d question=Which; sprag pick finish -d summary=Done", &[])
            .await;
        let watcher = lab.spawn(&["watch", &run]);
        lab.gate(&run, "working.asking").await;
        lab.sprag(&["answer", &run, "reply", "-d", "text=Left"]).await.ok();
        lab.gate(&run, "review").await;
        lab.sprag(&["answer", &run, "approve"]).await.ok();
        says(crate::support::Printed::of(watcher).await.err, r#""data":{"text":"Left"}"#);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn tickets_and_connections_expire_and_a_run_with_no_sandbox_is_heard_of_by_ping() {
    let mut lab = Lab::new();
    let Cloud { api, store, gateway, _claim } = cloud(&mut lab, true).await;
    api.push("notes", NOTES).await.expect(200);
    let run = api.start("notes", json!({})).await;
    let old = ticket(&api, &run).await;
    let mut socket = Socket::open(&api.url, &old, PATIENCE * 2).await.unwrap();
    until(&mut socket, |frame| (frame == Frame::Moved { seq: 1 }).then_some(())).await;
    for visit in 1..=2 {
        api.answer(&run, "open", visit, "note", json!({ "text": "x" })).await.expect(200);
    }
    socket.send(&super::Request::Ping).await.unwrap();
    assert_eq!(until(&mut socket, Some).await, Frame::Stored { seq: 0 });
    assert_eq!(until(&mut socket, Some).await, Frame::Moved { seq: 3 });

    *gateway.clock_ahead.lock().unwrap() = TimeDelta::minutes(10);
    says(Socket::open(&api.url, &old, Duration::ZERO).await.err().unwrap(), "401");
    socket.send(&super::Request::Ping).await.unwrap();
    says(socket.next().await.unwrap_err(), "the live feed was lost");
    let listeners = Span { from: "l", to: "m", ..Span::all(&run) };
    eventually("its records to go", async || {
        store.records(listeners, 1).await.unwrap().is_empty().then_some(())
    })
    .await;
}
