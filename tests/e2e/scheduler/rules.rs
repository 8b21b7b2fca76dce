//! Tests room in the hand-written cases that need a controller, a pod's status, or an API server of
//! their own.

use serde_json::{Value, json};
use skerry_sandbox::{Members, node};

use super::{api::Api, bound, case::pod, placed};
use crate::harness::{manifests::*, pool::*, *};

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

/// How many of a workload's pods exist, and how many of those are bound.
fn pods_of(skerry: &Skerry, app: &str) -> (usize, Option<usize>) {
    let pods = Api(skerry.member("b").cluster).pods(&skerry.namespace, &format!("app%3D{app}"));
    (pods.len(), bound(&pods))
}

#[test]
fn a_gpu_request_tolerates_the_gpu_taint_where_the_member_adds_the_toleration() {
    let skerry = Skerry::start("tolerated", &["b"]);
    add_node(&skerry, "b", "gpu", "8", |mut node| {
        node["status"]["capacity"]["example.com/gpu"] = "2".into();
        node["status"]["allocatable"]["example.com/gpu"] = "2".into();
        let taint = json!({"key": "example.com/gpu", "value": "present", "effect": "NoSchedule"});
        node["spec"]["taints"].as_array_mut().unwrap().push(taint);
        node
    });
    let train = |replicas| {
        [pooled(
            &skerry,
            "train",
            replicas,
            json!({"example.com/gpu": 1}),
            json!({}),
        )]
    };
    eventually(2, || placed(&skerry, "train", &train(3)));
    skerry.apply("train", &train(2));
    assert_eq!(pods_of(&skerry, "train"), (2, Some(2)));
}

#[test]
fn label_keys_are_resolved_with_the_hash_that_a_deployment_gives_its_pods() {
    let skerry = Skerry::start("hashed", &["b"]);
    add_node(&skerry, "b", "only", "4", |node| node);
    let term = json!({
        "topologyKey": "kubernetes.io/hostname",
        "labelSelector": {"matchLabels": {"app": "web"}},
        "mismatchLabelKeys": ["pod-template-hash"],
    });
    let affinity = json!({"affinity": {"podAntiAffinity": {REQUIRED: [term]}}});
    let web = |replicas| {
        [pooled(
            &skerry,
            "web",
            replicas,
            json!({"cpu": "1"}),
            affinity.clone(),
        )]
    };
    eventually(4, || placed(&skerry, "web", &web(5)));
    skerry.apply("web", &web(2));
    skerry.apply("web", &web(4));
    eventually((4, Some(4)), || pods_of(&skerry, "web"));
}

#[test]
fn a_pod_whose_resize_is_infeasible_holds_only_what_it_was_given() {
    let skerry = Skerry::start("resized", &["b"]);
    let member = skerry.member("b");
    let api = Api(member.cluster);
    add_node(&skerry, "b", "only", "4", |node| node);
    let spec =
        pooled(&skerry, "big", 1, json!({"cpu": "1"}), json!({}))["spec"]["template"]["spec"]
            .take();
    let big = pod(&skerry.namespace, "big", json!({}), spec);
    member.create(std::slice::from_ref(&big));
    eventually(json!("Running"), || api.get(&big)["status"]["phase"].take());
    // A kubelet that can resize pods reports what it has given them.
    let mut status = api.get(&big)["status"].take();
    status["containerStatuses"][0]["resources"] = json!({"requests": {"cpu": "1"}});
    api.patch_status(&big, status.clone());

    let resize = json!({
        "spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": "3"}}}]},
    });
    member.kubectl(&format!("patch pod big --subresource resize -p {resize}"));
    let web = [pooled(&skerry, "web", 4, json!({"cpu": "1"}), json!({}))];
    eventually(1, || placed(&skerry, "web", &web));

    let condition = json!({"type": "PodResizePending", "status": "True", "reason": "Infeasible"});
    status["conditions"].as_array_mut().unwrap().push(condition);
    api.patch_status(&big, status);
    eventually(3, || placed(&skerry, "web", &web));
    member.create(&web);
    eventually((4, Some(3)), || pods_of(&skerry, "web"));
}

#[test]
fn a_storage_quota_limits_a_stateful_set_before_and_after_its_claims_exist() {
    let skerry = Skerry::start("stored", &["b"]);
    let member = skerry.member("b");
    member.create(&[object(
        "v1",
        "ResourceQuota",
        "disks",
        json!({"hard": {"requests.storage": "35Gi"}}),
    )]);
    eventually(json!("0"), || {
        member.field("quota/disks", "/status/used/requests.storage")
    });
    let claim =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "10Gi"}}});
    let mut set = with(deployment("db", 5), "kind", "StatefulSet");
    set["spec"]["podManagementPolicy"] = "Parallel".into();
    set["spec"]["volumeClaimTemplates"] = json!([{"metadata": {"name": "data"}, "spec": claim}]);
    let divided =
        policy(json!({"workloads": [{"kind": "StatefulSet", "name": "db", "divide": true}]}));
    let manifests = [set.clone(), divided];
    eventually(3, || placed(&skerry, "db", &manifests));

    member.create(&[set]);
    eventually(true, || {
        member.kubectl("get events").contains("exceeded quota")
    });
    eventually((3, Some(3)), || pods_of(&skerry, "db"));
    eventually(3, || placed(&skerry, "db", &manifests));
}

