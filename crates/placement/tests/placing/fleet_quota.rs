//! Tests that every way of growing stops at a namespace's quota, and that no move does.

use serde_json::{Value, json};
use skerry_model::{inventory::Resources, plan::tenancy::QuotaUse};

use crate::scenario::*;

fn resources(text: &str) -> Resources {
    serde_json::from_value(yaml(text)).unwrap()
}

/// The other applications of the namespace use 2 CPUs, and `spare` more are allowed.
fn with_spare_cpus(mut scenario: Scenario, spare: u32) -> Scenario {
    let quota = scenario.tenancy.quota.get_or_insert(QuotaUse {
        used: resources("requests.cpu: 2"),
        ..QuotaUse::default()
    });
    quota.hard = resources(&format!("requests.cpu: {}", spare + 2));
    scenario
}

fn on_two_clusters(manifests: &[Value], spare: u32) -> Scenario {
    with_spare_cpus(
        Scenario::new(manifests, &["a", "b"].map(unlimited_cluster)),
        spare,
    )
}

fn charged(scenario: &Scenario, resource: &str) -> String {
    let charge = scenario.plan().charge.unwrap().amounts;
    charge
        .get(resource)
        .copied()
        .unwrap_or_default()
        .to_string()
}

pub fn hpa(min: u32, max: u32) -> Value {
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    json!({
        "apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "web"},
        "spec": {"scaleTargetRef": target, "minReplicas": min, "maxReplicas": max},
    })
}

#[test]
fn growth_stops_at_the_quota_says_by_how_much_and_goes_on_when_there_is_more() {
    let scenario = on_two_clusters(&[web(4)], 6).commit().scaled(10);
    assert_eq!(scenario.replicas(), "a=3 b=3");
    assert_eq!(
        scenario.shortfalls(),
        "Deployment/web gets 6 of its 10 replicas, since it would exceed the quota of namespace \
         default by 4 of requests.cpu (it needs 10, others use 2, and the limit is 8)"
    );
    let limited = scenario.commit();
    assert_eq!(limited.plan().target, limited.previous);
    assert_eq!(with_spare_cpus(limited, 10).replicas(), "a=5 b=5");
}

#[test]
fn workloads_share_what_is_left_and_one_that_fits_not_at_all_is_not_placed() {
    let manifests = [deployment("api", 20, 2), web(20)];
    assert_eq!(
        on_two_clusters(&manifests, 12).replicas(),
        "a=2 b=2 | a=2 b=2"
    );

    let too_large = on_two_clusters(&manifests, 2);
    assert!(too_large.plan().target.clusters.is_empty());
    assert_contains(
        too_large.shortfalls(),
        "it is not placed, since it would exceed",
    );
}

#[test]
fn a_lower_quota_removes_nothing_and_a_drain_or_a_failover_finishes_at_a_full_one() {
    let full = with_spare_cpus(on_two_clusters(&[web(10)], 6).commit(), 0);
    assert_eq!(full.replicas(), "a=3 b=3");
    assert_eq!(full.clone().scaled(4).replicas(), "a=2 b=2");
    assert_eq!(full.clone().losing("b", true).replicas(), "a=6");

    let drain = "taints: [{key: skerry.dev/drained, effect: NoExecute}]";
    let drained = full.fleet(&[
        unlimited_cluster("a").with("spec", drain),
        unlimited_cluster("b"),
    ]);
    assert_eq!(drained.replicas(), "b=6");
}

#[test]
fn a_revision_with_larger_pods_is_held_back_and_the_application_still_fails_over() {
    let larger = on_two_clusters(&[web(4)], 6)
        .commit()
        .manifests(&[deployment("web", 4, 2)]);
    assert!(larger.plan().target.is_revision_blocked);
    assert_eq!(charged(&larger, "requests.cpu"), "4");
    assert_contains(
        larger.shortfalls(),
        "its latest revision is held back, since it would exceed",
    );

    let held = larger.commit();
    assert_eq!(held.clone().losing("a", true).replicas(), "b=4");
    let smaller = held.scaled(3);
    assert!(!smaller.plan().target.is_revision_blocked);
    assert_eq!(charged(&smaller, "requests.cpu"), "6");
}

