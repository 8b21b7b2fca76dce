//! Decides which clusters hold a budget's allowance.
//!
//! Safety rests on one rule: a share rises only into room that the others are *confirmed* not to hold. So the shares
//! in force never add up to more than the allowance, however late a write or a report is, and whoever crashes.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use skerry_model::{
    ClusterName,
    budget::{BudgetAllocation, BudgetGrant},
};

/// Outlasts the 5 s between the tries of `kubectl drain`, twice.
pub(super) const TURN: SignedDuration = SignedDuration::from_secs(12);
/// A node autoscaler looks at the budget before it cordons, so it cannot ask for a turn.
pub(super) const ROTATION: SignedDuration = SignedDuration::from_mins(10);

/// One cluster's pods under a budget.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct ClusterBudget {
    pub pods: u64,
    /// Those of them that stand in for replicas elsewhere that are not ready yet.
    pub surplus: u64,
    /// `None` if it cannot be seen.
    pub unhealthy: Option<u64>,
    /// Its present share is in force, and `unhealthy` was counted under it.
    pub confirmed: bool,
    /// Those on cordoned nodes.
    pub draining: u64,
    /// How many pods it has just gained above a `minAvailable`. Until that is raised, any of them may be evicted.
    pub loosened: u64,
    pub paused: bool,
}

pub(super) struct BudgetState {
    pub allowance: u64,
    pub unplaced: u64,
    pub clusters: BTreeMap<ClusterName, ClusterBudget>,
    pub rotate: bool,
    pub now: Timestamp,
}

struct Bucket<'a> {
    name: &'a ClusterName,
    account: ClusterBudget,
    loan: BudgetGrant,
    down: u64,
    /// Those of them that no move stands in for, and that may be down because they were evicted.
    missing: u64,
    /// Its share cannot be changed at present.
    fixed: bool,
    /// The share that it should have.
    due: u64,
}

impl Bucket<'_> {
    fn is_draining(&self) -> bool {
        !self.fixed && self.account.draining > 0
    }

    /// It may evict a healthy pod.
    fn has_spare(&self) -> bool {
        !self.fixed && self.due > self.down
    }
}

pub(super) fn lend(books: &BudgetState, before: &BudgetAllocation) -> BudgetAllocation {
    let rotates = before.rotate_time.is_some_and(|time| time <= books.now);
    let surplus = books.clusters.values().map(|account| account.surplus).sum();
    let mut seats = Vec::from_iter(books.clusters.iter().map(|(name, account)| {
        books.seat(
            name,
            *account,
            before.grants.get(name).copied().unwrap_or_default(),
            surplus,
            rotates,
        )
    }));
    seats.sort_by_key(|seat| {
        (
            !seat.is_draining(),
            seat.loan.queued,
            seat.loan.rested,
            seat.name,
        )
    });

    books.cover_unhealthy(&mut seats);
    books.deal(&mut seats, |seat| {
        if seat.is_draining() {
            seat.down + seat.account.draining
        } else {
            0
        }
    });
    let is_waiting = seats
        .iter()
        .any(|seat| seat.is_draining() && !seat.has_spare());
    let has_remainder = books.deal(&mut seats, |seat| seat.account.pods);
    let is_scarce = has_remainder
        && seats
            .iter()
            .any(|it| !it.fixed && !it.has_spare() && it.account.pods > it.down);
    books.move_shares(&mut seats);

    // A turn starts once the member allows the eviction, however long that took.
    for seat in seats
        .iter_mut()
        .filter(|seat| is_waiting && seat.is_draining() && seat.has_spare())
    {
        if seat.account.confirmed
            && before
                .grants
                .get(seat.name)
                .is_some_and(|loan| loan.share > seat.down)
        {
            seat.loan.turn_end.get_or_insert(books.after(TURN));
        }
    }
    let rotate_time = before
        .rotate_time
        .filter(|_| !rotates)
        .unwrap_or(books.after(ROTATION));
    BudgetAllocation {
        allowance: books.allowance,
        grants: seats
            .into_iter()
            .map(|seat| (seat.name.clone(), seat.loan))
            .collect(),
        rotate_time: Some(rotate_time).filter(|_| books.rotate && is_scarce),
    }
}

