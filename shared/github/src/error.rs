use serde_json::Value;
use sprag_protocol::Time;

/// Why a call gave no result.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// Call again at this time, and no sooner.
    #[error("GitHub's rate limit holds until {until}")]
    RateLimited {
        /// When the limit lifts.
        until: Time,
    },
    /// No usable reply came, and the request may have been carried out. Call again.
    #[error("GitHub gave no usable reply: {0}")]
    Passing(String),
    /// GitHub said no, and would again.
    #[error("GitHub refused ({status}): {message}")]
    Refused {
        /// The HTTP status.
        status: u16,
        /// GitHub's words.
        message: String,
    },
    /// The settings or the arguments are wrong, so GitHub was not asked.
    #[error("{0}")]
    Invalid(String),
}

impl Error {
    /// Whether the same call may yet work.
    pub fn is_passing(&self) -> bool {
        matches!(self, Self::RateLimited { .. } | Self::Passing(_))
    }

    pub(crate) fn is_status(&self, wanted: u16) -> bool {
        matches!(self, Self::Refused { status, .. } if *status == wanted)
    }

    pub(crate) fn says(&self, lower_case: &str) -> bool {
        matches!(self, Self::Refused { message, .. } if message.to_lowercase().contains(lower_case))
    }

    /// Leaves out the URL, which can hold a manifest's code.
    pub(crate) fn lost(error: reqwest::Error) -> Self {
        let error = error.without_url();
        let first: &dyn std::error::Error = &error;
        let causes = std::iter::successors(Some(first), |cause| cause.source());
        Self::Passing(causes.map(ToString::to_string).collect::<Vec<_>>().join(": "))
    }

    pub(crate) fn from_reply(status: u16, body: &Value) -> Self {
        let mut message = body["message"].as_str().unwrap_or("no reason given").to_owned();
        for error in body["errors"].as_array().into_iter().flatten() {
            let field =
                || Some(format!("{} {}", error["field"].as_str()?, error["code"].as_str()?));
            let words = error.as_str().or(error["message"].as_str()).map(str::to_owned);
            if let Some(detail) = words.or_else(field) {
                message = format!("{message}: {detail}");
            }
        }
        match status {
            408 | 500.. => Self::Passing(format!("{status}: {message}")),
            _ => Self::Refused { status, message },
        }
    }
}

/// Reads a reply as the type that GitHub documents for it.
pub(crate) fn decode<T: serde::de::DeserializeOwned>(reply: Value) -> Result<T, Error> {
    serde_json::from_value(reply).map_err(|error| Error::Passing(error.to_string()))
}
