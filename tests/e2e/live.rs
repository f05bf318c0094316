//! Transcripts and the live feed, under `sprag dev`.

mod bench;
mod gateway;
mod narration;
mod plain;

use std::time::Duration;

use serde_json::{Value, json};
use sprag_client::live::{Cursor, Socket};
use sprag_protocol::transcript::{
    Body, Event, MAX_EVENT,
    live::{Frame, Request, Ticket},
};

use crate::support::{Api, Lab, NOTES, PATIENCE, eventually, says};

/// One command in a workspace. `SCRIPT` stands for its shell text.
const COMMAND: &str = "
name: one
workspace: { repos: { app: app } }
on: { workspace.lost: {} }
states:
  work: { command: { shell: SCRIPT }, on_done: done }
  done: { type: final }
";

/// Waits for the test to make the file `go` in the checkout.
const AWAIT_GO: &str = "until [ -e go ]; do sleep 0.02; done";

async fn start_command(lab: &Lab, script: &str) -> String {
    lab.write("one.yaml", &COMMAND.replace("SCRIPT", &json!(script).to_string()));
    lab.sprag(&["run", "one.yaml", "--detach"]).await.ok()
}

async fn touch(api: &Api, run: &str, name: &str) {
    let path = api.run(run).await["workspaces"][0]["path"].as_str().unwrap().to_owned();
    // The transcript begins once the checkout is made.
    eventually("the first event", async || transcript(api, run).await.first().map(drop)).await;
    std::fs::write(format!("{path}/app/{name}"), "").unwrap();
}

async fn transcript(api: &Api, run: &str) -> Vec<Event> {
    let mut events: Vec<Event> = Vec::new();
    loop {
        let after = events.last().map_or(0, |event| event.seq);
        let page = api.get(&format!("/v1/runs/{run}/transcript?after={after}")).await.expect(200);
        events.extend(serde_json::from_value::<Vec<Event>>(page["items"].clone()).unwrap());
        if page["next"].is_null() {
            return events;
        }
    }
}

fn messages(events: &[Event]) -> String {
    let text = |event: &Event| match &event.body {
        Body::Message { text, .. } => Some(text.clone()),
        _ => None,
    };
    events.iter().filter_map(text).collect()
}

async fn ticket(api: &Api, run: &str) -> Ticket {
    serde_json::from_value(api.get(&format!("/v1/runs/{run}/live")).await.expect(200)).unwrap()
}

async fn watch(api: &Api, run: &str) -> Socket {
    Socket::open(&api.url, &ticket(api, run).await, Duration::from_secs(1)).await.unwrap()
}

async fn until<T>(socket: &mut Socket, mut wanted: impl FnMut(Frame) -> Option<T>) -> T {
    let looking = async {
        loop {
            if let Some(found) = wanted(socket.next().await.unwrap()) {
                return found;
            }
        }
    };
    tokio::time::timeout(PATIENCE, looking).await.expect("the frame never came")
}

/// A run whose own sandbox has no more to say, and the API as a sandbox of its workspace.
async fn quiet_run(lab: &Lab, api: &Api, generation: u32) -> (String, Api) {
    let run = start_command(lab, "sleep 600").await;
    eventually("the first event", async || transcript(api, &run).await.first().map(drop)).await;
    let token = lab.sandbox_token(api, &run, generation).await;
    (run, api.with_token(&token))
}

fn said(run: &str, kind: &str, text: impl ToString) -> Value {
    json!({
        "run": run, "producer": "test", "state": "work", "producer_seq": 1,
        "at": chrono::Utc::now(), "role": "assistant", "kind": kind, "text": text.to_string(),
    })
}

#[tokio::test]
async fn a_batch_is_stored_once_without_its_deltas_and_cut_to_size() {
    let lab = Lab::new();
    let (_dev, api) = lab.dev(&[]).await;
    let (run, sandbox) = quiet_run(&lab, &api, 2).await;
    let path = format!("/v1/runs/{run}/transcript");
    let items = [
        said(&run, "delta", "a"),
        said(&run, "message", "a"),
        said(&run, "message", "é\u{1}".repeat(50_000)),
    ];
    let batch = json!({ "number": 5, "items": items });
    let copies = (0..6).map(async |_| sandbox.post(&path, batch.clone()).await.expect(200));
    assert_eq!(futures::future::join_all(copies).await, vec![json!({ "seq": 3 }); 6]);
    let next = json!({ "number": 6, "items": [said(&run, "message", "b")] });
    for batch in [next, batch] {
        assert_eq!(sandbox.post(&path, batch).await.expect(200)["seq"], 4);
    }
    let events = transcript(&api, &run).await;
    assert!(events.iter().map(|event| event.seq).eq(1..=4));
    assert!((MAX_EVENT / 2..=MAX_EVENT + 16).contains(&events[2].size()));
    says(messages(&events), " bytes]b");

    let mut forged = said(&run, "intervention", "");
    forged.as_object_mut().unwrap().extend(
        [("key", "k"), ("by", "ada"), ("outcome", "applied")]
            .map(|(name, value)| (name.into(), value.into())),
    );
    sandbox.post(&path, json!({ "number": 7, "items": [forged] })).await.refused(422, "only sprag");
    let large = vec![said(&run, "message", "x".repeat(20_000)); 20];
    sandbox.post(&path, json!({ "number": 7, "items": large })).await.refused(422, "at most");
}

