use anyhow::Result;
use skerry_api::{convert, v1};

use crate::{args::Global, output::table, session::Session};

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

pub async fn run(
    Args {
        actor,
        resource,
        limit,
    }: Args,
    global: &Global,
) -> Result<()> {
    let (session, mut events) = (Session::open(global)?, Vec::new());
    let [actor, resource] = [actor, resource].map(Option::unwrap_or_default);
    let mut request = v1::ListAuditEventsRequest {
        actor,
        resource,
        ..Default::default()
    };
    while events.len() < limit && (events.is_empty() || !request.page_token.is_empty()) {
        request.page_size = (limit - events.len()).min(1000) as i32;
        let page = session
            .call(async |client| client.access().list_audit_events(request.clone()).await)
            .await?;
        if page.events.is_empty() {
            break;
        }
        request.page_token = page.next_page_token;
        events.extend(page.events);
    }
    if events.is_empty() && !(request.actor.is_empty() && request.resource.is_empty()) {
        eprintln!(
            "No event matches. Names are written in full, as in token:ci or namespaces/shop."
        );
    }
    let rows = events.iter().map(|it| {
        let method = it.method.rsplit('/').next().unwrap_or_default().to_owned()
            + if it.validate_only { " (dry run)" } else { "" };
        let outcome = if it.outcome.is_empty() {
            "unknown"
        } else {
            &it.outcome
        };
        [
            format!("{:.0}", convert::time(it.time)),
            it.actor.clone(),
            method,
            it.resource.clone(),
            outcome.into(),
            it.detail.clone(),
        ]
    });
    global
        .output
        .print(&serde_json::json!({"events": events}), || {
            table(
                ["TIME", "ACTOR", "CALL", "RESOURCE", "OUTCOME", "DETAIL"],
                rows,
            )
        })
}
