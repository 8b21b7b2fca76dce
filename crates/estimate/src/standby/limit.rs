//! Says how many replicas one application may have in a cluster without taking the room that is
//! kept there for failover.
//!
//! A *scenario* lists the new pods that other applications would have after some failure. In each,
//! every *protected* workload, which is one whose application keeps room for failover, must have a
//! *slot*, or room on a node, for each new pod. Where slots are short already, the application may
//! add only pods that do not make that worse.
//!
//! Throughout, `counts` has the number of replicas of each of the application's workloads.

use std::cell::OnceCell;

use skerry_model::{
    AppId,
    plan::{
        sharing::{Access, Failure, Purpose},
        workload::Workload,
    },
};

use super::{
    slots::{Arrival, Slots},
    table::{Scenario, StandbyTable, is_protected, standby_replicas},
};
use crate::{
    assume::with_reserved_context, cluster_state::ClusterState, fit::FitContext,
    node_snapshot::NodeSnapshot, requests::PodRequests,
};

/// The limit for one application in one cluster.
pub(crate) struct StandbyLimit<'a> {
    state: &'a ClusterState,
    table: &'a StandbyTable,
    application: &'a AppId,
    access: &'a Access,
    own: Vec<OwnWorkload<'a>>,
    /// The counts that need no check. Each is the most of what the workload was last given, what it
    /// has reserved and, in a failover, its standby replicas.
    granted: Vec<u64>,
    /// Every failure at once.
    worst_scenario: Scenario,
    /// Each failure by itself. These are listed only if there is no room for all at once.
    scenarios: OnceCell<Vec<Scenario>>,
}

/// One of the application's workloads.
struct OwnWorkload<'a> {
    context: FitContext<'a>,
    slots: Slots,
    /// How many of its replicas need no new pod.
    running: u64,
}

impl<'a> StandbyLimit<'a> {
    /// `previous` has the counts that the application was last given. Returns `None` if nothing
    /// could limit it.
    pub fn new(
        state: &'a ClusterState,
        application: &'a AppId,
        access: &'a Access,
        contexts: impl Iterator<Item = FitContext<'a>>,
        previous: &[u64],
    ) -> Option<Self> {
        if access.borrows_standby || previous.is_empty() {
            return None;
        }
        if !access.is_protected() && !others_are_protected(state, application) {
            return None;
        }
        let table = state.standby_table();
        let mut own = Vec::new();
        let mut granted = Vec::new();
        for (context, &previous) in contexts.zip(previous) {
            let workload = context.workload();
            let reserved = state.reserved(application, &workload.key);
            let mut running = table.nodes.count_running_pods(state.inventory(), workload);
            if !state.needs_room(application, workload) {
                running = running.max(previous);
            }
            let promised = reserved.map_or(0, |reserved| promised_replicas(reserved, access));
            granted.push(previous.max(promised));
            own.push(OwnWorkload {
                slots: Slots::new(&context, &table.nodes),
                context,
                running,
            });
        }
        Some(Self {
            state,
            table,
            application,
            access,
            own,
            granted,
            worst_scenario: table.worst_scenario(application),
            scenarios: OnceCell::new(),
        })
    }

    /// The most replicas, up to `wanted`, that one workload may have. The others have their `counts`,
    /// and may still take what they are granted.
    pub fn most_replicas(&self, counts: &[u64], workload: usize, wanted: u64) -> u64 {
        let mut trial = self.granted.clone();
        for (tried, &count) in trial.iter_mut().zip(counts) {
            *tried = count.max(*tried);
        }
        let mut low = trial[workload].min(wanted);
        let mut high = wanted;
        trial[workload] = wanted;
        while low < high {
            if self.allows(&trial) {
                low = trial[workload];
            } else {
                high = trial[workload] - 1;
            }
            trial[workload] = (low + high).div_ceil(2);
        }
        low
    }

    /// At most how much of a workload's room the standby pods of others would take.
    pub fn room_kept_from(&self, workload: usize) -> u64 {
        let mut standby = Vec::new();
        for (other, new_pods) in self.table.workloads.iter().zip(&self.worst_scenario) {
            standby.push(Arrival {
                slots: &other.slots,
                pods: new_pods.saturating_sub(other.pending),
            });
        }
        let lost = self.own[workload].slots.lost_to(&standby);
        lost.try_into().unwrap_or(u64::MAX)
    }

    fn allows(&self, counts: &[u64]) -> bool {
        // In most clusters there is room for every failure at once, with plenty to spare.
        let worst = &self.worst_scenario;
        let has_ample_slots = self.has_ample_slots(worst, counts);
        if self.access.is_standby_for_all_failures() {
            let has_slots = has_ample_slots || !self.lacks_slots(worst, counts);
            return has_slots && self.pods_left_out(worst, counts) == 0;
        }
        if has_ample_slots && self.pods_left_out(worst, counts) == 0 {
            return true;
        }
        let scenarios = self.scenarios.get_or_init(|| {
            self.table
                .scenarios(self.application, &self.access.failures)
        });
        scenarios
            .iter()
            .all(|scenario| self.makes_nothing_worse(scenario, counts))
    }

    fn lacks_slots(&self, scenario: &Scenario, counts: &[u64]) -> bool {
        let missing = self.missing_slots(scenario, counts);
        missing.iter().any(|slots| *slots > 0)
    }

