//! The console, asked as a browser would ask it.

mod bench;

use reqwest::{Method, RequestBuilder, header::HeaderMap, redirect::Policy};
use serde_json::{Value, json};
use tokio::process::Child;

use crate::support::{Api, Lab, NOTES, SPRAG, eventually, says};

const HEAVIEST: usize = 150_000;

/// `sprag dev`, and a visitor to it.
pub struct Console {
    pub api: Api,
    /// The link that it printed.
    pub link: String,
    client: reqwest::Client,
    _server: Child,
}

struct Page {
    status: u16,
    headers: HeaderMap,
    text: String,
}

impl Page {
    async fn of(request: RequestBuilder) -> Self {
        let reply = request.send().await.unwrap();
        let (status, headers) = (reply.status().as_u16(), reply.headers().clone());
        Self { status, headers, text: reply.text().await.unwrap() }
    }

    #[track_caller]
    fn expect(self, status: u16) -> String {
        assert_eq!(self.status, status, "{}", self.text);
        self.text
    }

    fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }
}

impl Console {
    pub async fn start(lab: &Lab) -> Self {
        let log = lab.root.join("dev.log");
        let mut command = lab.program(SPRAG);
        command.args(["dev", "--port", "0"]).stderr(std::fs::File::create(&log).unwrap());
        let server = command.spawn().unwrap();
        let link = eventually("the link", async || {
            let printed = std::fs::read_to_string(&log).unwrap();
            Some(printed.split_once("Console: ")?.1.split_once('\n')?.0.to_owned())
        });
        let link = link.await;
        let found = sprag_client::local::find(&lab.data).unwrap();
        let client = crate::support::direct();
        let client = client.redirect(Policy::none()).build().unwrap();
        Self { api: Api::new(found.url, found.token), link, client, _server: server }
    }

    fn request(&self, method: Method, token: &str, path: &str) -> RequestBuilder {
        let request = self.client.request(method, format!("{}{path}", self.api.url));
        request.header("cookie", format!("other=1; sprag={token}"))
    }

    async fn get(&self, token: &str, path: &str) -> Page {
        Page::of(self.request(Method::GET, token, path)).await
    }

    fn form(&self, token: &str, path: &str, fields: &[(&str, &str)]) -> RequestBuilder {
        let body =
            url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        let request = self.request(Method::POST, token, path).body(body);
        request.header("content-type", "application/x-www-form-urlencoded")
    }

    async fn post(&self, token: &str, path: &str, fields: &[(&str, &str)]) -> Page {
        Page::of(self.form(token, path, fields).header("sec-fetch-site", "same-origin")).await
    }

    async fn page(&self, path: &str) -> String {
        self.get(&self.api.token, path).await.expect(200)
    }

    async fn token(&self, name: &str, grant: Value) -> String {
        let made = self.api.send(Method::POST, &format!("/v1/tokens/{name}"), grant).await;
        made.body["secret"].as_str().unwrap_or_else(|| panic!("{made:?}")).to_owned()
    }

    /// A run of `notes`, and its page.
    async fn notes(&self, title: &str) -> (String, String) {
        self.api.push("notes", NOTES).await.expect(200);
        let run = self.api.start("notes", json!({ "title": title })).await;
        let page = format!("/console/runs/{run}");
        (run, page)
    }
}

/// Where the link with these words leads.
fn link(page: &str, words: &str) -> Option<String> {
    let (before, _) = page.split_once(&format!("\">{words}</a>"))?;
    Some(before.rsplit_once("href=\"")?.1.replace("&amp;", "&"))
}

const NOTE: [(&str, &str); 4] =
    [("gate", "open"), ("visit", "1"), ("event", "note"), ("text:text", "12\r\n34")];

