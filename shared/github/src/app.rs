use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use reqwest::Method;
use serde_json::Value;
use sprag_protocol::Time;

use crate::{
    BackOff, Error, Web,
    error::decode,
    host::{Host, Reply},
    key::Key,
    repo::{Repo, segment},
    tokens::{Scope, Token},
    webhook::Identity,
};

/// Bounds a list whose `Link` headers never end.
pub(crate) const MOST_PAGES: usize = 100;

/// The account under which calls signed by the App itself back off.
const THE_APP: &str = "";

/// Tells the time.
pub type Clock = Arc<dyn Fn() -> Time + Send + Sync>;

/// A GitHub App. Clones share their connections, tokens and back-offs.
#[derive(Clone)]
pub struct App {
    id: u64,
    key: Arc<Key>,
    clock: Clock,
    low_priority: bool,
    pub(crate) host: Arc<Host>,
    pub(crate) memory: Arc<Mutex<Memory>>,
}

/// An App has one installation for each account, so the owner of a repository names it. Keys are in
/// lower case.
#[derive(Default)]
pub(crate) struct Memory {
    pub slug: Option<String>,
    pub installations: HashMap<String, u64>,
    pub tokens: HashMap<(String, Scope), Token>,
    back_offs: HashMap<String, BackOff>,
}

impl std::fmt::Debug for App {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("App").field("id", &self.id).finish_non_exhaustive()
    }
}

impl App {
    /// `api_url` is `https://api.github.com`, or `https://HOST/api/v3` for an Enterprise Server.
    /// Plain HTTP is taken only for loopback and private addresses, and goes through no proxy.
    pub fn new(id: u64, pem: &str, api_url: &str, clock: Clock) -> Result<Self, Error> {
        Self::through(crate::network(), id, pem, api_url, clock)
    }

    /// The same, with its requests sent through `web`.
    pub fn through(
        web: Web,
        id: u64,
        pem: &str,
        api_url: &str,
        clock: Clock,
    ) -> Result<Self, Error> {
        let (key, mut host) = (Key::from_pem(pem)?.into(), Host::new(api_url)?);
        host.through = web;
        Ok(Self { id, key, clock, low_priority: false, host: host.into(), memory: Arc::default() })
    }

    /// The same App, for calls that can wait: they are rate limited while the quota is low.
    pub fn low_priority(&self) -> Self {
        Self { low_priority: true, ..self.clone() }
    }

    /// A token that speaks for the App itself, for nine minutes.
    pub fn jwt(&self) -> String {
        self.key.jwt(self.id, self.now())
    }

    /// How to know the App's own output. GitHub is asked at most once.
    pub async fn identity(&self) -> Result<Identity, Error> {
        let mut slug = self.memory.lock().slug.clone();
        if slug.is_none() {
            let mut app = self.as_app(Method::GET, &self.host.api("/app"), None).await?;
            slug = Some(decode(app.body["slug"].take())?);
            self.memory.lock().slug.clone_from(&slug);
        }
        Ok(Identity { app_id: self.id, slug })
    }

    /// The `owner/name` in a clone URL, if it is on this GitHub.
    pub fn repo_of(&self, clone_url: &str) -> Option<String> {
        self.host.repo_of(clone_url)
    }

    /// Where git finds a repository.
    pub fn clone_url(&self, repo: &str) -> String {
        self.host.web(&format!("/{repo}.git"))
    }

    /// Whether someone may push to a repository. An error is no permission either, but one that
    /// [`Error::is_passing`] is worth asking about again.
    pub async fn may_write(&self, repo: &str, login: &str) -> Result<bool, Error> {
        let path = format!("/collaborators/{}/permission", segment(login)?);
        match self.on(repo, Scope::Metadata)?.get(&path).await {
            Ok(reply) => Ok(matches!(reply["permission"].as_str(), Some("admin" | "write"))),
            Err(error) if error.is_status(404) => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// What holds back the installation that has this repository, for other processes to obey too.
    /// All repositories of one owner share it. It is the default when nothing does.
    pub fn back_off(&self, repo: &str) -> BackOff {
        let known = self.memory.lock().back_offs.get(&account(repo)).copied();
        known.unwrap_or_default().at(self.now())
    }

    /// Obeys a stored back-off. It never shortens one that is known.
    pub fn restore_back_off(&self, repo: &str, back_off: BackOff) {
        self.memory.lock().back_offs.entry(account(repo)).or_default().extend(back_off);
    }

    pub(crate) fn now(&self) -> Time {
        (self.clock)()
    }

    pub(crate) fn on<'a>(&'a self, repo: &'a str, scope: Scope) -> Result<Access<'a>, Error> {
        Ok(Access { app: self, repo: Repo::parse(repo)?, scope })
    }

    pub(crate) async fn as_app(
        &self,
        method: Method,
        url: &str,
        body: Option<&Value>,
    ) -> Result<Reply, Error> {
        self.back_off(THE_APP).admit(false)?;
        self.heed(THE_APP, self.host.send(method, url, Some(&self.jwt()), body).await?)
    }

    fn heed(&self, account: &str, reply: Reply) -> Result<Reply, Error> {
        let asked = BackOff::asked_by(&reply, self.now());
        self.restore_back_off(account, asked);
        asked.admit(false)?;
        reply.success()
    }
}

fn account(repo: &str) -> String {
    repo.split('/').next().unwrap_or_default().to_lowercase()
}

/// Calls on one repository with one set of permissions. Paths start below the repository's own.
pub(crate) struct Access<'a> {
    pub app: &'a App,
    pub repo: Repo<'a>,
    pub scope: Scope,
}

impl Access<'_> {
    pub async fn get(&self, path: &str) -> Result<Value, Error> {
        Ok(self.send(Method::GET, &self.url(path), None).await?.body)
    }

    pub async fn write(&self, method: Method, path: &str, body: Value) -> Result<Value, Error> {
        Ok(self.send(method, &self.url(path), Some(&body).filter(|b| !b.is_null())).await?.body)
    }

    /// Every item of a list. `pointer` is where a page has them: empty if it is an array.
    pub async fn list(&self, path: &str, pointer: &str) -> Result<Vec<Value>, Error> {
        self.pages(&self.url(path), pointer).await
    }

    pub async fn pages(&self, url: &str, pointer: &str) -> Result<Vec<Value>, Error> {
        let mut page = format!("{url}{}per_page=100", if url.contains('?') { '&' } else { '?' });
        let mut items = Vec::new();
        for _ in 0..MOST_PAGES {
            let mut reply = self.send(Method::GET, &page, None).await?;
            let found = reply.body.pointer_mut(pointer).map(Value::take);
            items.extend(decode::<Vec<Value>>(found.unwrap_or_default())?);
            match self.app.host.next_page(&reply)? {
                Some(next) => page = next,
                None => return Ok(items),
            }
        }
        Err(Error::Invalid(format!("{url} has more than {MOST_PAGES} pages")))
    }

    fn url(&self, path: &str) -> String {
        self.app.host.api(&format!("/repos/{}{path}", self.repo))
    }

    async fn send(&self, method: Method, url: &str, body: Option<&Value>) -> Result<Reply, Error> {
        let app = self.app;
        app.back_off(self.repo.owner).admit(app.low_priority)?;
        let token = self.token().await?;
        let mut reply = app.host.send(method.clone(), url, Some(&token.secret), body).await?;
        // A token can be revoked early, and a request refused for that did nothing.
        if reply.status == 401 {
            self.forget_token();
            reply = app.host.send(method, url, Some(&self.token().await?.secret), body).await?;
        }
        app.heed(self.repo.owner, reply)
    }
}
