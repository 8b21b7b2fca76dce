//! For how long decisions wait for each cluster's inventory.
//!
//! Decisions are stable, so one that is made a moment before a cluster can be read would pass it over for good.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use skerry_model::ClusterName;
use tokio::time::Instant;

const FIRST_LISTING: Duration = Duration::from_secs(10);
pub(super) const RELISTING: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Listing {
    /// The cluster has joined or recovered, or has been asked for a new topic.
    First,
    /// A watch has broken.
    Again,
}

struct Wait {
    listing: Listing,
    until: Instant,
}

#[derive(Default)]
pub(super) struct ListingWaits {
    by_cluster: BTreeMap<ClusterName, Wait>,
    /// The clusters that the cluster-watchers are asked to list ahead of the others.
    pub urgent: BTreeSet<ClusterName>,
}

impl ListingWaits {
    pub fn expect_first_listing(&mut self, cluster: ClusterName, now: Instant) {
        self.by_cluster.insert(
            cluster,
            Wait {
                listing: Listing::First,
                until: now + FIRST_LISTING,
            },
        );
    }

    /// A watch that breaks again during the wait does not lengthen it.
    pub fn expect_relisting(&mut self, cluster: ClusterName, now: Instant) {
        self.by_cluster.entry(cluster).or_insert(Wait {
            listing: Listing::Again,
            until: now + RELISTING,
        });
    }

    /// Clusters take turns at their first listing, so the arrival of one means that the rest are still on their way.
    pub fn extend_for_unlisted(&mut self, is_listed: impl Fn(&ClusterName) -> bool, now: Instant) {
        for (cluster, wait) in &mut self.by_cluster {
            if !is_listed(cluster) {
                wait.until = now + FIRST_LISTING;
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
        let (cluster, start): (ClusterName, _) = ("x".parse().unwrap(), Instant::now());
        let mut waits = ListingWaits::default();
        waits.expect_relisting(cluster.clone(), start);
        waits.expect_relisting(cluster.clone(), start + RELISTING / 2);
        assert_eq!(
            waits.expected(&cluster, start + RELISTING / 2),
            Some(Listing::Again)
        );
        assert_eq!(waits.expected(&cluster, start + RELISTING), None);
    }

    #[test]
    fn first_listings_are_awaited_for_as_long_as_they_keep_coming() {
        let [listed, unlisted]: [ClusterName; 2] = ["a", "b"].map(|name| name.parse().unwrap());
        let start = Instant::now();
        let mut waits = ListingWaits::default();
        waits.expect_first_listing(listed.clone(), start);
        waits.expect_first_listing(unlisted.clone(), start);
        waits.extend_for_unlisted(|cluster| *cluster == listed, start + FIRST_LISTING / 2);
        assert_eq!(waits.expected(&listed, start + FIRST_LISTING), None);
        assert_eq!(
            waits.expected(&unlisted, start + FIRST_LISTING),
            Some(Listing::First)
        );
    }
}
