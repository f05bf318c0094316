use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use sprag_protocol::{Time, github::Subject};

use crate::{App, Error, app::Access, error::decode, repo::segment, text, tokens::Scope};

/// A comment of the App's.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Posted {
    /// Its id.
    pub id: u64,
    /// Its page.
    #[serde(rename = "html_url")]
    pub url: String,
    /// When it was last written, by GitHub's clock, to the second.
    #[serde(rename = "updated_at")]
    pub at: Time,
}

/// The hidden first line by which the App finds what it wrote. Being first, it cannot be swallowed
/// by an open code block, nor be part of the text that follows.
pub(crate) fn marker_line(kind: &str, marker: &str) -> String {
    format!("{}{kind}:{} -->", text::MARKER, hex::encode(&Sha256::digest(marker)[..16]))
}

impl App {
    /// Makes the one comment with this marker say `body`, made inert. It is posted if there is
    /// none, or none any more. `known` is its id from an earlier call, which saves looking for it.
    pub async fn upsert_comment(
        &self,
        subject: &Subject,
        marker: &str,
        body: &str,
        known: Option<u64>,
    ) -> Result<Posted, Error> {
        let access = self.on(&subject.repo, Scope::Converse)?;
        let marker = marker_line("status", marker);
        let body = format!("{marker}\n{}", text::inert(body));
        if let Some(id) = known {
            match access.edit_comment(id, &body).await {
                Err(error) if error.is_status(404) => {}
                edited => return edited,
            }
        }
        match access.find_marked(subject.number, &marker).await? {
            Some(found) if found["body"] == body => decode(found),
            Some(found) => access.edit_comment(decode::<Posted>(found)?.id, &body).await,
            None => access.post_comment(subject.number, &body).await,
        }
    }

    /// Shows that a comment in an issue's or pull request's conversation was seen, with 👀.
    pub async fn react(&self, repo: &str, comment: u64) -> Result<(), Error> {
        let path = format!("/issues/comments/{comment}/reactions");
        let access = self.on(repo, Scope::Converse)?;
        access.write(Method::POST, &path, json!({ "content": "eyes" })).await.map(drop)
    }

    pub(crate) async fn comment(
        &self,
        repo: &str,
        number: u64,
        body: &str,
        marker: &str,
    ) -> Result<Value, Error> {
        let access = self.on(repo, Scope::Converse)?;
        let marker = marker_line("comment", marker);
        let posted = match access.find_marked(number, &marker).await? {
            Some(found) => decode(found)?,
            None => {
                access.post_comment(number, &format!("{marker}\n{}", text::inert(body))).await?
            }
        };
        Ok(json!({ "outcome": "posted", "id": posted.id, "url": posted.url, "at": posted.at }))
    }

    pub(crate) async fn label(
        &self,
        repo: &str,
        number: u64,
        add: &[String],
        remove: &[String],
    ) -> Result<Value, Error> {
        let access = self.on(repo, Scope::Converse)?;
        let labels = format!("/issues/{number}/labels");
        if !add.is_empty() {
            access.write(Method::POST, &labels, json!({ "labels": add })).await?;
        }
        for name in remove {
            let path = format!("{labels}/{}", segment(name)?);
            match access.write(Method::DELETE, &path, Value::Null).await {
                Err(error) if error.is_status(404) && error.says("label does not exist") => {}
                removed => drop(removed?),
            }
        }
        Ok(json!({ "outcome": "labelled" }))
    }
}

impl Access<'_> {
    /// The first of these that starts with the marker and is the App's: anyone can copy a marker.
    pub async fn marked(&self, items: &[Value], marker: &str) -> Result<Option<Value>, Error> {
        let app = self.app.identity().await?;
        let found = items.iter().find(|item| {
            item["body"].as_str().is_some_and(|body| body.starts_with(marker))
                && item["user"]["login"].as_str().is_some_and(|login| app.has_login(login))
        });
        Ok(found.cloned())
    }

    async fn find_marked(&self, number: u64, marker: &str) -> Result<Option<Value>, Error> {
        self.marked(&self.list(&format!("/issues/{number}/comments"), "").await?, marker).await
    }

    async fn post_comment(&self, number: u64, body: &str) -> Result<Posted, Error> {
        let path = format!("/issues/{number}/comments");
        decode(self.write(Method::POST, &path, json!({ "body": body })).await?)
    }

    async fn edit_comment(&self, id: u64, body: &str) -> Result<Posted, Error> {
        let path = format!("/issues/comments/{id}");
        decode(self.write(Method::PATCH, &path, json!({ "body": body })).await?)
    }
}
