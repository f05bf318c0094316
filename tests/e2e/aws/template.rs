//! The template and the cargo lambda router say what the handlers and the store say.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use sprag_service::Access;
use sprag_store::Store;
use wiremock::{Mock, MockServer, ResponseTemplate, matchers::any};

use super::{
    ROOT, function_names, logical,
    roles::{Roles, secret},
    template,
};
use crate::support::functions;

const MARK: &str = "# Written from the handlers by: SPRAG_UPDATE=1 cargo test aws::template\n";

/// The function for each path and method. The console's pages are no part of the JSON API.
fn routes() -> BTreeMap<(&'static str, String), &'static str> {
    let pages = [("/", "GET"), ("/console/{proxy+}", "GET"), ("/console/{proxy+}", "POST")]
        .map(|(path, method)| ((path, method.to_owned()), "console"));
    let mut routes = BTreeMap::from(pages);
    for (name, own) in functions() {
        for operation in own.operations {
            let other = routes.insert((operation.path, operation.method.to_string()), name);
            assert_eq!(other, None, "{name} has a second {}", operation.path);
        }
    }
    routes
}

/// Compares the lines from the mark to the next blank one.
fn agree(file: &str, wanted: &str) {
    let path = format!("{ROOT}/{file}");
    let text = std::fs::read_to_string(&path).unwrap();
    let (before, rest) = text.split_once(MARK).expect("the file has the mark");
    let lines = rest.split_inclusive('\n').take_while(|line| *line != "\n");
    let (written, after) = rest.split_at(lines.map(str::len).sum());
    if std::env::var_os("SPRAG_UPDATE").is_some() {
        // By renaming, since other tests are reading it.
        std::fs::write(format!("{path}.new"), [before, MARK, wanted, after].concat()).unwrap();
        return std::fs::rename(format!("{path}.new"), path).unwrap();
    }
    assert_eq!(written, wanted, "{file} is stale; run this test with SPRAG_UPDATE=1");
}

#[test]
fn the_template_has_the_routes_of_the_handlers() {
    let keys = routes().into_iter().map(|((path, method), to)| (format!("{method} {path}"), to));
    // `manage` turns away what matches nothing, so that this too gets a problem document.
    let (mut lines, mut ids) = (String::new(), BTreeSet::new());
    for (key, function) in keys.chain([("$default".to_owned(), "manage")]) {
        let (id, function) = (logical(&key), logical(function));
        assert!(ids.insert(id.clone()), "two routes would be called {id}");
        lines += &format!(
            r#"  Route{id}:
    Type: AWS::ApiGatewayV2::Route
    Properties: {{ ApiId: {{ Ref: Api }}, RouteKey: "{key}", Target: {{ "Fn::Sub": "integrations/${{{function}Integration}}" }} }}
"#
        );
    }
    agree("infra/template.yaml", &lines);
}

#[test]
fn the_cargo_lambda_router_has_the_routes_of_the_handlers() {
    let mut paths = BTreeMap::<_, Vec<_>>::new();
    for ((path, method), function) in routes() {
        paths.entry(path.replace("{proxy+}", "{*proxy}")).or_default().push((method, function));
    }
    let mut lines = "[workspace.metadata.lambda.watch.router]\n".to_owned();
    for (path, methods) in paths {
        let each =
            |(method, to): &(_, _)| format!(r#"{{ method = "{method}", function = "{to}" }}"#);
        lines += &match methods.iter().all(|(_, function)| *function == methods[0].1) {
            true => format!("\"{path}\" = \"{}\"\n", methods[0].1),
            false => {
                format!("\"{path}\" = [{}]\n", Vec::from_iter(methods.iter().map(each)).join(", "))
            }
        };
    }
    agree("Cargo.toml", &lines);
}

#[test]
fn every_function_is_deployed_and_may_read_the_keys_that_its_routes_take() {
    let crates = std::fs::read_dir(format!("{ROOT}/functions")).unwrap();
    let crates = crates.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let routed = routes().into_values().map(str::to_owned);
    assert_eq!(BTreeSet::from_iter(crates.chain(routed)), BTreeSet::from_iter(function_names()));
    let roles = Roles::read();
    for (name, routes) in functions() {
        for operation in routes.operations {
            let keys: &[_] = match operation.access {
                Access::Anyone => &[],
                Access::Sandbox => &["SPRAG_SIGNING_KEY"],
                _ => &["SPRAG_SIGNING_KEY", "SPRAG_TOKEN"],
            };
            for key in keys {
                let allowed = roles.allow(name, "secretsmanager:GetSecretValue", &secret(key));
                assert!(allowed, "{name} needs {key} for {}", operation.path);
            }
        }
    }
}

#[tokio::test]
async fn the_table_is_the_one_that_the_store_makes_locally() {
    use aws_sdk_dynamodb::config::{BehaviorVersion, Credentials, Region};
    let server = MockServer::start().await;
    Mock::given(any())
        .respond_with(ResponseTemplate::new(200).set_body_json(json!({})))
        .mount(&server)
        .await;
    let config = aws_sdk_dynamodb::Config::builder()
        .behavior_version(BehaviorVersion::latest())
        .region(Region::from_static("us-east-1"))
        .credentials_provider(Credentials::new("dummy", "dummy", None, None, "test"))
        .endpoint_url(server.uri());
    let store = Store::new(aws_sdk_dynamodb::Client::from_conf(config.build()), "sprag");
    store.create_table().await.unwrap();
    let made: Value = server.received_requests().await.unwrap()[0].body_json().unwrap();
    let deployed = &template()["Resources"]["Table"]["Properties"];
    for (key, value) in made.as_object().unwrap().iter().filter(|(key, _)| *key != "TableName") {
        assert_eq!(&deployed[key], value, "{key}");
    }
}