#[tokio::test]
async fn every_page_and_form_holds_to_the_tokens_scopes_and_workflows() {
    let lab = Lab::new();
    let console = Console::start(&lab).await;
    let (run, at) = console.notes("The secret plan").await;
    let reader = console.token("reader", json!({ "scopes": ["read"] })).await;
    let outsider = console.token("out", json!({ "scopes": ["admin"], "workflows": ["x"] })).await;
    let worker = console.token("worker", json!({ "scopes": ["work"] })).await;

    let lists = ["/", "/console/runs", "/console/workflows"].map(str::to_owned);
    let below = ["", "/steps/1", "/diff", "/raw", "/changes?seq=0", "/ticket"];
    let mut own = below.map(|rest| format!("{at}{rest}")).to_vec();
    own.push("/console/workflows/notes".to_owned());
    for path in lists.iter().chain(&own) {
        for token in ["", "wrong", &worker] {
            let page = console.get(token, path).await;
            assert!(page.header("location").starts_with("/console/sign-in?next="), "{path}");
            assert_eq!(page.expect(303), "");
        }
        let status = if path.ends_with("diff") { 404 } else { 200 };
        assert!(!console.get(&reader, path).await.expect(status).contains("data-send"), "{path}");
        let theirs = console.get(&outsider, path).await;
        let text = theirs.expect(if own.contains(path) { 403 } else { 200 });
        assert!(!text.contains("secret plan") && !text.contains("notes"), "{path}");
    }

    let fields = [&NOTE[..], &[("key", "k"), ("action", "pause"), ("seq", "1")]].concat();
    let forms = ["answer", "steer", "resume", "cancel", "retry"].map(|one| format!("{at}/{one}"));
    for path in forms.iter().map(String::as_str).chain(["/console/workflows/notes"]) {
        console.post("", path, &fields).await.expect(401);
        says(console.post(&reader, path, &fields).await.expect(403), "lacks the scope");
        says(console.post(&outsider, path, &fields).await.expect(403), "not for this workflow");
        let sources =
            [("sec-fetch-site", "same-site"), ("origin", "http://127.0.0.1:1"), ("x-none", "")];
        for (name, value) in sources {
            let request = console.form(&console.api.token, path, &fields).header(name, value);
            says(Page::of(request).await.expect(403), "not sent from the console");
        }
    }
    assert_eq!(console.api.run(&run).await["seq"], 1);

    console.api.send(Method::DELETE, "/v1/tokens/reader", "").await.expect(200);
    console.get(&reader, &at).await.expect(303);
}

#[tokio::test]
async fn signing_in_sets_a_guarded_cookie_and_the_printed_link_works_once() {
    let lab = Lab::new();
    let console = Console::start(&lab).await;
    let (token, path) =
        (&*console.api.token, &console.link[console.link.find("/console/").unwrap()..]);
    assert!(!console.link.contains(token));
    says(console.get("", "/console/enter/wrong").await.expect(401), "works only once");
    let entered = console.get("", path).await;
    says(entered.header("set-cookie"), &format!("sprag={token}; "));
    says(entered.header("set-cookie"), "HttpOnly; SameSite=Lax");
    says(entered.header("content-security-policy"), "default-src 'none'; script-src 'self';");
    assert_eq!(console.get("", path).await.header("set-cookie"), "");

    for (next, goes) in [("/console/runs?a=b", "/console/runs?a=b"), ("//elsewhere.invalid", "/")] {
        let request = console.form("", "/console/sign-in", &[("token", token), ("next", next)]);
        let request = request.header("host", "sprag.test").header("origin", "https://sprag.test");
        let page = Page::of(request).await;
        assert_eq!(page.header("location"), goes);
        let cookie = page.header("set-cookie");
        assert!(cookie.starts_with("__Host-sprag=") && cookie.ends_with("; Secure"), "{cookie}");
    }
}

#[tokio::test]
async fn a_form_acts_once_and_a_stale_one_not_at_all() {
    let lab = Lab::new();
    let console = Console::start(&lab).await;
    let ((run, at), token) = (console.notes("One").await, &console.api.token);
    let answer = format!("{at}/answer");
    says(
        console.post(token, &answer, &NOTE[..3]).await.expect(422),
        "<code>text</code> is required",
    );
    console.post(token, &answer, &NOTE).await.expect(303);
    for fields in [&NOTE[..], &[("gate", "open"), ("visit", "1"), ("event", "close")]] {
        says(console.post(token, &answer, fields).await.expect(409), "This page is stale");
    }
    assert_eq!(console.api.run(&run).await["context"], json!({ "count": 1, "last": "12\n34" }));

    let start = async || console.post(token, "/console/workflows/notes", &[("key", "k")]).await;
    let (first, again) = (start().await, start().await);
    assert_eq!((first.status, first.header("location")), (303, again.header("location")));
    says(console.get(token, &format!("{at}/steps/9")).await.expect(404), "steps are 1 to 2");
    says(console.get(token, "/console/runs?status=x").await.expect(422), "is one of queued");
}

