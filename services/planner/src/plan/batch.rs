//! Takes a batch of applications one step on, and commits the results together.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::Timestamp;
use skerry_api::convert::ProgressByCluster;
use skerry_kinds::{accept::Manifest, overrides::Tailored};
use skerry_model::{
    AppId, ClusterName, RevisionNumber,
    assignment::{Assignments, Placement},
    cluster::Cluster,
    decision::{Target, Variants},
    explanation::Explanation,
    kind_rule::KindRules,
    shard::Shard,
    trace::Trace,
    workload::Contents,
};
use skerry_placement::{Plan, Request, Step, admits, awaits_progress, baseline, next_wake, place, topics};
use skerry_runtime::{Fault, span, telemetry};
use skerry_store::{applications::Manifests, placements::Case, removals::Removals, reservations::Claims};
use tracing::Span;

use super::{Note, Planning, queue::Lane};
use crate::contents::{self, Subject};

const BATCH: usize = 128;

type Named = BTreeMap<ClusterName, Option<Variants>>;

struct Stepped<'a> {
    case: &'a Case,
    next: Placement,
    explanation: Explanation,
    /// `None` if the decision was not looked at.
    note: Option<Note>,
    /// What overrides have made, and is not stored yet.
    variants: Manifests,
    /// Lasts until the step is stored.
    span: Span,
}

fn pass_over(case: &Case, error: &Fault) {
    tracing::error!(application = %case.application.id, %error, "cannot plan an application; it stays as it is");
}

fn is_edited(case: &Case) -> bool {
    case.placement.as_ref().is_none_or(|placement| placement.generation != case.application.generation)
}

fn ended_jobs(assignments: &Assignments) -> usize {
    assignments.jobs.iter().filter(|run| run.state.has_ended() && !run.superseded).count()
}

/// Whether a change leaves every replica where it was and under the same rules, so that it asks for no room.
fn stays_put(case: &Case, next: &Placement) -> bool {
    let (before, after) = (case.placement.as_ref().map(|it| &it.decision.target), &next.decision.target);
    case.application.adoption.as_ref().is_none_or(|(generation, _)| *generation != case.application.generation)
        && before.is_some_and(|it| {
            (&it.clusters, &it.workloads, &it.shortfalls) == (&after.clusters, &after.workloads, &after.shortfalls)
        })
        && after.shortfalls.is_empty()
        && !after.workloads.is_empty()
}

impl Planning {
    pub(super) async fn plan_batch(&mut self) -> Result<(), Fault> {
        let (_timer, mut ids) = (self.term.time(), self.queue.take(BATCH));
        ids.retain(|id| self.term.shards.has(id));
        let cases = self.planner.store.cases(&ids).await?;
        if cases.iter().any(is_edited) {
            self.outlook.catch_up().await;
        }
        let now = Timestamp::now();
        let unsettled = Vec::from_iter(cases.iter().filter(|case| self.needs_deciding(case, now)));
        let keys = cases.iter().flat_map(|case| case.revision.objects.iter()).map(|entry| &entry.object.key);
        let keys = Vec::from_iter(keys);
        let (planner, store) = (&self.planner, &self.planner.store);
        let (mut manifests, ()) = tokio::try_join!(planner.manifests(&unsettled), self.outlook.refresh(store))?;
        let rules = planner.rules_for(keys.into_iter()).await?;

        let (mut results, mut claims, mut hurried) = (Vec::new(), Claims::new(), BTreeSet::new());
        let mut awaits = BTreeMap::new();
        for case in &cases {
            let gathered =
                match manifests.remove(&case.application.id).map(|it| self.gather(case, &it?, &rules, now)).transpose()
                {
                    Ok(gathered) => gathered,
                    Err(error) => {
                        pass_over(case, &error);
                        continue;
                    }
                };
            let contents = gathered.as_ref().map(|(contents, _)| contents);
            let topics = contents.map(|contents| topics(contents, case.profile()));
            topics.into_iter().for_each(|topics| self.need(topics));
            let awaiting = topics.filter(|it| *awaits.entry(*it).or_insert_with(|| self.outlook.awaits(*it, None)));
            if let Some(topics) = awaiting.filter(|_| !is_edited(case)) {
                self.deferred.entry((topics, None)).or_default().insert(case.application.id.clone());
                continue;
            }
            let is_tailored = contents.is_some() && contents::earlier(case).next().is_some();
            let clusters = Vec::from_iter(self.outlook.fleet.clusters().take_while(|_| is_tailored).cloned());
            let earlier =
                match if is_tailored { self.planner.tailor_earlier(case, clusters).await } else { Ok(BTreeMap::new()) }
                {
                    Err(error @ Fault::NotFound(_)) => {
                        pass_over(case, &error);
                        continue;
                    }
                    earlier => earlier?,
                };
            let stepped = self.step(case, gathered.as_ref(), &earlier, &rules, now);
            if let Some(topics) = awaiting.filter(|_| !stays_put(case, &stepped.next)) {
                let may_use = |cluster: &&Cluster| case.policy.as_ref().is_none_or(|it| admits(&it.spec, cluster));
                let awaited = Vec::from_iter(self.outlook.awaited(topics).filter(may_use).map(|it| it.name.clone()));
                if let Some(last) = awaited.last() {
                    self.deferred.entry((topics, Some(last.clone()))).or_default().insert(case.application.id.clone());
                    hurried.extend(awaited);
                    continue;
                }
            }
            self.outlook.claim(&mut claims, case.placement.as_ref(), &stepped.next, contents);
            results.push(stepped);
        }
        if !hurried.is_empty() {
            self.outlook.hurry(hurried);
        }
        let stored = match self.commit(&results, &claims).await {
            // A shard has just been given up, and word of that is on its way.
            Err(Fault::Store(skerry_store::Error::Fenced)) => {
                tokio::time::sleep(Duration::from_millis(100)).await;
                false
            }
            stored => stored?,
        };
        self.outlook.conclude(&claims, stored);
        if !stored {
            for Stepped { case, next, .. } in results {
                self.queue.push(next.application, if is_edited(case) { Lane::Edit } else { Lane::Due });
            }
            return Ok(());
        }

        ids.iter()
            .filter(|id| cases.iter().all(|case| case.application.id != **id))
            .for_each(|id| _ = self.notes.remove(id));
        let defaults = Default::default();
        for Stepped { case, next: Placement { application, assignments, .. }, note, .. } in results {
            let policy = case.policy.as_ref().map_or(&defaults, |policy| &policy.spec);
            let mut note = note.or_else(|| self.notes.remove(&application)).unwrap_or_default();
            // A Job that has ended no longer keeps the application in a cluster, nor from failing over.
            if case.placement.as_ref().is_some_and(|before| ended_jobs(&before.assignments) < ended_jobs(&assignments))
            {
                note.settled = false;
                self.queue.push(application.clone(), Lane::Progress);
            }
            let wake = next_wake(&assignments, now).into_iter().chain(note.wake.filter(|wake| *wake >= now)).min();
            wake.inspect(|time| self.queue.push_at(application.clone(), *time));
            let (awaits_progress, lends) = (awaits_progress(&assignments, policy), !assignments.budgets.is_empty());
            self.notes.insert(application, Note { awaits_progress, lends, ..note });
        }
        Ok(())
    }

