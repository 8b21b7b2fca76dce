//! Folds each application's plan into a forecast.

use std::collections::{BTreeMap, BTreeSet};

use skerry_api::{resource, v1};
use skerry_model::{
    AppId, ClusterName, cluster::Taint, decision::Target, policy::PolicySpec, text,
};
use skerry_placement::{
    coverage,
    fleet::{FailoverHold, Fleet},
    forecast::{ApplicationForecast, CurrentState, WriteHolds, replicas_in},
    policy_allows,
};

use crate::question::{DryRunInput, Placed};

pub(super) const APPLICATIONS_SHOWN: usize = 1000;

/// What a forecast is about.
pub(super) enum Focus {
    /// It is listed even if it would not move.
    Application(AppId),
    Cluster(ClusterName),
    Loss(BTreeSet<ClusterName>),
    None,
}

/// What would be taken from the clusters.
#[derive(Default)]
pub(super) struct Impact {
    pub removed: u64,
    /// The applications that lose any.
    pub losers: usize,
    pub fleet_replicas: u64,
}

impl Impact {
    pub fn needs_confirmation(&self) -> bool {
        self.losers > 1 && self.removed * 4 > self.fleet_replicas
    }
}

pub(super) struct Tally {
    pub toll: Impact,
    focus: Focus,
    frozen: bool,
    /// So much of the fleet would be lost that failover would stop.
    is_mass_outage: bool,
    /// How many entries `listed` and `unknown` keep.
    shown: usize,
    listed: BTreeMap<AppId, v1::ApplicationForecast>,
    unknown: BTreeMap<AppId, String>,
    unknown_count: u64,
    affected: u64,
    unplaced: u64,
    stranded: u64,
    warnings: Vec<String>,
}

fn placed(target: &Target) -> u64 {
    target.workloads.values().map(|share| share.placed()).sum()
}

fn narrow(count: u64) -> u32 {
    u32::try_from(count).unwrap_or(u32::MAX)
}

impl Tally {
    /// `fleet` is as it is supposed to be.
    pub fn new(focus: Focus, fleet: &Fleet, frozen: bool, shown: usize) -> Self {
        let unreachable = fleet
            .clusters()
            .filter(|cluster| !cluster.health.ready)
            .count();
        Self {
            toll: Impact {
                fleet_replicas: fleet.replicas(),
                ..Impact::default()
            },
            is_mass_outage: matches!(focus, Focus::Loss(_))
                && unreachable * 2 > fleet.snapshots.len(),
            focus,
            frozen,
            shown,
            listed: BTreeMap::new(),
            unknown: BTreeMap::new(),
            unknown_count: 0,
            affected: 0,
            unplaced: 0,
            stranded: 0,
            warnings: Vec::new(),
        }
    }

    pub fn is_about(&self, id: &AppId) -> bool {
        matches!(&self.focus, Focus::Application(subject) if subject == id)
    }

    pub fn add_unknown(&mut self, id: AppId, reason: String) {
        self.unknown_count += 1;
        self.unknown.insert(id, text::sanitize(&reason));
        if self.unknown.len() > self.shown {
            self.unknown.pop_last();
        }
    }

    pub fn add(
        &mut self,
        question: &DryRunInput,
        Placed { plan, workloads }: Placed,
        fleet: &Fleet,
    ) {
        let DryRunInput {
            id,
            previous,
            assignments,
            paused,
            ..
        } = question;
        let planned = plan.target;
        if self.is_about(id) {
            self.warn_of_subject(question, &planned, fleet);
        }
        let restraints = WriteHolds {
            frozen: self.frozen,
            suspended: assignments.suspended,
            paused,
        };
        let present = CurrentState {
            target: previous,
            assignments,
            workloads: &workloads,
            write_holds: restraints,
        };
        let stays_in = self.stays_in(question, &planned, fleet);
        let mut is_affected =
            self.is_about(id) || !planned.has_same_placement(previous) || !stays_in.is_empty();

        let removed;
        let mut prospect;
        if let Focus::Loss(lost) = &self.focus {
            prospect = present.after_loss(fleet, planned, lost);
            removed = prospect.now.replicas_moved_by(&prospect.then);
            is_affected |= !prospect.now.clusters.is_disjoint(lost);
            self.stranded += replicas_in(&prospect.then, lost);
            // The fleet's total is of targets, and a blocked move keeps replicas beyond them.
            self.toll.fleet_replicas += placed(&prospect.now).saturating_sub(placed(previous));
            if self.is_mass_outage && removed > 0 {
                prospect
                    .held_by
                    .get_or_insert(FailoverHold::Majority.reason());
            }
        } else {
            // A move that is under way already is not this change's doing.
            removed = previous.replicas_moved_by(&planned);
            prospect = present.after_change(fleet, planned);
            if let Focus::Cluster(name) = &self.focus {
                is_affected |=
                    prospect.now.clusters.contains(name) && !prospect.then.clusters.contains(name);
            }
        }
        self.toll.removed += removed;
        self.toll.losers += usize::from(removed > 0);
        if is_affected {
            self.list(id, prospect, stays_in);
        }
    }

