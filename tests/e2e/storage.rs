//! What the service asks of the store, counted at the SDK, with a clock that the test moves.

mod deliveries;

use std::sync::{Arc, Mutex};

use aws_sdk_dynamodb::{
    config::{ConfigBag, Intercept, interceptors::BeforeSerializationInterceptorContextRef},
    error::BoxError,
    operation::{get_item::GetItemInput, put_item::PutItemInput},
    types::AttributeValue,
};
use chrono::TimeDelta;
use serde_json::{Value, json};
use sprag_chart::Definition;
use sprag_embedded::{Embedded, TABLE};
use sprag_protocol::{
    RunId, Time,
    api::{self, Bundle, Status},
};
use sprag_run::{Input, Known, step};
use sprag_service::{Parts, Person, Service, Tokens};
use sprag_store::{Listing, Store};

use crate::support::{NOTES, noise, says};

/// Each call: `get`, `other`, or `put` with its sort key's kind and its body's size.
#[derive(Clone, Debug, Default)]
struct Calls(Arc<Mutex<Vec<(String, usize)>>>);

impl Intercept for Calls {
    fn name(&self) -> &'static str {
        "calls"
    }

    fn read_before_execution(
        &self,
        context: &BeforeSerializationInterceptorContextRef<'_>,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let call = match context.input().downcast_ref::<PutItemInput>().and_then(PutItemInput::item)
        {
            Some(item) => {
                let kind = item["sk"].as_s().unwrap().split('#').next().unwrap();
                (
                    format!("put {kind}"),
                    item.get("body").map_or(0, |body| body.as_b().unwrap().as_ref().len()),
                )
            }
            None if context.input().downcast_ref::<GetItemInput>().is_some() => ("get".into(), 0),
            None => ("other".into(), 0),
        };
        self.0.lock().unwrap().push(call);
        Ok(())
    }
}

struct Bench {
    client: aws_sdk_dynamodb::Client,
    calls: Calls,
    now: Arc<Mutex<Time>>,
    _folder: tempfile::TempDir,
}

impl Bench {
    async fn new() -> Self {
        let (folder, calls) = (tempfile::tempdir().unwrap(), Calls::default());
        let config =
            Embedded::open(&folder.path().join("db")).unwrap().client().config().to_builder();
        let client = aws_sdk_dynamodb::Client::from_conf(config.interceptor(calls.clone()).build());
        Store::new(client.clone(), TABLE).create_table().await.unwrap();
        Self { client, calls, now: Arc::new(Mutex::new(chrono::Utc::now())), _folder: folder }
    }

    /// A new function, with nothing cached.
    fn service(&self, warm: bool) -> Service {
        let now = self.now.clone();
        let parts = Parts::new(Store::new(self.client.clone(), TABLE), Tokens::new("admin", "key"));
        Service::new(Parts { warm, clock: Box::new(move || *now.lock().unwrap()), ..parts })
    }

    fn calls(&self) -> Vec<(String, usize)> {
        std::mem::take(&mut self.calls.0.lock().unwrap())
    }

    async fn sweep_after(&self, seconds: i64) -> usize {
        *self.now.lock().unwrap() += TimeDelta::seconds(seconds);
        let service = self.service(false);
        service.sweep(service.now(), false).await.unwrap()
    }
}

async fn start(service: &Service, yaml: &str, input: Value) -> RunId {
    let pushed = service.push(&Bundle::of("notes.yaml", yaml), Some("notes")).await.unwrap();
    let request = api::Start { input: input.as_object().unwrap().clone(), ..Default::default() };
    service.start(&pushed.name, request, None, "ada".into()).await.unwrap().view().await.unwrap().id
}

async fn note(
    service: &Service,
    run: RunId,
    visit: u64,
    text: String,
) -> Result<api::Run, sprag_service::Error> {
    let mut known = Known::default();
    let data =
        known.values.record([("text".to_owned(), text.into())].into_iter().collect()).unwrap();
    let input =
        Input::Answer { gate: "open".into(), visit, event: "note".into(), data, by: "ada".into() };
    service.apply(run, input, known).await?.view().await
}

