//! Divides an autoscaler's bounds. The members own the counts, so a decision only follows those.

use std::collections::BTreeMap;

use skerry_model::{
    ClusterName,
    decision::{Autoscaling, ReplicaBounds, WorkloadTarget},
    policy::{PolicySpec, Strategy},
    workload::Workload,
};

use super::{PlaceInput, round::SchedulingCycle, terms::WorkloadPolicy};
use crate::divide::webster::{Bucket, divide};

/// How many replicas to find room for: those last seen, or at first the manifest's.
pub(super) fn total(
    request: &PlaceInput<'_>,
    policy: &PolicySpec,
    workload: &Workload,
) -> Option<u32> {
    // As in Kubernetes, a count of 0 turns an autoscaler off.
    let (_, bounds) = request
        .contents
        .autoscalers
        .get(&workload.key)
        .filter(|_| workload.replicas > 0)?;
    let before = request
        .previous
        .workloads
        .get(&workload.key)
        .filter(|before| before.placed() > 0);
    let seen = before.map(|before| match policy.strategy_for(&workload.key) {
        Strategy::Duplicate => before.replicas.values().copied().max().unwrap_or(0),
        _ => (before.placed() + u64::from(before.unplaced))
            .try_into()
            .unwrap_or(u32::MAX),
    });
    Some(bounds.clamp_replicas(seen.unwrap_or(workload.replicas)))
}

impl SchedulingCycle<'_> {
    /// Gives a share its bounds, and holds its counts within them. `room` is how many each cluster could take.
    pub(super) fn autoscale(
        &self,
        terms: &WorkloadPolicy<'_>,
        share: &mut WorkloadTarget,
        room: impl Fn(&ClusterName) -> u64,
    ) {
        let Some((object, whole)) = terms.autoscaler else {
            return;
        };
        let sites = self
            .candidates
            .iter()
            .map(|stage| &stage.snapshot.cluster)
            .filter(|it| share.replicas.contains_key(&it.name));
        let seats = Vec::from_iter(sites.map(|cluster| {
            let preference = terms.preference(cluster).filter(|_| !terms.whole);
            let ceiling = share
                .replica_caps
                .get(&cluster.name)
                .map(|ceiling| ceiling.replicas);
            let high = preference
                .and_then(|it| it.max)
                .into_iter()
                .chain(ceiling)
                .fold(whole.max, u32::min)
                .max(1);
            let (weight, low) =
                preference.map_or((1, 1), |it| (it.weight(), it.min.clamp(1, high)));
            Bucket {
                weight,
                low: low.into(),
                high: high.into(),
            }
        }));
        let copied = terms.strategy == Strategy::Duplicate;
        let bounds = match copied {
            true => seats
                .iter()
                .map(|seat| ReplicaBounds {
                    min: whole.min.min(seat.high as u32),
                    max: seat.high as u32,
                })
                .collect(),
            false => divide_bounds(
                share.placed().min(whole.min.into()),
                whole.max.into(),
                seats,
            ),
        };
        let bounds = share
            .replicas
            .keys()
            .cloned()
            .zip(bounds)
            .collect::<BTreeMap<_, _>>();
        // Within the same clusters, replicas move only if new bounds leave them no place.
        let before = &terms.before;
        let stands = before.replicas.keys().eq(bounds.keys())
            && bounds
                .iter()
                .all(|(name, it)| before.replicas_in(name) <= it.max);
        let total = share.placed();
        for ((name, count), bounds) in share.replicas.iter_mut().zip(bounds.values()) {
            let follows = (copied || stands && share.unplaced == 0) && before.replicas_in(name) > 0;
            *count = bounds.clamp_replicas(if follows {
                before.replicas_in(name)
            } else {
                *count
            });
        }
        if !copied {
            // What one cluster's maximum cuts off goes to the others.
            let seats =
                share
                    .replicas
                    .iter()
                    .zip(bounds.values())
                    .map(|((name, count), bounds)| Bucket {
                        weight: bounds.max,
                        low: (*count).into(),
                        high: room(name).min(bounds.max.into()),
                    });
            let counts = divide(total, &Vec::from_iter(seats));
            share
                .replicas
                .values_mut()
                .zip(counts)
                .for_each(|(count, part)| *count = part as u32);
            share.unplaced += total.saturating_sub(share.placed()) as u32;
            share.requested = (share.placed() + u64::from(share.unplaced))
                .try_into()
                .unwrap_or(u32::MAX);
        } else if share.placed() > 0 {
            share.unplaced = 0;
        }
        let divides_metrics = !copied && self.request.contents.shared_metrics.contains(object);
        share.autoscaler = Some(Autoscaling {
            object: object.clone(),
            bounds,
            divides_metrics,
        });
    }
}

/// They go by weight alone, so that they stay as they are while the counts change.
fn divide_bounds(min: u64, max: u64, mut seats: Vec<Bucket>) -> Vec<ReplicaBounds> {
    let (weightless, crowded) = (
        seats.iter().all(|it| it.weight == 0),
        seats.iter().map(|it| it.low).sum::<u64>() > min,
    );
    for seat in &mut seats {
        seat.weight = seat.weight.max(weightless.into());
        seat.low = if crowded { 1 } else { seat.low };
    }
    let mins = divide(min, &seats);
    seats
        .iter_mut()
        .zip(&mins)
        .for_each(|(seat, min)| seat.low = *min);
    mins.iter()
        .zip(divide(max, &seats))
        .map(|(&min, max)| ReplicaBounds {
            min: min as u32,
            max: max as u32,
        })
        .collect()
}
