//! Says what a change would do to the whole fleet, and stops one that is too large to be an accident.

mod concerned;
mod loading;
mod tally;

use std::{collections::BTreeSet, sync::Arc};

use concerned::Concerned;
use jiff::Timestamp;
use skerry_api::v1;
use skerry_model::{AppId, ClusterName, Invalid, PolicyId, cluster::Cluster, policy::PolicySpec};
use skerry_placement::fleet::{ClusterSnapshot, FailoverState, Fleet};
use skerry_runtime::ServiceError;
use tally::{Focus, Tally};
use tokio::time::timeout;

use crate::{
    Planner,
    edit::{Edit, aside},
    preview::PATIENCE,
    question::{DryRun, Needs},
};

/// How many forecasts of several applications one planner works on at once. Each takes a thread, and copies every
/// cluster that it claims room in.
pub(crate) const AT_ONCE: usize = 2;
/// How many applications a forecast holds in memory.
const CHUNK: usize = 64;

pub(crate) enum ProposedChange<'a> {
    Apply(&'a Edit),
    Policy(&'a PolicyId, &'a PolicySpec),
    /// Only its labels and its spec count.
    Cluster(&'a Cluster),
    Loss(&'a BTreeSet<ClusterName>),
    Rebalance(&'a AppId),
}

fn site<'f>(
    fleet: &'f mut Fleet,
    name: &ClusterName,
) -> Result<&'f mut ClusterSnapshot, ServiceError> {
    fleet
        .snapshots
        .get_mut(name)
        .map(Arc::make_mut)
        .ok_or_else(|| ServiceError::NotFound(format!("cluster {name}")))
}

impl ProposedChange<'_> {
    fn alter(&self, fleet: &mut Fleet) -> Result<(), ServiceError> {
        match self {
            Self::Cluster(supposed) => {
                let cluster = &mut site(fleet, &supposed.name)?.cluster;
                cluster.labels = supposed.labels.clone();
                cluster.spec = supposed.spec.clone();
            }
            Self::Loss(names) => {
                for name in *names {
                    let site = site(fleet, name)?;
                    site.cluster.health.ready = false;
                    site.cluster.health.since = Timestamp::now();
                    site.failover_state = Some(FailoverState::Counted {
                        since: Timestamp::UNIX_EPOCH,
                        applications: 0,
                    });
                }
            }
            Self::Apply(_) | Self::Policy(..) | Self::Rebalance(_) => {}
        }
        Ok(())
    }

    fn focus(&self) -> Focus {
        match *self {
            Self::Apply(edit) => Focus::Application(edit.id.clone()),
            Self::Cluster(cluster) => Focus::Cluster(cluster.name.clone()),
            Self::Loss(lost) => Focus::Loss(lost.clone()),
            Self::Policy(..) | Self::Rebalance(_) => Focus::None,
        }
    }
}

impl Planner {
    pub(crate) async fn forecast(
        &self,
        supposition: &ProposedChange<'_>,
    ) -> Result<v1::Forecast, ServiceError> {
        let concerned = self.concerned(supposition).await?;
        let tally = self
            .tally(supposition, &concerned, tally::APPLICATIONS_SHOWN)
            .await?;
        Ok(tally.into_forecast(concerned.warnings))
    }

    /// Fails if a change would take over a quarter of the fleet's replicas, of several applications, from their clusters.
    pub(crate) async fn brake(&self, supposition: &ProposedChange<'_>) -> Result<(), ServiceError> {
        let concerned = self.concerned(supposition).await?;
        if concerned.ids.len() < 2 {
            return Ok(());
        }
        let toll = self.tally(supposition, &concerned, 0).await?.toll;
        if !toll.needs_confirmation() {
            return Ok(());
        }
        Err(ServiceError::Precondition(format!(
            "this takes {} of the fleet's {} replicas from their clusters, in {} applications; see how with --dry-run, and \
             go ahead with --confirm",
            toll.removed, toll.fleet_replicas, toll.losers,
        )))
    }

    /// Places the applications a chunk at a time, and keeps of their plans only the sums and `shown` entries.
    async fn tally(
        &self,
        supposition: &ProposedChange<'_>,
        concerned: &Concerned,
        shown: usize,
    ) -> Result<Tally, ServiceError> {
        let mut _turn = None;
        if concerned.ids.len() > 1 {
            let busy = |_| {
                ServiceError::Unavailable(
                    "the planner is busy with other forecasts; try again".into(),
                )
            };
            _turn = Some(
                timeout(PATIENCE, self.forecasts.acquire())
                    .await
                    .map_err(busy)?,
            );
        }
        let frozen = self.store.controls().await?.frozen;
        let mut needs = Needs::new();
        loop {
            let mut fleet = self.snapshot(&needs, PATIENCE).await?;
            supposition.alter(&mut fleet)?;
            let mut tally = Tally::new(supposition.focus(), &fleet, frozen, shown);
            let mut run = DryRun::new(fleet, needs);
            for ids in concerned.ids.chunks(CHUNK) {
                let loaded = self.load(ids, concerned).await?;
                for (id, reason) in loaded.unreadable {
                    tally.add_unknown(id, reason);
                }
                let rules = self
                    .kind_rules_of(&Vec::from_iter(loaded.questions.iter().map(Arc::as_ref)))
                    .await?;
                let fold = move || {
                    for question in loaded.questions {
                        match run.place(&question, &rules) {
                            Ok(Some(placed)) => tally.add(&question, placed, &run.fleet),
                            Ok(None) => {}
                            Err(fault) if tally.is_about(&question.id) => return Err(fault),
                            Err(fault) => tally.add_unknown(question.id.clone(), fault.to_string()),
                        }
                    }
                    Ok((run, tally))
                };
                (run, tally) = aside(fold).await?;
            }
            if !run.lacks_inventory {
                return Ok(tally);
            }
            needs = run.needs;
        }
    }

    /// The clusters that a loss picks.
    pub(crate) async fn lost(&self, loss: v1::Loss) -> Result<BTreeSet<ClusterName>, ServiceError> {
        let fleet = self.snapshot(&Needs::new(), PATIENCE).await?;
        let mut lost = BTreeSet::new();
        for given in loss.clusters.iter().chain(&loss.labels) {
            let picks = |cluster: &&Cluster| match given.split_once('=') {
                Some((key, value)) => {
                    cluster.label(key) == Some(value) || cluster.labels.get(key) == Some(value)
                }
                None => cluster.name.as_str() == given,
            };
            let picked = Vec::from_iter(
                fleet
                    .clusters()
                    .filter(picks)
                    .map(|cluster| cluster.name.clone()),
            );
            if picked.is_empty() {
                return Err(Invalid::at("loss", format!("{given:?} picks no cluster")).into());
            }
            lost.extend(picked);
        }
        if lost.is_empty() {
            Err(Invalid::at("loss", "give a cluster or a label").into())
        } else {
            Ok(lost)
        }
    }
}
