//! `token`.

use std::process::ExitCode;

use clap::Subcommand;
use sprag_client::{Call, Method};
use sprag_protocol::{
    access::{Grant, Scope, Token},
    api::Page,
};

use crate::{args::Globals, deployment::segment, print};

#[derive(Subcommand)]
pub enum Command {
    /// Make, list and revoke named tokens
    #[command(subcommand)]
    Token(Action),
}

#[derive(Subcommand)]
pub enum Action {
    /// Make a token, and print it this once
    Create {
        /// What runs record of whoever holds it
        name: String,
        /// read, start, answer, steer, work or admin
        #[arg(long, required = true, value_delimiter = ',')]
        scope: Vec<Scope>,
        /// Limit it to this workflow
        #[arg(long, value_delimiter = ',', value_name = "NAME")]
        workflow: Vec<String>,
        /// Limit it to this queue
        #[arg(long, value_delimiter = ',', value_name = "NAME")]
        queue: Vec<String>,
    },
    /// List the tokens
    List,
    /// End a token at once
    Revoke { name: String },
}

fn row(Token { name, grant, created_at, .. }: &Token) -> [String; 4] {
    let scopes: Vec<_> = grant.scopes.iter().map(Scope::to_string).collect();
    let limits = if grant.is_unlimited() {
        "-".to_owned()
    } else {
        [&grant.workflows[..], &grant.queues].concat().join(", ")
    };
    [name.clone(), scopes.join(", "), limits, print::age(*created_at)]
}

impl Command {
    pub async fn run(self, globals: &Globals) -> anyhow::Result<ExitCode> {
        let (Self::Token(action), deployment) = (self, globals.deployment()?);
        let path = |name: &str| format!("/v1/tokens/{}", segment(name));
        match action {
            Action::Create { name, scope, workflow, queue } => {
                let grant = Grant { scopes: scope, workflows: workflow, queues: queue };
                let token: Token = deployment.send(Call::post(path(&name), &grant)).await?;
                if globals.json {
                    print::json(&token)
                } else {
                    say!("{}", token.secret.unwrap_or_default())
                }
            }
            Action::List => {
                let page: Page<Token> = deployment.send(Call::get("/v1/tokens")).await?;
                if globals.json {
                    print::json(&page)
                } else {
                    print::table(
                        ["NAME", "SCOPES", "LIMITED TO", "MADE"],
                        page.items.iter().map(row),
                    )
                }
            }
            Action::Revoke { name } => {
                let token: Token = deployment
                    .send(Call::new(Method::DELETE, path(&name), "application/json", Vec::new()))
                    .await?;
                if globals.json { print::json(&token) } else { say!("Revoked {name}.") }
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}
