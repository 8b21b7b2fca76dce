//! Carries out one decision's steps in one cluster. It changes nothing in the cluster's state.
//!
//! A *reservation* lists the replicas that an application has been given in the cluster. Reserved
//! pods that do not run yet are *assumed* on the nodes, as in kube-scheduler, so that their *room*,
//! or space, is not offered twice.

use std::{borrow::Cow, collections::BTreeMap, sync::Arc};

use skerry_model::{
    ObjectKey,
    inventory::InventoryKind,
    kubernetes::selector::Labels,
    plan::{sharing::Victim, workload::Workload},
};

use crate::{
    cluster_state::ClusterState,
    cluster_view::ClusterView,
    estimate::Estimate,
    fit::{FitContext, matches_node_affinity, tolerates_taints},
    node_snapshot::NodeSnapshot,
    preempt, score,
    service_affinity::ServiceNodes,
    standby::StandbyLimit,
    step::{Count, PodCounts, Reply, Service, SharedRoom, Start, Step},
    subject::PreparedSubject,
};

/// One application in one cluster, with what the steps so far have supposed.
pub struct Session<'a> {
    input: SessionInput<'a>,
    /// The cluster's nodes, with the pods that have been assumed for the application.
    nodes: Cow<'a, NodeSnapshot>,
    /// How many replicas of each workload the nodes have, once a step has assumed any.
    assumed: Option<Vec<u64>>,
}

/// All of a session but its nodes.
struct SessionInput<'a> {
    state: &'a ClusterState,
    subject: &'a PreparedSubject<'a>,
    start: Start,
    /// By workload, the labels that `serviceAffinity` requires of a node.
    required_labels: BTreeMap<usize, Labels>,
}

/// The result of assuming some pods on a copy of the nodes.
struct Trial {
    nodes: NodeSnapshot,
    /// How many replicas of each of the application's workloads the nodes have.
    replicas: Vec<u64>,
}

impl<'a> Session<'a> {
    /// Brings the nodes to the state in which the application's previous decision left them.
    pub fn new(state: &'a ClusterState, subject: &'a PreparedSubject<'a>, start: Start) -> Self {
        let access = &start.access;
        let preempts = access.preempts_all && state.has_preemptible();
        let nodes = if preempts || !access.victims.is_empty() {
            Cow::Owned(state.with_reservations(NodeSnapshot::new(state.view()), access))
        } else {
            Cow::Borrowed(state.nodes())
        };
        let mut session = Self {
            nodes,
            assumed: None,
            input: SessionInput {
                state,
                subject,
                start,
                required_labels: BTreeMap::new(),
            },
        };
        if !session.input.start.previous.is_empty() {
            session.give_surplus_room_to_reservations();
            session.assume_previous_pods();
        }
        session
    }

    /// # Panics
    ///
    /// If the step names a workload that the subject does not have.
    pub fn take(&mut self, step: &Step) -> Reply {
        let input = &self.input;
        match step {
            Step::CountPods { workload } => Reply::Pods(input.count_pods(*workload)),
            Step::FindService { workload } => Reply::Service(input.find_service(*workload)),
            Step::FindServiceNodes { workload, service } => {
                let context = input.context(*workload);
                Reply::ServiceNodes(ServiceNodes::find(&context, &self.nodes, service))
            }
            Step::RequireLabels { workload, labels } => {
                let required = &mut self.input.required_labels;
                required.insert(*workload, labels.clone());
                Reply::Done
            }
            Step::Estimate { workload, service } => {
                let compute =
                    || score::estimate(input.context(*workload), &self.nodes, service.as_ref());
                let own = input.subject.workloads[*workload].workload;
                let inventory = input.state.inventory();
                let estimate = match input.subject.signature(*workload) {
                    Some(signature) => signature.cached_or(own, inventory, &self.nodes, compute),
                    None => compute(),
                };
                Reply::Estimate(self.leave_standby_room(*workload, estimate))
            }
            Step::Try(counts) => {
                let replicas = self.try_counts(counts).replicas;
                Reply::Fitted(
                    counts
                        .iter()
                        .map(|count| replicas[count.workload])
                        .collect(),
                )
            }
            Step::ShareRoom { counts, wanted } => {
                Reply::SharedRoom(self.share_room(counts, wanted))
            }
            Step::Assume(counts) => {
                let trial = self.try_counts(counts);
                self.nodes = Cow::Owned(trial.nodes);
                self.assumed = Some(trial.replicas);
                Reply::Done
            }
            Step::CountNodes { workload } => Reply::Nodes(input.count_nodes(*workload)),
            Step::FindVictims(counts) => Reply::Victims(input.find_victims(counts)),
        }
    }