#[tokio::test]
async fn lists_are_in_order_filtered_and_paged() {
    let lab = Lab::new();
    let console = Console::start(&lab).await;
    let mut runs = Vec::new();
    for number in 0..30 {
        runs.push(console.notes(&format!("Note {number:02}")).await.0);
    }
    console.api.answer(&runs[1], "open", 1, "close", json!({})).await.expect(200);
    let numbers = async |path: &str, next: &str| {
        let (mut found, mut path) = (Vec::<u8>::new(), Some(path.to_owned()));
        while let Some(here) = path {
            let page = console.page(&here).await;
            found.extend(page.split(">Note ").skip(1).map(|rest| rest[..2].parse::<u8>().unwrap()));
            path = link(&page, next);
        }
        found
    };
    assert_eq!(numbers("/", "Next page").await, Vec::from_iter((0..30).filter(|one| *one != 1)));
    assert_eq!(numbers("/console/runs", "Older runs").await, Vec::from_iter((0..30).rev()));
    assert_eq!(numbers("/console/runs?workflow=notes&status=done", "Older runs").await, [1]);
    says(console.page("/console/runs?workflow=other").await, "No run matches");
}

#[tokio::test]
async fn an_old_steps_context_is_the_one_that_it_had() {
    let lab = Lab::new();
    let console = Console::start(&lab).await;
    let (run, at) = console.notes("Long").await;
    for visit in 1..=220 {
        let data = json!({ "text": "more" });
        console.api.answer(&run, "open", visit, "note", data).await.expect(200);
    }
    says(console.page(&format!("{at}/steps/8")).await, "<dt>count</dt><dd><pre>7</pre>");
    let far = link(&console.page(&format!("{at}/steps/210")).await, "Work it out").unwrap();
    says(console.page(&far).await, "<dt>count</dt><dd><pre>209</pre>");
}

#[tokio::test]
async fn pages_stay_light_whatever_a_run_holds_and_all_of_it_can_be_read() {
    let lab = Lab::new();
    let console = Console::start(&lab).await;
    let script = r#"seq -f '<"row %g">' 5000 | tee rows.txt
        printf 'safe\342\200\256evil\n' > turned.txt
        sprag pick finish -d summary="$(yes '> > > [a](javascript:x) <b>' | head -n 2000) Last words""#;
    let run = lab.task(script, &["-i", &format!("prompt={}", "\"<&> ".repeat(9000))]).await;
    lab.gate(&run, "review").await;
    let at = format!("/console/runs/{run}");
    let light = async |path: &str| {
        let page = console.page(path).await;
        assert!(page.len() < HEAVIEST, "{path} weighs {}", page.len());
        assert!(!page.contains("href=\"javascript") && !page.contains("<b>\n"), "{path}");
        page
    };
    for path in ["/", "/console/runs", &format!("{at}/steps/1")] {
        light(path).await;
    }
    let mut all = light(&at).await;
    says(console.page(&link(&all, "Read all of it").unwrap()).await, "Last words");
    let mut next = link(&all, "Read the rest");
    while let Some(path) = next {
        let page = light(&path).await;
        next = link(&page, "Next page");
        all += &page;
    }
    assert_eq!(all.matches(">+&lt;&quot;row ").count(), 5000);
    says(&all, r#"<ins data-n="5000">+&lt;&quot;row 5000&quot;&gt;</ins>"#);
    says(&all, r"+safe\u{202e}evil");
    console.get(&console.api.token, &format!("{at}/diff?commit=0")).await.expect(409);
}
