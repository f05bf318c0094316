//! Reading what the App said. Each comment comes without its marker.

use std::time::Duration;

use crate::{
    BOT, Repo,
    world::{Comment, RepoState},
};

const PAUSE: Duration = Duration::from_millis(20);

/// Two minutes' worth.
const TRIES: u32 = 6000;

impl Comment {
    fn is_status(&self) -> bool {
        self.body.starts_with("<!-- sprag:status:")
    }

    fn read(&mut self) -> String {
        self.read = true;
        let marked = self.body.split_once('\n').filter(|(first, _)| first.starts_with("<!--"));
        marked.map_or(&*self.body, |(_, rest)| rest).into()
    }
}

impl RepoState {
    pub fn unread(&self) -> impl Iterator<Item = String> {
        let unread = self.comments.iter().filter(|comment| comment.author == BOT && !comment.read);
        unread
            .map(|c| format!("a comment on {}#{} was never read: {}", self.name, c.number, c.body))
    }

    fn said(&mut self, number: u64) -> impl Iterator<Item = &mut Comment> {
        self.comments.iter_mut().filter(move |c| c.author == BOT && c.number == number)
    }
}

impl Repo {
    /// The App's oldest unread comment here that is not a status comment, if there is one yet.
    pub fn try_next_comment(&self, number: u64) -> Option<String> {
        self.at(|site| {
            site.repo.said(number).find(|c| !c.read && !c.is_status()).map(Comment::read)
        })
    }

    /// The same, waiting for it.
    pub async fn next_comment(&self, number: u64) -> String {
        self.wait(number, "comment", || self.try_next_comment(number)).await
    }

    /// Every status comment here, as it stands. Once read, one stays read however it is edited.
    pub fn status_comments(&self, number: u64) -> Vec<String> {
        self.at(|site| {
            site.repo.said(number).filter(|c| c.is_status()).map(Comment::read).collect()
        })
    }

    /// The newest status comment here, waiting for there to be one.
    pub async fn status_comment(&self, number: u64) -> String {
        self.status_saying(number, "").await
    }

    /// The same, waiting until it has these words.
    pub async fn status_saying(&self, number: u64, words: &str) -> String {
        let newest = || {
            self.at(|site| {
                site.repo.said(number).filter(|c| c.is_status()).last().map(Comment::read)
            })
        };
        let what = format!("status saying {words:?}");
        self.wait(number, &what, || newest().filter(|body| body.contains(words))).await
    }

    /// Every comment here as its id, author and whole body. This counts as reading none.
    pub fn comments(&self, number: u64) -> Vec<(u64, String, String)> {
        self.at(|site| {
            let here = site.repo.comments.iter().filter(|comment| comment.number == number);
            here.map(|comment| (comment.id, comment.author.clone(), comment.body.clone())).collect()
        })
    }

    /// The App's reactions to a comment, such as `eyes`.
    pub fn reactions(&self, comment: u64) -> Vec<String> {
        self.at(|site| {
            let found = site.repo.comments.iter().filter(|c| c.id == comment);
            found.flat_map(|comment| comment.reactions.clone()).collect()
        })
    }

    async fn wait(&self, number: u64, what: &str, look: impl Fn() -> Option<String>) -> String {
        for _ in 0..TRIES {
            if let Some(found) = look() {
                return found;
            }
            tokio::time::sleep(PAUSE).await;
        }
        panic!("the App wrote no {what} on #{number}, which has {:#?}", self.comments(number));
    }
}