#[test]
fn a_pod_that_claims_a_device_gets_no_room_until_it_is_assumed_schedulable() {
    let skerry = Skerry::start("devices", &["b"]);
    let request = json!({"name": "gpu", "exactly": {"deviceClassName": "gpu.example.com"}});
    let claim = json!({"spec": {"devices": {"requests": [request]}}});
    let template = object("resource.k8s.io/v1", "ResourceClaimTemplate", "gpu", claim);
    let claims = json!([{"name": "gpu", "resourceClaimTemplateName": "gpu"}]);
    let train = with(
        deployment("train", 2),
        "spec.template.spec.resourceClaims",
        claims,
    );
    skerry
        .try_apply("train", &[template.clone(), train.clone()])
        .unwrap();
    eventually(json!(2), || {
        skerry.json("get placement train")["workloads"][0]["unplaced"].clone()
    });
    assert_says(
        skerry.ok("explain train"),
        "sets resourceClaims, which Skerry does not model",
    );

    // The member has no devices, so its scheduler agrees that there was no room.
    let assumed = with(
        train,
        "metadata.annotations",
        json!({"skerry.dev/assume-schedulable": "true"}),
    );
    skerry.try_apply("train", &[template, assumed]).unwrap();
    eventually((2, Some(0)), || pods_of(&skerry, "train"));
}

/// These objects act on a whole cluster, so they would disturb the other tests in a shared one.
#[test]
fn a_default_priority_class_a_stale_api_and_a_refused_dry_run_are_each_accounted_for() {
    let mut members = RUNTIME
        .block_on(Members::start_without_controllers(
            &scratch("alone-member"),
            &["x"],
        ))
        .unwrap();
    let cluster = &members.clusters[0];
    let api = Api(cluster);
    let in_namespace =
        |object: Value, namespace: &str| with(object, "metadata.namespace", namespace);

    let mut gpu_node = node("gpu", "8", "16Gi");
    gpu_node["status"]["allocatable"]["example.com/gpu"] = "2".into();
    gpu_node["spec"]["taints"] = json!([{"key": "example.com/gpu", "effect": "NoSchedule"}]);
    api.create(&gpu_node);
    api.create(&node("plain", "8", "16Gi"));
    api.create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "alone"}}));
    for namespace in ["default", "kube-system"] {
        let tiny = json!({"limits": [{"type": "Container", "max": {"cpu": "1m"}}]});
        api.create(&in_namespace(
            object("v1", "LimitRange", "tiny", tiny),
            namespace,
        ));
    }
    // The Service does not exist, so the API server has nothing to call.
    let backend = json!({
        "group": "stale.example.com",
        "version": "v1",
        "groupPriorityMinimum": 100,
        "versionPriority": 100,
        "service": {"namespace": "alone", "name": "absent"},
    });
    api.create(&object(
        "apiregistration.k8s.io/v1",
        "APIService",
        "v1.stale.example.com",
        backend,
    ));
    api.create(&json!({
        "apiVersion": "scheduling.k8s.io/v1",
        "kind": "PriorityClass",
        "metadata": {"name": "standard"},
        "value": 10, "globalDefault": true,
    }));

    let skerry = Skerry::start("alone", &[]);
    skerry.ok(&format!(
        "cluster add x --kubeconfig {}",
        cluster.kubeconfig.display()
    ));
    let web = [deployment("web", 5)];
    eventually(5, || placed(&skerry, "web", &web));

    // No application asks for the PriorityClasses. The quota alone makes the cluster-watcher gather
    // them.
    let scope = json!({"scopeName": "PriorityClass", "operator": "In", "values": ["standard"]});
    let spec = json!({"hard": {"pods": "2"}, "scopeSelector": {"matchExpressions": [scope]}});
    let quota = in_namespace(object("v1", "ResourceQuota", "standard", spec), "alone");
    api.create(&quota);
    eventually(json!("ResourceQuota standard (pods)"), || {
        skerry.plan("web", &web)["explanation"]["verdicts"][0]["workloads"][0]["limit"].clone()
    });
    assert_eq!(placed(&skerry, "web", &web), 2);
    api.patch_status(
        &quota,
        json!({"hard": {"pods": "2"}, "used": {"pods": "2"}}),
    );
    let third = pod(
        "alone",
        "third",
        json!({}),
        web[0]["spec"]["template"]["spec"].clone(),
    );
    eventually(true, || {
        api.dry_run(&third)
            .is_err_and(|refusal| refusal.contains("exceeded quota"))
    });

    let limits = json!({"limits": {"example.com/gpu": 1}});
    let train = with(
        deployment("train", 2),
        "spec.template.spec.containers.0.resources",
        limits,
    );
    let verdict = |manifest: &Value| {
        skerry.plan("other", std::slice::from_ref(manifest))["explanation"]["verdicts"][0].clone()
    };
    eventually(true, || {
        verdict(&train)["message"]
            .to_string()
            .contains("refused the dry run")
    });

    let widget = object("stale.example.com/v1", "Widget", "one", json!({}));
    eventually(json!("Unknown"), || verdict(&widget)["rule"].take());
    assert_says(
        verdict(&widget)["message"].to_string(),
        "its discovery is stale",
    );

    drop(skerry);
    RUNTIME.block_on(members.stop());
}
