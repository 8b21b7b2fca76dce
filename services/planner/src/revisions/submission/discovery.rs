//! Looks up, in the member clusters' API discovery, the custom kinds that an application uses
//! without including their CRDs.

use std::{collections::BTreeSet, time::Duration};

use skerry_model::{
    ObjectRef,
    spec::{kind_rule::KindRule, revision::RevisionObject},
    text,
};
use skerry_placement::fleet::Fleet;
use skerry_runtime::ServiceError;
use tokio::time::{Instant, sleep};

use crate::fleet_reader::FleetReader;

/// A CRD that was installed a moment ago takes about this long to be discovered.
const DISCOVERY_DELAY: Duration = Duration::from_secs(3);
/// How often the fleet is read during that time.
const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// How many kinds a warning names. It counts the rest.
const MAX_KINDS_NAMED: usize = 3;

/// Returns the fleet with its discovery, or an empty fleet if there are no `objects` to look up.
///
/// The scheduler does not revisit a decision without cause, so a cluster whose CRD is about to be
/// discovered would be left out for good. If a kind is not among the application's `stored_objects`
/// yet, this therefore waits briefly for every ready cluster to serve it.
pub(super) async fn wait_for_kinds(
    fleet_reader: &FleetReader,
    objects: &[ObjectRef],
    stored_objects: &[RevisionObject],
) -> Result<Fleet, ServiceError> {
    if objects.is_empty() {
        return Ok(Fleet::default());
    }
    let mut new_kinds: BTreeSet<_> = objects.iter().map(ObjectRef::api_kind).collect();
    for entry in stored_objects {
        new_kinds.remove(&entry.object.api_kind());
    }

    let deadline = Instant::now() + DISCOVERY_DELAY;
    loop {
        let fleet = fleet_reader.with_discovery().await?;
        let is_served_everywhere = fleet
            .snapshots
            .values()
            .filter(|snapshot| snapshot.cluster.health.ready)
            .all(|snapshot| {
                new_kinds
                    .iter()
                    .all(|kind| snapshot.inventory().serves(kind))
            });
        if is_served_everywhere || Instant::now() > deadline {
            return Ok(fleet);
        }
        sleep(POLL_INTERVAL).await;
    }
}

/// A warning, if some of these objects are of kinds that no cluster serves.
pub(super) fn unserved_kinds_warning(fleet: &Fleet, objects: &[ObjectRef]) -> Option<String> {
    let unserved: BTreeSet<String> = objects
        .iter()
        .filter(|object| fleet.workload_paths(object).is_none())
        .map(|object| KindRule::name_for(&object.key))
        .collect();
    if unserved.is_empty() {
        return None;
    }
    let kinds = text::list_up_to(unserved, MAX_KINDS_NAMED);
    Some(format!(
        "no cluster serves {kinds} yet; if it has replicas to divide, apply again once one does"
    ))
}
