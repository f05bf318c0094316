//! Agents that speak the Agent Client Protocol, version 1.

use std::{collections::HashMap, path::PathBuf, time::Duration};

use agent_client_protocol::{
    Agent, ByteStreams, Client, Error, on_receive_notification, on_receive_request,
    schema::ProtocolVersion,
    v1::{
        ConnectionTo,
        schema::{
            AgentCapabilities, CancelNotification, ContentBlock, EnvVariable, InitializeRequest,
            LoadSessionRequest, McpServer, McpServerStdio, NewSessionRequest, PermissionOptionKind,
            PromptRequest, RequestPermissionOutcome, RequestPermissionRequest,
            RequestPermissionResponse, SelectedPermissionOutcome, SessionId, SessionNotification,
            SessionUpdate, StopReason, TextContent, ToolCallId, ToolCallStatus,
        },
    },
};
use anyhow::{Context, anyhow};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use sprag_protocol::sandbox::Quit;
use tokio::{sync::Notify, time::timeout};
use tokio_util::compat::{TokioAsyncReadCompatExt, TokioAsyncWriteCompatExt};

use super::{
    picks::{Unprompted, Verdict},
    process::{Output, Process, last_words},
    prompt,
    runaway::Calls,
    turn::{Attempt, Ending, LAST_MOMENT},
};
use crate::channel::{SECRET_VARIABLE, URL_VARIABLE};

const START_WITHIN: Duration = Duration::from_secs(180);
/// How long an agent has to save its conversation after it is cancelled.
const CANCEL_WITHIN: Duration = Duration::from_secs(5);

/// How to find a conversation again. Agents cannot load one from another folder.
#[derive(Serialize, Deserialize)]
struct Saved {
    session: SessionId,
    cwd: PathBuf,
}

/// What the agent has done since its prompt. Loading a conversation replays older updates.
#[derive(Default)]
struct Watch {
    open: HashMap<ToolCallId, (String, Option<serde_json::Value>)>,
    calls: Calls,
    said: String,
}

impl Watch {
    /// A call is counted when it ends, since only then is its input certain to be known.
    fn note(&mut self, update: SessionUpdate) -> Result<(), String> {
        let (id, status) = match update {
            SessionUpdate::ToolCall(call) => {
                self.said.clear();
                self.open.insert(call.tool_call_id.clone(), (call.title, call.raw_input));
                (call.tool_call_id, Some(call.status))
            }
            SessionUpdate::ToolCallUpdate(change) => {
                if let Some((_, input)) = self.open.get_mut(&change.tool_call_id) {
                    *input = change.fields.raw_input.or(input.take());
                }
                (change.tool_call_id, change.fields.status)
            }
            SessionUpdate::AgentMessageChunk(chunk) => {
                if let ContentBlock::Text(text) = chunk.content {
                    self.said.push_str(&text.text);
                    self.said.drain(
                        ..self.said.floor_char_boundary(self.said.len().saturating_sub(4096)),
                    );
                }
                return Ok(());
            }
            _ => return Ok(()),
        };
        let ended = matches!(status, Some(ToolCallStatus::Completed | ToolCallStatus::Failed));
        match ended.then(|| self.open.remove(&id)).flatten() {
            Some((title, input)) => {
                self.calls.count(format!("{title} {}", input.unwrap_or_default()))
            }
            None => Ok(()),
        }
    }
}

#[derive(Default)]
struct Session {
    /// Absent until the prompt is sent.
    watch: Mutex<Option<Watch>>,
    updated: Notify,
}

