//! Divides a disruption budget's allowance, the number of pods that may be down in the whole fleet,
//! into a share for each cluster.
//!
//! Safety rests on one rule: a share rises only into the part of the allowance that the other
//! clusters are *confirmed* not to hold. So the shares in force never add up to more than the
//! allowance, however late a write or a report is, and whichever service crashes.
//!
//! A cluster's *share* is how many of its pods may be down. The member cluster enforces the share
//! with its own PodDisruptionBudget. The stored *grant* has the share, and also `held`, the most
//! that the cluster may still be using, which stays above a lowered share until the member confirms
//! the change. Draining clusters that compete for the allowance queue, and take *turns*.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use skerry_model::{
    ClusterName,
    plan::budget::{BudgetAllocation, BudgetGrant},
};

/// How long a draining cluster keeps its share while another one waits. `kubectl drain` retries an
/// eviction every 5 s, so this covers two retries.
pub(super) const TURN_LENGTH: SignedDuration = SignedDuration::from_secs(12);

/// How often the shares that no drain needs move on to other clusters. A node autoscaler checks the
/// budget before it cordons a node, so it cannot ask for a turn the way that a drain does.
pub(super) const ROTATION_INTERVAL: SignedDuration = SignedDuration::from_mins(10);

/// The counts of the pods that a budget covers in one cluster.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct ClusterBudget {
    /// The pods that are assigned to the cluster.
    pub pods: u64,
    /// How many of those stand in for replicas in other clusters that are not ready yet.
    pub surplus: u64,
    /// The pods that are not healthy, or `None` if the cluster cannot be observed.
    pub unhealthy: Option<u64>,
    /// The member enforces its present share, and counted `unhealthy` under that share.
    pub confirmed: bool,
    /// The pods that are on cordoned nodes.
    pub draining: u64,
    /// The pods that the cluster has just gained above its `minAvailable`. Until that field is
    /// raised, the member allows that many more evictions.
    pub unprotected: u64,
    /// Nothing is written to the cluster.
    pub paused: bool,
}

/// What is known about one budget in the whole fleet.
pub(super) struct BudgetState {
    /// How many pods may be down in all clusters together.
    pub allowance: u64,
    /// The pods that are wanted and assigned to no cluster. They count as down.
    pub unplaced: u64,
    pub clusters: BTreeMap<ClusterName, ClusterBudget>,
    /// The policy lets the shares that no drain needs rotate among the clusters.
    pub rotate: bool,
    pub now: Timestamp,
}

/// One cluster, while its share is being worked out.
struct Borrower<'a> {
    name: &'a ClusterName,
    counts: ClusterBudget,
    /// The cluster's stored grant, which is updated in place.
    grant: BudgetGrant,
    /// The pods that are down. All pods of a cluster that cannot be observed count as down.
    down: u64,
    /// How many of those have no surplus replica standing in for them, so that they may be down
    /// because they were evicted.
    maybe_evicted: u64,
    /// The share cannot be changed now, because the cluster is paused or cannot be observed.
    is_fixed: bool,
    /// The share that the cluster should have. Its grant rises to this only as fast as is safe.
    desired_share: u64,
}

impl Borrower<'_> {
    fn is_draining(&self) -> bool {
        !self.is_fixed && self.counts.draining > 0
    }

    /// Says whether the desired share lets the cluster evict a healthy pod.
    fn may_evict(&self) -> bool {
        !self.is_fixed && self.desired_share > self.down
    }

    /// Returns how much more the cluster can use, if its share is to be at most `limit`. A cluster
    /// whose share does not even cover its pods that are down gets no more.
    fn demand_up_to(&self, limit: u64) -> u64 {
        if self.is_fixed || self.desired_share < self.down {
            return 0;
        }
        limit
            .min(self.counts.pods)
            .saturating_sub(self.desired_share)
    }
}

