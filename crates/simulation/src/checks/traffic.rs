//! Checks that traffic follows readiness: a cluster gets weight only for ready replicas, and loses
//! it before they go. That must hold of the stored weights, and of the delayed copy that the
//! *consumer*, a simulated load balancer, has. Also, a route that has had a weight keeps one, unless
//! its replicas are preempted.

use std::collections::BTreeSet;

use skerry_model::{
    AppId,
    observed::{status::Status, traffic::Traffic},
};

use crate::{
    catalog::{self, Shape},
    context::Context,
    coverage::Occurrence,
    database::PlacementWrite,
    environment::Environment,
};

#[derive(Default)]
pub struct TrafficChecks {
    /// The applications whose route has had a weight.
    have_served: BTreeSet<AppId>,
}

impl TrafficChecks {
    pub fn check(&mut self, env: &mut Environment) {
        let mut violation = None;
        for (id, status) in env.database.statuses.iter() {
            let Some(route) = status.traffic.routes.first() else {
                continue;
            };
            // No simulated pod fails, so some cluster can always serve, unless it is preempted.
            let placement = env.database.placement(id).into_iter();
            let mut workloads = placement.flat_map(|one| one.decision.target.workloads.values());
            let is_preempted = workloads.any(|workload| workload.given_up > 0);
            if is_preempted {
                self.have_served.remove(id);
            } else if route.clusters.iter().any(|entry| entry.weight > 0) {
                self.have_served.insert(id.clone());
            } else if self.have_served.contains(id) {
                violation = Some(format!("the route of {id} is emptied"));
            }
            violation = violation.or_else(|| overweight("the status", id, &status.traffic, env));
        }
        for (id, traffic) in &env.consumer.in_effect {
            violation = violation.or_else(|| overweight("the consumer", id, traffic, env));
        }
        if let Some(violation) = violation {
            env.context
                .fail(format!("traffic does not follow readiness: {violation}"));
        }
    }
}

/// Describes the first cluster whose weight is more than its ready replicas can bear.
fn overweight(holder: &str, id: &AppId, traffic: &Traffic, env: &Environment) -> Option<String> {
    let app = catalog::find(id);
    for entry in &traffic.routes.first()?.clusters {
        let workload = env.members[&entry.cluster].workload(&app.workload);
        let ready = workload.map_or(0, |workload| workload.ready_pods(env.context.clock.elapsed));
        // An autoscaler removes all but the last replica without asking Skerry.
        let needed = match app.shape {
            Shape::Autoscaled => entry.weight.min(1),
            _ => entry.weight,
        };
        if ready < needed {
            return Some(format!(
                "{holder} gives {id} the weight {} in {}, which has {ready} ready",
                entry.weight, entry.cluster
            ));
        }
    }
    None
}

/// Counts, for the run's coverage, a write that takes traffic off replicas before they are removed.
pub fn note_withdrawals(write: &PlacementWrite, context: &mut Context) {
    let mut assignments = write.after.assignments.clusters.values();
    if assignments.any(|assignment| assignment.withdrawal.is_some()) {
        context.record(Occurrence::Withdrawal);
    }
}

/// After the fleet has converged, each cluster's weight is its replica count. A cluster that an
/// operator has diverted traffic from keeps a weight only if no other cluster serves.
pub fn check_converged(status: &Status, env: &Environment) -> Result<(), String> {
    let app = catalog::find(&status.application);
    if !app.shape.has_route() {
        return Ok(());
    }
    let route = status.traffic.routes.first().ok_or("it has no weights")?;
    let mut is_served_undiverted = false;
    let mut diverted_weight = 0;
    for (name, cluster) in env.database.clusters.iter() {
        let workload = env.members[name].workload(&app.workload);
        let replicas = workload.map_or(0, |workload| workload.replicas);
        let weight = route.cluster(name).map_or(0, |entry| entry.weight);
        if cluster.diverted {
            diverted_weight += weight;
        } else if weight == replicas {
            is_served_undiverted |= weight > 0;
        } else {
            return Err(format!(
                "{name} has the weight {weight}, and {replicas} replicas"
            ));
        }
    }
    if is_served_undiverted && diverted_weight > 0 {
        return Err("a diverted cluster has a weight".into());
    }
    Ok(())
}