impl Attempt<'_> {
    pub async fn converse(&self, unprompted: Unprompted) -> anyhow::Result<Option<Ending>> {
        let mut process =
            Process::start(&self.cell, &self.turn.brief.runner.argv(), Output::Piped)?;
        let (input, output) = (
            process.child.stdin.take().expect("it is piped"),
            process.child.stdout.take().expect("it is piped"),
        );
        let session = Session::default();
        let client = Client
            .v1()
            .on_receive_notification(
                async |notification: SessionNotification, _| {
                    if let Some(Err(why)) = session.watch.lock().as_mut().map(|watch| {
                        self.narrator.update(&notification.update);
                        watch.note(notification.update)
                    }) {
                        let _ = self.picks.verdict.set(Verdict::RanAway(why));
                    }
                    session.updated.notify_one();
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
            async |agent: ConnectionTo<Agent>| Ok(self.talk(&agent, &session, unprompted).await),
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
            Err(why) if session.watch.lock().is_some() => Ok(Some((Quit::Stopped, why))),
            result => result.map_err(anyhow::Error::msg),
        }
    }

    async fn talk(
        &self,
        agent: &ConnectionTo<Agent>,
        session: &Session,
        unprompted: Unprompted,
    ) -> anyhow::Result<Option<Ending>> {
        let Some(opened) =
            self.stop.run_until_cancelled(timeout(START_WITHIN, self.open(agent))).await
        else {
            return Ok(None);
        };
        let (id, empty) = opened
            .context("it did not open a session in time")?
            .map_err(|error| anyhow!(describe(&error)))?;
        let text = prompt::compose(self.turn, empty);
        self.narrator.prompt(&text, None);
        let text = ContentBlock::Text(TextContent::new(text));
        *session.watch.lock() = Some(Watch::default());
        let reply = agent.send_request(PromptRequest::new(id.clone(), vec![text])).block_task();
        tokio::pin!(reply);
        tokio::fs::write(
            self.conversation_file(),
            serde_json::to_vec(&Saved { session: id.clone(), cwd: self.cell.cwd.clone() })?,
        )
        .await?;
        self.prompted(unprompted).await;

        tokio::select! {
            reply = &mut reply => {
                self.narrator.stop(reply.as_ref().map(|reply| reply.stop_reason).map_err(|error| error.message.as_str()));
                let said = session.watch.lock().as_ref().map(|watch| last_words(&watch.said).to_owned()).unwrap_or_default();
                return Ok(Some(match reply.map(|reply| reply.stop_reason) {
                    Ok(StopReason::Refusal) => (Quit::ModelError, format!("the model refused: {said}")),
                    Ok(_) => (Quit::Stopped, format!("it last said: {said}")),
                    Err(error) => (Quit::ModelError, describe(&error)),
                }));
            }
            () = self.interrupted() => {}
        }
        if self.picks.owes_a_moment() {
            let calls_end = async {
                while session.watch.lock().as_ref().is_some_and(|watch| !watch.open.is_empty()) {
                    session.updated.notified().await;
                }
            };
            let _ = timeout(LAST_MOMENT, calls_end).await;
        }
        let _ = agent.send_notification(CancelNotification::new(id));
        let _ = timeout(CANCEL_WITHIN, reply).await;
        Ok(None)
    }

    /// Loads the turn's conversation, or starts one. Says whether it is empty.
    async fn open(&self, agent: &ConnectionTo<Agent>) -> Result<(SessionId, bool), Error> {
        let initialized =
            agent.send_request(InitializeRequest::new(ProtocolVersion::V1)).block_task().await?;
        let AgentCapabilities { load_session, .. } = initialized.agent_capabilities;
        let cwd = &self.cell.cwd;
        let saved = tokio::fs::read(self.conversation_file())
            .await
            .ok()
            .and_then(|json| serde_json::from_slice::<Saved>(&json).ok());
        if let Some(Saved { session, .. }) = saved.filter(|saved| load_session && saved.cwd == *cwd)
        {
            match agent
                .send_request(
                    LoadSessionRequest::new(session.clone(), cwd).mcp_servers(self.menu()),
                )
                .block_task()
                .await
            {
                Ok(_) => return Ok((session, false)),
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
        Ok((started.session_id, true))
    }

    fn menu(&self) -> Vec<McpServer> {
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
