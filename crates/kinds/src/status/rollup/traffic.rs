//! Works out the weight of each cluster on each of an application's routes.
//!
//! A route is an object through which traffic enters a cluster. A cluster's weight is the number of
//! its replicas behind the route that *serve*: those that are ready, and are not about to be
//! removed. What cannot be seen is carried over from the previous status.

use std::collections::BTreeSet;

use jiff::Timestamp;
use skerry_model::{
    ClusterName, ObjectKey,
    observed::{
        status::{Progress, Status},
        traffic::{ClusterWeight, RouteTraffic, Traffic},
    },
    plan::{placement::DesiredState, route::Route},
};

use super::member::Member;

const NO_BACKEND: &str = "a Service of the route has no ready replica there";

/// Sets the traffic in `status`, and what the planner needs to know of it in each cluster's
/// progress. `members` are the status's clusters, in order.
pub(super) fn add_to_status(
    status: &mut Status,
    desired: &DesiredState,
    members: &[(&ClusterName, Member<'_>)],
    previous: Option<&Status>,
    now: Timestamp,
) {
    let no_traffic = Traffic::default();
    let before = match previous {
        Some(previous) if previous.uid == desired.uid => &previous.traffic,
        _ => &no_traffic,
    };
    let mut routes = Vec::with_capacity(desired.routes.len());
    for (key, route) in &desired.routes {
        routes.push(weigh_route(
            key,
            route,
            desired,
            members,
            status,
            before.route(key),
        ));
    }
    for route in &routes {
        note_missing_addresses(route, members, status);
    }
    keep_acknowledgements(status, desired, previous);

    let mut version = before.version;
    if routes != before.routes {
        version = now.as_millisecond().max(version + 1);
    }
    status.traffic = Traffic { version, routes };
}

fn weigh_route(
    key: &ObjectKey,
    route: &Route,
    desired: &DesiredState,
    members: &[(&ClusterName, Member<'_>)],
    status: &Status,
    before: Option<&RouteTraffic>,
) -> RouteTraffic {
    let mut clusters = Vec::with_capacity(members.len());
    let mut gateway_ports = BTreeSet::new();
    let mut is_all_seen = true;
    let mut incomplete = BTreeSet::new();
    for (name, member) in members {
        let before = before.and_then(|before| before.cluster(name));
        if member.assignment.revision.is_none() {
            // A removal that is paused leaves everything running.
            if member.assignment.sync_options.paused {
                clusters.extend(before.cloned());
            }
            continue;
        }
        let addresses = if let Some(exposure) = member.exposure(key) {
            gateway_ports.extend(exposure.ports);
            exposure.addresses.into_iter().collect()
        } else {
            is_all_seen = false;
            before.map_or(Vec::new(), |before| before.addresses.clone())
        };
        let progress = &status.clusters[*name].progress;
        let mut serving = 0;
        if !addresses.is_empty() {
            let served_before = before.map_or(0, |before| before.serving);
            serving = member.serving_replicas(route, progress, served_before);
        }
        if member.lacks_a_backend(route, progress) {
            incomplete.insert(*name);
        }
        clusters.push(ClusterWeight {
            cluster: (*name).clone(),
            // `update_weights` reads the former weight, and then replaces it.
            weight: before.map_or(0, |before| before.weight),
            serving,
            diverted: member.is_diverted(),
            lost: desired.lost.contains(*name) && member.is_unreachable(),
            awaits_successor: false,
            note: note(member, progress, !addresses.is_empty(), serving).into(),
            addresses,
        });
    }

    avoid_incomplete_clusters(&mut clusters, &incomplete);

    let mut ports = route.ports.clone();
    if ports.is_empty() {
        if !is_all_seen && let Some(before) = before {
            gateway_ports.extend(&before.ports);
        }
        ports.extend(gateway_ports);
    }
    let mut traffic = RouteTraffic {
        key: key.clone(),
        ports,
        authority: route.authority.clone(),
        dns: route.dns.clone(),
        clusters,
    };
    if let Some(before) = before {
        keep_last_serving(&mut traffic, route, members, before);
    }
    traffic.update_weights();
    traffic
}

/// Takes the traffic off the clusters in which one of a route's Services is down, but only if the
/// others have at least half of its replicas. So a Service that has just been added to an Ingress,
/// and is ready in few clusters or none, does not take the rest of the Ingress down.
fn avoid_incomplete_clusters(clusters: &mut [ClusterWeight], incomplete: &BTreeSet<&ClusterName>) {
    let mut in_complete_clusters: u64 = 0;
    let mut in_all: u64 = 0;
    for entry in clusters
        .iter()
        .filter(|entry| !entry.diverted && !entry.lost)
    {
        in_all += u64::from(entry.serving);
        if !incomplete.contains(&entry.cluster) {
            in_complete_clusters += u64::from(entry.serving);
        }
    }
    if in_complete_clusters == 0 || 2 * in_complete_clusters < in_all {
        return;
    }
    for entry in clusters {
        if incomplete.contains(&entry.cluster) && entry.serving > 0 {
            entry.serving = 0;
            entry.note = NO_BACKEND.into();
        }
    }
}

/// The planner withdraws traffic on reports that may be a moment old. If that would leave a route
/// with no cluster before its next one serves, those that served until now go on doing so. That
/// includes a lost cluster, which is still the last choice for a weight.
fn keep_last_serving(
    traffic: &mut RouteTraffic,
    route: &Route,
    members: &[(&ClusterName, Member<'_>)],
    before: &RouteTraffic,
) {
    let is_served = traffic
        .clusters
        .iter()
        .any(|entry| entry.serving > 0 && !entry.lost);
    if is_served
        || !members
            .iter()
            .any(|(_, member)| member.is_to_serve(&traffic.key, route))
    {
        return;
    }
    for entry in &mut traffic.clusters {
        if let Some((_, member)) = members.iter().find(|(name, _)| **name == entry.cluster)
            && let Some(before) = before.cluster(&entry.cluster)
            && member.assignment.withdrawal.is_some()
            && !entry.addresses.is_empty()
        {
            entry.serving = before.serving.min(member.running_replicas(route));
            if entry.serving > 0 {
                entry.awaits_successor = true;
                entry.note = "it keeps its traffic until another cluster can take it".into();
            }
        }
    }
}

fn note(member: &Member<'_>, progress: &Progress, has_address: bool, serving: u32) -> &'static str {
    if member.assignment.withdrawal.is_some() {
        "replicas are about to be removed"
    } else if !progress.seen {
        "it cannot be seen, so this is as it last was"
    } else if !has_address {
        "the route has no address there"
    } else if serving == 0 {
        NO_BACKEND
    } else {
        ""
    }
}

/// A route that has no address in any cluster carries no traffic, so it holds up no move.
fn note_missing_addresses(
    route: &RouteTraffic,
    members: &[(&ClusterName, Member<'_>)],
    status: &mut Status,
) {
    let has_address = |entry: &ClusterWeight| !entry.addresses.is_empty();
    if !route.clusters.iter().any(has_address) {
        return;
    }
    for (name, member) in members {
        if route.cluster(name).is_some_and(|entry| !has_address(entry))
            && member.expects_address(&route.key)
            && let Some(cluster) = status.clusters.get_mut(*name)
        {
            cluster.progress.lacks_address = true;
        }
    }
}

/// An acknowledgement stands for as long as its withdrawal does.
fn keep_acknowledgements(status: &mut Status, desired: &DesiredState, previous: Option<&Status>) {
    for (name, cluster) in &mut status.clusters {
        if let Some(withdrawal) = &desired.assignments.clusters[name].withdrawal
            && let Some(before) = previous.and_then(|previous| previous.clusters.get(name))
            && before.progress.acknowledged_withdrawal == Some(withdrawal.stamp)
        {
            cluster.progress.acknowledged_withdrawal = Some(withdrawal.stamp);
        }
    }
}