impl BudgetState {
    fn after(&self, time: SignedDuration) -> Timestamp {
        self.now.saturating_add(time).unwrap_or(self.now)
    }

    fn seat<'a>(
        &self,
        name: &'a ClusterName,
        account: ClusterBudget,
        mut loan: BudgetGrant,
        surplus: u64,
        rotates: bool,
    ) -> Bucket<'a> {
        let (down, fixed) = (
            account.unhealthy.unwrap_or(account.pods),
            account.unhealthy.is_none() || account.paused,
        );
        let missing = down.saturating_sub(surplus);
        if account.confirmed {
            // What was evicted before the share fell stays on this cluster's account until it is back.
            loan.held = loan.share.max(loan.held.min(missing));
        }
        loan.held += account.loosened;
        let turn_is_over = loan
            .turn_end
            .take_if(|end| *end <= self.now || account.draining == 0)
            .is_some();
        loan.queued = (account.draining > 0)
            .then(|| loan.queued.filter(|_| !turn_is_over).unwrap_or(self.now));
        if rotates && loan.share > down {
            loan.rested = Some(self.now);
        }
        Bucket {
            name,
            account,
            loan,
            down,
            missing,
            fixed,
            due: if fixed { loan.held } else { 0 },
        }
    }

    /// What is left of the allowance if each cluster has `share`. Pods that are down beyond a share count too, unless
    /// a move keeps others in their place.
    fn left(&self, seats: &[Bucket<'_>], share: fn(&Bucket<'_>) -> u64) -> u64 {
        let beyond = seats
            .iter()
            .map(|seat| seat.down.saturating_sub(share(seat)))
            .sum::<u64>()
            + self.unplaced;
        let uncovered = beyond.saturating_sub(seats.iter().map(|seat| seat.account.surplus).sum());
        self.allowance
            .saturating_sub(seats.iter().map(share).sum::<u64>() + uncovered)
    }

    /// A member evicts an unready pod only while its share covers all that are unready, so these come first.
    fn cover_unhealthy(&self, seats: &mut [Bucket<'_>]) {
        let mut free = self
            .allowance
            .saturating_sub(seats.iter().map(|seat| seat.due).sum());
        for seat in seats.iter_mut().filter(|seat| !seat.fixed) {
            seat.due = seat.missing.min(seat.loan.held).min(free);
            free -= seat.due;
        }
        // The pods that a move is starting must not use up what others could drain with.
        for seat in seats
            .iter_mut()
            .filter(|seat| seat.is_draining() || !seat.fixed && seat.missing == seat.down)
        {
            if let Some(left) = free.checked_sub(seat.down - seat.due) {
                (seat.due, free) = (seat.down, left);
            }
        }
    }

    /// Deals what is left evenly, in order, up to each cluster's `most`. Says whether there was any to deal.
    fn deal(&self, seats: &mut [Bucket<'_>], most: fn(&Bucket<'_>) -> u64) -> bool {
        let (before, room) = (self.left(seats, |seat| seat.due), |seat: &Bucket<'_>| {
            if seat.fixed || seat.due < seat.down {
                0
            } else {
                most(seat).min(seat.account.pods).saturating_sub(seat.due)
            }
        });
        let mut left = before;
        loop {
            let takers = seats.iter().filter(|seat| room(seat) > 0).count() as u64;
            if left == 0 || takers == 0 {
                return left < before;
            }
            let each = (left / takers).max(1);
            for seat in &mut *seats {
                let more = each.min(room(seat)).min(left);
                (seat.due, left) = (seat.due + more, left - more);
            }
        }
    }

    /// Shares fall at once. They rise only as far as is safe now.
    fn move_shares(&self, seats: &mut [Bucket<'_>]) {
        let mut unheld = self
            .allowance
            .saturating_sub(seats.iter().map(|seat| seat.loan.held).sum());
        let mut unspent = self.left(seats, |seat| seat.loan.held);
        for Bucket {
            loan, down, due, ..
        } in seats.iter_mut().filter(|seat| !seat.fixed)
        {
            let spent = loan.held.max(*down);
            loan.share = (*due).min(loan.held + unheld).min(spent + unspent);
            unheld -= loan.share.saturating_sub(loan.held);
            unspent -= loan.share.saturating_sub(spent);
            loan.held = loan.held.max(loan.share);
        }
    }
}
