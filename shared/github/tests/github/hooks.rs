use chrono::TimeDelta;
use wiremock::{Mock, MockServer, ResponseTemplate, matchers::header_exists};

use crate::start;

#[tokio::test]
async fn a_dropped_delivery_is_redelivered_until_it_is_taken() {
    let (github, app) = start().await;
    let hook = MockServer::start().await;
    let taken = ResponseTemplate::new(202);
    Mock::given(header_exists("x-hub-signature-256")).respond_with(taken).mount(&hook).await;
    let since = github.clock()() - TimeDelta::minutes(1);
    github.set_page_size(1);
    github.open_issue("alice", "Dropped", "");
    let dropped = github.take_deliveries().remove(0);
    github.lose(&dropped);
    github.open_issue("alice", "Taken", "");
    assert_eq!(github.deliver(&hook.uri()).await, [202]);

    let failed = app.failed_deliveries(since, 3).await.unwrap();
    assert_eq!(
        failed.iter().map(|f| (&f.guid, f.attempts)).collect::<Vec<_>>(),
        [(&dropped.guid, 1)]
    );
    app.redeliver(failed[0].id).await.unwrap();
    assert_eq!(github.deliver(&hook.uri()).await, [202]);
    assert_eq!(app.failed_deliveries(since, 3).await.unwrap(), []);
}

#[tokio::test]
async fn a_delivery_that_is_too_old_or_always_fails_is_given_up() {
    let (github, app) = start().await;
    github.open_issue("alice", "Old", "");
    github.lose(&github.take_deliveries()[0]);
    github.advance(3600);
    let since = github.clock()() - TimeDelta::minutes(1);
    github.open_issue("alice", "New", "");
    for attempts in 1..=3 {
        github.record(&github.take_deliveries()[0], 500);
        let failed = app.failed_deliveries(since, 3).await.unwrap();
        assert_eq!(failed.len(), usize::from(attempts < 3));
        for delivery in failed {
            app.redeliver(delivery.id).await.unwrap();
        }
    }
}
