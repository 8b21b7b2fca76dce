//! Checks that a status which a user would read as `Ready` is true.

use skerry_model::observed::status::State;

use crate::{catalog, database::STATUS_FRESH_FOR, environment::Environment};

/// `Ready` promises that within the last 30 seconds, each targeted cluster had all its replicas
/// ready at the status's revision.
pub fn check_ready_is_honest(env: &mut Environment) {
    let now = env.context.clock.elapsed;
    if !env.database.are_statuses_fresh(now) {
        return;
    }
    let since = now.saturating_sub(STATUS_FRESH_FOR);
    for (id, status) in env.database.statuses.iter() {
        if status.health.state != State::Ready {
            continue;
        }
        let app = catalog::find(id);
        let revision = status.revision;
        let digest = &app.version(revision).workload_digest;
        let objects = status.objects.iter();
        let mut copies = objects
            .filter(|object| object.key == app.workload)
            .flat_map(|object| &object.copies)
            .filter(|copy| copy.replicas.is_some_and(|replicas| replicas.desired > 0))
            .peekable();
        if copies.peek().is_none() {
            env.context
                .fail(format!("Ready is not honest: {id} runs nowhere"));
        }
        for copy in copies {
            let name = &copy.cluster;
            if !env.members[name].was_healthy_since(digest, since) {
                env.context.fail(format!(
                    "Ready is not honest: {id} has not been ready at revision {revision} in {name}"
                ));
            }
        }
    }
}
