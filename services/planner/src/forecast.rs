//! Says what a change would do to the whole fleet, and stops one that is too large to be an accident.

use std::{collections::BTreeSet, sync::Arc};

use jiff::Timestamp;
use skerry_api::{resource, v1};
use skerry_model::{AppId, ClusterName, Invalid, PolicyId, access::Scope, cluster::Cluster, policy::PolicySpec, text};
use skerry_placement::{
    failover_order,
    fleet::{Absence, Fleet, Site},
};
use skerry_runtime::Fault;
use skerry_store::page::PageRequest;

use crate::{
    Planner,
    edit::{Edit, PolicyEdit, missing},
    preview::PATIENCE,
    question::{Answers, Question, suppose_policy},
};

const APPLICATIONS_SHOWN: usize = 1000;

pub(crate) enum Supposition<'a> {
    Apply(&'a Edit),
    Policy(&'a PolicyId, &'a PolicySpec),
    /// Only its labels and its spec count.
    Cluster(&'a Cluster),
    Loss(&'a BTreeSet<ClusterName>),
    Rebalance(&'a AppId),
}

fn site<'f>(fleet: &'f mut Fleet, name: &ClusterName) -> Result<&'f mut Site, Fault> {
    fleet.sites.get_mut(name).map(Arc::make_mut).ok_or_else(|| Fault::NotFound(format!("cluster {name}")))
}

impl Supposition<'_> {
    fn alter(&self, fleet: &mut Fleet) -> Result<(), Fault> {
        match self {
            Self::Cluster(Cluster { name, labels, spec, .. }) => {
                let cluster = &mut site(fleet, name)?.cluster;
                (cluster.labels, cluster.spec) = (labels.clone(), spec.clone());
            }
            Self::Loss(names) => {
                for name in *names {
                    let site = site(fleet, name)?;
                    (site.cluster.health.ready, site.cluster.health.since) = (false, Timestamp::now());
                    site.absence = Some(Absence::Counted { since: Timestamp::UNIX_EPOCH, applications: 0 });
                }
            }
            Self::Apply(_) | Self::Policy(..) | Self::Rebalance(_) => {}
        }
        Ok(())
    }
}

impl Planner {
    /// Every application, or those that use a policy, as they would be under its new spec.
    async fn questions(&self, under: Option<(&PolicyId, &PolicySpec)>) -> Result<Vec<Question>, Fault> {
        let mut page = PageRequest {
            scope: under.map_or(Scope::All, |(id, _)| Scope::Only([id.namespace.clone()].into())),
            after: String::new(),
            size: 256,
        };
        let mut questions = Vec::new();
        loop {
            let found = self.store.applications(&page).await?;
            let users =
                found.items.into_iter().filter(|it| under.is_none_or(|(id, _)| it.policy_id().as_ref() == Some(id)));
            questions
                .extend(self.questions_on(&Vec::from_iter(users.map(|it| it.id)), under.map(|(_, spec)| spec)).await?);
            let Some(next) = found.next else { break };
            page.after = next;
        }
        if let Some((_, spec)) = under.filter(|_| !questions.is_empty()) {
            let profile = self.profile(spec.profile()).await?.0;
            questions.iter_mut().for_each(|it| (it.policy, it.profile) = (Some(spec.clone()), profile.clone()));
        }
        Ok(questions)
    }

    /// One for each of these that is not being deleted, as it would be under `spec` if that is given.
    async fn questions_on(&self, ids: &[AppId], spec: Option<&PolicySpec>) -> Result<Vec<Question>, Fault> {
        let mut cases = self.store.cases(ids).await?.readable;
        cases.retain(|case| case.application.delete_time.is_none());
        cases.iter_mut().filter(|_| spec.is_some()).for_each(|case| suppose_policy(case, spec));
        let mut manifests = self.manifests(&Vec::from_iter(&cases)).await?;
        // The planner passes over one that it cannot read, too.
        let readable = cases.into_iter().filter_map(|case| {
            let manifests = manifests.remove(&case.application.id)?.ok()?;
            skerry_kinds::contents::gather(&manifests).is_ok().then(|| Question::of(case, manifests))
        });
        Ok(readable.collect())
    }

