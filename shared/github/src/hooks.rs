use std::collections::HashMap;

use reqwest::Method;
use serde::Deserialize;
use sprag_protocol::Time;

use crate::{App, Error, app::MOST_PAGES, error::decode};

/// A delivery that has never been taken.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FailedDelivery {
    /// What [`App::redeliver`] takes.
    pub id: u64,
    /// Its `X-GitHub-Delivery`, which every attempt shares.
    pub guid: String,

    /// How often it has been tried.
    pub attempts: usize,
}

#[derive(Deserialize)]
struct Attempt {
    id: u64,
    guid: String,
    delivered_at: Time,
    redelivery: bool,
    status_code: i64,
}

impl App {
    /// The deliveries first tried at `since` or later whose every attempt failed, oldest first,
    /// leaving out those that have had `most_attempts`. It reads the newest 10,000 attempts at most.
    pub async fn failed_deliveries(
        &self,
        since: Time,
        most_attempts: usize,
    ) -> Result<Vec<FailedDelivery>, Error> {
        let mut attempts = Vec::<Attempt>::new();
        let mut next = Some(self.host.api("/app/hook/deliveries?per_page=100"));
        for _ in 0..MOST_PAGES {
            let Some(url) = next else { break };
            let mut reply = self.as_app(Method::GET, &url, None).await?;
            attempts.extend(decode::<Vec<Attempt>>(reply.body.take())?);
            let recent = attempts.last().is_some_and(|oldest| oldest.delivered_at >= since);
            next = self.host.next_page(&reply)?.filter(|_| recent);
        }
        let mut by_guid = HashMap::<&str, Vec<&Attempt>>::new();
        for attempt in &attempts {
            by_guid.entry(&attempt.guid).or_default().push(attempt);
        }
        let firsts = attempts.iter().rev().filter(|a| !a.redelivery && a.delivered_at >= since);
        let failed = firsts.filter_map(|first| {
            let all = by_guid.remove(first.guid.as_str())?;
            let taken = all.iter().any(|attempt| (200..300).contains(&attempt.status_code));
            (!taken && all.len() < most_attempts).then(|| FailedDelivery {
                id: first.id,
                guid: first.guid.clone(),

                attempts: all.len(),
            })
        });
        Ok(failed.collect())
    }

    /// Asks GitHub to send a delivery again.
    pub async fn redeliver(&self, id: u64) -> Result<(), Error> {
        let url = self.host.api(&format!("/app/hook/deliveries/{id}/attempts"));
        self.as_app(Method::POST, &url, None).await.map(drop)
    }
}
