//! The `http` invocation.

use serde_json::{Value, json};
use wiremock::{Mock, MockServer, Request, ResponseTemplate, matchers};

use crate::support::{Lab, eventually, says};

const SECRET: &str = "the-hooks-secret";

async fn call(lab: &Lab, http: Value) -> Value {
    lab.write(
        "call.json",
        &json!({ "name": "call", "input": { "text": "string" }, "http": http }).to_string(),
    );
    lab.sprag(&["run", "call.json", "-i", "text=../x?a=\"; {{ 7*7 }}#@"]).await.json()
}

async fn reply(server: &MockServer, path: &str, reply: ResponseTemplate) {
    Mock::given(matchers::path(path)).respond_with(reply).mount(server).await;
}

#[tokio::test]
async fn run_data_stays_in_its_place_and_a_secret_reaches_only_its_host() {
    let mut lab = Lab::new();
    lab.set("SPRAG_SECRET_HOOK", SECRET);
    let (server, other) = (lab.server().await, lab.server().await);
    let echo = |request: &Request| {
        let query: Vec<_> = request.url.query_pairs().collect();
        let authorization = request.headers["authorization"].to_str().unwrap();
        assert_eq!(authorization, format!("Bearer {SECRET}"));
        ResponseTemplate::new(201).set_body_json(json!([
            request.url.path(),
            query,
            request.body_json::<Value>().unwrap(),
            authorization
        ]))
    };
    Mock::given(matchers::path_regex("^/items/")).respond_with(echo).mount(&server).await;
    let (url, text) = (server.uri(), "../x?a=\"; {{ 7*7 }}#@");
    let output = call(&lab, json!({
        "method": "POST", "url": format!("{url}/items/{{{{ input.text }}}}"), "query": { "q": "{{ input.text }}" }, "json": ["{{ input.text }}"],
        "headers": { "authorization": { "secret": "hook", "prefix": "Bearer " } },
    })).await;
    let segment = output["body"][0].as_str().unwrap().strip_prefix("/items/").unwrap();
    assert_eq!(percent_encoding::percent_decode_str(segment).decode_utf8_lossy(), text);
    assert_eq!(
        json!([output["status"], output["body"][1], output["body"][2], output["body"][3]]),
        json!([201, [["q", text]], [text], "Bearer [secret]"])
    );
    let run = lab.sprag(&["runs", "--json"]).await.json()["items"][0]["id"].clone();
    assert!(!lab.sprag(&["history", run.as_str().unwrap(), "--json"]).await.ok().contains(SECRET));

    let redirect = |to: String| ResponseTemplate::new(302).insert_header("location", to);
    reply(&server, "/away", redirect(other.uri())).await;
    reply(&server, "/near", redirect("/large".into())).await;
    reply(&server, "/large", ResponseTemplate::new(200).set_body_string("x".repeat(2 << 20))).await;
    assert_eq!(call(&lab, json!({ "url": format!("{url}/away") })).await["status"], 302);
    says(
        &call(&lab, json!({ "url": format!("{url}/near") })).await["body"],
        "larger than the limit of 1 MiB",
    );
    assert!(other.received_requests().await.unwrap().is_empty());
}

#[tokio::test]
async fn a_post_that_may_have_been_sent_is_unknown_and_a_get_is_sent_again() {
    for (method, outcome, sent) in [("POST", "unknown", 1), ("GET", "responded", 2)] {
        let lab = Lab::new();
        let (server, (mut dev, api)) = (lab.server().await, lab.dev(&[]).await);
        let slow = ResponseTemplate::new(200).set_delay(std::time::Duration::from_secs(25));
        Mock::given(matchers::any()).respond_with(slow).up_to_n_times(1).mount(&server).await;
        api.push(
            "call",
            &json!({ "name": "call", "http": { "method": method, "url": server.uri() } })
                .to_string(),
        )
        .await
        .expect(200);
        let run = api.start("call", json!({})).await;
        eventually("the request", async || server.received_requests().await.unwrap().pop()).await;
        dev.kill().await.unwrap();
        assert_eq!(lab.ended(&run).await["output"]["outcome"], outcome);
        assert_eq!(server.received_requests().await.unwrap().len(), sent);
    }
}
