//! The live feed's way out: API Gateway's `@connections`.

use std::sync::Arc;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Method, StatusCode};
use sprag_service::Feed;

use crate::account::Account;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// `url` is the WebSocket API's stage, which is managed at the same address over HTTP.
pub(crate) fn feed(account: Arc<Account>, url: String) -> Feed {
    let stage = url.replacen("ws", "http", 1);
    Feed::Gateway {
        url,
        post: Box::new(move |connection, text| {
            let account = account.clone();
            let url =
                format!("{stage}/@connections/{}", utf8_percent_encode(&connection, RESERVED));
            let method = if text.is_some() { Method::POST } else { Method::DELETE };
            Box::pin(async move {
                let sent =
                    account.send("execute-api", (method, &url), &[], text.unwrap_or_default());
                match sent.await.map_err(|why| why.to_string())? {
                    (StatusCode::GONE, _) => Ok(false),
                    (status, _) if status.is_success() => Ok(true),
                    (status, reply) => Err(format!("API Gateway replied {status}: {reply}")),
                }
            })
        }),
    }
}
