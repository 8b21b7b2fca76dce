//! `skerry test`: runs an application's test hooks in each of its clusters, and shows how they
//! ended.
//!
//! A test hook is a Job or a Pod that is created only for a test, as in Helm, and a run is one
//! execution of it in one cluster. A cluster's `operation` is "test" for as long as its tests are
//! under way.

use anyhow::{Result, anyhow, ensure};
use skerry_api::{resource, v1};
use skerry_model::{Name, kubernetes::duration::Duration, text};
use tokio::time::timeout;

use crate::{
    api_client::ApiClient,
    args::Global,
    output::{object_label, status::hooks},
    wait::StatusWatch,
};

#[derive(clap::Args)]
#[command(after_help = "A test hook is a Job or a Pod with the annotation `helm.sh/hook: test`.")]
pub struct Args {
    /// The application's name
    app: Name,
    /// How long to wait
    #[arg(long, default_value = "5m", value_name = "DURATION")]
    timeout: Duration,
}

pub async fn run(args: Args, global: &Global) -> Result<()> {
    let api = ApiClient::open(global)?;
    let id = global.application(&args.app);
    let request = v1::TestApplicationRequest {
        name: resource::application(&id),
        validate_only: false,
    };
    let application = api
        .call(async |client| {
            client
                .applications()
                .test_application(request.clone())
                .await
        })
        .await?;

    let mut watch = StatusWatch::new(&api, &id);
    let mut busy_clusters = String::from("its clusters");
    let ended = async {
        loop {
            let status = watch.current(&application).await?;
            let busy: Vec<_> = status
                .clusters
                .iter()
                .filter(|cluster| cluster.operation == "test")
                .collect();
            if busy.is_empty() {
                break anyhow::Ok(status);
            }
            busy_clusters = text::list_up_to(busy.iter().map(|cluster| &cluster.cluster), 5);
        }
    };
    let ended = timeout(args.timeout.0.unsigned_abs(), ended).await;
    let status = ended.map_err(|_| {
        anyhow!(
            "gave up waiting after {}; the tests go on in {busy_clusters}",
            args.timeout
        )
    })??;

    let mut runs = status.hooks;
    runs.retain(|run| run.event == "test");
    ensure!(
        !runs.is_empty(),
        "no test ran; a change to {} may have come first",
        id.name
    );
    global
        .output
        .print(&serde_json::json!({"hooks": runs}), || hooks(&runs))?;
    let failed = runs
        .iter()
        .filter(|run| run.state() != v1::RunState::Succeeded);
    let failed = text::list_up_to(
        failed.map(|run| format!("{} in {}", object_label(&run.object), run.cluster)),
        3,
    );
    ensure!(failed.is_empty(), "these tests did not pass: {failed}");
    Ok(())
}