#[tokio::test]
async fn an_ordinary_step_is_one_read_and_one_small_write_at_any_age_and_input_size() {
    let bench = Bench::new().await;
    let service = bench.service(false);
    let run = start(&service, NOTES, json!({ "title": noise(900_000) })).await;
    bench.calls();
    let mut pages = 0;
    for visit in 1..=400 {
        note(&service, run, visit, noise(96)).await.unwrap();
        let mut calls = bench.calls();
        assert!(calls.iter().all(|(_, size)| *size < 1900), "step {visit}: {calls:?}");
        pages += calls.extract_if(.., |(call, _)| call == "put page").count();
        assert!(
            calls.iter().map(|(call, _)| call).eq(["get", "put run"]),
            "step {visit}: {calls:?}"
        );
    }
    assert!((1..=40).contains(&pages), "{pages} pages");
}

#[tokio::test]
async fn a_remembered_run_saves_the_read_and_never_decides_a_refusal() {
    let bench = Bench::new().await;
    let (warm, other) = (bench.service(true), bench.service(false));
    let run = start(&warm, NOTES, json!({})).await;
    bench.calls();
    note(&warm, run, 1, "a".into()).await.unwrap();
    assert!(bench.calls().iter().map(|(call, _)| call).eq(["put run"]));
    note(&other, run, 2, "b".into()).await.unwrap();
    note(&warm, run, 3, "c".into()).await.unwrap();
    note(&other, run, 4, "d".into()).await.unwrap();
    says(note(&warm, run, 4, "e".into()).await.unwrap_err(), "another answer");
}

#[tokio::test]
async fn a_page_that_is_written_ahead_is_written_once_and_hides_no_step() {
    let bench = Bench::new().await;
    let warm = bench.service(true);
    let run = start(&warm, NOTES, json!({})).await;
    for visit in 1..=60 {
        let seq = note(&warm, run, visit, noise(96)).await.unwrap().seq;
        let entries = warm.look(run).await.unwrap().entries(0, 99).await.unwrap();
        assert!(entries.iter().map(|entry| entry.seq).eq(1..=seq));
        note(&warm, run, 1, "another".into()).await.unwrap_err();
    }
    let pages = bench.calls().iter().filter(|(call, _)| call == "put page").count();
    let store = Store::new(bench.client.clone(), TABLE);
    assert_eq!(store.pages(run, sprag_store::Order::From(1), 99).await.unwrap().len(), pages);
    assert!(pages > 1);
}

#[tokio::test]
async fn stored_history_replays_to_the_same_digests() {
    let bench = Bench::new().await;
    let large = noise(900_000);
    let run = start(&bench.service(false), NOTES, json!({})).await;
    for visit in 1..=40 {
        note(
            &bench.service(false),
            run,
            visit,
            if visit % 20 == 0 { large.clone() } else { noise(64) },
        )
        .await
        .unwrap();
    }
    let mut snapshot = bench.service(false).look(run).await.unwrap();
    assert_eq!(snapshot.view().await.unwrap().context["last"], large);
    let (definition, mut replayed) =
        (Definition::compile(&Bundle::of("notes.yaml", NOTES)).unwrap(), None);
    let entries = snapshot.entries(0, usize::MAX).await.unwrap();
    for entry in &entries {
        let moved = snapshot.read(|_, _, known| {
            step(&definition, replayed.as_ref(), &entry.input, entry.at, &mut known.clone())
        });
        let moved = moved.await.unwrap().unwrap();
        assert_eq!(&moved.entry, entry);
        replayed = Some(moved.run);
    }
    assert_eq!(entries.len(), 41);
}