#[tokio::test]
async fn pages_run_forwards_and_back_from_the_tail_across_batches() {
    let lab = Lab::new();
    let (_dev, api) = lab.dev(&[]).await;
    let (run, sandbox) = quiet_run(&lab, &api, 2).await;
    let path = format!("/v1/runs/{run}/transcript");
    for number in 1..=12 {
        let items = vec![said(&run, "message", number); number];
        sandbox.post(&path, json!({ "number": number, "items": items })).await.expect(200);
    }
    let last = 79;
    let page = async |query: String| {
        let page = api.get(&format!("{path}?{query}")).await.expect(200);
        let seqs = page["items"].as_array().unwrap().iter().map(|one| one["seq"].as_u64().unwrap());
        (seqs.collect::<Vec<_>>(), page["next"].as_str().map(|next| next.parse::<u64>().unwrap()))
    };
    for at in 0..=last + 1 {
        let end = last.min(at + 30);
        assert_eq!(
            page(format!("after={at}&limit=30")).await,
            ((at + 1..=end).collect(), (end < last).then_some(end))
        );
        let start = at.saturating_sub(30).max(1);
        assert_eq!(
            page(format!("before={at}&limit=30")).await,
            ((start..at).collect(), (start > 1).then_some(start))
        );
    }
    assert_eq!(page("tail=true&limit=2".into()).await, (vec![78, 79], Some(78)));
    assert_eq!(page(format!("after={}", u64::MAX)).await, (vec![], None));
    api.get(&format!("{path}?after=1&tail=true")).await.refused(422, "goes without");
    api.get(&format!("/v1/runs/{}/transcript", uuid::Uuid::new_v4())).await.refused(404, "no run");
}

/// Reads a run's feed until the run has ended, dropping the connection after a few frames each time.
/// Returns the stored events, how many deltas came, and how many connections it took.
async fn watch_fitfully(api: &Api, run: &str) -> (Vec<Event>, usize, usize) {
    let (mut cursor, mut seen, mut deltas) = (Cursor(0), Vec::<Event>::new(), 0);
    for connections in 1.. {
        let mut socket = watch(api, run).await;
        for _ in 0..fastrand::usize(1..12) {
            let frame = until(&mut socket, Some).await;
            if let Frame::Live { items } = &frame {
                deltas += items.iter().filter(|event| event.body.is_fleeting()).count();
            }
            let (events, request) = cursor.take(frame);
            seen.extend(events);
            if seen.last().is_some_and(|last| matches!(last.body, Body::Stop { .. })) {
                return (seen, deltas, connections);
            } else if let Some(request) = request {
                socket.send(&request).await.unwrap();
            }
        }
        tokio::time::sleep(Duration::from_millis(fastrand::u64(..100))).await;
    }
    unreachable!()
}

const CHATTER: &str = "for i in $(seq 150); do seq ${i}000 ${i}499; sleep 0.03; done";

fn chatter() -> String {
    (1..=150).flat_map(|i| i * 1000..i * 1000 + 500).map(|n| format!("{n}\n")).collect()
}

#[tokio::test]
async fn a_watcher_that_reconnects_at_random_sees_exactly_what_is_stored_and_no_delta_is_stored() {
    let lab = Lab::new();
    let (dev, api) = lab.dev(&[]).await;
    let run = start_command(&lab, &format!("{AWAIT_GO}; {CHATTER}")).await;
    let _never_reads = watch(&api, &run).await;
    touch(&api, &run, "go").await;
    let (seen, deltas, connections) = watch_fitfully(&api, &run).await;
    assert_eq!(lab.ended(&run).await["status"], "done");
    assert!(deltas > 0 && connections > 3, "{deltas} deltas, {connections} connections");
    assert!(seen == transcript(&api, &run).await && messages(&seen) == chatter());

    drop(dev);
    eventually("the server to end", async || {
        sprag_client::local::find(&lab.data).is_none().then_some(())
    })
    .await;
    let table = sprag_embedded::Embedded::open(&lab.data.join("store/table.db")).unwrap();
    let store = sprag_store::Store::new(table.client(), sprag_embedded::TABLE);
    let span = sprag_store::Span { from: "t", to: "u", ..sprag_store::Span::all(&run) };
    let records = store.records(span, usize::MAX).await.unwrap();
    let stored: String = records.iter().map(|one| String::from_utf8_lossy(&one.body)).collect();
    assert_eq!(stored.matches(r#""kind":"#).count(), seen.len());
    assert!(!stored.contains(r#""kind":"delta""#));
    store.purge(run.parse().unwrap()).await.unwrap();
    assert_eq!(store.records(span, 1).await.unwrap(), []);
}

#[tokio::test]
async fn the_feed_takes_only_a_ticket_tells_of_steps_and_answers_bad_requests() {
    let lab = Lab::new();
    let (_dev, api) = lab.dev(&[]).await;
    api.push("notes", NOTES).await.expect(200);
    let (run, other) = (api.start("notes", json!({})).await, api.start("notes", json!({})).await);
    let (own, others) = (ticket(&api, &run).await, ticket(&api, &other).await.ticket);
    let spliced =
        format!("{}.{}", others.split('.').next().unwrap(), own.ticket.split('.').nth(1).unwrap());
    for ticket in [String::new(), api.token.clone(), spliced] {
        let refused = Socket::open(&api.url, &Ticket { ticket, ..own.clone() }, PATIENCE).await;
        says(refused.err().unwrap(), "401");
    }
    let mut socket = Socket::open(&api.url, &own, PATIENCE * 2).await.unwrap();
    until(&mut socket, |frame| (frame == Frame::Moved { seq: 1 }).then_some(())).await;
    api.answer(&run, "open", 1, "note", json!({ "text": "x" })).await.expect(200);
    assert_eq!(until(&mut socket, Some).await, Frame::Moved { seq: 2 });
    socket.send(&Request::Live { items: Vec::new() }).await.unwrap();
    says(json!(until(&mut socket, Some).await), "only a sandbox");
}
