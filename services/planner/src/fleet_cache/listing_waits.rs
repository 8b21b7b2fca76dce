//! Tracks which clusters are about to list their inventory (the nodes, pods and other objects that
//! placement reads), and how long decisions wait for that.
//!
//! Replicas stay where they are placed, so a placement decision that is made a moment before a
//! cluster can be read would pass that cluster over for good.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use skerry_model::ClusterName;
use tokio::time::Instant;

const FIRST_LISTING_TIMEOUT: Duration = Duration::from_secs(10);
const RELISTING_TIMEOUT: Duration = Duration::from_secs(3);
/// Restarting the waits visits every cluster, and a large fleet's listings arrive by the thousand.
const MIN_EXTENSION_INTERVAL: Duration = Duration::from_millis(100);

/// Why a cluster is about to list its inventory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Listing {
    /// The cluster has joined or recovered, or has been asked for a new kind of inventory.
    First,
    /// A watch has broken.
    Again,
}

/// A listing that is expected, and the time at which decisions stop waiting for it.
struct Wait {
    listing: Listing,
    until: Instant,
}

/// The listings that are expected, by cluster.
#[derive(Default)]
pub(super) struct ListingWaits {
    by_cluster: BTreeMap<ClusterName, Wait>,
    last_extension: Option<Instant>,
    /// The clusters that the cluster-watchers are asked to list ahead of the others.
    pub urgent: BTreeSet<ClusterName>,
}

impl ListingWaits {
    pub fn expect_first_listing(&mut self, cluster: ClusterName, now: Instant) {
        self.by_cluster.insert(
            cluster,
            Wait {
                listing: Listing::First,
                until: now + FIRST_LISTING_TIMEOUT,
            },
        );
    }

    /// A watch that breaks again during the wait does not lengthen it.
    pub fn expect_relisting(&mut self, cluster: ClusterName, now: Instant) {
        self.by_cluster.entry(cluster).or_insert(Wait {
            listing: Listing::Again,
            until: now + RELISTING_TIMEOUT,
        });
    }

    /// Restarts the wait for each cluster that has never been listed. Clusters take turns at their
    /// first listing, so the arrival of one means that the rest are still on their way.
    pub fn extend_for_unlisted(&mut self, is_listed: impl Fn(&ClusterName) -> bool, now: Instant) {
        if let Some(last) = self.last_extension
            && now < last + MIN_EXTENSION_INTERVAL
        {
            return;
        }
        self.last_extension = Some(now);
        for (cluster, wait) in &mut self.by_cluster {
            if !is_listed(cluster) {
                wait.until = now + FIRST_LISTING_TIMEOUT;
            }
        }
    }

    pub fn expected(&self, cluster: &ClusterName, now: Instant) -> Option<Listing> {
        self.by_cluster
            .get(cluster)
            .filter(|wait| wait.until > now)
            .map(|wait| wait.listing)
    }

    pub fn forget_expired(&mut self, now: Instant) {
        self.by_cluster.retain(|_, wait| wait.until > now);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_watch_that_keeps_breaking_does_not_lengthen_the_wait() {
        let cluster: ClusterName = "x".parse().unwrap();
        let start = Instant::now();
        let mut waits = ListingWaits::default();
        waits.expect_relisting(cluster.clone(), start);
        waits.expect_relisting(cluster.clone(), start + RELISTING_TIMEOUT / 2);
        assert_eq!(
            waits.expected(&cluster, start + RELISTING_TIMEOUT / 2),
            Some(Listing::Again)
        );
        assert_eq!(waits.expected(&cluster, start + RELISTING_TIMEOUT), None);
    }

    #[test]
    fn first_listings_are_awaited_for_as_long_as_they_keep_coming() {
        let listed: ClusterName = "a".parse().unwrap();
        let unlisted: ClusterName = "b".parse().unwrap();
        let start = Instant::now();
        let mut waits = ListingWaits::default();
        waits.expect_first_listing(listed.clone(), start);
        waits.expect_first_listing(unlisted.clone(), start);
        waits.extend_for_unlisted(
            |cluster| *cluster == listed,
            start + FIRST_LISTING_TIMEOUT / 2,
        );
        assert_eq!(waits.expected(&listed, start + FIRST_LISTING_TIMEOUT), None);
        assert_eq!(
            waits.expected(&unlisted, start + FIRST_LISTING_TIMEOUT),
            Some(Listing::First)
        );
    }
}
