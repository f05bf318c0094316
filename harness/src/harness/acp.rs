//! Agents that speak the Agent Client Protocol, version 1.

mod talk;
mod watch;

use std::{path::PathBuf, time::Duration};

use agent_client_protocol::{
    Agent, ByteStreams, Client, Error, on_receive_notification, on_receive_request,
    schema::ProtocolVersion,
    v1::{
        ConnectionTo,
        schema::{
            AgentCapabilities, EnvVariable, InitializeRequest, LoadSessionRequest, McpServer,
            McpServerStdio, NewSessionRequest, PermissionOptionKind, RequestPermissionOutcome,
            RequestPermissionRequest, RequestPermissionResponse, SelectedPermissionOutcome,
            SessionId, SessionNotification, SetSessionModeRequest,
        },
    },
};
use anyhow::{Context, anyhow};
use serde::{Deserialize, Serialize};
use sprag_protocol::sandbox::Quit;
use tokio::time::timeout;
use tokio_util::compat::{TokioAsyncReadCompatExt, TokioAsyncWriteCompatExt};

use self::{talk::Talk, watch::Watch};
use super::{
    picks::{Unprompted, Verdict},
    process::{Output, Process, last_words},
    profiles,
    turn::{Attempt, Ending},
};
use crate::channel::{SECRET_VARIABLE, URL_VARIABLE};

const START_WITHIN: Duration = Duration::from_secs(180);

/// How to find a conversation again. Agents cannot load one from another folder.
#[derive(Serialize, Deserialize)]
struct Saved {
    session: SessionId,
    cwd: PathBuf,
    /// A prompt that the agent dropped from the conversation, and must be given again.
    #[serde(default)]
    dropped: String,
}

