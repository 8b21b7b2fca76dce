//! Adjusts the clusters' offers for the `Capacity` and `KubeFed` strategies, so that selection can
//! treat both as it treats `Weighted`.
//!
//! An *offer* says how many replicas of a workload one cluster can take, and its *room* is how many
//! fit there. `Weighted` divides replicas by the policy's weights, `Capacity` by weight times room,
//! and `KubeFed` as that project's planner did.

use skerry_estimate::UNLIMITED;

use super::{cycle::CandidateCluster, offer::ClusterOffer, workload_policy::WorkloadPolicy};
use crate::divide::kubefed;

/// Multiplies each cluster's weight by its room, and scales the products to fit in 32 bits.
pub(super) fn weigh_by_room(offers: &mut [ClusterOffer]) {
    let product = |offer: &ClusterOffer| {
        let room = offer.detail.room.map_or(UNLIMITED, u64::from);
        room * u64::from(offer.offer.weight)
    };
    let largest = offers.iter().map(product).max().unwrap_or(0);
    let excess_bits = u32::BITS.saturating_sub(largest.leading_zeros());
    for offer in offers {
        offer.offer.weight = (product(offer) >> excess_bits) as u32;
    }
}

/// Makes KubeFed's plan the counts to stay near, so that only a rule which KubeFed lacks leads away
/// from it. `offers` are in the order of `candidates`.
pub(super) fn follow_kubefed(
    workload: &WorkloadPolicy<'_>,
    candidates: &[&CandidateCluster<'_>],
    offers: &mut [ClusterOffer],
) {
    let keeps_previous_counts = is_undisturbed(workload, candidates, offers);
    let plan = kubefed_plan(workload, candidates, offers);
    for (cluster_offer, planned) in offers.iter_mut().zip(plan) {
        let offer = &mut cluster_offer.offer;
        if !keeps_previous_counts {
            offer.current = planned;
        }
        offer.min = offer.min.min(offer.current);
        if offer.weight == 0 {
            offer.room = offer.current;
            offer.limit = offer.current;
            cluster_offer.max_by_policy = offer.current;
        }
    }
}

/// Whether the workload was divided before under the same rules and for the same count, and all the
/// replicas that were placed then can stay.
fn is_undisturbed(
    workload: &WorkloadPolicy<'_>,
    candidates: &[&CandidateCluster<'_>],
    offers: &[ClusterOffer],
) -> bool {
    let mut can_stay = 0;
    for (candidate, offer) in candidates.iter().zip(offers) {
        can_stay += workload
            .previous_replicas(candidate.name())
            .min(offer.offer.room);
    }
    let previous = &workload.previous;
    !workload.divides_afresh
        && !previous.policy_hash.is_empty()
        && previous.requested == workload.workload.replicas
        && previous.placed() == can_stay
        && can_stay > 0
}

/// The counts that KubeFed would give. It has no tiers, so only the best tier gets any weight.
fn kubefed_plan(
    workload: &WorkloadPolicy<'_>,
    candidates: &[&CandidateCluster<'_>],
    offers: &[ClusterOffer],
) -> Vec<u64> {
    let best_tier = candidates.iter().map(|candidate| candidate.tier).min();
    let mut buckets = Vec::with_capacity(offers.len());
    for (candidate, ClusterOffer { offer, .. }) in candidates.iter().zip(offers) {
        buckets.push(kubefed::Bucket {
            name: candidate.name().as_str(),
            weight: if Some(candidate.tier) == best_tier {
                offer.weight
            } else {
                0
            },
            min: offer.min,
            limit: offer.room,
            current: if workload.rebalance {
                0
            } else {
                workload.previous_replicas(candidate.name())
            },
        });
    }
    let key = format!("{}/{}", workload.key().namespace(), workload.key().name());
    kubefed::divide(workload.total(), &buckets, &key)
}