#[test]
fn a_held_back_revision_does_not_keep_a_user_from_moving_out_of_an_unreachable_cluster() {
    let moved = on_two_clusters(&[web(4)], 6)
        .commit()
        .manifests(&[deployment("web", 4, 2)])
        .commit()
        .fleet(&["a", "b", "c"].map(unlimited_cluster))
        .policy("clusters: {names: [a, c]}");
    assert_eq!(moved.replicas(), "a=2 b=2");
    assert_eq!(moved.losing("b", false).replicas(), "a=2 c=2");
}

#[test]
fn a_new_cluster_gets_no_copy_that_the_quota_has_no_room_for() {
    let placed = on_two_clusters(&[web(3)], 8)
        .policy("replicas: {strategy: Duplicate}")
        .commit();
    let joined = placed.fleet(&["a", "b", "c"].map(unlimited_cluster));
    assert_eq!(joined.replicas(), "a=3 b=3");
    assert_contains(joined.shortfalls(), "it is in 2 of its 3 clusters");
}

#[test]
fn an_autoscaler_is_charged_for_its_maximum_which_is_lowered_to_fit() {
    let scenario = on_two_clusters(&[web(2), hpa(2, 20)], 8);
    assert_eq!(charged(&scenario, "requests.cpu"), "8");
    let target = scenario.plan().target;
    let autoscaler = target
        .workloads
        .values()
        .next()
        .unwrap()
        .autoscaler
        .clone()
        .unwrap();
    assert_eq!(
        autoscaler
            .bounds
            .values()
            .map(|bounds| bounds.max)
            .sum::<u32>(),
        8
    );
    assert_contains(scenario.shortfalls(), "may scale to 8 of its 20 replicas");
}

#[test]
fn jobs_daemon_sets_and_claims_are_charged_for_all_that_they_run() {
    let mut job = web(1).with(
        "",
        "{apiVersion: batch/v1, kind: Job, spec: {parallelism: 3}}",
    );
    job = job.with_pod_spec("restartPolicy: Never");
    let mut daemons = deployment("agent", 1, 1).with("", "kind: DaemonSet");
    for manifest in [&mut job, &mut daemons] {
        manifest["spec"].as_object_mut().unwrap().remove("replicas");
    }
    job["spec"].as_object_mut().unwrap().remove("selector");
    let claim = yaml(
        "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data},
          spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 5Gi}}}}",
    );
    let tainted = node("gpu", 8).with("spec", "taints: [{key: gpu, effect: NoSchedule}]");
    let fleet = [cluster("a", [node("one", 8), node("two", 8), tainted])];
    let scenario = with_spare_cpus(Scenario::new(&[job, daemons, claim], &fleet), 100);
    assert_eq!(charged(&scenario, "requests.cpu"), "5");
    assert_eq!(charged(&scenario, "requests.storage"), "5Gi");
}

#[test]
fn a_pod_that_states_no_request_is_refused() {
    let mut unstated = web(2);
    unstated["spec"]["template"]["spec"]["containers"][0]["resources"] = json!({});
    let scenario = on_two_clusters(&[unstated], 100);
    assert!(scenario.plan().target.clusters.is_empty());
    assert_contains(
        scenario.shortfalls(),
        "limits requests.cpu, which a container of",
    );
}

#[test]
fn a_new_quota_counts_what_runs_and_lets_nothing_grow_until_all_is_counted() {
    let placed = Scenario::new(&[web(4)], &["a", "b"].map(unlimited_cluster)).commit();
    let mut scenario = with_spare_cpus(placed, 100);
    scenario.tenancy.quota.as_mut().unwrap().uncharged = 2;
    assert_eq!(
        scenario.plan().target.workloads,
        scenario.previous.workloads
    );
    assert_eq!(charged(&scenario, "requests.cpu"), "4");
    assert_eq!(scenario.commit().scaled(6).replicas(), "a=2 b=2");
}

#[test]
fn a_rolling_update_passes_at_a_full_quota() {
    let mut full = on_two_clusters(&[web(6)], 6).commit();
    full.tenancy.runs_earlier_revision = true;
    let updated = full.manifests(&[web(6).with("metadata", "labels: {version: two}")]);
    assert!(!updated.plan().target.is_revision_blocked);
    assert_eq!(updated.replicas(), "a=3 b=3");
    assert_eq!(updated.shortfalls(), "");
}