impl Attempt<'_> {
    pub async fn converse(&self, unprompted: Unprompted) -> anyhow::Result<Option<Ending>> {
        let mut process = Process::start(&self.cell, &self.argv, Output::Piped)?;
        let (input, output) = (
            process.child.stdin.take().expect("it is piped"),
            process.child.stdout.take().expect("it is piped"),
        );
        let watch = tokio::sync::watch::Sender::new(Watch::default());
        let client = Client
            .v1()
            .on_receive_notification(
                async |notification: SessionNotification, _| {
                    if watch.borrow().begun {
                        self.narrator.update(&notification.update);
                        watch.send_modify(|watch| {
                            let ended = watch.ended;
                            if let Err(why) = watch.note(notification.update) {
                                let _ = self.picks.verdict.set(Verdict::RanAway(why));
                            }
                            if watch.ended > ended && !watch.cancelled {
                                self.picks.delivered();
                            }
                        });
                    }
                    Ok(())
                },
                on_receive_notification!(),
            )
            .on_receive_request(
                async |request: RequestPermissionRequest, responder, _| {
                    responder.respond(permit(&request))
                },
                on_receive_request!(),
            );
        let talk = client.connect_with(
            ByteStreams::new(input.compat_write(), output.compat()),
            async |agent: ConnectionTo<Agent>| Ok(self.talk(&agent, &watch, unprompted).await),
        );
        let result = tokio::select! {
            result = talk => result.unwrap_or_else(|error| Err(anyhow!(describe(&error)))),
            status = process.child.wait() => Err(anyhow!("it ended with {}", status?)),
        };
        let (_, complaints) = process.end().await;
        tracing::info!(agent = self.turn.agent, complaints, "the agent ended");
        match result
            .map_err(|error| format!("{error:#} {}", last_words(&complaints)).trim_end().to_owned())
        {
            Err(why) if watch.borrow().begun => {
                self.narrate_stop(Some(Err(why.clone())));
                Ok(Some((Quit::Stopped, why)))
            }
            result => result.map_err(anyhow::Error::msg),
        }
    }

    async fn talk(
        &self,
        agent: &ConnectionTo<Agent>,
        watch: &tokio::sync::watch::Sender<Watch>,
        unprompted: Unprompted,
    ) -> anyhow::Result<Option<Ending>> {
        let Some(opened) =
            self.stop.run_until_cancelled(timeout(START_WITHIN, self.open(agent))).await
        else {
            return Ok(None);
        };
        let (id, dropped) = opened
            .context("it did not open a session in time")?
            .map_err(|error| anyhow!(describe(&error)))?;
        if let Some(mode) = profiles::mode(&self.turn.brief.runner) {
            let request = agent.send_request(SetSessionModeRequest::new(id.clone(), mode));
            timeout(START_WITHIN, request.block_task())
                .await
                .context("it did not set its mode in time")?
                .map_err(|error| anyhow!(describe(&error)))?;
        }
        let talk = Talk { attempt: self, agent, session: id.clone(), watch };
        let (text, messages) = self.opening(dropped.is_none());
        let reply = talk.prompt(dropped.unwrap_or_default() + &text);
        self.save(&id, String::new()).await?;
        self.prompted(&messages, unprompted).await;
        let ending = talk.follow(reply).await;
        let unanswered = watch.borrow().unanswered.clone();
        if profiles::forgets_when_cancelled(&self.turn.brief.runner) && !unanswered.is_empty() {
            self.save(&id, unanswered + "\n").await?;
        }
        Ok(ending)
    }

    async fn save(&self, session: &SessionId, dropped: String) -> anyhow::Result<()> {
        let saved = Saved { session: session.clone(), cwd: self.cell.cwd.clone(), dropped };
        Ok(tokio::fs::write(self.conversation_file(), serde_json::to_vec(&saved)?).await?)
    }

    /// Loads the turn's conversation, with any prompt that it dropped; or starts one, with none.
    async fn open(
        &self,
        agent: &ConnectionTo<Agent>,
    ) -> Result<(SessionId, Option<String>), Error> {
        let initialized =
            agent.send_request(InitializeRequest::new(ProtocolVersion::V1)).block_task().await?;
        let AgentCapabilities { load_session, .. } = initialized.agent_capabilities;
        let cwd = &self.cell.cwd;
        let saved = tokio::fs::read(self.conversation_file())
            .await
            .ok()
            .and_then(|json| serde_json::from_slice::<Saved>(&json).ok());
        if let Some(Saved { session, dropped, .. }) =
            saved.filter(|saved| load_session && saved.cwd == *cwd)
        {
            match agent
                .send_request(
                    LoadSessionRequest::new(session.clone(), cwd).mcp_servers(self.menu()),
                )
                .block_task()
                .await
            {
                Ok(_) => return Ok((session, Some(dropped))),
                Err(error) => tracing::warn!(
                    error = describe(&error),
                    "the conversation did not load, so the agent is briefed afresh"
                ),
            }
        }
        let started = agent
            .send_request(NewSessionRequest::new(cwd).mcp_servers(self.menu()))
            .block_task()
            .await?;
        Ok((started.session_id, None))
    }

    fn menu(&self) -> Vec<McpServer> {
        if profiles::configures_menu(&self.turn.brief.runner) {
            return Vec::new();
        }
        let env = [URL_VARIABLE, SECRET_VARIABLE]
            .map(|name| EnvVariable::new(name, self.cell.env[name].to_string_lossy()));
        let server = McpServerStdio::new("sprag", self.harness.volume.own("bin/sprag"));
        vec![McpServer::Stdio(server.args(vec!["menu".to_owned()]).env(env.to_vec()))]
    }
}

/// The sandbox is what keeps an agent in, so whatever it asks to do inside is allowed.
fn permit(request: &RequestPermissionRequest) -> RequestPermissionResponse {
    let kinds = [PermissionOptionKind::AllowOnce, PermissionOptionKind::AllowAlways];
    let option =
        kinds.iter().find_map(|kind| request.options.iter().find(|option| option.kind == *kind));
    RequestPermissionResponse::new(option.map_or(RequestPermissionOutcome::Cancelled, |option| {
        RequestPermissionOutcome::Selected(SelectedPermissionOutcome::new(option.option_id.clone()))
    }))
}

fn describe(error: &Error) -> String {
    let data = error.data.as_ref().map(|data| format!(" {data}")).unwrap_or_default();
    format!("{:.600}", format!("{}{data}", error.message))
}
