//! Takes a batch of applications one step on, and commits the results together.

use jiff::Timestamp;
use skerry_model::{
    assignment::Placement,
    decision::{Cause, CauseKind, Target},
    explanation::Explanation,
    shard::Shard,
    text,
    workload::Contents,
};
use skerry_placement::{Request, Step, awaits_progress, next_wake, place, topics};
use skerry_runtime::Fault;
use skerry_store::{placements::Case, reservations::Claims};

use super::{Note, Planning};

const BATCH: usize = 64;

struct Stepped<'a> {
    case: &'a Case,
    next: Placement,
    explanation: Explanation,
    /// `None` if the decision was not looked at.
    note: Option<Note>,
}

fn is_edited(case: &Case) -> bool {
    case.placement.as_ref().is_none_or(|placement| placement.generation != case.application.generation)
}

impl Planning {
    #[tracing::instrument(name = "plan", skip_all)]
    pub(super) async fn plan_batch(&mut self) -> Result<(), Fault> {
        let ids = self.queue.take(BATCH);
        let cases = self.planner.store.cases(&ids).await?;
        if cases.iter().any(is_edited) {
            self.outlook.catch_up().await;
        }
        let now = Timestamp::now();
        let is_settled = |note: &Note| note.settled && note.wake.is_none_or(|wake| wake > now);
        let unsettled = cases
            .iter()
            .filter(|case| is_edited(case) || !self.notes.get(&case.application.id).is_some_and(is_settled));
        let unsettled = Vec::from_iter(unsettled.filter(|case| case.application.delete_time.is_none()));
        let contents = self.planner.contents(&unsettled).await?;
        self.outlook.refresh(&self.planner.store).await?;

        let (mut results, mut claims) = (Vec::new(), Claims::new());
        for case in &cases {
            let contents = contents.get(&case.application.id);
            if let Some(topics) = contents.map(|contents| topics(contents, case.profile())) {
                self.need(&topics);
                if self.outlook.awaits(&topics) {
                    self.deferred.entry(topics).or_default().push(case.application.id.clone());
                    continue;
                }
            }
            let stepped = self.step(case, contents, now);
            self.outlook.claim(&mut claims, case.placement.as_ref(), &stepped.next, contents);
            results.push(stepped);
        }
        let stored = self.commit(&results, &claims).await?;
        self.outlook.conclude(&claims, stored);
        if !stored {
            results.into_iter().for_each(|stepped| self.queue.push(stepped.next.application, true));
            return Ok(());
        }

        ids.iter()
            .filter(|id| cases.iter().all(|case| case.application.id != **id))
            .for_each(|id| _ = self.notes.remove(id));
        for Stepped { next: Placement { application, assignments, .. }, note, .. } in results {
            let note = note.or_else(|| self.notes.remove(&application)).unwrap_or_default();
            let wake = next_wake(&assignments).into_iter().chain(note.wake.filter(|wake| *wake >= now)).min();
            wake.inspect(|time| self.queue.push_at(application.clone(), *time));
            self.notes.insert(application, Note { awaits_progress: awaits_progress(&assignments), ..note });
        }
        Ok(())
    }

    /// With no `contents`, the decision stands and only the assignments advance.
    fn step<'a>(&self, case: &'a Case, contents: Option<&Contents>, now: Timestamp) -> Stepped<'a> {
        let Case { application, revision, placement, last_decision, .. } = case;
        let (defaults, nothing, unknown) = Default::default();
        let (policy, profile) = (case.policy.as_ref().map(|policy| &policy.spec), case.profile());
        let previous: &Target = placement.as_ref().map_or(&nothing, |placement| &placement.decision.target);
        let fleet = &self.outlook.fleet;
        let (target, explanation, note) = match contents {
            Some(contents) => {
                let plan =
                    place(&Request { application: &application.id, contents, policy, profile, previous, now }, fleet);
                let topics = topics(contents, profile);
                let note =
                    Note { settled: true, wake: plan.wake, waiting: plan.waiting, topics, awaits_progress: false };
                (plan.target, plan.explanation.compacted(), Some(note))
            }
            None => (previous.clone(), Explanation::default(), None),
        };
        let step = Step {
            application,
            revision,
            policy: policy.unwrap_or(&defaults),
            present: placement.as_ref(),
            last_decision: *last_decision,
            // Reports from before a lost link may no longer be true.
            progress: self.progress.items.get(&application.id).filter(|_| self.progress.live).unwrap_or(&unknown),
            is_member: &|name| fleet.sites.contains_key(name),
            now,
        };
        Stepped { case, next: step.toward(target, |target| self.fleet_cause(previous, target)), explanation, note }
    }

    fn fleet_cause(&self, previous: &Target, target: &Target) -> Cause {
        let stuck = target.workloads.iter().flat_map(|(key, share)| {
            let was_known = |(name, ceiling): &(_, _)| {
                previous.workloads.get(key).is_some_and(|it| it.ceilings.get(*name) == Some(*ceiling))
            };
            let fresh = Vec::from_iter(share.ceilings.iter().filter(|entry| !was_known(entry)));
            fresh.into_iter().map(|(name, _)| format!("pods of {} stayed unschedulable in {name}", key.label()))
        });
        let joined_or_left = previous.clusters.symmetric_difference(&target.clusters);
        let news = joined_or_left.filter_map(|name| Some(format!("cluster {name} {}", self.outlook.news(name)?)));
        let unplaced = |target: &Target| target.workloads.values().map(|share| u64::from(share.unplaced)).sum::<u64>();
        let otherwise = if unplaced(target) < unplaced(previous) { "room was found" } else { "the fleet changed" };
        let message =
            Some(text::some_of(stuck.chain(news), 3)).filter(|news| !news.is_empty()).unwrap_or(otherwise.into());
        Cause { kind: CauseKind::FleetChanged, message, actor: "skerry".into() }
    }

    /// `false` if another replica has claimed room in one of the same clusters meanwhile. Then nothing is stored.
    async fn commit(&mut self, results: &[Stepped<'_>], claims: &Claims) -> Result<bool, Fault> {
        let changed = Vec::from_iter(results.iter().filter(|it| it.case.placement.as_ref() != Some(&it.next)));
        if changed.is_empty() && claims.is_empty() {
            return Ok(true);
        }
        let decided = changed.iter().filter(|it| it.next.decision.number > it.case.last_decision);
        let decided = Vec::from_iter(decided.map(|it| (&it.next, &it.explanation)));
        let (gone, kept): (Vec<_>, Vec<_>) =
            changed.iter().map(|it| &it.next).partition(|next| next.deleting && next.assignments.clusters.is_empty());

        let mut tx = self.planner.store.begin().await?;
        tx.fence(&self.term.leases, results.iter().map(|it| Shard::from(&it.next.application)).collect()).await?;
        if !claims.is_empty() && !tx.claim(claims, &self.outlook.versions).await? {
            return Ok(false);
        }
        if !decided.is_empty() {
            tx.add_decisions(&decided).await?;
        }
        tx.put_placements(&kept).await?;
        if !gone.is_empty() {
            tx.forget_applications(&Vec::from_iter(gone.iter().map(|placement| &placement.application))).await?;
        }
        tx.commit().await?;
        for (Placement { application, decision, .. }, _) in decided {
            tracing::info!(%application, decision = %decision.number, cause = decision.cause.message, "decided");
        }
        Ok(true)
    }
}
