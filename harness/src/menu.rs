//! An agent's menu as an MCP server on standard input and output. Over HTTP, most agents drop a
//! call that stays silent for minutes.

use std::{sync::Arc, time::Duration};

use rmcp::{
    ErrorData, RoleServer, ServerHandler, ServiceExt,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, ListToolsResult,
        PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities, ServerConfig, Tool,
    },
    service::RequestContext,
};
use sprag_protocol::api::Event;

use crate::channel::Channel;

/// Some agents give up on a call that shows no progress.
const PROGRESS_EVERY: Duration = Duration::from_secs(5);

struct Menu {
    channel: Channel,
    events: Vec<Event>,
}

/// Serves the menu of the turn that this process is part of, until its agent hangs up.
pub async fn serve() -> anyhow::Result<()> {
    let channel = Channel::from_env()?;
    let menu = Menu { events: channel.menu().await?, channel };
    menu.serve(rmcp::transport::stdio()).await?.waiting().await?;
    Ok(())
}

/// Model APIs take only these characters in a tool's name.
pub(crate) fn tool_name(event: &str) -> String {
    let spell = |c: char| match c {
        '.' => "__".to_owned(),
        _ if c.is_ascii() => c.to_string(),
        _ => format!("u{:x}", c as u32),
    };
    event.chars().map(spell).collect()
}

impl ServerHandler for Menu {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tool = |Event { event, description, schema }: &Event| {
            let description =
                description.clone().unwrap_or_else(|| format!("Sends `{event}` to the workflow."));
            Tool::new(
                tool_name(event),
                description,
                Arc::new(schema.as_object().cloned().unwrap_or_default()),
            )
        };
        Ok(ListToolsResult::with_all_items(self.events.iter().map(tool).collect()))
    }

    /// A call that the agent gives up on is not undone: its answer comes later, as a notice.
    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let named =
            self.events.iter().map(|one| &one.event).find(|event| tool_name(event) == call.name);
        let event = named.cloned().unwrap_or_else(|| call.name.into_owned());
        let show_progress = async {
            for beat in 1.. {
                tokio::time::sleep(PROGRESS_EVERY).await;
                if let Some(token) = context.meta.get_progress_token() {
                    let _ = context
                        .peer
                        .notify_progress(ProgressNotificationParam::new(token, f64::from(beat)))
                        .await;
                }
            }
        };
        let (moved, text) = tokio::select! {
            receipt = self.channel.pick(event, call.arguments.unwrap_or_default()) => match receipt {
                Ok(receipt) => (receipt.moved, serde_json::json!(receipt).to_string()),
                Err(error) => (false, error.to_string()),
            },
            _ = context.ct.run_until_cancelled(show_progress) => (false, "the call was cancelled".to_owned()),
        };
        let content = vec![ContentBlock::text(text)];
        Ok(if moved { CallToolResult::success(content) } else { CallToolResult::error(content) }
            .into())
    }
}
