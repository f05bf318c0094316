use serde_json::{Value, json};

use crate::{App, Error, repo::encode, text, tokens::Scope};

const KINDS: [&str; 5] = ["is:issue", "is:pr", "is:pull-request", "type:issue", "type:pr"];

impl App {
    pub(crate) async fn search(&self, repo: &str, query: &str) -> Result<Value, Error> {
        let access = self.on(repo, Scope::Search)?;
        // GitHub can refuse a query that does not say which of the two it wants.
        let says_kind = query.split_whitespace().any(|term| KINDS.contains(&&*term.to_lowercase()));
        let kinds: &[&str] = if says_kind { &[""] } else { &["is:issue ", "is:pull-request "] };
        // A query can name other repositories as well, and any token can search public ones.
        let home = format!("/repos/{repo}").to_lowercase();
        let mut items = Vec::new();
        for kind in kinds {
            let query = encode(&format!("repo:{repo} {kind}{query}"));
            let url = self.host.api(&format!("/search/issues?q={query}"));
            for item in access.pages(&url, "/items").await? {
                let field = |name: &str| item[name].as_str().unwrap_or_default();
                if field("repository_url").to_lowercase().ends_with(&home) {
                    items.push(json!({
                        "repo": repo,
                        "number": item["number"],
                        "title": text::clean(field("title")),
                        "body": text::clean(field("body")),
                        "url": item["html_url"],
                        "clone_url": self.clone_url(repo),
                    }));
                }
            }
        }
        items.sort_by_key(|item| item["number"].as_u64());
        items.dedup_by_key(|item| item["number"].as_u64());
        Ok(json!({ "outcome": "found", "items": items }))
    }
}
