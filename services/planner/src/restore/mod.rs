//! Checks the members for work that the database has lost, and suspends the applications that differ.
//!
//! Each member is checked once in each timeline. Until the first round has ended, the reconciler writes nothing. A
//! member that does not answer holds up no other, and is checked when it returns.

mod api;
mod findings;
mod survey;

use std::{
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
    time::Duration,
};

use skerry_model::{
    ClusterName,
    cluster::Cluster,
    shard::Shard,
    timeline::{Mark, TimelineHistory, TimelinePhase},
};
use skerry_placement::compare::FleetListing;
use skerry_runtime::{
    ServiceError, ShardLease,
    follow::{self, Reflector},
    metrics::GaugeGuard,
};
use skerry_store::restores::MarkCheck;
use survey::{Answers, Depth};
use tokio::time::{MissedTickBehavior, interval};

use crate::Planner;

/// The replica that holds this shard does the checking.
const LEADER: Shard = Shard(0);
const ROUND: Duration = Duration::from_secs(1);

type Marks = BTreeMap<ClusterName, Option<Mark>>;

pub(crate) async fn run(planner: Planner, mut term: ShardLease) -> Infallible {
    loop {
        if !term.shards.has(LEADER) {
            term.changed().await;
            continue;
        }
        let checker = Checker {
            planner: planner.clone(),
            term: term.clone(),
        };
        let lost_the_lead = async { while term.changed().await.has(LEADER) {} };
        tokio::select! {
            () = lost_the_lead => {}
            never = checker.run() => match never {},
        }
    }
}

/// Whether a member's mark is of work that the database has lost, and that it has not been compared with.
fn is_lost(mark: Mark, history: &TimelineHistory, check: Option<&MarkCheck>) -> bool {
    !history.contains(mark) && check.is_none_or(|check| check.mark != Some(mark))
}

/// The clusters, as listed in one timeline.
struct Fleet {
    epoch: Option<u64>,
    clusters: Reflector<ClusterName, Cluster>,
}

struct Checker {
    planner: Planner,
    term: ShardLease,
}