    fn gather(
        &self,
        case: &Case,
        manifests: &[Manifest],
        rules: &KindRules,
        now: Timestamp,
    ) -> Result<(Contents, Tailored), Fault> {
        let nothing = Assignments::default();
        let subject = Subject {
            revision: &case.revision,
            manifests,
            rules,
            policy: case.policy.as_ref().map(|policy| &policy.spec),
            previous: &self.baseline(case, now),
            assignments: case.placement.as_ref().map_or(&nothing, |placement| &placement.assignments),
        };
        contents::gather(&subject, &self.outlook.fleet)
    }

    fn needs_deciding(&self, case: &Case, now: Timestamp) -> bool {
        let Case { application, placement, .. } = case;
        let is_settled = |note: &Note| note.settled && note.wake.is_none_or(|wake| wake > now);
        let has_scaled = |it: &Placement| {
            let may_have =
                !application.autoscaled.is_empty() || it.assignments.clusters.values().any(|it| !it.ailing.is_empty());
            may_have && it.decision.target != self.baseline(case, now)
        };
        application.delete_time.is_none()
            && (is_edited(case)
                || !self.notes.get(&application.id).is_some_and(is_settled)
                || placement.as_ref().is_some_and(has_scaled))
    }

    /// Reports from before a lost link may no longer be true.
    fn progress(&self, id: &AppId) -> &ProgressByCluster {
        static UNKNOWN: ProgressByCluster = BTreeMap::new();
        self.progress.items.get(id).filter(|_| self.progress.live).unwrap_or(&UNKNOWN)
    }

    fn baseline(&self, Case { application, placement, .. }: &Case, now: Timestamp) -> Target {
        baseline(application, placement.as_ref(), self.progress(&application.id), now)
    }

