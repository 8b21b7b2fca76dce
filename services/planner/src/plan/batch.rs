//! Takes a batch of applications one step on, and commits the results together.

use std::collections::BTreeMap;

use jiff::Timestamp;
use skerry_kinds::{table, workload};
use skerry_model::{
    AppId,
    assignment::Placement,
    decision::{Cause, CauseKind, Target},
    documents,
    shard::Shard,
    text,
    workload::Workload,
};
use skerry_placement::{Request, Step, awaits_progress, next_wake, place};
use skerry_runtime::Fault;
use skerry_store::placements::Case;

use super::{Note, Planning};

const BATCH: usize = 64;

fn is_edited(case: &Case) -> bool {
    case.placement.as_ref().is_none_or(|placement| placement.generation != case.application.generation)
}

impl Planning {
    #[tracing::instrument(name = "plan", skip_all)]
    pub(super) async fn plan_batch(&mut self) -> Result<(), Fault> {
        let ids = self.queue.take(BATCH);
        let cases = self.planner.store.cases(&ids).await?;
        if cases.iter().any(is_edited) {
            self.fleet.catch_up().await;
        }
        let unsettled = |case: &&Case| {
            is_edited(case) || self.notes.get(&case.application.id).is_none_or(|note| note.fleet != self.fleet.version)
        };
        let to_place =
            Vec::from_iter(cases.iter().filter(unsettled).filter(|case| case.application.delete_time.is_none()));
        let workloads = workloads(&self.planner, &to_place).await?;

        let now = Timestamp::now();
        let results =
            Vec::from_iter(cases.iter().map(|case| (case, self.step(case, workloads.get(&case.application.id), now))));
        commit(&self.planner, &self.term, &results).await?;

        ids.iter().for_each(|id| _ = self.notes.remove(id));
        for (_, Placement { application, assignments, .. }) in results {
            next_wake(&assignments).inspect(|time| self.queue.push_at(application.clone(), *time));
            self.notes.insert(
                application,
                Note { fleet: self.fleet.version, awaits_progress: awaits_progress(&assignments) },
            );
        }
        Ok(())
    }

    /// With no `workloads`, the decision stands and only the assignments advance.
    fn step(&self, case: &Case, workloads: Option<&Vec<Workload>>, now: Timestamp) -> Placement {
        let Case { application, revision, placement, last_decision, .. } = case;
        let (defaults, nothing, unknown) = Default::default();
        let policy = case.policy.as_ref().map_or(&defaults, |policy| &policy.spec);
        let previous: &Target = placement.as_ref().map_or(&nothing, |placement| &placement.decision.target);
        let clusters = &self.fleet.clusters.items;
        let target = match workloads {
            Some(workloads) => place(&Request { application: &application.id, workloads, policy, previous }, clusters),
            None => previous.clone(),
        };
        let step = Step {
            application,
            revision,
            policy,
            present: placement.as_ref(),
            last_decision: *last_decision,
            // Reports from before a lost link may no longer be true.
            progress: self.progress.items.get(&application.id).filter(|_| self.progress.live).unwrap_or(&unknown),
            is_member: &|name| clusters.contains_key(name),
            now,
        };
        step.toward(target, |target| self.fleet_cause(previous, target))
    }

    fn fleet_cause(&self, previous: &Target, target: &Target) -> Cause {
        let joined_or_left = previous.clusters.symmetric_difference(&target.clusters);
        let news = joined_or_left.filter_map(|name| Some(format!("cluster {name} {}", self.fleet.news.get(name)?)));
        let message =
            Some(text::some_of(news, 3)).filter(|news| !news.is_empty()).unwrap_or("the fleet changed".into());
        Cause { kind: CauseKind::FleetChanged, message, actor: "skerry".into() }
    }
}

async fn workloads(planner: &crate::Planner, cases: &[&Case]) -> Result<BTreeMap<AppId, Vec<Workload>>, Fault> {
    let entries = |case: &Case| {
        Vec::from_iter(
            case.revision.objects.iter().filter(|entry| table::of(&entry.object.key).nature.is_some()).cloned(),
        )
    };
    let wanted = cases
        .iter()
        .flat_map(|case| entries(case).into_iter().map(|entry| (case.application.id.clone(), entry.digest)));
    let wanted = Vec::from_iter(wanted);
    let manifests =
        if wanted.is_empty() { BTreeMap::new() } else { planner.store.manifests(&planner.vault, &wanted).await? };
    let described = cases.iter().map(|case| {
        let id = &case.application.id;
        let workloads = entries(case).into_iter().map(|entry| {
            let key = &entry.object.key;
            let body = manifests.get(&(id.clone(), entry.digest)).and_then(|json| documents::from_json(json).ok());
            let workload =
                body.and_then(|body| workload::describe(key, &body, case.application.replicas.get(key).copied()));
            workload.ok_or_else(|| Fault::NotFound(format!("the manifest of {} in {id}", key.label())))
        });
        Ok((id.clone(), workloads.collect::<Result<_, Fault>>()?))
    });
    described.collect()
}

async fn commit(
    planner: &crate::Planner,
    term: &skerry_runtime::Term,
    results: &[(&Case, Placement)],
) -> Result<(), Fault> {
    let changed = Vec::from_iter(results.iter().filter(|(case, next)| case.placement.as_ref() != Some(next)));
    if changed.is_empty() {
        return Ok(());
    }
    let decided = Vec::from_iter(
        changed.iter().filter(|(case, next)| next.decision.number > case.last_decision).map(|(_, next)| next),
    );
    let (gone, kept): (Vec<_>, Vec<_>) =
        changed.iter().map(|(_, next)| next).partition(|next| next.deleting && next.assignments.clusters.is_empty());

    let mut tx = planner.store.begin().await?;
    tx.fence(&term.leases, changed.iter().map(|(_, next)| Shard::from(&next.application)).collect()).await?;
    if !decided.is_empty() {
        tx.add_decisions(&decided).await?;
    }
    tx.put_placements(&kept).await?;
    if !gone.is_empty() {
        tx.forget_applications(&Vec::from_iter(gone.iter().map(|placement| &placement.application))).await?;
    }
    tx.commit().await?;
    for Placement { application, decision, .. } in decided {
        tracing::info!(%application, decision = %decision.number, cause = decision.cause.message, "decided");
    }
    Ok(())
}
