//! Limits the detail in an application's status, which is stored and sent whole.
//!
//! A copy is one of the application's objects as it exists in one cluster. A large application in a
//! large fleet has too many copies to describe them all. The copies in the worst health are kept.

use std::cmp::Reverse;

use skerry_model::observed::status::{CopyStatus, Health, ObjectStatus, State, Status};

/// The most copies that a status describes, over all its objects.
pub(super) const MAX_COPIES: usize = 2000;
/// The most bytes of the copies' own `status` fields, over all objects.
const MAX_COPY_STATUS_BYTES: usize = 512 << 10;
/// The most bytes of the messages of all the clusters, and again of those of all the objects.
const MAX_MESSAGE_BYTES: usize = 512 << 10;

/// Drops from a status the detail that is past the limits.
pub(super) fn enforce(status: &mut Status) {
    limit_copies(&mut status.objects);
    limit_messages(
        status
            .clusters
            .values_mut()
            .map(|cluster| &mut cluster.health),
    );
    limit_messages(status.objects.iter_mut().map(|object| &mut object.health));
}

fn limit_messages<'a>(healths: impl Iterator<Item = &'a mut Health>) {
    let mut bytes = 0;
    for health in healths.filter(|health| !health.message.is_empty()) {
        bytes += health.message.len();
        if bytes > MAX_MESSAGE_BYTES {
            health.message = "see its copies".into();
        }
    }
}

/// Orders copies by how much a user needs to see them, most needed first. The fields are compared
/// in order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    /// A worse state comes first.
    state: Reverse<State>,
    /// A copy that has drifted comes first.
    has_no_drift: bool,
    /// A workload comes first.
    has_no_replicas: bool,
}

fn rank(copy: &CopyStatus) -> Rank {
    Rank {
        state: Reverse(copy.health.state),
        has_no_drift: copy.drift.is_none(),
        has_no_replicas: copy.replicas.is_none(),
    }
}

fn limit_copies(objects: &mut [ObjectStatus]) {
    let mut ranked: Vec<_> = objects
        .iter_mut()
        .flat_map(|object| &mut object.copies)
        .collect();
    ranked.sort_by_key(|copy| rank(copy));

    let mut bytes = 0;
    for copy in ranked.iter_mut().take(MAX_COPIES) {
        bytes += copy.status.text().len();
        if bytes > MAX_COPY_STATUS_BYTES {
            copy.status = Default::default();
        }
    }

    // Every copy that ranks before the first one past the limit is kept. Of the copies that tie
    // with that one, as many are kept as still fit.
    let Some(first_dropped) = ranked.get(MAX_COPIES) else {
        return;
    };
    let cutoff = rank(first_dropped);
    let mut ties_to_keep = ranked[..MAX_COPIES]
        .iter()
        .filter(|copy| rank(copy) == cutoff)
        .count();
    for object in objects {
        object.copies.retain(|copy| {
            let rank = rank(copy);
            if rank == cutoff && ties_to_keep > 0 {
                ties_to_keep -= 1;
                return true;
            }
            rank < cutoff
        });
    }
}
