//! What each cluster can offer one workload.

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock},
};

use skerry_model::{
    explanation::{Rule, WorkloadDetail},
    policy::Strategy,
};

use super::{
    round::{CandidateCluster, SchedulingCycle},
    stuck::Stuck,
    terms::WorkloadPolicy,
};
use crate::{
    divide::kubefed,
    fit::UNLIMITED,
    score::{self, ClusterScore, Estimate},
    select::Offer,
};

static NONE_REJECTED: LazyLock<Arc<BTreeMap<String, u32>>> = LazyLock::new(Arc::default);

pub(super) struct ClusterOffer {
    pub offer: Offer,
    /// The most that the preferences allow.
    pub cap: u64,
    /// The fewest that it makes sense to start there.
    pub least: u64,
    /// Some node would take a pod if it were empty.
    pub suits: bool,
    pub unmet_need: Option<Arc<str>>,
    pub stuck: Stuck,
    pub detail: WorkloadDetail,
}

impl SchedulingCycle<'_> {
    /// One for each of the stages, in their order.
    pub(super) fn bids(&self, w: usize, stages: &[usize]) -> Vec<ClusterOffer> {
        let (terms, profile) = (&self.workload_policies[w], self.request.profile);
        let stages = Vec::from_iter(stages.iter().map(|&s| &self.candidates[s]));
        let floors = Vec::from_iter(stages.iter().map(|stage| (stage.snapshot, &*stage.nodes)));
        let appraisals = score::appraise(&self.workload_infos[w], &floors);
        let each = stages
            .iter()
            .zip(&appraisals)
            .zip(score::scores(profile, &appraisals));
        let mut bids = Vec::from_iter(
            each.map(|((stage, appraisal), card)| self.bid(terms, stage, appraisal, card)),
        );
        match terms.strategy {
            Strategy::Capacity => weigh_by_room(&mut bids),
            Strategy::KubeFed => follow_kubefed(terms, &stages, &mut bids),
            _ => {}
        }
        bids
    }

    fn bid(
        &self,
        terms: &WorkloadPolicy<'_>,
        stage: &CandidateCluster<'_>,
        appraisal: &Estimate,
        (scores, score): ClusterScore,
    ) -> ClusterOffer {
        let (cluster, total, fit) = (&stage.snapshot.cluster, terms.total(), &appraisal.fit);
        let (preference, held) = (terms.preference(cluster), terms.held(&cluster.name));
        let (weight, min) = (
            preference.map_or(0, |it| it.weight()),
            self.minimum(terms, stage),
        );
        let cap = match (preference, terms.home()) {
            (_, Some(home)) if *home == cluster.name => UNLIMITED,
            (None, _) | (_, Some(_)) => 0,
            // KubeFed lets a cluster of no weight keep what it runs.
            _ if weight == 0 && terms.strategy != Strategy::KubeFed => min,
            (Some(preference), _) => preference.max.map_or(UNLIMITED, u64::from),
        };
        let cap = if terms.whole && cap < total { 0 } else { cap };

        let (mut room, mut limit) = match &stage.obstacle {
            // A workload that is new to the application, or back from 0, must be able to join the rest of it.
            Some(_) => (held.max(1), held.max(1)),
            None if cluster.spec.elastic => (fit.room.max(held), fit.elastic_room.max(held)),
            None => (fit.room.max(held), fit.room.max(held)),
        };
        let seen = stage
            .obstacle
            .as_ref()
            .is_none_or(|obstacle| ![Rule::NotReady, Rule::Unknown].contains(&obstacle.rule));
        let stuck = if seen {
            Stuck::find(terms, stage.snapshot, self.policy, self.request.now)
        } else {
            Stuck::default()
        };
        let mut why = fit.limit.clone();
        if let Some(ceiling) = stuck
            .ceiling
            .filter(|ceiling| u64::from(ceiling.replicas) < limit)
        {
            let most = u64::from(ceiling.replicas);
            (room, limit, why) = (
                room.min(most),
                held.max(most),
                format!("pods that stayed {}", ceiling.symptom()),
            );
        }
        let detail = WorkloadDetail {
            workload: terms.workload.key.clone(),
            replicas: 0,
            room: Some(room as u32).filter(|_| room < UNLIMITED),
            weight,
            score,
            scores,
            nodes: appraisal.nodes,
            rejected_nodes: appraisal
                .rejected
                .as_ref()
                .unwrap_or_else(|| &NONE_REJECTED)
                .clone(),
            limit: why,
        };
        let offer = Offer {
            held: if terms.afresh { 0 } else { held },
            weight,
            min,
            room: room.min(cap),
            limit: limit.min(cap),
            stuck: stuck.ceiling.is_some(),
            rank: 0,
        };
        let least = if terms.is_indivisible() {
            total.min(cap)
        } else {
            1
        };
        // A node autoscaler may add larger nodes than any that the cluster has now.
        let unmet_need = fit.unmet_need.clone().filter(|_| !cluster.spec.elastic);
        let suits = fit.suits && unmet_need.is_none();
        ClusterOffer {
            offer,
            cap,
            least,
            suits,
            unmet_need,
            stuck,
            detail,
        }
    }

    /// A minimum that does not name a fallback or a farther cluster is not a reason to use it.
    pub(super) fn minimum(&self, terms: &WorkloadPolicy<'_>, stage: &CandidateCluster<'_>) -> u64 {
        let preference = terms
            .preference(&stage.snapshot.cluster)
            .filter(|_| !terms.whole);
        let applies =
            preference.filter(|it| stage.tier == self.best_tier || !it.clusters.names.is_empty());
        applies.map_or(0, |preference| u64::from(preference.min).min(terms.total()))
    }
}

