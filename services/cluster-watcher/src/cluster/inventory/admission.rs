//! Finds out whether a member cluster runs the ExtendedResourceToleration admission plugin, which
//! decides whether pods that ask for a GPU or the like tolerate the taints of such nodes.
//!
//! No API lists the admission plugins, so this is tested with a dry run of a pod.

use std::time::Duration;

use async_stream::stream;
use futures::StreamExt;
use skerry_member::{Error, WatchEvent};
use skerry_model::{
    inventory::{AdmissionPlugin, EXTENDED_RESOURCE_TOLERATION, InventoryObject},
    text,
};
use skerry_runtime::{Backoff, Now};
use tokio::time::sleep;

use super::item::InventoryItem;
use crate::cluster::retry_watch::{WatchStream, WatchedCluster};

/// Admission plugins change only when an API server restarts, so the dry run is rare.
const PROBE_INTERVAL: Duration = Duration::from_secs(300);

/// Repeats the dry run, and reports each result as a complete listing. It lists after a failure
/// too, with the last answer or as unknown, so that the planner does not wait for the plugin.
pub(super) fn probe_plugins(cluster: WatchedCluster) -> WatchStream<InventoryItem> {
    let listings = stream! {
        let mut is_enabled = None;
        let mut backoff = Backoff::default();
        loop {
            let mut pause = PROBE_INTERVAL;
            match cluster.member.tolerates_extended_resources().await {
                Ok(answer) => {
                    is_enabled = Some(answer);
                    backoff = Backoff::default();
                }
                Err(error) => {
                    tracing::warn!(
                        cluster = %cluster.name,
                        error = text::sanitize(&error.to_string()),
                        "the dry run of a pod failed"
                    );
                    // A refusal will not go away by itself, so an earlier answer is forgotten. Any
                    // other failure is temporary, and is retried soon.
                    if matches!(error, Error::Forbidden(_) | Error::Rejected(_)) {
                        is_enabled = None;
                    } else {
                        pause = backoff.next_delay(PROBE_INTERVAL, &cluster.name, Now::read());
                    }
                }
            }
            let plugin = AdmissionPlugin::new(EXTENDED_RESOURCE_TOLERATION, is_enabled);
            let object = InventoryObject::AdmissionPlugin(plugin.into());
            yield WatchEvent::Listed(vec![object.into()]);
            yield WatchEvent::Current;
            sleep(pause).await;
        }
    };
    listings.boxed()
}