    fn warn_of_subject(&mut self, question: &DryRunInput, planned: &Target, fleet: &Fleet) {
        match &question.policy {
            Some(policy) => self
                .warnings
                .extend(policy.unknown_clusters(&fleet.snapshots.keys().cloned().collect())),
            None => {
                let keys = question
                    .manifests
                    .iter()
                    .map(|manifest| &manifest.object.key);
                self.warnings
                    .extend(coverage::warning(keys, planned, fleet.snapshots.len()));
            }
        }
    }

    /// The clusters that the application would stay in although they are drained, or its policy rules them out.
    fn stays_in(&self, question: &DryRunInput, planned: &Target, fleet: &Fleet) -> Vec<String> {
        let defaults = PolicySpec::default();
        let policy = question.policy.as_ref().unwrap_or(&defaults);
        let mut names = Vec::new();
        for site in planned
            .clusters
            .iter()
            .filter_map(|name| fleet.snapshots.get(name))
        {
            let cluster = &site.cluster;
            let should_leave = match &self.focus {
                Focus::Loss(_) => false,
                Focus::Cluster(name) if *name != cluster.name => false,
                Focus::Cluster(_)
                    if cluster
                        .no_execute_taints()
                        .any(|taint| taint.key == Taint::DRAINED) =>
                {
                    true
                }
                _ => !policy_allows(policy, cluster),
            };
            if should_leave {
                names.push(cluster.name.to_string());
            }
        }
        names
    }

    fn list(&mut self, id: &AppId, prospect: ApplicationForecast, stays_in: Vec<String>) {
        self.affected += 1;
        self.unplaced += prospect.then.unplaced();
        if self.shown == 0 {
            return;
        }
        let plan = v1::Plan::new(&prospect.now, prospect.then, Default::default(), Vec::new());
        let entry = v1::ApplicationForecast {
            name: resource::application(id),
            plan: Some(v1::Plan {
                explanation: None,
                ..plan
            }),
            stranded_in: prospect
                .stranded_in
                .iter()
                .map(ToString::to_string)
                .collect(),
            stays_in,
            held_by: prospect.held_by.unwrap_or_default().into(),
        };
        self.listed.insert(id.clone(), entry);
        if self.listed.len() > self.shown {
            self.listed.pop_last();
        }
    }

    pub fn into_forecast(self, mut warnings: Vec<String>) -> v1::Forecast {
        let is_loss = matches!(self.focus, Focus::Loss(_));
        warnings.extend(self.warnings);
        if self.frozen && is_loss {
            warnings.push(
                "the fleet is frozen, so nothing would fail over until `skerry unfreeze`".into(),
            );
        } else if self.frozen {
            warnings.push("the fleet is frozen, so changes wait for `skerry unfreeze`".into());
        }
        if self.is_mass_outage {
            warnings.push(
                "more than half of the fleet would be lost, so nothing would move until `skerry failover proceed`"
                    .into(),
            );
        }
        if self.unknown_count > 0 {
            let count = text::count(self.unknown_count, "application");
            warnings.push(format!(
                "the totals leave out {count} that could not be read or planned"
            ));
        }
        let unlisted = self.affected - self.listed.len() as u64;
        if unlisted > 0 {
            warnings.push(format!(
                "{} not listed",
                text::count(unlisted, "more application")
            ));
        }
        let unknown = self.unknown.into_iter();
        v1::Forecast {
            applications: self.listed.into_values().collect(),
            affected: narrow(self.affected),
            removed: narrow(self.toll.removed),
            unplaced: narrow(self.unplaced),
            stranded: narrow(self.stranded),
            fleet_replicas: narrow(self.toll.fleet_replicas),
            needs_confirmation: !is_loss && self.toll.needs_confirmation(),
            warnings,
            unknown: unknown
                .map(|(id, reason)| v1::UnknownApplication {
                    name: resource::application(&id),
                    reason,
                })
                .collect(),
        }
    }
}