    fn makes_nothing_worse(&self, scenario: &Scenario, counts: &[u64]) -> bool {
        let missing = self.missing_slots(scenario, counts);
        if missing.iter().any(|slots| *slots > 0) {
            let before = self.missing_slots(scenario, &self.granted);
            if missing.iter().zip(before).any(|(now, then)| *now > then) {
                return false;
            }
        }
        let left_out = self.pods_left_out(scenario, counts);
        left_out == 0 || left_out <= self.pods_left_out(scenario, &self.granted)
    }

    /// The new pods of each of the table's workloads, and then those of the application's own.
    fn arrivals(&self, scenario: &Scenario, counts: &[u64]) -> Vec<Arrival<'_>> {
        let mut arrivals = Vec::with_capacity(scenario.len() + counts.len());
        for (workload, &pods) in self.table.workloads.iter().zip(scenario) {
            let slots = &workload.slots;
            arrivals.push(Arrival { slots, pods });
        }
        for (workload, count) in self.own.iter().zip(counts) {
            arrivals.push(Arrival {
                slots: &workload.slots,
                pods: count.saturating_sub(workload.running),
            });
        }
        arrivals
    }

    /// The positions of the arrivals whose pods must be sure of a slot.
    fn protected_positions(&self, arrivals: &[Arrival<'_>]) -> Vec<usize> {
        let mut positions = Vec::new();
        for (position, arrival) in arrivals.iter().enumerate() {
            let is_protected = match self.table.workloads.get(position) {
                Some(other) => other.is_protected,
                None => self.access.is_protected(),
            };
            if is_protected && arrival.pods > 0 {
                positions.push(position);
            }
        }
        positions
    }

    /// Whether so many slots are to spare that a rough count shows it.
    fn has_ample_slots(&self, scenario: &Scenario, counts: &[u64]) -> bool {
        let arrivals = self.arrivals(scenario, counts);
        let mut all_pods: u64 = 0;
        let mut total = PodRequests::default();
        for Arrival { slots, pods } in &arrivals {
            all_pods += pods;
            total.add(&slots.requests, pods.cast_signed());
        }
        self.protected_positions(&arrivals)
            .into_iter()
            .all(|position| {
                let slots = arrivals[position].slots;
                slots.roughly_lost_to(all_pods, &total) <= slots.count.into()
            })
    }

    /// How many slots each arrival lacks, if all the other pods come first and land badly.
    fn missing_slots(&self, scenario: &Scenario, counts: &[u64]) -> Vec<u128> {
        let arrivals = self.arrivals(scenario, counts);
        let mut missing = vec![0; arrivals.len()];
        for position in self.protected_positions(&arrivals) {
            let mut others = arrivals.clone();
            let Arrival { slots, pods } = others.swap_remove(position);
            let needed = slots.lost_to(&others) + u128::from(pods);
            missing[position] = needed.saturating_sub(slots.count.into());
        }
        missing
    }

    /// Slots account for requests alone. If some pod also depends on its peers, as by an affinity
    /// or a host port, the scenario is played on the nodes. Returns how many pods found no place.
    fn pods_left_out(&self, scenario: &Scenario, counts: &[u64]) -> u64 {
        let mut arrivals = self.arrivals(scenario, counts).into_iter();
        if !arrivals.any(|arrival| arrival.pods > 0 && arrival.slots.depends_on_peers) {
            return 0;
        }
        let mut nodes = self.table.nodes.clone();
        self.assume_own_pods(&mut nodes, counts);
        let mut left_out = self.assume_scenario(&mut nodes, scenario);
        // The application's own pods may just as well come last.
        if self.access.is_protected() {
            let mut nodes = self.table.nodes.clone();
            self.assume_scenario(&mut nodes, scenario);
            left_out += self.assume_own_pods(&mut nodes, counts);
        }
        left_out
    }

    /// Returns how many pods did not fit.
    fn assume_own_pods(&self, nodes: &mut NodeSnapshot, counts: &[u64]) -> u64 {
        let mut left_out = 0;
        for (workload, &count) in self.own.iter().zip(counts) {
            if count > workload.running {
                left_out += count - nodes.assume_pods(&workload.context, count);
            }
        }
        left_out
    }

    /// Returns how many pods did not fit.
    fn assume_scenario(&self, nodes: &mut NodeSnapshot, scenario: &Scenario) -> u64 {
        let mut left_out = 0;
        for (workload, &new_pods) in self.table.workloads.iter().zip(scenario) {
            if new_pods == 0 {
                continue;
            }
            let count = workload.running + new_pods;
            let reservation = &self.state.reservations()[&workload.application];
            let assume = |context: &FitContext<'_>| nodes.assume_pods(context, count);
            let reserved = &reservation[workload.position];
            let fitted = with_reserved_context(self.state.view(), reservation, reserved, assume);
            left_out += count - fitted;
        }
        left_out
    }
}

fn others_are_protected(state: &ClusterState, own: &AppId) -> bool {
    if !state.has_protected_workload() {
        return false;
    }
    let others = state.reservations().iter().filter(|(id, _)| *id != own);
    let mut workloads = others.flat_map(|(_, reservation)| reservation);
    workloads.any(is_protected)
}

/// The replicas that a workload has room reserved for, with its standby replicas if the failure in
/// question has happened. A new request for standby room gets nothing unchecked.
fn promised_replicas(reserved: &Workload, access: &Access) -> u64 {
    if access.purpose == Purpose::Standby {
        return 0;
    }
    // A region is listed if more of it is lost than the application's own clusters.
    let own_losses = || access.failures.iter().filter(|lost| lost.cluster.is_some());
    let has_happened = |failure: &Failure| own_losses().any(|lost| lost.overlaps(failure));
    let standby = standby_replicas(&reserved.sharing.standby, has_happened);
    standby.max(reserved.replicas).into()
}
