//! Ways for the API to go wrong. They spare git, and rate limits spare calls made with the JWT.

use std::collections::HashSet;

use wiremock::Request;

use crate::{FakeGitHub, api::Reply};

const QUOTA: u64 = 5000;

/// Which writes are applied and then have their connection closed. Minting a token is no write.
#[derive(Clone, Copy, Debug, Default)]
pub enum Lose {
    /// None.
    #[default]
    Nothing,
    /// Each one, though not its exact repeats, so that a caller who retries gets through.
    Every,
    /// Only the nth from now, counting from 1.
    Nth(usize),
}

/// A rate limit, and how GitHub tells of it.
#[derive(Clone, Copy, Debug)]
pub enum Limit {
    /// 403, with no quota left and a reset time.
    Primary,
    /// 429, with `retry-after`.
    Secondary,
    /// 403, with nothing but its message to tell it from a refusal.
    SecondaryUntimed,
}

#[derive(Default)]
pub struct Faults {
    lose: Lose,
    writes: usize,
    seen: HashSet<(String, Vec<u8>)>,
    limit: Option<(Limit, i64)>,
    quota: Option<(u64, i64)>,
    pub failures: usize,
    pub page_size: Option<usize>,
}

impl FakeGitHub {
    /// Loses the replies to these writes.
    pub fn lose_replies(&self, lose: Lose) {
        let faults = &mut self.world.lock().hub.faults;
        (faults.lose, faults.writes, faults.seen) = (lose, 0, HashSet::new());
    }

    /// Refuses installation tokens' calls for so many seconds.
    pub fn rate_limit(&self, limit: Limit, seconds: i64) {
        let hub = &mut self.world.lock().hub;
        hub.faults.limit = Some((limit, hub.now().timestamp() + seconds));
    }

    /// Reports this much of a quota of 5,000 as left, until it resets in so many seconds.
    pub fn set_quota(&self, remaining: u64, seconds: i64) {
        let hub = &mut self.world.lock().hub;
        hub.faults.quota = Some((remaining, hub.now().timestamp() + seconds));
    }

    /// Answers so many of the next requests with 502, without applying them.
    pub fn fail_requests(&self, count: usize) {
        self.world.lock().hub.faults.failures = count;
    }

    /// Puts at most so many items in a page, whatever is asked for.
    pub fn set_page_size(&self, items: usize) {
        self.world.lock().hub.faults.page_size = Some(items);
    }

    /// Ends every installation token early.
    pub fn revoke_tokens(&self) {
        self.world.lock().hub.tokens.clear();
    }
}

impl Faults {
    pub fn will_lose(&self, request: &Request) -> bool {
        write(request).is_some_and(|write| match self.lose {
            Lose::Nothing => false,
            Lose::Every => !self.seen.contains(&write),
            Lose::Nth(n) => self.writes + 1 == n,
        })
    }

    pub fn count(&mut self, request: &Request) {
        if let Some(write) = write(request) {
            self.writes += 1;
            self.seen.insert(write);
        }
    }

    pub fn refusal(&self, now: i64) -> Option<Reply> {
        let (limit, until) = self.limit.filter(|(_, until)| *until > now)?;
        let secondary = "You have exceeded a secondary rate limit.";
        Some(match limit {
            Limit::Primary => quota(Reply::error(403, "API rate limit exceeded."), 0, until),
            Limit::Secondary => {
                self.metered(Reply::error(429, secondary), now).header("retry-after", until - now)
            }
            Limit::SecondaryUntimed => self.metered(Reply::error(403, secondary), now),
        })
    }

    pub fn metered(&self, reply: Reply, now: i64) -> Reply {
        let set = self.quota.filter(|(_, reset)| *reset > now);
        let (remaining, reset) = set.unwrap_or((QUOTA - 1, now + 3600));
        quota(reply, remaining, reset)
    }
}

fn quota(reply: Reply, remaining: u64, reset: i64) -> Reply {
    reply
        .header("x-ratelimit-limit", QUOTA)
        .header("x-ratelimit-remaining", remaining)
        .header("x-ratelimit-reset", reset)
        .header("x-ratelimit-resource", "core")
}

fn write(request: &Request) -> Option<(String, Vec<u8>)> {
    let path = request.url.path();
    (request.method != "GET" && path.starts_with("/api/") && !path.ends_with("/access_tokens"))
        .then(|| (format!("{} {path}", request.method), request.body.clone()))
}
