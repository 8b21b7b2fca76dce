//! `skerry audit`: prints the newest events of the audit log.

use anyhow::Result;
use skerry_api::{convert, v1};

use crate::{
    api_client::{ApiClient, PAGE_SIZE},
    args::Global,
    output::table,
};

#[derive(clap::Args)]
pub struct Args {
    /// Only this caller's, such as token:ci
    #[arg(long)]
    actor: Option<String>,
    /// Only those about this and what is under it, such as namespaces/shop or clusters/eu-1
    #[arg(long, value_name = "NAME")]
    resource: Option<String>,
    /// How many of the newest to show
    #[arg(long, default_value = "50", value_name = "COUNT")]
    limit: usize,
}

pub async fn run(args: Args, global: &Global) -> Result<()> {
    let api = ApiClient::open(global)?;
    let mut request = v1::ListAuditEventsRequest {
        actor: args.actor.unwrap_or_default(),
        resource: args.resource.unwrap_or_default(),
        ..Default::default()
    };
    let mut events = Vec::new();
    while events.len() < args.limit {
        request.page_size = (args.limit - events.len()).min(PAGE_SIZE as usize) as i32;
        let page = api
            .call(async |client| client.access().list_audit_events(request.clone()).await)
            .await?;
        let is_last_page = page.events.is_empty() || page.next_page_token.is_empty();
        events.extend(page.events);
        if is_last_page {
            break;
        }
        request.page_token = page.next_page_token;
    }

    let is_filtered = !request.actor.is_empty() || !request.resource.is_empty();
    if events.is_empty() && is_filtered {
        eprintln!(
            "No event matches. Names are written in full, as in token:ci or namespaces/shop."
        );
    }
    let document = serde_json::json!({"events": events});
    let header = ["TIME", "ACTOR", "CALL", "RESOURCE", "OUTCOME", "DETAIL"];
    global
        .output
        .print(&document, || table(header, events.iter().map(event_row)))
}

fn event_row(event: &v1::AuditEvent) -> [String; 6] {
    let mut method = event
        .method
        .rsplit('/')
        .next()
        .unwrap_or_default()
        .to_owned();
    if event.validate_only {
        method += " (dry run)";
    }
    let outcome = if event.outcome.is_empty() {
        "unknown"
    } else {
        &event.outcome
    };
    [
        format!("{:.0}", convert::time(event.time)),
        event.actor.clone(),
        method,
        event.resource.clone(),
        outcome.into(),
        event.detail.clone(),
    ]
}