impl Checker {
    async fn run(&self) -> Infallible {
        let meter = self.planner.differing.guard();
        let mut fleet = Fleet {
            epoch: None,
            clusters: follow::clusters(&self.planner.peers),
        };
        let mut last_error = String::new();
        let mut rounds = interval(ROUND);
        rounds.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let was_listed = fleet.clusters.cursor.is_some();
            tokio::select! {
                _ = rounds.tick() => {}
                _ = fleet.clusters.changed() => if was_listed || fleet.clusters.cursor.is_none() {
                    continue;
                }
            }
            match self.look(&mut fleet, &meter).await {
                Ok(()) => last_error.clear(),
                Err(fault) if fault.to_string() == last_error => {}
                Err(fault) => {
                    last_error = fault.to_string();
                    tracing::warn!(
                        error = last_error,
                        "cannot check the members for lost work; still trying"
                    );
                }
            }
        }
    }

    async fn look(&self, fleet: &mut Fleet, meter: &GaugeGuard<1>) -> Result<(), ServiceError> {
        let store = &self.planner.store;
        let history = store.timelines().await?;
        meter.set([store.suspensions().await?.len()]);
        if fleet.epoch != Some(history.present.epoch) {
            // A restore may have brought back clusters that had been removed.
            *fleet = Fleet {
                epoch: Some(history.present.epoch),
                clusters: follow::clusters(&self.planner.peers),
            };
        }
        if fleet.clusters.cursor.is_some() {
            self.round(&history, &fleet.clusters.items).await?;
        }
        self.forget_settled_findings().await
    }

    async fn round(
        &self,
        history: &TimelineHistory,
        clusters: &BTreeMap<ClusterName, Cluster>,
    ) -> Result<(), ServiceError> {
        let store = &self.planner.store;
        let epoch = history.present.epoch;
        let phase = history.present.phase;
        if phase == TimelinePhase::Restored {
            return self.compare_fleet(history, clusters).await;
        }
        let checks = store.mark_checks(None).await?;
        let removed = Vec::from_iter(
            checks
                .keys()
                .filter(|name| !clusters.contains_key(*name))
                .cloned(),
        );
        if !removed.is_empty() {
            store.forget_mark_checks(&removed).await?;
        }

        let mut due = BTreeSet::new();
        for (name, cluster) in clusters {
            // In the first round, a cluster's stored health may be as old as the backup.
            let may_answer = cluster.health.ready || phase == TimelinePhase::Unchecked;
            if may_answer && checks.get(name).is_none_or(|check| check.epoch != epoch) {
                due.insert(name.clone());
            }
        }
        if due.is_empty() && phase.allows_writes() {
            return Ok(());
        }
        let mut marks = survey::ask(&self.planner.peers, &due, Depth::Mark)
            .await?
            .marks;

        let mut lost = BTreeSet::new();
        let mut unmarked = BTreeSet::new();
        let mut merely_late = BTreeSet::new();
        for (name, mark) in &marks {
            match mark {
                Some(mark) if is_lost(*mark, history, checks.get(name)) => {
                    _ = lost.insert(name.clone())
                }
                None if history.could_have_lost_work_in(clusters[name].create_time) => {
                    unmarked.insert(name.clone());
                }
                Some(_) if phase == TimelinePhase::Compared => _ = merely_late.insert(name.clone()),
                _ => {}
            }
        }
        if let Some(cluster) = lost.first()
            && phase != TimelinePhase::Compared
        {
            tracing::warn!(%cluster, "a member has seen work that the database has lost; comparing the fleet");
            self.conclude(epoch, TimelinePhase::Restored, &Marks::new())
                .await?;
            return self.compare_fleet(history, clusters).await;
        }

        // A member with no mark cannot say whether it has seen lost work, so its objects have to.
        let mut doubtful = store.clusters_in_use(&(&unmarked | &merely_late)).await?;
        doubtful.extend(lost.iter().cloned());
        let Answers {
            surveys,
            marks: compared,
        } = survey::ask(&self.planner.peers, &doubtful, Depth::Objects).await?;
        marks.retain(|name, _| !doubtful.contains(name));
        marks.extend(compared);
        if marks.is_empty() && phase.allows_writes() {
            return Ok(());
        }
        let evidence = FleetListing {
            listings: surveys,
            merely_late,
            unseen: None,
        };
        let edited_since = if phase == TimelinePhase::Compared {
            None
        } else {
            Some(history.present.began)
        };
        self.compare(&evidence, &marks, edited_since).await?;
        self.conclude(
            epoch,
            if phase == TimelinePhase::Unchecked {
                TimelinePhase::Continuous
            } else {
                phase
            },
            &marks,
        )
        .await
    }

    async fn compare_fleet(
        &self,
        history: &TimelineHistory,
        clusters: &BTreeMap<ClusterName, Cluster>,
    ) -> Result<(), ServiceError> {
        let mut unseen = BTreeSet::from_iter(clusters.keys().cloned());
        // Reading the marks first keeps a member that hangs from taking the whole time of a survey.
        let answering = survey::ask(&self.planner.peers, &unseen, Depth::Mark)
            .await?
            .marks
            .into_keys()
            .collect();
        let Answers { surveys, marks } =
            survey::ask(&self.planner.peers, &answering, Depth::Objects).await?;
        unseen.retain(|name| !surveys.contains_key(name));
        let silent = Vec::from_iter(unseen.iter().cloned());
        self.planner.store.forget_mark_checks(&silent).await?;
        self.compare(
            &FleetListing {
                listings: surveys,
                unseen: Some(unseen),
                ..FleetListing::default()
            },
            &marks,
            None,
        )
        .await?;
        self.conclude(history.present.epoch, TimelinePhase::Compared, &marks)
            .await
    }

    /// Stores the phase and the checks, unless another timeline has begun meanwhile.
    async fn conclude(
        &self,
        epoch: u64,
        phase: TimelinePhase,
        marks: &Marks,
    ) -> Result<(), ServiceError> {
        let mut tx = self.begin().await?;
        if tx.set_phase(epoch, phase).await? {
            tx.put_mark_checks(epoch, marks).await?;
        }
        Ok(tx.commit().await?)
    }

    async fn begin(&self) -> Result<skerry_store::Tx, ServiceError> {
        let mut tx = self.planner.store.begin().await?;
        tx.fence(&self.term.leases, [LEADER].into_iter().collect())
            .await?;
        Ok(tx)
    }
}
