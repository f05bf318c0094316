//! What a delivery from GitHub costs the table.

use std::sync::Arc;

use serde_json::json;
use sprag_embedded::TABLE;
use sprag_protocol::api::Bundle;
use sprag_service::{Parts, Person, Service, Tokens};
use sprag_store::{Listing, Store};

use super::Bench;
use crate::support::{NOTES, figure};

/// The calls that closing an issue takes among so many live runs, and its median time.
async fn closing_among(runs: u64) -> (Vec<String>, f64) {
    let (bench, github) = (Bench::new().await, fake_github::FakeGitHub::start().await);
    let pem = github.pem().to_string();
    let secret = move |name: String| {
        let secret = if name == "SPRAG_GITHUB_KEY" { pem.clone() } else { "secret".to_owned() };
        Box::pin(std::future::ready(Ok(Some(secret)))) as futures::future::BoxFuture<_>
    };
    let settings = json!({ "github": { "app_id": fake_github::APP_ID, "api_url": github.api_url(), "bots": ["bot[bot]"] } });
    let service = Service::new(Parts {
        settings: Arc::new(serde_json::from_value(settings).unwrap()),
        secrets: sprag_service::Secrets::Remote(Box::new(secret)),
        ..Parts::new(Store::new(bench.client.clone(), TABLE), Tokens::new("admin", "key"))
    });
    service
        .push(
            &Bundle::of("notes.yaml", &format!("{NOTES}triggers: [github: issues.opened]")),
            Some("notes"),
        )
        .await
        .unwrap();
    let deliver = async |action: &str, number: u64| {
        let payload = json!({ "action": action, "issue": { "number": number }, "repository": { "full_name": "a/b" }, "sender": { "login": "bot[bot]" } });
        let (id, body) = (format!("{action}{number}"), payload.to_string());
        service
            .receive_delivery(
                &id,
                "issues",
                Some(&sprag_github::webhook::sign("secret", body.as_bytes())),
                body.as_bytes(),
            )
            .await
            .unwrap();
        assert!(
            service
                .wake(sprag_store::Due::Record(format!("inbox#{id}"), "delivery".into()), false)
                .await
        );
    };
    for number in 1..=runs {
        deliver("opened", number).await;
    }
    let (mut number, mut calls) = (0, Vec::new());
    let took = crate::support::median_ms(9, async || {
        number += 1;
        bench.calls();
        deliver("closed", number).await;
        calls = bench.calls();
    })
    .await;
    let cancelled = Listing::Runs { workflow: None, status: Some("cancelled".into()) };
    let mut page = service.list(&Person::admin(), cancelled.clone(), None, 99).await.unwrap();
    let mut found = page.items.len();
    while let Some(after) = page.next {
        page = service.list(&Person::admin(), cancelled.clone(), Some(&after), 99).await.unwrap();
        found += page.items.len();
    }
    assert_eq!(found, 9);
    (calls.into_iter().map(|(call, _)| call).collect(), took)
}

#[tokio::test]
async fn a_delivery_takes_the_same_calls_however_many_runs_are_live() {
    assert_eq!(closing_among(10).await.0, closing_among(60).await.0);
}

#[tokio::test]
#[ignore = "a benchmark; run tests/bench/run"]
async fn bench_a_delivery_among_ten_thousand_runs() {
    let (few, many) = (closing_among(10).await, closing_among(10_000).await);
    assert_eq!(few.0, many.0);
    figure("calls for a delivery", many.0.len() as f64, "calls");
    figure("a delivery among 10 runs", few.1, "ms");
    figure("a delivery among 10,000 runs", many.1, "ms");
}
