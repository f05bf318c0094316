//! Who is looking. The cookie holds their token, which is checked at every request.

use axum::{
    extract::FromRequestParts,
    http::{HeaderMap, StatusCode, header, request::Parts},
    response::{IntoResponse, Redirect, Response},
};
use percent_encoding::percent_decode_str;
use sprag_protocol::{RunId, access::Scope};
use sprag_service::{Caller, Error, Person, Service, Snapshot};

use crate::{frame, guard, links};

const LASTS_SECONDS: u32 = 14 * 24 * 3600;

/// A person who has signed in.
pub struct Viewer {
    pub service: Service,
    pub person: Person,
}

impl Viewer {
    /// The run that `name` names, if they have `scope` on its workflow.
    pub async fn run(&self, scope: Scope, name: &str) -> Result<RunId, Error> {
        self.service.run_for(&self.person, scope, name).await
    }

    /// That run as it is now, if they may read it.
    pub async fn look(&self, name: &str) -> Result<Snapshot, Error> {
        self.service.look(self.run(Scope::Read, name).await?).await
    }

    /// The pushed workflows that they may read.
    pub async fn workflow_names(&self) -> Result<Vec<String>, Error> {
        let mut names = self.service.workflow_names().await?;
        names.retain(|name| self.person.grant.reaches(name));
        Ok(names)
    }

    /// For runs that they can see, and so are not kept from by a limit.
    pub fn can(&self, scope: Scope) -> bool {
        self.person.grant.has(scope)
    }
}

impl FromRequestParts<Service> for Viewer {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, service: &Service) -> Result<Self, Response> {
        let token = token(&parts.headers).unwrap_or_default();
        match admit(service, &token).await {
            Ok(person) => Ok(Self { service: service.clone(), person }),
            Err(error) if error.status().is_server_error() => Err(error.into_response()),
            Err(_) if parts.method.is_safe() => {
                let here = parts.uri.path_and_query().map_or("/", |here| here.as_str());
                let sign_in = format!("{}?next={}", links::SIGN_IN, links::encode(here));
                Err(Redirect::to(&sign_in).into_response())
            }
            Err(_) => Err(frame::failure(
                StatusCode::UNAUTHORIZED,
                "you are signed out; sign in from another tab, and send this again",
            )),
        }
    }
}

pub async fn admit(service: &Service, token: &str) -> Result<Person, Error> {
    match service.identify(token).await? {
        Some(Caller::Person(person)) => person.may(Scope::Read, None).map(|()| person),
        _ => Err(Error::new(
            StatusCode::UNAUTHORIZED,
            "that is not a token of this deployment, or it has been revoked",
        )),
    }
}

/// The cookie's name and what more is said of it. Off this machine it needs HTTPS, and its
/// prefix keeps a sibling host from setting it.
fn cookie_kind(headers: &HeaderMap) -> (&'static str, &'static str) {
    let host = guard::text(headers, "host").unwrap_or_default();
    let host = host.rsplit_once(':').map_or(host, |(name, _port)| name);
    match ["localhost", "127.0.0.1", "[::1]"].contains(&host) || host.ends_with(".localhost") {
        true => ("sprag", ""),
        false => ("__Host-sprag", "; Secure"),
    }
}

fn token(headers: &HeaderMap) -> Option<String> {
    let (name, _) = cookie_kind(headers);
    let lines = headers.get_all(header::COOKIE).into_iter();
    let mut pairs = lines.flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
    pairs.find_map(|pair| {
        let value = str::from_utf8(pair).ok()?.trim().strip_prefix(name)?.strip_prefix('=')?;
        Some(percent_decode_str(value).decode_utf8().ok()?.into())
    })
}

/// Keeps `token`, or with none forgets it, and goes on to `next` if that is a page of ours.
pub fn remember(headers: &HeaderMap, token: Option<&str>, next: &str) -> Response {
    let (name, more) = cookie_kind(headers);
    let (value, age) =
        (links::encode(token.unwrap_or_default()), token.map_or(0, |_| LASTS_SECONDS));
    // Lax, so that a link from GitHub arrives signed in.
    let cookie = format!("{name}={value}; Path=/; Max-Age={age}; HttpOnly; SameSite=Lax{more}");
    let ours = next.starts_with("/console/")
        && next.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    ([(header::SET_COOKIE, cookie)], Redirect::to(if ours { next } else { "/" })).into_response()
}