#[tokio::test]
async fn the_sweep_alone_fires_timers_and_deletes_ended_runs_with_all_their_items() {
    let bench = Bench::new().await;
    let service = bench.service(false);
    let run = start(
        &service,
        &NOTES.replace("gate: {}", "gate: {}\n    after: { 2h: done }"),
        json!({ "title": noise(5000) }),
    )
    .await;
    for visit in 1..=30 {
        note(&service, run, visit, noise(64)).await.unwrap();
    }
    assert_eq!([bench.sweep_after(7199).await, bench.sweep_after(1).await], [0, 1]);
    assert_eq!(service.look(run).await.unwrap().view().await.unwrap().status, Status::Done);
    assert_eq!(
        [
            bench.sweep_after(90 * 86_400 - 1).await,
            bench.sweep_after(1).await,
            bench.sweep_after(1).await
        ],
        [0, 1, 0]
    );
    let own = bench.client.query().table_name(TABLE).key_condition_expression("pk = :pk");
    assert_eq!(
        own.expression_attribute_values(":pk", AttributeValue::S(run.to_string()))
            .send()
            .await
            .unwrap()
            .count,
        0
    );
}

#[tokio::test]
async fn an_overdue_timer_fires_before_the_step_that_finds_it() {
    let bench = Bench::new().await;
    let service = bench.service(true);
    let run =
        start(&service, &NOTES.replace("gate: {}", "gate: {}\n    after: { 2h: done }"), json!({}))
            .await;
    *bench.now.lock().unwrap() += TimeDelta::hours(2);
    says(note(&service, run, 1, "late".into()).await.unwrap_err(), "the run is done");
}

#[tokio::test]
async fn a_schedule_starts_one_run_at_its_time_and_none_while_that_is_live() {
    let bench = Bench::new().await;
    let service = bench.service(false);
    let hourly = format!("{NOTES}triggers: [cron: '0 * * * *']");
    service.push(&Bundle::of("notes.yaml", &hourly), Some("notes")).await.unwrap();
    let runs = async || {
        service
            .list(&Person::admin(), Listing::Runs { workflow: None, status: None }, None, 9)
            .await
            .unwrap()
            .items
    };
    for (hours, count) in [(0, 0), (3, 1), (1, 1)] {
        bench.sweep_after(hours * 3600).await;
        assert_eq!(runs().await.len(), count);
    }
    service
        .apply(runs().await[0].0.id, Input::Cancel { by: "ada".into() }, Known::default())
        .await
        .unwrap();
    bench.sweep_after(3600).await;
    assert_eq!(runs().await.len(), 2);
    service.push(&Bundle::of("notes.yaml", NOTES), Some("notes")).await.unwrap();
    assert_eq!([bench.sweep_after(3600).await, bench.sweep_after(3600).await], [1, 0]);
}

#[tokio::test]
async fn a_damaged_run_or_one_from_a_newer_release_is_named_left_as_it_is_and_holds_up_no_other() {
    let bench = Bench::new().await;
    let (service, timed) =
        (bench.service(false), NOTES.replace("gate: {}", "gate: {}\n    after: { 1h: done }"));
    let mut runs = Vec::new();
    for change in [
        None,
        Some(("format", AttributeValue::N("99".into()))),
        Some(("body", AttributeValue::B(vec![0; 9].into()))),
    ] {
        let run = start(&service, &timed, json!({})).await;
        let read = bench
            .client
            .get_item()
            .table_name(TABLE)
            .key("pk", AttributeValue::S(run.to_string()))
            .key("sk", AttributeValue::S("run".into()));
        let mut item = read.clone().send().await.unwrap().item.unwrap();
        item.extend(change.map(|(name, value)| (name.to_owned(), value)));
        bench
            .client
            .put_item()
            .table_name(TABLE)
            .set_item(Some(item.clone()))
            .send()
            .await
            .unwrap();
        runs.push((run, read, item));
    }
    assert_eq!(bench.sweep_after(3600).await, 3);
    let listed = service
        .list(&Person::admin(), Listing::Runs { workflow: None, status: None }, None, 9)
        .await
        .unwrap()
        .items;
    let view = |index: usize| &listed.iter().find(|(run, _)| run.id == runs[index].0).unwrap().0;
    assert_eq!(view(0).status, Status::Done);
    for (index, why) in [(1, "format 99 by a newer sprag"), (2, "damaged")] {
        says(view(index).error.as_ref().unwrap(), why);
        assert_eq!(runs[index].1.clone().send().await.unwrap().item.as_ref(), Some(&runs[index].2));
    }
}
