//! `skerry restore`: after a restore of the database, lists how the members differ from it, and
//! records that the database is right.
//!
//! The members are the clusters of the fleet, which may have seen work that the backup lacks. An
//! application that differs is suspended: Skerry writes nothing for it until a person chooses which
//! side is right.

use anyhow::Result;
use serde_json::json;
use skerry_api::{
    resource,
    v1::{self, ApplicationDifferences, difference::Kind},
};
use skerry_model::{Name, text};

use crate::{
    api_client::{ApiClient, list},
    args::Global,
    output::{namespaced_name, object_label, table},
};

/// The advice that is printed under the table of differences.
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

/// Lists the applications whose objects in the members differ from the database.
pub async fn differences(api: &ApiClient) -> Result<Vec<ApplicationDifferences>> {
    Ok(list!(
        api,
        restores.list_differences,
        ListDifferencesRequest {},
        applications
    ))
}

/// One line for an operator, or `None` if nothing differs.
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
    let api = ApiClient::open(global)?;
    let resource_name = |app: Name| resource::application(&global.application(&app));
    match command {
        Command::Status { app } => {
            let mut applications = differences(&api).await?;
            if let Some(name) = app.map(resource_name) {
                applications.retain(|application| application.name == name);
            }
            let text = match summary(&applications) {
                Some(summary) => format!(
                    "{summary}\n\n{}\n\n{CHOICES}",
                    difference_table(&applications)
                ),
                None => "no member is known to differ from the database".into(),
            };
            global
                .output
                .print(&json!({"applications": applications}), || text)
        }
        Command::Accept {
            app: Some(app),
            dry_run,
            ..
        } => accept(&api, vec![resource_name(app)], dry_run, global).await,
        Command::Accept {
            app: None, dry_run, ..
        } => {
            let names = differences(&api)
                .await?
                .into_iter()
                .filter(|application| application.suspended)
                .map(|application| application.name)
                .collect();
            accept(&api, names, dry_run, global).await
        }
    }
}

/// Accepts the database for each named application, and prints those that differed.
async fn accept(
    api: &ApiClient,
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
        let response = api
            .call(async |client| client.restores().accept_differences(request.clone()).await)
            .await?;
        if response.suspended || !response.differences.is_empty() {
            accepted.push(response);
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
            difference_table(&accepted),
            text::count(accepted.len(), "application")
        )
    })
}

fn difference_table(applications: &[ApplicationDifferences]) -> String {
    let mut rows = Vec::new();
    for application in applications {
        let state = match (application.known, application.suspended) {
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
                namespaced_name(&application.name),
                state.into(),
                cluster.into(),
                object_label(&difference.object),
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
