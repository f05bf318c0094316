use chrono::TimeDelta;
use serde::{Deserialize, Serialize};
use sprag_protocol::Time;

use crate::{Error, host::Reply};

/// No limit of GitHub's lasts longer, whatever a header says.
const LONGEST_SECONDS: i64 = 3600;

/// How long an installation's calls are held back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct BackOff {
    /// No call is made before this.
    pub until: Option<Time>,
    /// Less than a tenth of the quota is left, so no low-priority call is made before this.
    pub low_until: Option<Time>,
}

impl BackOff {
    /// What a reply's status and headers ask for.
    pub(crate) fn asked_by(reply: &Reply, now: Time) -> Self {
        let number = |name| reply.header(name)?.trim().parse::<i64>().ok();
        let after = |seconds: i64| now + TimeDelta::seconds(seconds.clamp(1, LONGEST_SECONDS));
        let remaining = number("x-ratelimit-remaining");
        let reset = number("x-ratelimit-reset").map(|at| after(at.saturating_sub(now.timestamp())));
        let retry = number("retry-after").map(after);
        let words = reply.body["message"].as_str().unwrap_or_default().to_lowercase();
        let said = words.contains("rate limit") || words.contains("abuse detection");
        let limited = reply.status == 429
            || reply.status == 403 && (said || retry.is_some() || remaining == Some(0));
        // Every reply has a reset time, but it is the primary limit's alone.
        let until = retry.or(reset.filter(|_| remaining == Some(0))).unwrap_or(after(60));
        let low = reply.header("x-ratelimit-resource").is_none_or(|quota| quota == "core")
            && remaining.zip(number("x-ratelimit-limit")).is_some_and(|(n, all)| n < all / 10);
        Self { until: limited.then_some(until), low_until: reset.filter(|_| low) }
    }

    pub(crate) fn extend(&mut self, other: Self) {
        self.until = self.until.max(other.until);
        self.low_until = self.low_until.max(other.low_until);
    }

    /// Without the times that have passed.
    pub(crate) fn at(self, now: Time) -> Self {
        let ahead = |time: &Time| *time > now;
        Self { until: self.until.filter(ahead), low_until: self.low_until.filter(ahead) }
    }

    pub(crate) fn admit(self, low_priority: bool) -> Result<(), Error> {
        let until = self.until.max(self.low_until.filter(|_| low_priority));
        until.map_or(Ok(()), |until| Err(Error::RateLimited { until }))
    }
}