/// Works out every cluster's next grant from the present counts in `state` and the grants in
/// `previous`.
pub(super) fn lend(state: &BudgetState, previous: &BudgetAllocation) -> BudgetAllocation {
    let is_rotation_due = previous.rotate_time.is_some_and(|time| time <= state.now);
    let mut borrowers = state.borrowers_by_priority(previous, is_rotation_due);

    // The allowance goes first to pods that are down, then to drains, and then to any cluster.
    state.cover_unhealthy_pods(&mut borrowers);
    state.distribute(&mut borrowers, |borrower| {
        if borrower.is_draining() {
            borrower.down + borrower.counts.draining
        } else {
            0
        }
    });
    let is_a_drain_waiting = borrowers
        .iter()
        .any(|borrower| borrower.is_draining() && !borrower.may_evict());
    let idle_shares = state.distribute(&mut borrowers, |borrower| borrower.counts.pods);
    let is_a_cluster_left_out = borrowers.iter().any(|borrower| {
        !borrower.is_fixed && !borrower.may_evict() && borrower.counts.pods > borrower.down
    });

    state.move_toward_desired_shares(&mut borrowers);
    if is_a_drain_waiting {
        state.start_turns(&mut borrowers, previous);
    }

    let needs_rotation = state.rotate && idle_shares > 0 && is_a_cluster_left_out;
    let rotate_time = match previous.rotate_time {
        _ if !needs_rotation => None,
        Some(time) if !is_rotation_due => Some(time),
        _ => Some(state.time_after(ROTATION_INTERVAL)),
    };
    BudgetAllocation {
        allowance: state.allowance,
        grants: borrowers
            .into_iter()
            .map(|borrower| (borrower.name.clone(), borrower.grant))
            .collect(),
        rotate_time,
    }
}

