//! A cluster's nodes, on which replicas can be laid without touching the inventory. A copy shares unchanged nodes.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use skerry_model::{
    ObjectKey,
    inventory::{Node, Pod},
    profile::Profile,
    workload::{Reservation, Workload},
};

use super::{Host, Subject, Trial};
use crate::{
    divide::webster::{self, Seat},
    fleet::{Inventory, Knowledge, Site},
    score::Memo,
};

#[derive(Clone)]
pub(crate) struct Floor {
    pub hosts: Vec<Host>,
    /// Promised pods that no quota has counted yet. Kept only where there is a quota.
    pub(super) unborn: BTreeMap<ObjectKey, (Arc<Pod>, u64)>,
    /// Workloads whose promised pods were crowded out by other promises. The gaps that are left may be what a better
    /// packing needs, so nothing is offered until the member's scheduler has done the packing.
    pub(super) crowded_out: BTreeSet<ObjectKey>,
    /// Some pod on it may have terms about other pods.
    pub opinionated: bool,
    /// Some promised pod did not fit, so room that is given up may be another's.
    pub overbooked: bool,
    /// The workloads that may have something to retract.
    promised: BTreeSet<ObjectKey>,
    /// Holds until the floor changes.
    pub memo: Memo,
}

impl Floor {
    /// Where room is not counted, one nameless node stands for the cluster, so that rules on labels still act.
    pub fn of(site: &Site) -> Self {
        let hosts: Vec<Host> = match site.knowledge {
            Knowledge::Uncounted => vec![Host::bare(Node::default())],
            Knowledge::Of(_) => site.inventory().hosts().cloned().collect(),
        };
        let (unborn, crowded_out, overbooked, promised, memo) = Default::default();
        Self {
            opinionated: hosts.iter().any(|host| host.opinionated > 0),
            hosts,
            unborn,
            overbooked,
            crowded_out,
            promised,
            memo,
        }
    }

    pub fn honour(&mut self, site: &Site, reservation: &Reservation) {
        let brought = Inventory::default();
        for workload in super::largest_first(reservation) {
            let subject = Subject::new(workload, reservation, &brought, Profile::built_in());
            self.keep(&Trial::new(site, &subject), workload.replicas.into());
        }
    }

    /// Lays replicas that have been promised already.
    pub fn keep(&mut self, trial: &Trial<'_>, count: u64) {
        let laid = self.settle(trial, count);
        self.overbooked |= laid < count;
        if laid < count && laid < trial.fit(self).1.elastic_room.min(trial.fit(&Self::of(trial.site)).1.room) {
            self.crowded_out.insert(trial.subject.workload.key.clone());
        }
    }

    /// Lays as many of the replicas that are missing from `count` as fit, and returns how many there then are.
    pub fn settle(&mut self, trial: &Trial<'_>, count: u64) -> u64 {
        let (workload, inventory) = (trial.subject.workload, trial.site.inventory());
        let running = inventory.pods_of(workload).filter(|pod| pod.is_running()).count() as u64;
        if running >= count {
            return count;
        }
        let is_new = self.promised.insert(workload.key.clone());
        (self.memo, self.opinionated) = (Memo::default(), trial.meets_opinions(self));
        // Asking the hosts reads every promise in the cluster.
        let promised = if is_new { 0 } else { self.hosts.iter().map(|host| host.promised_to(&workload.key)).sum() };
        let present = running + promised;
        let fit = trial.count(self, &[]);
        // A scheduler spreads pods, and so does this: in proportion to the slots.
        let seats = fit.slots.iter().map(|&high| Seat { weight: high as u32, low: 0, high });
        let laid = webster::divide(count.min(fit.elastic_room).saturating_sub(present), &Vec::from_iter(seats));
        for (host, count) in self.hosts.iter_mut().zip(&laid).filter(|(_, count)| **count > 0) {
            host.promise(&workload.key, &trial.pod, &trial.load, *count);
        }
        if trial.quotas().next().is_some() {
            let unborn = count.min(fit.elastic_room).saturating_sub(inventory.pods_of(workload).count() as u64);
            self.unborn.insert(workload.key.clone(), (trial.pod.clone(), unborn));
        }
        count.min(present + laid.iter().sum::<u64>())
    }

    pub fn has_promised(&self, workload: &ObjectKey) -> bool {
        self.promised.contains(workload)
    }

    pub fn retract(&mut self, workload: &ObjectKey) {
        self.memo = Memo::default();
        self.promised.remove(workload);
        let hosts = self.hosts.iter_mut().filter(|host| host.promised_to(workload) > 0);
        hosts.for_each(|host| host.retract(workload));
        self.unborn.remove(workload);
        self.crowded_out.remove(workload);
    }

    /// This floor with none of a workload's pods, and how many of them run on each node. It is only for counting on,
    /// since it does not know what else could be retracted.
    pub fn without(&self, site: &Site, workload: &Workload) -> (Cow<'_, Self>, Vec<u64>) {
        let (mut floor, mut own) = (Cow::Borrowed(self), vec![0; self.hosts.len()]);
        if self.has_promised(&workload.key) {
            let (hosts, unborn, crowded_out) = (self.hosts.clone(), self.unborn.clone(), self.crowded_out.clone());
            let (promised, memo) = Default::default();
            floor = Cow::Owned(Self { hosts, unborn, crowded_out, promised, memo, ..*self });
            floor.to_mut().retract(&workload.key);
        }
        for pod in site.inventory().pods_of(workload) {
            if let Ok(i) = floor.hosts.binary_search_by(|host| host.name().cmp(&pod.node)) {
                floor.to_mut().hosts[i].dismiss(pod);
                own[i] += u64::from(pod.is_running());
            }
        }
        (floor, own)
    }
}
