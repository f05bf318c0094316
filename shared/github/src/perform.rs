use serde_json::{Value, json};
use sprag_protocol::github::Action;

use crate::{App, Error, pulls::Proposal};

impl App {
    /// Carries out a workflow's action, and gives its output, which always has an `outcome`.
    ///
    /// `marker` names this one invocation. Called again with it, after a reply was lost, the action
    /// has no further effect and gives the same output. Two calls with it must not overlap.
    pub async fn perform(
        &self,
        repo: &str,
        number: Option<u64>,
        action: &Action,
        marker: &str,
    ) -> Result<Value, Error> {
        let missing = |what: &str| Error::Invalid(format!("this GitHub action needs {what}"));
        let number = || number.ok_or_else(|| missing("the `number` of an issue or pull request"));
        match action {
            Action::Comment(text) => self.comment(repo, number()?, text, marker).await,
            Action::Label { add, remove } => self.label(repo, number()?, add, remove).await,
            Action::PullRequest { title, body, head, base, draft, closes } => {
                let head = head.as_deref().filter(|head| !head.is_empty());
                let proposal = Proposal {
                    title,
                    body: body.as_deref(),
                    head: head.ok_or_else(|| missing("a `head` branch"))?,
                    base: base.as_deref(),
                    draft: *draft,
                    closes: *closes,
                };
                self.propose(repo, &proposal, marker).await
            }
            Action::Checks { commit } => Ok(json!(self.checks(repo, commit).await?)),
            Action::Merge { commit, method } => {
                self.merge(repo, number()?, commit, method.as_deref()).await
            }
            Action::Search(query) => self.search(repo, query).await,
        }
    }
}