impl BudgetState {
    /// Lists the clusters in the order in which they are served: the draining ones by how long they
    /// have queued, and then the others by how long ago they gave up an idle share.
    fn borrowers_by_priority(
        &self,
        previous: &BudgetAllocation,
        is_rotation_due: bool,
    ) -> Vec<Borrower<'_>> {
        let fleet_surplus: u64 = self.clusters.values().map(|counts| counts.surplus).sum();
        let mut borrowers = Vec::with_capacity(self.clusters.len());
        for (name, &counts) in &self.clusters {
            let down = counts.unhealthy.unwrap_or(counts.pods);
            let maybe_evicted = down.saturating_sub(fleet_surplus);
            let is_fixed = counts.unhealthy.is_none() || counts.paused;

            let mut grant = previous.grants.get(name).copied().unwrap_or_default();
            if counts.confirmed {
                // A pod that was evicted before the share fell counts against this cluster until
                // it is healthy again.
                grant.held = grant.share.max(grant.held.min(maybe_evicted));
            }
            grant.held += counts.unprotected;
            self.update_place_in_queue(&mut grant, &counts);
            if is_rotation_due && grant.share > down {
                grant.last_rotation_time = Some(self.now);
            }

            let desired_share = if is_fixed { grant.held } else { 0 };
            borrowers.push(Borrower {
                name,
                counts,
                grant,
                down,
                maybe_evicted,
                is_fixed,
                desired_share,
            });
        }
        borrowers.sort_by_key(|borrower| {
            (
                !borrower.is_draining(),
                borrower.grant.queue_time,
                borrower.grant.last_rotation_time,
                borrower.name,
            )
        });
        borrowers
    }

    /// Keeps a cluster in the queue while it drains, and sends it to the back when its turn ends.
    fn update_place_in_queue(&self, grant: &mut BudgetGrant, counts: &ClusterBudget) {
        if counts.draining == 0 {
            grant.turn_end = None;
            grant.queue_time = None;
        } else if grant.turn_end.is_some_and(|end| end <= self.now) {
            grant.turn_end = None;
            grant.queue_time = Some(self.now);
        } else if grant.queue_time.is_none() {
            grant.queue_time = Some(self.now);
        }
    }

    /// Gives clusters a share for their pods that are down. These come first, because a member
    /// evicts an unready pod only while its share covers all of its unready pods.
    fn cover_unhealthy_pods(&self, borrowers: &mut [Borrower<'_>]) {
        let fixed_shares = borrowers
            .iter()
            .map(|borrower| borrower.desired_share)
            .sum();
        let mut free = self.allowance.saturating_sub(fixed_shares);
        for borrower in borrowers.iter_mut().filter(|borrower| !borrower.is_fixed) {
            borrower.desired_share = borrower.maybe_evicted.min(borrower.grant.held).min(free);
            free -= borrower.desired_share;
        }
        for borrower in borrowers {
            // Pods that are down only because a move is still starting them must not use up
            // allowance that other clusters need for a drain. So such pods are covered only in a
            // cluster that is itself draining.
            let has_no_starting_pods =
                !borrower.is_fixed && borrower.maybe_evicted == borrower.down;
            if !borrower.is_draining() && !has_no_starting_pods {
                continue;
            }
            let uncovered = borrower.down - borrower.desired_share;
            if uncovered <= free {
                borrower.desired_share = borrower.down;
                free -= uncovered;
            }
        }
    }

    /// Distributes what remains of the allowance evenly and in order, up to each cluster's `limit`.
    /// Returns how much it distributed.
    fn distribute(&self, borrowers: &mut [Borrower<'_>], limit: fn(&Borrower<'_>) -> u64) -> u64 {
        let demand = |borrower: &Borrower<'_>| borrower.demand_up_to(limit(borrower));
        let available = self.remaining_allowance(borrowers, |borrower| borrower.desired_share);
        let mut remaining = available;
        loop {
            let takers = borrowers
                .iter()
                .filter(|borrower| demand(borrower) > 0)
                .count() as u64;
            if remaining == 0 || takers == 0 {
                return available - remaining;
            }
            let even_part = (remaining / takers).max(1);
            for borrower in &mut *borrowers {
                let more = even_part.min(demand(borrower)).min(remaining);
                borrower.desired_share += more;
                remaining -= more;
            }
        }
    }

    /// Sets each grant's share. A share falls at once. It rises only by what no other cluster may
    /// still hold, and only by what the pods that are down have left of the allowance.
    fn move_toward_desired_shares(&self, borrowers: &mut [Borrower<'_>]) {
        let total_held = borrowers.iter().map(|borrower| borrower.grant.held).sum();
        let mut unheld = self.allowance.saturating_sub(total_held);
        let mut unspent = self.remaining_allowance(borrowers, |borrower| borrower.grant.held);
        for borrower in borrowers.iter_mut().filter(|borrower| !borrower.is_fixed) {
            let grant = &mut borrower.grant;
            let spent = grant.held.max(borrower.down);
            grant.share = borrower
                .desired_share
                .min(grant.held + unheld)
                .min(spent + unspent);
            unheld -= grant.share.saturating_sub(grant.held);
            unspent -= grant.share.saturating_sub(spent);
            grant.held = grant.held.max(grant.share);
        }
    }

    /// Starts the turn of each draining cluster whose member is confirmed to allow an eviction. The
    /// time that the share took to reach the member does not count against the turn.
    fn start_turns(&self, borrowers: &mut [Borrower<'_>], previous: &BudgetAllocation) {
        for borrower in borrowers {
            if !borrower.is_draining() || !borrower.may_evict() || !borrower.counts.confirmed {
                continue;
            }
            let in_force = previous.grants.get(borrower.name);
            if in_force.is_some_and(|grant| grant.share > borrower.down) {
                borrower
                    .grant
                    .turn_end
                    .get_or_insert(self.time_after(TURN_LENGTH));
            }
        }
    }

    /// Returns what remains of the allowance if each cluster has `share`. Pods that are down beyond
    /// a share use up allowance too, unless surplus replicas stand in for them.
    fn remaining_allowance(
        &self,
        borrowers: &[Borrower<'_>],
        share: fn(&Borrower<'_>) -> u64,
    ) -> u64 {
        let mut total_shares = 0;
        let mut down_beyond_shares = self.unplaced;
        let mut surplus = 0;
        for borrower in borrowers {
            total_shares += share(borrower);
            down_beyond_shares += borrower.down.saturating_sub(share(borrower));
            surplus += borrower.counts.surplus;
        }
        self.allowance
            .saturating_sub(total_shares + down_beyond_shares.saturating_sub(surplus))
    }

    fn time_after(&self, duration: SignedDuration) -> Timestamp {
        self.now.saturating_add(duration).unwrap_or(self.now)
    }
}