    /// A loss moves nothing else, so its cost does not grow with the rest of the fleet.
    async fn residents(&self, clusters: &BTreeSet<ClusterName>) -> Result<Vec<Question>, Fault> {
        let mut questions = Vec::new();
        for ids in self.store.placed_in(clusters).await?.chunks(256) {
            questions.extend(self.questions_on(ids, None).await?);
        }
        Ok(questions)
    }

    async fn users_unless_unchanged(&self, id: &PolicyId, spec: &PolicySpec) -> Result<Vec<Question>, Fault> {
        let is_change = self.store.policy(id).await?.is_some_and(|present| present.spec != *spec);
        if is_change { self.questions(Some((id, spec))).await } else { Ok(Vec::new()) }
    }

    /// The applications that a change touches, in the order in which the planner takes them.
    async fn touched(&self, supposition: &Supposition<'_>) -> Result<(Vec<Question>, Vec<String>), Fault> {
        let (mut questions, mut warnings) = (Vec::new(), Vec::new());
        match *supposition {
            Supposition::Cluster(_) => questions = self.questions(None).await?,
            Supposition::Loss(clusters) => questions = self.residents(clusters).await?,
            Supposition::Policy(id, spec) => questions = self.users_unless_unchanged(id, spec).await?,
            Supposition::Apply(edit) => {
                if let PolicyEdit::Store { name, spec, .. } = &edit.policy {
                    let id = PolicyId { namespace: edit.id.namespace.clone(), name: name.clone() };
                    questions = self.users_unless_unchanged(&id, spec).await?;
                    questions.retain(|other| other.id != edit.id);
                }
                let (question, doubts) = self.question(edit, None).await?;
                questions.push(question);
                warnings = doubts;
            }
            Supposition::Rebalance(id) => {
                let mut case = self.case(id).await?.ok_or_else(|| missing(id))?;
                case.application.rebalanced = case.application.generation.next();
                let manifests = self.stored_manifests(&case).await?;
                questions.push(Question::of(case, manifests));
            }
        }
        let is_loss = matches!(supposition, Supposition::Loss(_));
        questions
            .sort_by_cached_key(|question| (is_loss.then(|| failover_order(&question.id)), question.id.to_string()));
        Ok((questions, warnings))
    }

    pub(crate) async fn forecast(&self, supposition: &Supposition<'_>) -> Result<v1::Forecast, Fault> {
        let (questions, warnings) = self.touched(supposition).await?;
        let answers = self.answer(questions, |fleet| supposition.alter(fleet), PATIENCE).await?;
        Ok(report(answers, supposition, warnings))
    }

    /// Fails if a change would take over a quarter of the fleet's replicas, of several applications, from their clusters.
    pub(crate) async fn brake(&self, supposition: &Supposition<'_>) -> Result<(), Fault> {
        let (questions, _) = self.touched(supposition).await?;
        if questions.len() < 2 {
            return Ok(());
        }
        let answers = self.answer(questions, |fleet| supposition.alter(fleet), PATIENCE).await?;
        let toll = Toll::of(&answers);
        if !toll.needs_confirmation() {
            return Ok(());
        }
        Err(Fault::Precondition(format!(
            "this takes {} of the fleet's {} replicas from their clusters, in {} applications; see how with --dry-run, and \
             go ahead with --confirm",
            toll.removed, toll.fleet_replicas, toll.losers,
        )))
    }

