//! Listeners that are connected to API Gateway. Each has two records: one by its connection's id,
//! which expires, and one in its run's partition, which goes when it is found to be stale.

use chrono::TimeDelta;
use sprag_protocol::RunId;
use sprag_store::Span;

use super::{Feed, Listener, ticket::CONNECTION_LIFE};
use crate::{Error, Service, records::Held};

const CONNECTION: &str = "listener";
const MOST_LISTENERS: usize = 500;
const SETTLES_IN: TimeDelta = TimeDelta::seconds(10);

/// Long enough for a listener that pings to be closed in good order.
const GRACE: TimeDelta = TimeDelta::minutes(2);

fn name(id: &str) -> String {
    format!("listener#{id}")
}

impl Service {
    /// API Gateway's `$connect`. An error refuses the connection.
    pub async fn connected(&self, id: &str, ticket: &str) -> Result<(), Error> {
        let listener = self.admit(id.to_owned(), ticket).await?;
        let own = Held::new(name(id), CONNECTION, listener.clone()).due(listener.until + GRACE);
        self.put(own).await?;
        self.put(Held::new(listener.run.to_string(), name(id), listener.clone())).await?;
        if listener.watches() {
            self.count_watchers(listener.run).await;
        }
        Ok(())
    }

    /// API Gateway's `$default`.
    pub async fn received(&self, id: &str, text: &str) -> Result<(), Error> {
        match self.fetch::<Listener>(&name(id), CONNECTION).await?.map(|held| held.value) {
            Some(listener) if self.now() < listener.until => self.hear(&listener, text).await,
            _ => {
                if let Feed::Gateway { post, .. } = &self.parts.feed {
                    post(id.to_owned(), None).await.map_err(Error::unavailable)?;
                }
            }
        }
        Ok(())
    }

    /// API Gateway's `$disconnect`, which it does not promise to send.
    pub async fn disconnected(&self, id: &str) -> Result<(), Error> {
        let Some(Held { value: listener, record }) =
            self.fetch::<Listener>(&name(id), CONNECTION).await?
        else {
            return Ok(());
        };
        self.forget_listener(&listener).await;
        self.erase(&record).await?;
        if listener.watches() {
            self.count_watchers(listener.run).await;
        }
        Ok(())
    }

    pub(super) async fn connections(&self, run: RunId) -> Result<Vec<Listener>, Error> {
        let (partition, from, to) = (&run.to_string(), &name(""), &name("\u{10ffff}"));
        let span = Span { partition, from, to, backwards: false };
        let mut listeners = Vec::new();
        for Held { value: listener, .. } in self.fetch_all::<Listener>(span, MOST_LISTENERS).await?
        {
            if self.now() < listener.until {
                listeners.push(listener);
            } else {
                self.forget_listener(&listener).await;
                self.post(&listener, None).await;
            }
        }
        Ok(listeners)
    }

    pub(super) async fn post(&self, to: &Listener, text: Option<String>) {
        let Feed::Gateway { post, .. } = &self.parts.feed else { return };
        // API Gateway says "gone" of a connection whose `$connect` has yet to return, too.
        let settled = self.now() > to.until - CONNECTION_LIFE + SETTLES_IN;
        match post(to.id.clone(), text).await {
            Ok(false) if settled => self.forget_listener(to).await,
            Ok(_) => {}
            Err(error) => tracing::warn!(error, "a listener cannot be reached"),
        }
    }

    async fn forget_listener(&self, listener: &Listener) {
        let (partition, sort) = (listener.run.to_string(), name(&listener.id));
        if let Err(error) = self.parts.store.erase(&partition, &sort, None).await {
            tracing::warn!(%error, "a listener cannot be forgotten");
        }
    }
}
