//! One pass over an application: its workloads are placed in units, each on the room that the others leave.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
};

use jiff::Timestamp;
use skerry_model::{
    ClusterName, ObjectKey,
    decision::{Target, WorkloadTarget},
    explanation::{Rule, WorkloadDetail},
    policy::{PolicySpec, Strategy},
    text,
    workload::WorkloadClass,
};

use super::{
    PlaceInput, Plan,
    bid::ClusterOffer,
    jobs,
    problem::{Rank, WorkloadGroup},
    terms::WorkloadPolicy,
};
use crate::{
    filter::{ClusterFilter, Reason, Tier},
    fit::{self, FitContext, NodeSnapshot, WorkloadInfo, service},
    fleet::{ClusterSnapshot, Fleet, Inventory},
};

/// A cluster that the application may use, or already does.
pub(super) struct CandidateCluster<'a> {
    pub snapshot: &'a ClusterSnapshot,
    pub tier: Tier,
    /// Why it takes nothing new.
    pub obstacle: Option<Reason>,
    /// The policy rules it out, but a workload that cannot move is there.
    pub forbidden: bool,
    pub nodes: Cow<'a, NodeSnapshot>,
    pub details: Vec<WorkloadDetail>,
    /// Why the first unit that could not go there could not.
    pub refusal: Option<Reason>,
    /// Some unit could have gone there.
    pub usable: bool,
    /// For the first unit that could.
    pub rank: Option<Rank>,
}