    /// With nothing `gathered`, the decision stands and only the assignments advance.
    fn step<'a>(
        &self,
        case: &'a Case,
        gathered: Option<&(Contents, Tailored)>,
        earlier: &BTreeMap<RevisionNumber, Tailored>,
        rules: &KindRules,
        now: Timestamp,
    ) -> Stepped<'a> {
        let Case { application, revision, placement, last_decision, .. } = case;
        let (policy, profile) = (case.policy.as_ref().map(|policy| &policy.spec), case.profile());
        let span = match is_edited(case) {
            true => {
                span!(application.trace.parent_at(now), "plan", application = %application.id, generation = application.generation.0)
            }
            false => Span::none(),
        };
        let (previous, fleet, defaults) = (&self.baseline(case, now), &self.outlook.fleet, Default::default());
        let (target, explanation, note, variants) = match gathered {
            Some((contents, tailored)) => {
                let mut plan =
                    place(&Request { application: &application.id, contents, policy, profile, previous, now }, fleet);
                let (target, mut variants) = (&mut plan.target, Manifests::new());
                let mut name = |tailored, known| {
                    self.name_variants(&application.id, tailored, &target.clusters, known, &mut variants)
                };
                let latest = name(tailored, Some(&previous.variants));
                let earlier = earlier
                    .iter()
                    .map(|(number, it)| (*number, name(it, previous.earlier_variants.get(number))))
                    .collect();
                (target.variants, target.earlier_variants) = (latest, earlier);
                let topics = topics(contents, profile);
                let rebalances = target.workloads.values().any(|share| !share.offered.is_empty());
                let Plan { wake, waiting, .. } = plan;
                let note = Note { settled: true, wake, waiting, rebalances, topics, ..Note::default() };
                (plan.target, plan.explanation.compacted(), Some(note), variants)
            }
            None => (previous.clone(), Explanation::default(), None, Manifests::new()),
        };
        let step = Step {
            application,
            revision,
            policy: policy.unwrap_or(&defaults),
            present: placement.as_ref(),
            last_decision: *last_decision,
            progress: self.progress(&application.id),
            fleet,
            rules,
            frozen: self.outlook.controls.frozen,
            now,
        };
        let mut next = step.toward(target, |target| {
            self.fleet_cause(placement.as_ref().map_or(previous, |it| &it.decision.target), target)
        });
        if is_edited(case) {
            next.trace =
                Trace { parent: telemetry::traceparent(&span).unwrap_or_default(), time: application.trace.time };
        }
        Stepped { case, next, explanation, note, variants, span }
    }

    /// Names what each cluster gets, and adds to `new` the manifests that are not `known` to be stored.
    fn name_variants(
        &self,
        id: &AppId,
        tailored: &Tailored,
        clusters: &BTreeSet<ClusterName>,
        known: Option<&Named>,
        new: &mut Manifests,
    ) -> Named {
        let mut named = Named::new();
        for (cluster, result) in tailored.iter().filter(|(cluster, _)| clusters.contains(cluster)) {
            let known = known.and_then(|known| known.get(cluster)?.as_ref());
            let variants = result.iter().flatten().map(|manifest| {
                let (key, json) = (&manifest.object.key, manifest.body.to_string().into_bytes());
                let digest = self.planner.vault.digest(&json);
                if known.and_then(|known| known.get(key)) != Some(&digest) {
                    new.insert((id.clone(), digest.clone()), json);
                }
                (key.clone(), digest)
            });
            named.insert(cluster.clone(), result.is_ok().then_some(variants.collect()));
        }
        named
    }

    /// `false` if another replica has claimed room in one of the same clusters meanwhile. Then nothing is stored.
    async fn commit(&mut self, results: &[Stepped<'_>], claims: &Claims) -> Result<bool, Fault> {
        let changed = Vec::from_iter(results.iter().filter(|it| it.case.placement.as_ref() != Some(&it.next)));
        if changed.is_empty() && claims.is_empty() {
            return Ok(true);
        }
        let removals =
            changed.iter().filter_map(|it| Some((it.case.placement.as_ref()?, &it.next))).flat_map(|(before, next)| {
                let finished = before.assignments.finished_prunes(&next.assignments);
                finished.map(|(cluster, key, serial)| ((cluster, key, &next.application), serial))
            });
        let removals =
            Removals::from_iter(removals.filter(|((cluster, ..), _)| self.outlook.fleet.sites.contains_key(*cluster)));
        let decisive = changed.iter().filter(|it| it.next.decision.number > it.case.last_decision);
        let decided = Vec::from_iter(decisive.clone().map(|it| (&it.next, &it.explanation)));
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
        for stepped in changed.iter().filter(|it| !it.variants.is_empty()) {
            tx.put_manifests(&self.planner.vault, &stepped.variants).await?;
        }
        tx.put_placements(&kept).await?;
        if !removals.is_empty() {
            tx.add_removals(&removals).await?;
        }
        if !gone.is_empty() {
            tx.forget_applications(&Vec::from_iter(gone.iter().map(|placement| &placement.application))).await?;
        }
        tx.commit().await?;
        for stepped in &changed {
            self.record_ended_hooks(stepped.case.placement.as_ref(), &stepped.next);
        }
        for Stepped { next: Placement { application, decision, .. }, span, .. } in decisive {
            self.planner.decisions.with_label_values(&[format!("{:?}", decision.cause.kind)]).inc();
            span.in_scope(
                || tracing::info!(%application, decision = %decision.number, cause = decision.cause.message, "decided"),
            );
        }
        Ok(true)
    }
}
