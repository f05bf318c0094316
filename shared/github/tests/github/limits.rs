use std::sync::Arc;

use chrono::{SubsecRound, TimeDelta, Utc};
use fake_github::{APP_ID, Limit, REPO};
use serde_json::json;
use sprag_github::{App, BackOff, Error};
use wiremock::{Mock, MockServer, ResponseTemplate, matchers::any};

use crate::{app_for, start};

#[tokio::test]
async fn a_rate_limit_holds_back_the_whole_installation_until_it_lifts() {
    for (limit, seconds) in
        [(Limit::Primary, 900), (Limit::Secondary, 7), (Limit::SecondaryUntimed, 60)]
    {
        let (github, app) = start().await;
        let now = Utc::now().trunc_subsecs(0);
        github.set_clock(Arc::new(move || now));
        github.rate_limit(limit, seconds);
        let limited = Err(Error::RateLimited { until: now + TimeDelta::seconds(seconds) });
        assert_eq!(app.may_write(REPO, "alice").await, limited, "{limit:?}");

        let asked = github.requests();
        let elsewhere = app_for(&github);
        let stored = json!(app.back_off(REPO));
        elsewhere.restore_back_off(REPO, serde_json::from_value(stored).unwrap());
        assert_eq!(app.may_write("Acme/other", "alice").await, limited);
        assert_eq!(elsewhere.may_write(REPO, "alice").await, limited);
        assert_eq!(github.requests(), asked);
        assert_eq!(app.back_off("another/owner"), BackOff::default());
        assert!(app.git_token(REPO, true).await.is_ok());

        github.advance(seconds);
        assert_eq!(app.back_off(REPO), BackOff::default());
        assert_eq!(app.may_write(REPO, "alice").await, Ok(true));
    }
}

#[tokio::test]
async fn low_priority_calls_yield_when_the_quota_is_low() {
    let (github, app) = start().await;
    let low = app.low_priority();
    github.set_quota(100, 300);
    assert_eq!(low.may_write(REPO, "alice").await, Ok(true));
    assert!(matches!(low.may_write(REPO, "alice").await, Err(Error::RateLimited { .. })));
    assert_eq!(app.may_write(REPO, "alice").await, Ok(true));
    github.advance(301);
    assert_eq!(low.may_write(REPO, "alice").await, Ok(true));
}

#[tokio::test]
async fn no_link_or_redirect_leads_to_another_origin() {
    let (github, _) = start().await;
    let away = format!("{}/app/hook/deliveries", github.api_url());
    let link = format!("<{away}>; rel=\"next\"");
    for reply in [
        ResponseTemplate::new(200).set_body_json(json!([])).insert_header("link", link),
        ResponseTemplate::new(307).insert_header("location", away),
    ] {
        let server = MockServer::start().await;
        Mock::given(any()).respond_with(reply).mount(&server).await;
        let app = App::new(APP_ID, &github.pem(), &server.uri(), github.clock()).unwrap();
        assert!(!app.failed_deliveries(Utc::now(), 3).await.unwrap_err().is_passing());
    }
    assert!(github.requests().is_empty());
}