pub(super) struct SchedulingCycle<'a> {
    pub request: &'a PlaceInput<'a>,
    pub policy: &'a PolicySpec,
    /// In order of name.
    pub candidates: Vec<CandidateCluster<'a>>,
    pub closed: Vec<(&'a ClusterSnapshot, Reason)>,
    pub best_tier: Tier,
    /// These two are by workload, in the order in which they take room.
    pub workload_policies: Vec<WorkloadPolicy<'a>>,
    pub workload_infos: Vec<WorkloadInfo<'a>>,
    /// The custom resources that stay in clusters which no workload's home accounts for.
    pub pinned: Vec<(&'a ObjectKey, BTreeSet<ClusterName>)>,
    pub target: Target,
    pub notes: Vec<String>,
    wake: Option<Timestamp>,
}

impl<'a> SchedulingCycle<'a> {
    pub fn new(
        request: &'a PlaceInput<'a>,
        policy: &'a PolicySpec,
        brought: &'a Inventory,
        fleet: &'a Fleet,
    ) -> Self {
        let workloads = &request.contents.workloads;
        let terms = fit::largest_first(workloads)
            .map(|workload| WorkloadPolicy::new(workload, policy, request));
        let terms = Vec::from_iter(terms);
        let subjects = terms
            .iter()
            .map(|terms| WorkloadInfo::new(terms.workload, workloads, brought, request.profile))
            .collect();
        let (stages, closed, best_tier, target, notes, wake) = Default::default();
        let pinned = Vec::new();
        let mut round = Self {
            request,
            policy,
            candidates: stages,
            closed,
            best_tier,
            workload_policies: terms,
            workload_infos: subjects,
            pinned,
            target,
            notes,
            wake,
        };
        round.pinned = round.data_homes();
        round.admit(fleet);
        round.notice_arrivals();
        round.lay_previous();
        round
    }

    fn admit(&mut self, fleet: &'a Fleet) {
        let (topics, mut tiers) = (
            fit::required_inventory_kinds(self.request.contents, self.request.profile),
            BTreeSet::new(),
        );
        let judge = ClusterFilter::new(self.request, self.policy, topics, &fleet.distances);
        self.candidates.reserve(fleet.snapshots.len());
        for (name, site) in &fleet.snapshots {
            let standing = judge.filter(site);
            tiers.extend(standing.tier.as_ref().ok().copied());
            let in_use = standing.tier.is_ok() && self.request.previous.clusters.contains(name);
            let (tier, forbidden) = (
                standing.tier.as_ref().copied().unwrap_or_default(),
                standing.tier.is_err(),
            );
            match standing.tier.err().or(standing.frozen) {
                Some(reason) if !in_use && self.kept_in(name).is_empty() => {
                    self.closed.push((site, reason));
                }
                obstacle => self.candidates.push(CandidateCluster {
                    snapshot: site,
                    forbidden,
                    tier,
                    obstacle,
                    nodes: Cow::Borrowed(site.floor()),
                    details: Vec::with_capacity(self.workload_policies.len()),
                    refusal: None,
                    usable: false,
                    rank: None,
                }),
            }
        }
        self.best_tier = tiers.first().copied().unwrap_or_default();
    }

    pub(super) fn stage(&self, name: &ClusterName) -> Option<&CandidateCluster<'a>> {
        let index = self
            .candidates
            .binary_search_by(|stage| stage.snapshot.cluster.name.cmp(name))
            .ok()?;
        Some(&self.candidates[index])
    }

    /// The objects that cannot leave a cluster.
    pub(super) fn kept_in(&self, name: &ClusterName) -> Vec<&'a ObjectKey> {
        let mut keys = Vec::new();
        for terms in self
            .workload_policies
            .iter()
            .filter(|terms| terms.home() == Some(name))
        {
            keys.push(&terms.workload.key);
        }
        for (key, homes) in &self.pinned {
            if homes.contains(name) && !keys.contains(key) {
                keys.push(*key);
            }
        }
        keys
    }

    /// The clusters that take replicas. One that cannot be read for the moment is as it was.
    fn offered(&self, terms: &WorkloadPolicy<'_>) -> BTreeSet<ClusterName> {
        let stages = self
            .candidates
            .iter()
            .map(|stage| (stage.snapshot, stage.obstacle.as_ref()));
        let all = stages.chain(
            self.closed
                .iter()
                .map(|(site, reason)| (*site, Some(reason))),
        );
        let open = all.filter(|(site, obstacle)| match obstacle {
            None => terms.preference(&site.cluster).is_some(),
            Some(reason) => {
                [Rule::Unknown, Rule::MaxApplications].contains(&reason.rule)
                    && terms.before.offered.contains(&site.cluster.name)
            }
        });
        open.map(|(site, _)| site.cluster.name.clone()).collect()
    }

    fn notice_arrivals(&mut self) {
        for w in 0..self.workload_policies.len() {
            let terms = &self.workload_policies[w];
            self.workload_policies[w].afresh |=
                terms.rebalance && !self.offered(terms).is_subset(&terms.before.offered);
        }
    }

    /// Replaces the application's reservations by its previous counts of its present pods.
    fn lay_previous(&mut self) {
        // A workload is fitted without its own pods, so they matter only to its siblings and to its anchor.
        let matter = self.workload_policies.len() > 1
            || self.workload_infos.iter().any(service::is_anchored);
        let is_left = |key: &ObjectKey| {
            !matter
                && self
                    .workload_policies
                    .iter()
                    .any(|terms| terms.workload.key == *key)
        };
        for stage in &mut self.candidates {
            let reserved = stage
                .snapshot
                .reservations()
                .get(self.request.application)
                .map_or(&[][..], Vec::as_slice);
            for workload in reserved {
                if stage.nodes.has_assumed_pods(&workload.key) && !is_left(&workload.key) {
                    stage.nodes.to_mut().forget_pods(&workload.key);
                }
            }
            for (terms, subject) in self
                .workload_policies
                .iter()
                .zip(&self.workload_infos)
                .take_while(|_| matter)
            {
                let held = terms.held(&stage.snapshot.cluster.name);
                let lasts = terms.workload.class.has_count()
                    || reserved.iter().any(|it| it.key == terms.workload.key);
                if held > 0 && lasts {
                    stage.nodes.to_mut().assume_reserved_pods(
                        &FitContext::new(stage.snapshot, subject),
                        held.min(terms.total()),
                    );
                }
            }
        }
        for (terms, subject) in self
            .workload_policies
            .iter()
            .zip(&mut self.workload_infos)
            .filter(|(_, it)| service::is_anchored(it))
        {
            let takes = |stage: &CandidateCluster<'_>| {
                let preference = terms.preference(&stage.snapshot.cluster);
                stage.obstacle.is_none()
                    && preference.is_some_and(|it| it.weight() > 0 || it.min > 0)
            };
            let open = self.candidates.iter().map(|stage| {
                (
                    stage.snapshot,
                    &*stage.nodes,
                    takes(stage).then_some(stage.tier),
                )
            });
            let rest = self
                .closed
                .iter()
                .map(|(site, _)| (*site, site.floor(), None));
            subject.anchor = service::anchor(subject, &Vec::from_iter(open.chain(rest)));
        }
    }

    pub fn run(mut self) -> Plan {
        let mut serving = Vec::new();
        let mut batch = Vec::new();
        let mut idle = Vec::new();
        let mut ended = Vec::new();
        for w in 0..self.workload_policies.len() {
            let terms = &self.workload_policies[w];
            if terms.has_several_homes() {
                self.keep_parts(w);
            } else if terms.has_ended {
                ended.push(w);
            } else if terms.total() == 0 {
                idle.push(w);
            } else if terms.workload.class == WorkloadClass::Batch {
                batch.push(w);
            } else {
                serving.push(w);
            }
        }
        let homes = BTreeSet::from_iter(
            serving
                .iter()
                .filter_map(|&w| self.workload_policies[w].home()),
        );
        let together = self.policy.together() && homes.len() <= 1;
        if self.policy.together() && !together {
            let fault = "together is not met: workloads that cannot move are in different clusters";
            self.target.shortfalls.push(fault.into());
        }

        let mut units = Vec::new();
        for members in serving.chunks(if together { serving.len().max(1) } else { 1 }) {
            let mut unit = WorkloadGroup {
                members: members.into(),
                leads: together,
                ..WorkloadGroup::default()
            };
            self.confine_to_data(&mut unit);
            units.push(self.place(unit));
        }
        for w in batch {
            if self.keep_divided(w) {
                continue;
            }
            let mut unit = WorkloadGroup {
                members: vec![w],
                ..WorkloadGroup::default()
            };
            if self.workload_policies[w].home().is_none() {
                self.confine_to_data(&mut unit);
                if together && !serving.is_empty() {
                    unit.within = Some(self.target.clusters.clone());
                }
                self.confine_to_first_stage(w, &mut unit);
            }
            units.push(self.place(unit));
        }
        if self.target.workloads.is_empty() {
            // With nothing to run, an application stays where it was. With no workload at all, it goes everywhere.
            let has_workloads = !idle.is_empty() || !ended.is_empty();
            let stays = self
                .candidates
                .iter()
                .filter(|stage| has_workloads && !stage.forbidden);
            let stays = stays.map(|stage| stage.snapshot.cluster.name.clone());
            let stays = BTreeSet::from_iter(
                stays.filter(|name| self.request.previous.clusters.contains(name)),
            );
            let mut unit = WorkloadGroup {
                leads: true,
                within: Some(stays).filter(|it| !it.is_empty()),
                ..WorkloadGroup::default()
            };
            self.confine_to_data(&mut unit);
            units.push(self.place(unit));
        }
        self.place_data();
        for w in ended {
            self.keep_ended(w);
        }
        self.place_idle(&idle);

        self.explain_data();
        if self.request.contents.hooks > 0 {
            let hooks = text::count(self.request.contents.hooks, "hook");
            self.notes.push(format!(
                "It has {hooks}. Hooks run where the application goes, and limit no placement."
            ));
        }
        let explanation = self.explain();
        let shortfalls = self.shortfalls(&units, &explanation);
        self.target.shortfalls.extend(shortfalls);
        self.target.rejected = self.is_rejected();
        let copies = self
            .workload_policies
            .iter()
            .any(|terms| terms.strategy == Strategy::Duplicate);
        let waiting = !self.target.shortfalls.is_empty()
            || copies
                && explanation
                    .verdicts
                    .iter()
                    .any(|it| matches!(it.rule, Rule::Nodes | Rule::Room));
        let shares = self
            .target
            .workloads
            .values()
            .filter(|share| waiting || share.autoscaler.is_some());
        let ceilings = shares.flat_map(|share| share.replica_caps.values());
        let wake = ceilings.map(|ceiling| ceiling.until).chain(self.wake).min();
        Plan {
            target: self.target,
            explanation,
            replan_time: wake,
            needs_room: waiting,
        }
    }

    fn share(
        &self,
        terms: &WorkloadPolicy<'_>,
        replicas: BTreeMap<ClusterName, u32>,
    ) -> WorkloadTarget {
        let first = replicas
            .iter()
            .find(|(_, count)| terms.whole && **count > 0)
            .map(|(cluster, _)| cluster);
        WorkloadTarget {
            requested: terms.workload.replicas,
            policy_hash: terms.policy_hash.clone(),
            home: terms.home().or(first).cloned(),
            offered: if terms.rebalance {
                self.offered(terms)
            } else {
                BTreeSet::new()
            },
            replicas,
            ..WorkloadTarget::default()
        }
    }

    /// Enters one workload's counts in the target. Each comes with its stage and the bid that was made there.
    pub(super) fn record(&mut self, w: usize, results: Vec<(usize, ClusterOffer, u64)>) {
        let terms = &self.workload_policies[w];
        let name = |s: usize| &self.candidates[s].snapshot.cluster.name;
        let used = || results.iter().filter(|(.., count)| *count > 0);
        let mut share = self.share(
            terms,
            used()
                .map(|(s, _, count)| (name(*s).clone(), *count as u32))
                .collect(),
        );
        let wanted = match terms.strategy {
            Strategy::Duplicate if share.placed() > 0 => used().map(|(_, bid, _)| bid.least).sum(),
            _ => terms.total(),
        };
        share.unplaced = u32::try_from(wanted.saturating_sub(share.placed())).unwrap_or(u32::MAX);
        // A ceiling on replicas that had nowhere to go would be renewed at every pass, and is found again anyway.
        share.replica_caps = terms.before.replica_caps.clone();
        share
            .replica_caps
            .retain(|_, ceiling| ceiling.until > self.request.now);
        for (s, bid, count) in &results {
            let lowered = bid.stuck.ceiling.filter(|_| *count < terms.held(name(*s)));
            share
                .replica_caps
                .extend(lowered.map(|ceiling| (name(*s).clone(), ceiling)));
            self.wake = self.wake.into_iter().chain(bid.stuck.wake).min();
        }
        let room = |cluster: &ClusterName| {
            let result = results
                .iter()
                .find(|(s, ..)| self.candidates[*s].snapshot.cluster.name == *cluster);
            result.map_or(0, |(_, bid, _)| bid.offer.limit)
        };
        self.autoscale(terms, &mut share, room);
        jobs::share_out(terms, &mut share);
        results
            .into_iter()
            .for_each(|(s, bid, _)| self.candidates[s].details.push(bid.detail));
        for (name, replicas) in &share.replicas {
            let stage = self
                .candidates
                .binary_search_by(|stage| stage.snapshot.cluster.name.cmp(name))
                .ok();
            let detail = stage.and_then(|s| self.candidates[s].details.last_mut());
            detail
                .filter(|it| it.workload == terms.workload.key)
                .into_iter()
                .for_each(|it| it.replicas = *replicas);
        }
        self.target
            .workloads
            .insert(terms.workload.key.clone(), share);
    }

    /// A workload at 0 replicas exists wherever the application does, or at its home if it has one.
    fn place_idle(&mut self, idle: &[usize]) {
        let is_member = |home: &&ClusterName| {
            self.candidates
                .iter()
                .any(|stage| stage.snapshot.cluster.name == **home)
        };
        self.target.clusters.extend(
            idle.iter()
                .filter_map(|&w| self.workload_policies[w].home())
                .filter(is_member)
                .cloned(),
        );
        for terms in idle.iter().map(|&w| &self.workload_policies[w]) {
            // Even at 0, a custom resource that may hold data is not copied.
            let needs_a_home = terms.whole && terms.workload.is_custom();
            let home = terms.home().cloned().or_else(|| {
                if needs_a_home {
                    self.best_chosen()
                } else {
                    None
                }
            });
            let clusters = self
                .target
                .clusters
                .iter()
                .filter(|name| home.as_ref().is_none_or(|home| home == *name));
            let mut share = self.share(
                terms,
                clusters.map(|cluster| (cluster.clone(), 0)).collect(),
            );
            share.home = home;
            self.target
                .workloads
                .insert(terms.workload.key.clone(), share);
        }
    }
}
