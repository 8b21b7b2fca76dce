//! The hub is a set of Kubernetes controllers that drive Skerry from custom resources. It is an
//! ordinary client of Skerry's public API.
//!
//! The hub keeps no record of its own, and never acts on the absence of a resource. It deletes
//! something from Skerry only while the resource that stands for it is being deleted.
//!
//! `controller` runs the reconcile loop of each kind, and calls `applications`, `policies`,
//! `clusters` or `profiles` to make the change in Skerry. `triggers` requeues resources when
//! something changes in Skerry. `dns` publishes traffic weights for external-dns.

mod annotations;
mod applications;
mod clusters;
mod context;
mod controller;
pub mod crds;
mod decisions;
mod dns;
mod election;
mod error;
mod kind;
mod policies;
mod profiles;
mod queue;
mod raw_resource;
mod report;
mod settings;
mod triggers;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail};
use kube::runtime::events::{Recorder, Reporter};
use parking_lot::Mutex;
use skerry_api::v1;
use skerry_runtime::{Probes, telemetry::metrics};
use tokio::{task::JoinSet, time::timeout};

pub use crate::settings::{Connect, DnsProvider, Inventory, Settings};
use crate::{context::Hub, election::Election, kind::Kind, queue::Queue};

/// Runs the hub until `stop` completes. Reconciles in flight are dropped, which is safe because
/// each of their steps can be repeated.
pub async fn run(
    settings: Settings,
    kube: kube::Client,
    connect: Connect,
    stop: impl Future<Output = ()>,
) -> Result<()> {
    let mut stop = std::pin::pin!(stop);
    let mut probe_server = JoinSet::new();
    let probes = Probes::start(settings.metrics_listen, &mut probe_server).await?;
    let Some(identity) = &settings.lease_identity else {
        return run_controllers(settings, kube, connect, probes, stop).await;
    };

    // A replica that waits is ready only while it could take over. Otherwise an upgrade with a wrong
    // token would replace a leader that works.
    let report_readiness = async |can_use_lease| {
        probes
            .set_ready(can_use_lease && can_use_skerry(&connect).await)
            .await;
    };
    let leases = kube::Api::namespaced(kube.clone(), &settings.home);
    let name = format!("skerry-hub-{}", settings.name);
    let mut election = Election::new(leases, name, identity.clone());
    tracing::info!("waiting for the Lease");
    tokio::select! {
        () = &mut stop => return Ok(()),
        () = election.until_won(report_readiness) => {}
    }
    let outcome = tokio::select! {
        outcome = run_controllers(settings, kube, connect, probes, stop) => outcome,
        // As in Kubernetes' own controllers, the process exits, and comes back to wait its turn.
        () = election.until_lost() => bail!("this replica has lost the Lease"),
    };
    election.resign().await;
    outcome
}

/// Whether one of Skerry's addresses answers, and accepts the hub's token.
async fn can_use_skerry(connect: &Connect) -> bool {
    for client in connect().unwrap_or_default() {
        let mut access = client.access();
        let call = access.get_caller(v1::GetCallerRequest {});
        if let Ok(Ok(_)) = timeout(Duration::from_secs(3), call).await {
            return true;
        }
    }
    tracing::warn!("cannot use Skerry; check the config file and the token");
    false
}

async fn run_controllers(
    settings: Settings,
    kube: kube::Client,
    connect: Connect,
    probes: Probes,
    stop: impl Future<Output = ()>,
) -> Result<()> {
    let mut tasks = JoinSet::new();
    let skerry = connect()?
        .into_iter()
        .next()
        .context("Skerry has no address")?;

    let mut kinds = Kind::OWN.to_vec();
    if settings.inventory.is_some() {
        kinds.push(Kind::ClusterProfile);
    }
    let mut queues = BTreeMap::new();
    let mut writers = Vec::new();
    for kind in kinds {
        let resource = match kind {
            Kind::ClusterProfile => profiles::discover(&kube).await?,
            own => own.resource(),
        };
        let (queue, writer) = Queue::new(resource);
        queues.insert(kind, queue);
        writers.push((kind, writer));
    }
    let hub = Arc::new(Hub {
        profile_credentials: Mutex::default(),
        events: Recorder::new(kube.clone(), Reporter::from("skerry.dev/hub")),
        reconciles: metrics::counters(
            "skerry_hub_reconciles_total",
            "Looks at a resource.",
            &["kind", "standing"],
        ),
        settings,
        kube,
        skerry: Mutex::new(skerry),
        queues,
    });
    for (kind, writer) in writers {
        tasks.spawn(controller::run(hub.clone(), kind, writer));
    }
    if let Some(provider) = hub.settings.dns_provider {
        tasks.spawn(dns::run(hub.clone(), provider));
    }
    tasks.spawn(triggers::run(hub.clone(), connect, probes));
    tracing::info!(name = %hub.settings.name, "serving");
    tokio::select! {
        () = stop => {}
        ended = tasks.join_next() => bail!("a task ended: {ended:?}"),
    }
    tasks.shutdown().await;
    Ok(())
}