    /// How many replicas of each workload the nodes have.
    fn replicas(&self) -> &[u64] {
        let previous = &self.input.start.previous;
        self.assumed.as_ref().unwrap_or(previous)
    }

    /// Takes the room that is kept for failover out of an estimate. The result is exact up to the
    /// workload's own count. Beyond that it serves only to compare clusters, and errs on the low side.
    fn leave_standby_room(&self, workload: usize, mut estimate: Arc<Estimate>) -> Arc<Estimate> {
        let on_nodes = estimate.room.replicas;
        if on_nodes == 0 {
            return estimate;
        }
        let Some(limit) = self.input.standby_limit() else {
            return estimate;
        };
        let requested = self.input.subject.workloads[workload].workload.replicas;
        let wanted = on_nodes.min(requested.into());
        let mut replicas = limit.most_replicas(self.replicas(), workload, wanted);
        if replicas == wanted {
            replicas = replicas.max(on_nodes.saturating_sub(limit.room_kept_from(workload)));
        }
        if replicas < on_nodes {
            let room = &mut Arc::make_mut(&mut estimate).room;
            room.replicas = replicas;
            room.limited_by = "room that is kept for failover".into();
        }
        estimate
    }

    /// Whether all these replicas fit at once. In an elastic cluster, which has a node autoscaler,
    /// they need only be within its quotas.
    pub(crate) fn has_room_for(&self, counts: &[Count], is_elastic: bool) -> bool {
        let trial = self.try_counts(counts);
        counts.iter().all(|count| {
            if trial.replicas[count.workload] >= count.replicas {
                return true;
            }
            let context = self.input.context(count.workload);
            is_elastic && context.room(&trial.nodes).elastic_replicas >= count.replicas
        })
    }

    /// Pods that run above the previous target, as just after a scale-down, normally count as room
    /// that their workload has. But if reserved pods do not fit in a cluster, they may be waiting
    /// for that very room. So there the surplus pods are taken off, and the reserved pods go first.
    fn give_surplus_room_to_reservations(&mut self) {
        if !self.nodes.is_overbooked() {
            return;
        }
        let SessionInput {
            state,
            subject,
            start,
            ..
        } = &self.input;
        let mut without_surplus = None;
        for (info, &previous) in subject.workloads.iter().zip(&start.previous) {
            if state.inventory().count_running_pods(info.workload) > previous {
                without_surplus
                    .get_or_insert_with(|| NodeSnapshot::new(state.view()))
                    .remove_surplus_pods(state.inventory(), info.workload, previous);
            }
        }
        if let Some(nodes) = without_surplus {
            self.nodes = Cow::Owned(state.with_reservations(nodes, &start.access));
        }
    }

    /// Forgets the pods that were assumed for the application's reservation. In their place it
    /// assumes pods from the present manifests, in the counts of the previous decision.
    fn assume_previous_pods(&mut self) {
        let SessionInput {
            state,
            subject,
            start,
            ..
        } = &self.input;
        // A workload is fitted without its own pods, so those pods matter only to the other
        // workloads and to `serviceAffinity`. If neither applies, the pods are left alone, which
        // saves cloning the nodes.
        let own_pods_matter = subject.workloads.len() > 1 || subject.uses_service_affinity;
        let is_current = |key: &ObjectKey| {
            let mut workloads = subject.workloads.iter();
            workloads.any(|info| info.workload.key == *key)
        };
        let reservation = state.reservations().get(subject.application);
        let reserved: &[Workload] = reservation.map(Vec::as_slice).unwrap_or_default();
        for Workload { key, .. } in reserved {
            if self.nodes.has_assumed_pods(key) && (own_pods_matter || !is_current(key)) {
                self.nodes.to_mut().forget_pods(key);
            }
        }
        if !own_pods_matter {
            return;
        }
        for (index, &previous) in start.previous.iter().enumerate() {
            let workload = subject.workloads[index].workload;
            if previous > 0 && state.needs_room(subject.application, workload) {
                let context = self.input.context(index);
                let count = previous.min(workload.replicas.into());
                self.nodes.to_mut().assume_reserved_pods(&context, count);
            }
        }
    }

    /// Assumes these counts on a copy of the nodes.
    fn try_counts(&self, counts: &[Count]) -> Trial {
        self.try_counts_within(counts, self.input.standby_limit().as_ref())
    }