    /// The clusters that a loss picks.
    pub(crate) async fn lost(&self, loss: v1::Loss) -> Result<BTreeSet<ClusterName>, Fault> {
        let (fleet, mut lost) = (self.glances.fleet(Default::default(), PATIENCE).await?, BTreeSet::new());
        for given in loss.clusters.iter().chain(&loss.labels) {
            let picks = |cluster: &&Cluster| match given.split_once('=') {
                Some((key, value)) => {
                    cluster.label(key) == Some(value) || cluster.labels.get(key).is_some_and(|it| it == value)
                }
                None => cluster.name.as_str() == given,
            };
            let picked = Vec::from_iter(fleet.clusters().filter(picks).map(|cluster| cluster.name.clone()));
            if picked.is_empty() {
                return Err(Invalid::at("loss", format!("{given:?} picks no cluster")).into());
            }
            lost.extend(picked);
        }
        if lost.is_empty() { Err(Invalid::at("loss", "give a cluster or a label").into()) } else { Ok(lost) }
    }
}

/// What a change would take from the clusters.
struct Toll {
    removed: u64,
    /// The applications that lose any.
    losers: usize,
    fleet_replicas: u64,
}

impl Toll {
    fn of(Answers { questions, plans, fleet }: &Answers) -> Self {
        let lost =
            Vec::from_iter(questions.iter().zip(plans).map(|(question, plan)| question.previous.lost_to(&plan.target)));
        Self {
            removed: lost.iter().sum(),
            losers: lost.iter().filter(|lost| **lost > 0).count(),
            fleet_replicas: fleet.replicas(),
        }
    }

    fn needs_confirmation(&self) -> bool {
        self.losers > 1 && self.removed * 4 > self.fleet_replicas
    }
}

fn report(answers: Answers, supposition: &Supposition<'_>, mut warnings: Vec<String>) -> v1::Forecast {
    let (toll, Answers { questions, plans, fleet }) = (Toll::of(&answers), answers);
    let none = BTreeSet::new();
    let lost = if let Supposition::Loss(lost) = supposition { lost } else { &none };
    if !lost.is_empty() && fleet.clusters().filter(|it| !it.health.ready).count() * 2 > fleet.sites.len() {
        warnings.push(
            "more than half of the fleet would be lost, so nothing would move until `skerry failover proceed`".into(),
        );
    }
    if let Supposition::Apply(edit) = supposition {
        let policy = questions.iter().find(|question| question.id == edit.id).and_then(|it| it.policy.as_ref());
        warnings.extend(policy.into_iter().flat_map(|it| it.unknown_clusters(&fleet.sites.keys().cloned().collect())));
    }
    let (mut applications, [mut affected, mut unplaced, mut stranded]) = (Vec::new(), [0_u64; 3]);
    let mut answers = Vec::from_iter(questions.iter().zip(plans));
    answers.sort_by_key(|(question, _)| &question.id);
    for (Question { id, previous, .. }, plan) in answers {
        let stranded_in = Vec::from_iter(plan.target.clusters.intersection(lost).map(ToString::to_string));
        let is_subject = matches!(supposition, Supposition::Apply(edit) if edit.id == *id);
        if plan.target.places_like(previous) && stranded_in.is_empty() && !is_subject {
            continue;
        }
        (affected, unplaced) = (affected + 1, unplaced + plan.target.unplaced());
        let shares = plan.target.workloads.values();
        stranded += shares.flat_map(|share| lost.iter().map(|cluster| u64::from(share.on(cluster)))).sum::<u64>();
        if applications.len() < APPLICATIONS_SHOWN {
            let plan =
                v1::Plan { explanation: None, ..v1::Plan::new(previous, plan.target, Default::default(), Vec::new()) };
            applications.push(v1::ApplicationForecast {
                name: resource::application(id),
                plan: Some(plan),
                stranded_in,
            });
        }
    }
    let unlisted = affected - applications.len() as u64;
    warnings.extend((unlisted > 0).then(|| format!("{} not listed", text::count(unlisted, "more application"))));
    let needs_confirmation = lost.is_empty() && toll.needs_confirmation();
    let [affected, removed, unplaced, stranded, fleet_replicas] =
        [affected, toll.removed, unplaced, stranded, toll.fleet_replicas]
            .map(|count| u32::try_from(count).unwrap_or(u32::MAX));
    v1::Forecast { applications, affected, removed, unplaced, stranded, fleet_replicas, needs_confirmation, warnings }
}
