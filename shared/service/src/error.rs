use axum::{
    Json,
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use sprag_chart::{Halt, Mistakes};
use sprag_protocol::api::Problem;
use sprag_run::Refusal;

/// Why a request was not carried out. It becomes an RFC 9457 problem document.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.detail)]
pub struct Error(Box<Problem>);

impl Error {
    /// An error whose `detail` names the cause and the mend.
    pub fn new(status: StatusCode, detail: impl Into<String>) -> Self {
        Self(Box::new(Problem::new(
            status.as_u16(),
            status.canonical_reason().unwrap_or_default(),
            detail.into(),
        )))
    }

    /// 422.
    pub fn invalid(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, detail)
    }

    /// 403.
    pub fn forbidden(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::FORBIDDEN, detail)
    }

    /// 503.
    pub fn unavailable(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, detail)
    }

    pub(crate) fn not_found(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, detail)
    }

    pub(crate) fn damaged(what: &str, cause: impl std::fmt::Display) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, format!("{what} cannot be read: {cause}"))
    }

    /// Whether the same request may yet work.
    pub fn is_passing(&self) -> bool {
        [StatusCode::TOO_MANY_REQUESTS, StatusCode::SERVICE_UNAVAILABLE].contains(&self.status())
    }

    /// Its HTTP status.
    pub fn status(&self) -> StatusCode {
        StatusCode::from_u16(self.0.status).expect("it was made from a status")
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        let status = match &refusal {
            Refusal::Needs(_) => StatusCode::INTERNAL_SERVER_ERROR,
            Refusal::Unknown(_) => StatusCode::NOT_FOUND,
            Refusal::Conflict(_) => StatusCode::CONFLICT,
            Refusal::Invalid { .. } => StatusCode::UNPROCESSABLE_ENTITY,
            Refusal::Forbidden(_) => StatusCode::FORBIDDEN,
            Refusal::Superseded => StatusCode::GONE,
            Refusal::NoDiff => StatusCode::PRECONDITION_REQUIRED,
        };
        let mut error = Self::new(status, refusal.to_string());
        if let Refusal::Invalid { allowed, .. } = refusal {
            error.0.allowed = allowed;
        }
        error
    }
}

impl From<Halt> for Error {
    fn from(halt: Halt) -> Self {
        Refusal::from(halt).into()
    }
}

impl From<Mistakes> for Error {
    fn from(mistakes: Mistakes) -> Self {
        let mut error = Self::invalid(mistakes.to_string());
        error.0.problems = mistakes.0;
        error
    }
}

impl From<sprag_store::Error> for Error {
    fn from(error: sprag_store::Error) -> Self {
        match error {
            sprag_store::Error::Unavailable { action, .. } => {
                tracing::error!(%error);
                Self::new(
                    StatusCode::SERVICE_UNAVAILABLE,
                    format!("the store failed to {action}; send the same request again"),
                )
            }
            sprag_store::Error::TooLarge { .. } => Self::invalid(error.to_string()),
            _ => Self::new(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()),
        }
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let status = self.status();
        if status == StatusCode::INTERNAL_SERVER_ERROR {
            tracing::error!(error = %self);
        }
        let mut response =
            (status, [(header::CONTENT_TYPE, "application/problem+json")], Json(self.0))
                .into_response();
        let extra = match status {
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, "Bearer")),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
                Some((header::RETRY_AFTER, "1"))
            }
            _ => None,
        };
        response
            .headers_mut()
            .extend(extra.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response
    }
}