fn weigh_by_room(bids: &mut [ClusterOffer]) {
    let product = |bid: &ClusterOffer| {
        bid.detail.room.map_or(UNLIMITED, u64::from) * u64::from(bid.offer.weight)
    };
    let excess = 32_u32.saturating_sub(bids.iter().map(product).max().unwrap_or(0).leading_zeros());
    bids.iter_mut()
        .for_each(|bid| bid.offer.weight = (product(bid) >> excess) as u32);
}

/// Makes KubeFed's plan the counts to stay near. Only a rule that KubeFed lacks then leads away from it.
fn follow_kubefed(
    terms: &WorkloadPolicy<'_>,
    stages: &[&CandidateCluster<'_>],
    bids: &mut [ClusterOffer],
) {
    let held = |stage: &CandidateCluster<'_>| terms.held(&stage.snapshot.cluster.name);
    let undisturbed = stages
        .iter()
        .zip(&*bids)
        .map(|(stage, bid)| held(stage).min(bid.offer.room))
        .sum::<u64>();
    let settled = !terms.afresh
        && !terms.before.policy_hash.is_empty()
        && (terms.before.requested, terms.before.placed())
            == (terms.workload.replicas, undisturbed)
        && undisturbed > 0;
    let first = stages
        .iter()
        .map(|stage| stage.tier)
        .min()
        .unwrap_or_default();
    let seats = Vec::from_iter(stages.iter().zip(&*bids).map(
        |(stage, ClusterOffer { offer, .. })| kubefed::Bucket {
            name: stage.snapshot.cluster.name.as_str(),
            weight: if stage.tier == first { offer.weight } else { 0 },
            min: offer.min,
            limit: offer.room,
            current: if terms.rebalance { 0 } else { held(stage) },
        },
    ));
    let key = format!(
        "{}/{}",
        terms.workload.key.namespace(),
        terms.workload.key.name()
    );
    let plan = kubefed::divide(terms.total(), &seats, &key);
    for (bid, planned) in bids.iter_mut().zip(plan) {
        let offer = &mut bid.offer;
        offer.held = if settled { offer.held } else { planned };
        offer.min = offer.min.min(offer.held);
        if offer.weight == 0 {
            (offer.room, offer.limit, bid.cap) = (offer.held, offer.held, offer.held);
        }
    }
}
