//! What differs after a restore, and the choice that the database is right.

use anyhow::Result;
use serde_json::json;
use skerry_api::{
    resource,
    v1::{self, ApplicationDifferences, difference::Kind},
};
use skerry_model::{Name, text};

use crate::{
    args::Global,
    output::{label, namespaced, table},
    session::{Session, list},
};

const CHOICES: &str = "\
For each application, choose one:
  skerry apply APP --adopt -f FILE   The members are right. Give the manifests and the policy that run now.
  skerry restore accept APP          The database is right. Make, run, overwrite and remove as listed.
  skerry delete APP                  Remove all of it, unknown objects too. With --orphan, leave it running.";

#[derive(clap::Subcommand)]
pub enum Command {
    /// List how the members differ from the database, over all namespaces
    Status {
        /// Only this application
        app: Option<Name>,
    },
    /// Say that the database is right, and have the members brought back to it
    #[command(
        after_help = "An application that the database does not know is only taken off the list."
    )]
    Accept {
        /// The application's name
        #[arg(required_unless_present = "all")]
        app: Option<Name>,
        /// Every suspended application, in all namespaces
        #[arg(long, conflicts_with = "app")]
        all: bool,
        /// Show what would be settled, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
}

pub async fn differences(session: &Session) -> Result<Vec<ApplicationDifferences>> {
    Ok(list!(
        session,
        restores.list_differences,
        ListDifferencesRequest {},
        applications
    ))
}

/// One line for an operator, if anything differs.
pub fn summary(applications: &[ApplicationDifferences]) -> Option<String> {
    if applications.is_empty() {
        return None;
    }
    let differing = text::count(applications.len(), "application");
    let suspended = applications
        .iter()
        .filter(|application| application.suspended)
        .count();
    Some(format!(
        "the members have seen work that the database has lost, in {differing} ({suspended} suspended)"
    ))
}

pub async fn run(command: Command, global: &Global) -> Result<()> {
    let session = Session::open(global)?;
    let full_name = |app: Name| resource::application(&global.application(&app));
    match command {
        Command::Status { app } => {
            let mut applications = differences(&session).await?;
            if let Some(name) = app.map(full_name) {
                applications.retain(|application| application.name == name);
            }
            global
                .output
                .print(&json!({"applications": applications}), || {
                    match summary(&applications) {
                        Some(summary) => {
                            format!("{summary}\n\n{}\n\n{CHOICES}", rows(&applications))
                        }
                        None => "no member is known to differ from the database".into(),
                    }
                })
        }
        Command::Accept {
            app: Some(app),
            dry_run,
            ..
        } => accept(&session, vec![full_name(app)], dry_run, global).await,
        Command::Accept {
            app: None, dry_run, ..
        } => {
            let suspended = differences(&session)
                .await?
                .into_iter()
                .filter(|application| application.suspended);
            accept(
                &session,
                suspended.map(|application| application.name).collect(),
                dry_run,
                global,
            )
            .await
        }
    }
}

async fn accept(
    session: &Session,
    names: Vec<String>,
    validate_only: bool,
    global: &Global,
) -> Result<()> {
    let mut accepted = Vec::new();
    for name in names {
        let request = v1::AcceptDifferencesRequest {
            name,
            validate_only,
        };
        let settled = session
            .call(async |client| client.restores().accept_differences(request.clone()).await)
            .await?;
        if settled.suspended || !settled.differences.is_empty() {
            accepted.push(settled);
        }
    }
    global.output.print(&json!({"applications": accepted}), || {
        if accepted.is_empty() {
            return "there is nothing to accept".into();
        }
        let verb = if validate_only {
            "would accept"
        } else {
            "accepted"
        };
        format!(
            "{}\n\n{verb} the database for {}",
            rows(&accepted),
            text::count(accepted.len(), "application")
        )
    })
}

fn rows(applications: &[ApplicationDifferences]) -> String {
    let mut rows = Vec::new();
    for application in applications {
        let standing = match (application.known, application.suspended) {
            (false, _) => "Unknown",
            (true, true) => "Suspended",
            (true, false) => "Running",
        };
        for difference in &application.differences {
            let cluster = if difference.cluster.is_empty() {
                "-"
            } else {
                &difference.cluster
            };
            rows.push([
                namespaced(&application.name).join("/"),
                standing.into(),
                cluster.into(),
                label(&difference.object),
                describe(difference.kind()).into(),
            ]);
        }
    }
    table(
        ["APPLICATION", "STATE", "CLUSTER", "OBJECT", "DIFFERENCE"],
        rows,
    )
}

fn describe(kind: Kind) -> &'static str {
    match kind {
        Kind::WouldCreate => "is missing, and would be made",
        Kind::WouldRun => "would run, perhaps again",
        Kind::WouldRemove => "would be removed",
        Kind::Later => "is of later work",
        Kind::Unknown => "is unknown to the database",
        Kind::Unseen => "cannot be seen",
        Kind::Unspecified => "differs",
    }
}
