//! Runs the planner's own function on a copy of the fleet. Nothing here stores or reserves anything.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use skerry_kinds::{accept::Manifest, overrides};
use skerry_model::{
    AppId,
    application::Revision,
    assignment::Assignments,
    decision::Target,
    inventory::Topics,
    kind_rule::{KindRule, KindRules},
    policy::PolicySpec,
    profile::Profile,
};
use skerry_placement::{Plan, Request, baseline, fleet::Fleet, place, topics};
use skerry_runtime::Fault;
use skerry_store::cases::Case;

use crate::{
    Planner,
    contents::{self, Subject},
    edit::aside,
};

/// One application to place.
pub(crate) struct Question {
    pub id: AppId,
    /// It may not be stored.
    pub revision: Revision,
    pub manifests: Vec<Manifest>,
    /// Kind rules that take the place of the stored ones.
    pub rules: Vec<KindRule>,
    pub policy: Option<PolicySpec>,
    pub profile: Profile,
    pub previous: Target,
    pub assignments: Assignments,
    pub confined: bool,
}

/// Has a case ask for the manifests that this policy's overrides read.
pub(crate) fn suppose_policy(case: &mut Case, policy: Option<&PolicySpec>) {
    let given = policy.map_or(&[][..], |policy| &policy.overrides);
    case.revision.overrides = overrides::relevant(given, case.revision.objects.iter().map(|entry| &entry.object.key));
}

impl Question {
    pub fn of(case: Case, manifests: Vec<Manifest>) -> Self {
        let previous = baseline(&case.application, case.placement.as_ref(), &Default::default(), Timestamp::now());
        Self {
            profile: case.profile().clone(),
            confined: case.application.confined,
            id: case.application.id,
            manifests,
            revision: case.revision,
            rules: Vec::new(),
            policy: case.policy.map(|policy| policy.spec),
            previous,
            assignments: case.placement.map(|placement| placement.assignments).unwrap_or_default(),
        }
    }
}

pub(crate) struct Answers {
    pub questions: Arc<[Question]>,
    /// In the order of the questions.
    pub plans: Vec<Plan>,
    /// As it was supposed to be, before any of the plans.
    pub fleet: Fleet,
}

impl Planner {
    /// Places each application in turn, on the room that those before it leave, once `suppose` has altered the fleet.
    pub(crate) async fn answer(
        &self,
        questions: Vec<Question>,
        suppose: impl Fn(&mut Fleet) -> Result<(), Fault>,
        patience: Duration,
    ) -> Result<Answers, Fault> {
        let keys = questions.iter().flat_map(|question| &question.manifests).map(|manifest| &manifest.object.key);
        let mut rules = self.rules_for(Vec::from_iter(keys).into_iter()).await?;
        for rule in questions.iter().flat_map(|question| &question.rules) {
            rules.insert(rule.name(), rule.clone());
        }
        let rules = Arc::new(rules);
        let (questions, mut asked) = (Arc::<[Question]>::from(questions), Topics::new());
        // The work is on another thread, which learns from this that the caller has gone.
        let wanted = Arc::new(());
        loop {
            let (mut fleet, shared, known) = (self.glances.fleet(asked, patience).await?, questions.clone(), asked);
            suppose(&mut fleet)?;
            let (mut copy, wanted) = (fleet.clone(), Arc::downgrade(&wanted));
            let rules = rules.clone();
            match aside(move || in_turn(&shared, &rules, &mut copy, known, || wanted.strong_count() > 0)).await? {
                Ok(plans) => return Ok(Answers { questions, plans, fleet }),
                Err(needed) => asked.extend(needed),
            }
        }
    }
}

/// The plans, or else the topics that they need and that `known` lacks.
fn in_turn(
    questions: &[Question],
    rules: &KindRules,
    fleet: &mut Fleet,
    known: Topics,
    is_wanted: impl Fn() -> bool,
) -> Result<Result<Vec<Plan>, Topics>, Fault> {
    let gather = |Question { revision, manifests, policy, previous, assignments, confined, .. }: &Question| {
        let subject =
            Subject { revision, manifests, rules, policy: policy.as_ref(), previous, assignments, confined: *confined };
        Ok(contents::gather(&subject, fleet)?.0)
    };
    let contents = questions.iter().map(gather).collect::<Result<Vec<_>, Fault>>()?;
    let needed =
        Topics::from_iter(questions.iter().zip(&contents).flat_map(|(it, contents)| topics(contents, &it.profile)));
    if !needed.is_subset(known) {
        return Ok(Err(needed));
    }
    let now = Timestamp::now();
    let plans = questions.iter().zip(&contents).take_while(|_| is_wanted()).map(
        |(Question { id, policy, profile, previous, assignments, .. }, contents)| {
            let plan =
                place(&Request { application: id, contents, policy: policy.as_ref(), profile, previous, now }, fleet);
            fleet.claim(id, [previous, &plan.target], Some(&contents.workloads), assignments);
            plan
        },
    );
    Ok(Ok(plans.collect()))
}