    /// The replicas that are there already come first, and then one replica of each workload, so
    /// that a large workload crowds out no other.
    fn try_counts_within(&self, counts: &[Count], limit: Option<&StandbyLimit<'_>>) -> Trial {
        let mut trial = Trial {
            nodes: NodeSnapshot::clone(&self.nodes),
            replicas: self.replicas().to_vec(),
        };
        let contexts: Vec<FitContext<'_>> = counts
            .iter()
            .map(|count| self.input.context(count.workload))
            .collect();

        // The nodes have the previous counts on them, so a workload that shrinks is assumed anew.
        for (count, context) in counts.iter().zip(&contexts) {
            let previous = self.input.start.previous[count.workload];
            if count.replicas < previous {
                trial.nodes.forget_pods(&context.workload().key);
                trial.nodes.assume_reserved_pods(context, count.replicas);
            }
            trial.replicas[count.workload] = count.replicas.min(previous);
        }
        for (count, context) in counts.iter().zip(&contexts) {
            let first = if count.is_indivisible {
                count.replicas
            } else {
                count.replicas.min(1)
            };
            trial.grow(count.workload, context, first, limit);
        }
        for (count, context) in counts.iter().zip(&contexts) {
            trial.grow(count.workload, context, count.replicas, limit);
        }
        trial
    }

    fn share_room(&self, counts: &[Count], wanted: &[u64]) -> Vec<SharedRoom> {
        let limit = self.input.standby_limit();
        let mut trial = self.try_counts_within(counts, limit.as_ref());
        let mut shares = Vec::with_capacity(counts.len());
        for (count, &wanted) in counts.iter().zip(wanted) {
            let context = self.input.context(count.workload);
            trial.grow(count.workload, &context, wanted, limit.as_ref());
            shares.push(SharedRoom {
                replicas: trial.replicas[count.workload],
                elastic_replicas: context.room(&trial.nodes).elastic_replicas,
            });
        }
        shares
    }
}

impl Trial {
    /// Assumes as many pods as fit and as the limit allows, until a workload has `wanted` replicas.
    fn grow(
        &mut self,
        workload: usize,
        context: &FitContext<'_>,
        wanted: u64,
        limit: Option<&StandbyLimit<'_>>,
    ) {
        let allowed = match limit {
            Some(limit) => limit.most_replicas(&self.replicas, workload, wanted),
            None => wanted,
        };
        if allowed > self.replicas[workload] {
            let fitted = self.nodes.assume_pods(context, allowed);
            self.replicas[workload] = self.replicas[workload].max(fitted);
        }
    }
}

impl SessionInput<'_> {
    fn standby_limit(&self) -> Option<StandbyLimit<'_>> {
        let workloads = 0..self.subject.workloads.len();
        StandbyLimit::new(
            self.state,
            self.subject.application,
            &self.start.access,
            workloads.map(|workload| self.context(workload)),
            &self.start.previous,
        )
    }

    fn context(&self, workload: usize) -> FitContext<'_> {
        let view = ClusterView {
            labels: &self.start.labels,
            ..self.state.view()
        };
        let mut context = FitContext::new(view, &self.subject.workloads[workload]);
        context.service_affinity_labels = self.required_labels.get(&workload);
        context
    }

    fn count_pods(&self, workload: usize) -> PodCounts {
        let mut counts = PodCounts::default();
        let workload = self.subject.workloads[workload].workload;
        for pod in self.state.inventory().pods_of(workload) {
            counts.live += u32::from(!pod.template.is_terminating());
            counts.running += u32::from(pod.is_running());
            counts.unschedulable_since.extend(pod.unschedulable_since());
        }
        counts
    }

    fn count_nodes(&self, workload: usize) -> u32 {
        let pod = self.context(workload).pod;
        let mut count = 0;
        for info in self.state.inventory().nodes() {
            // The DaemonSet controller adds tolerations for the taints of a node's own conditions.
            let mut node = info.node().clone();
            let taints = &mut node.spec.taints;
            taints.retain(|taint| !taint.key.starts_with("node.kubernetes.io/"));
            if matches_node_affinity(&pod, &node) && tolerates_taints(&pod, &node) {
                count += 1;
            }
        }
        count
    }

    fn find_victims(&self, counts: &[Count]) -> Option<Vec<Victim>> {
        let winner = self.subject.application;
        let candidates = self.state.possible_victims(winner, &self.start.access);
        preempt::find_victims(&candidates, |victims| {
            let mut start = self.start.clone();
            start.access.victims.extend_from_slice(victims);
            let mut session = Session::new(self.state, self.subject, start);
            session.input.required_labels = self.required_labels.clone();
            session.has_room_for(counts, false)
        })
    }

    fn find_service(&self, workload: usize) -> Option<Service> {
        let context = self.context(workload);
        let services = context.selectors_of(InventoryKind::Services);
        let (name, selector) = services.min_by_key(|(name, _)| *name)?;
        Some(Service {
            name: name.into(),
            selector,
        })
    }
}