#[test]
fn smaller_pods_free_their_quota_only_once_no_cluster_runs_the_larger_ones() {
    let mut staged = on_two_clusters(&[deployment("web", 2, 4)], 8).commit();
    staged.tenancy.runs_earlier_revision = true;
    let mut staged = staged.manifests(&[web(8)]).commit();
    assert_eq!(staged.replicas(), "a=1 b=1");
    assert_eq!(charged(&staged, "requests.cpu"), "8");
    staged.tenancy.runs_earlier_revision = false;
    assert_eq!(staged.replicas(), "a=4 b=4");
}

#[test]
fn a_paused_application_frees_no_quota() {
    let mut paused = on_two_clusters(&[web(6)], 6).commit().scaled(0);
    paused.tenancy.is_paused = true;
    assert_eq!(charged(&paused, "requests.cpu"), "6");
}

#[test]
fn the_pods_that_run_fail_over_while_a_revision_that_fits_nowhere_is_held_back() {
    let fleet = [cpu_cluster("a", 8), cpu_cluster("b", 8)];
    let held = with_spare_cpus(Scenario::new(&[web(4)], &fleet), 6)
        .commit()
        .manifests(&[deployment("web", 4, 100)])
        .commit();
    assert!(held.previous.is_revision_blocked);
    assert_eq!(held.plan().target, held.previous);
    assert_eq!(held.losing("a", true).replicas(), "b=4");
}

#[test]
fn turning_to_duplicate_adds_no_replica_at_a_full_quota_in_a_revision_or_an_outage() {
    let fleet = ["a", "b", "c"].map(unlimited_cluster);
    let full = with_spare_cpus(Scenario::new(&[web(6)], &fleet), 6).commit();
    let duplicated = full.policy("{replicas: {strategy: Duplicate}, clusters: {count: {max: 3}}}");
    let placed = |scenario: &Scenario| -> u64 {
        let target = scenario.plan().target;
        target.workloads.values().map(|one| one.placed()).sum()
    };
    assert_eq!(placed(&duplicated), 6);
    assert_eq!(placed(&duplicated.clone().manifests(&[web(6)])), 6);
    assert!(placed(&duplicated.losing("a", true)) <= 6);
}

#[test]
fn an_application_whose_pods_are_refused_can_still_shrink() {
    let mut unstated = web(4);
    unstated["spec"]["template"]["spec"]["containers"][0]["resources"] = json!({});
    let placed = Scenario::new(&[unstated], &["a", "b"].map(unlimited_cluster)).commit();
    let refused = with_spare_cpus(placed, 100).commit();
    assert_eq!(refused.clone().scaled(6).replicas(), "a=2 b=2");
    assert_eq!(refused.scaled(2).replicas(), "a=1 b=1");
}

#[test]
fn a_claim_is_charged_at_the_size_that_an_override_gives_it() {
    let claim = |size: &str| {
        yaml(&format!(
            "{{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {{name: data}},
              spec: {{accessModes: [ReadWriteOnce], resources: {{requests: {{storage: {size}}}}}}}}}"
        ))
    };
    let mut scenario = on_two_clusters(&[web(2), claim("1Gi")], 100);
    let larger = Scenario::new(&[claim("9Gi")], &[]).contents.bundled_objects;
    let claims = &mut scenario.contents.overridden_claims;
    claims.insert("a".parse().unwrap(), larger);
    assert_eq!(charged(&scenario, "requests.storage"), "10Gi");
}

#[test]
fn an_application_with_nowhere_to_go_keeps_its_quota_while_its_revision_is_held_back() {
    let held = with_spare_cpus(Scenario::new(&[web(4)], &[cpu_cluster("a", 8)]), 6)
        .commit()
        .manifests(&[deployment("web", 4, 2)])
        .commit();
    let stranded = held.losing("a", true).commit().commit();
    assert!(stranded.previous.clusters.is_empty());
    assert_eq!(stranded.previous.unplaced(), 4);
    assert_eq!(charged(&stranded, "requests.cpu"), "4");
}
