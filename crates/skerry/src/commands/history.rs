use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::json;
use skerry_api::{convert, resource, v1};
use skerry_model::{AppId, Name};

use crate::{
    args::Global,
    output::{diff, join, placement, table},
    session::{Session, found},
};

#[derive(clap::Args)]
pub struct Args {
    /// The application's name
    app: Name,
    /// Show what each revision changed. The values of Secrets are left out
    #[arg(long)]
    diff: bool,
}

/// By decision, what its revision changed.
async fn diffs(
    session: &Session,
    id: &AppId,
    decisions: &[v1::Decision],
) -> Result<BTreeMap<i64, String>> {
    // Revisions go with their application, so those of an earlier one of this name are not to be had.
    let own = &decisions[decisions
        .iter()
        .rposition(|decision| decision.parent == 0)
        .unwrap_or(0)..];
    let (mut diffs, mut before) = (BTreeMap::new(), None);
    for decision in own
        .chunk_by(|a, b| a.revision == b.revision)
        .map(|run| &run[0])
    {
        let request = v1::GetRevisionRequest {
            name: resource::revision(id, decision.revision),
        };
        let revision = found(
            session
                .call(async |client| client.applications().get_revision(request.clone()).await)
                .await,
        )?;
        if let Some((before, after)) = before.as_ref().zip(revision.as_ref()) {
            diffs.insert(decision.number, diff::unified(before, after)?);
        }
        before = revision;
    }
    Ok(diffs)
}

/// Oldest first. An application that has been deleted has none.
async fn revisions(session: &Session, parent: &str) -> Result<Vec<v1::RevisionSummary>> {
    let listed = session.list(async |client, page_token| {
        let request = v1::ListRevisionsRequest {
            parent: parent.into(),
            page_size: 1000,
            page_token,
        };
        let page = client
            .applications()
            .list_revisions(request)
            .await?
            .into_inner();
        Ok((page.revisions, page.next_page_token))
    });
    let mut revisions = found(listed.await)?.unwrap_or_default();
    revisions.reverse();
    Ok(revisions)
}

fn revision_table(revisions: &[v1::RevisionSummary]) -> String {
    let rows = revisions.iter().map(|revision| {
        let time = format!("{:.0}", convert::time(revision.create_time));
        let author = if revision.author.is_empty() {
            "-".into()
        } else {
            revision.author.clone()
        };
        let outcome = match revision.outcome() {
            v1::RevisionOutcome::Unspecified => "Unknown".into(),
            known => format!("{known:?}"),
        };
        let note = if revision.restores == 0 {
            String::new()
        } else {
            format!("restores {}", revision.restores)
        };
        [revision.number.to_string(), time, author, outcome, note]
    });
    table(["REVISION", "TIME", "BY", "OUTCOME", "NOTE"], rows)
}

pub async fn run(args: Args, global: &Global) -> Result<()> {
    let (session, parent) = (
        Session::open(global)?,
        resource::application(&global.application(&args.app)),
    );
    let decisions = session.list(async |client, page_token| {
        let request = v1::ListDecisionsRequest {
            parent: parent.clone(),
            page_size: 1000,
            page_token,
            since_time: None,
        };
        let page = client
            .placements()
            .list_decisions(request)
            .await?
            .into_inner();
        Ok((page.decisions, page.next_page_token))
    });
    let mut decisions = decisions.await?;
    decisions.reverse();
    let rows = decisions.iter().map(|decision| {
        let cause = decision.cause.clone().unwrap_or_default();
        let time = format!("{:.0}", convert::time(decision.create_time));
        let placement = placement::summary(&decision.clusters, &decision.workloads);
        [
            decision.number.to_string(),
            time,
            decision.revision.to_string(),
            cause.actor,
            cause.message,
            placement,
        ]
    });
    let header = ["DECISION", "TIME", "REVISION", "BY", "CAUSE", "PLACEMENT"];
    let revisions = revisions(&session, &parent).await?;
    let mut document = json!({"decisions": decisions, "revisions": revisions});
    let diffs = if args.diff {
        diffs(&session, &global.application(&args.app), &decisions).await?
    } else {
        BTreeMap::new()
    };
    let mut sections = vec![table(header, rows)];
    if !revisions.is_empty() {
        sections.push(revision_table(&revisions));
    }
    for (i, decision) in decisions.iter().enumerate() {
        let Some(diff) = diffs.get(&decision.number) else {
            continue;
        };
        document["decisions"][i]["diff"] = diff.as_str().into();
        sections.push(format!(
            "Decision {}, revision {}:\n{}",
            decision.number,
            decision.revision,
            diff.trim_end()
        ));
    }
    global.output.print(&document, || join(sections, "\n\n"))
}
