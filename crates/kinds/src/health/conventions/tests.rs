//! Checks the health that the conventions read from sample statuses of custom resources.

use serde_json::json;

use super::*;

/// The health of a custom resource at generation 2 that asks for three replicas.
fn health(status: Value) -> Health {
    assess(
        "Widget",
        &json!({"metadata": {"generation": 2}, "spec": {"replicas": 3}, "status": status}),
        false,
    )
}

/// Each condition is written as `Type=Status` or `Type=Status:Reason`.
fn conditions(written: &str) -> Value {
    let mut list = Vec::new();
    for condition in written.split(' ') {
        let parts: Vec<_> = condition.split(['=', ':']).collect();
        list.push(json!({"type": parts[0], "status": parts[1], "reason": parts.get(2)}));
    }
    json!({"conditions": list})
}

#[track_caller]
fn assert_conditions(expected: State, cases: &[&str]) {
    for case in cases {
        assert_eq!(health(conditions(case)).state, expected, "{case}");
    }
}

#[track_caller]
fn assert_statuses(expected: State, cases: &[Value]) {
    for case in cases {
        assert_eq!(health(case.clone()).state, expected, "{case}");
    }
}

#[test]
fn names_are_split_into_words_whatever_their_case() {
    assert_eq!(vocabulary::words("TLSNotReady"), ["tls", "not", "ready"]);
    assert_eq!(
        vocabulary::words("UPDATE_IN_PROGRESS"),
        ["update", "inprogress"]
    );
    assert_eq!(
        vocabulary::words("resources up-to-date"),
        ["resources", "uptodate"]
    );
}

#[test]
fn an_object_with_no_understood_signal_is_applied() {
    assert_eq!(
        health(Value::Null),
        Health::new(State::Applied, "it has no status")
    );
    assert_statuses(
        State::Applied,
        &[
            json!({}),
            json!({"observedGeneration": 2}),
            json!({"state": 1}),
            json!({"phase": "Purple"}),
            json!([1]),
        ],
    );
}

#[test]
fn the_lack_of_a_bad_signal_is_no_evidence() {
    assert_conditions(
        State::Applied,
        &[
            "Degraded=False",
            "Stalled=False Reconciling=False",
            "NoErrors=True",
        ],
    );
    assert_conditions(
        State::Applied,
        &["Initialized=True Scheduled=True", "Purple=True"],
    );
    assert_statuses(
        State::Applied,
        &[json!({"error": ""}), json!({"replicas": 3})],
    );
}

#[test]
fn conditions_are_read_in_either_polarity() {
    assert_conditions(
        State::Ready,
        &[
            "Ready=True",
            "Available=True Degraded=False",
            "example.com/CacheSynced=true",
        ],
    );
    assert_conditions(
        State::Progressing,
        &[
            "Ready=Unknown",
            "NotReady=True",
            "Available=True Initialized=False",
        ],
    );
    assert_conditions(
        State::Degraded,
        &[
            "Available=True Degraded=True",
            "Ready=False:DiskFailure",
            "SpecError=True",
        ],
    );
}

#[test]
fn only_stalled_is_a_failure() {
    assert_conditions(State::Failed, &["Ready=False Stalled=True"]);
    assert_conditions(State::Degraded, &["Failed=True"]);
    assert_statuses(
        State::Degraded,
        &[
            json!({"phase": "Failed"}),
            json!({"parts": [conditions("Stalled=True")]}),
        ],
    );
}

#[test]
fn ready_sums_up_lesser_conditions_but_not_failures() {
    assert_conditions(
        State::Ready,
        &[
            "Ready=True Active=False",
            "Ready=True Warning=True",
            "Ready=True DNSReady=False",
        ],
    );
    assert_conditions(
        State::Degraded,
        &[
            "Ready=True Synced=False:ReconcileError",
            "Ready=True Degraded=True",
        ],
    );
    assert_conditions(State::Progressing, &["Ready=True Reconciling=True"]);
}

#[test]
fn progressing_is_read_as_on_a_deployment() {
    assert_conditions(
        State::Ready,
        &["Available=True Progressing=True:NewReplicaSetAvailable"],
    );
    assert_conditions(
        State::Progressing,
        &["Available=True Progressing=True:ReplicaSetUpdated"],
    );
    assert_conditions(
        State::Degraded,
        &["Available=True Progressing=False:ProgressDeadlineExceeded"],
    );
}

#[test]
fn of_conditions_that_are_appended_only_the_latest_counts() {
    assert_conditions(State::Ready, &["ready=True error=True ready=True"]);
    assert_conditions(State::Degraded, &["error=True ready=True error=True"]);
}

#[test]
fn a_state_that_was_left_for_a_healthy_one_is_over() {
    let at = |name, time| json!({"type": name, "status": "True", "lastTransitionTime": time});
    let log = |first, second| {
        json!({
            "conditions": [at(first, "2026-01-01T00:00:00Z"), at(second, "2026-01-01T00:05:00Z")],
        })
    };
    assert_statuses(State::Ready, &[log("Initializing", "Ready")]);
    assert_statuses(
        State::Progressing,
        &[log("Ready", "Upgrading"), log("Reconciling", "Ready")],
    );
    assert_conditions(State::Ready, &["Ready=True Warning=True Warning=True"]);
}

#[test]
fn a_reason_can_say_that_all_is_well() {
    assert_conditions(
        State::Ready,
        &["Degraded=False:AllNodesHealthy", "Purple=True:Succeeded"],
    );
    assert_conditions(
        State::Degraded,
        &["Complete=True:JobFailed", "Purple=False:InvalidColour"],
    );
}

#[test]
fn a_condition_from_an_earlier_generation_proves_nothing() {
    for name in ["Ready", "Accepted", "Stalled"] {
        for generation in [json!(1), json!("1")] {
            let status = json!({
                "conditions": [{"type": name, "status": "True", "observedGeneration": generation}],
            });
            assert_eq!(
                health(status),
                Health::new(State::Progressing, crate::health::GENERATION_NOT_OBSERVED),
                "{name}"
            );
        }
    }
    let ready = json!({"type": "Ready", "status": "True", "observedGeneration": 2});
    let earlier = json!({"type": "FetchFailed", "status": "True", "observedGeneration": 1});
    assert_eq!(
        health(json!({"conditions": [ready, earlier]})),
        Health::READY
    );
}

#[test]
fn the_worst_nested_condition_decides() {
    let parents = |second| json!({"parents": [conditions("Accepted=True"), conditions(second)]});
    assert_eq!(health(parents("Accepted=True")), Health::READY);
    assert_eq!(
        health(parents("Accepted=Unknown")).state,
        State::Progressing
    );
    let broken = health(parents("ResolvedRefs=False:BackendNotFound"));
    assert_eq!(
        broken,
        Health::new(State::Degraded, "ResolvedRefs is False: BackendNotFound")
    );
}

#[test]
fn a_phase_is_read_by_its_words() {
    let phases = |phases: &[&str]| -> Vec<Value> {
        phases.iter().map(|phase| json!({"phase": phase})).collect()
    };
    assert_statuses(
        State::Ready,
        &phases(&[
            "Running",
            "ProvisioningSucceeded",
            "in a healthy state",
            "UP_TO_DATE",
        ]),
    );
    assert_statuses(
        State::Progressing,
        &phases(&["NotReady", "WaitingForReady", "Rebuilding", "Unknown"]),
    );
    assert_statuses(
        State::Degraded,
        &phases(&["SyncFailed", "CrashLoopBackOff", "red"]),
    );
    assert_statuses(State::Applied, &phases(&["Paused", "Initialized"]));
    let failed = health(json!({"state": "Error", "message": "no disk"}));
    assert_eq!(
        failed,
        Health::new(State::Degraded, "state is Error: no disk")
    );
}

#[test]
fn a_job_that_is_running_has_not_succeeded_yet() {
    let state = |kind, phase| assess(kind, &json!({"status": {"phase": phase}}), false).state;
    assert_eq!(state("TrainingJob", "Running"), State::Progressing);
    assert_eq!(state("TrainingJob", "Succeeded"), State::Ready);
    assert_eq!(state("ScheduledBackup", "Active"), State::Ready);
}

#[test]
fn a_part_speaks_for_the_whole_only_if_the_whole_says_nothing() {
    assert_statuses(State::Ready, &[json!({"server": {"state": "Running"}})]);
    assert_statuses(
        State::Applied,
        &[json!({"state": "Purple", "server": {"state": "Running"}})],
    );
    assert_statuses(
        State::Degraded,
        &[json!({"state": "Running", "server": {"state": "Failed"}})],
    );
    assert_statuses(
        State::Ready,
        &[json!({"state": "Running", "attempts": [{"state": "Failed"}]})],
    );
    assert_statuses(
        State::Applied,
        &[json!({"desiredState": "Running", "history": [{"state": "Succeeded"}]})],
    );
}

#[test]
fn flags_and_error_messages_are_signals() {
    assert_statuses(
        State::Ready,
        &[
            json!({"readyToUse": true}),
            json!({"ready": true, "lastError": "no disk"}),
        ],
    );
    assert_statuses(State::Progressing, &[json!({"ready": false})]);
    assert_eq!(
        health(json!({"ready": true, "error": {"message": "full"}})),
        Health::new(State::Degraded, "full")
    );
}

#[test]
fn a_flag_may_be_written_as_text() {
    assert_statuses(
        State::Ready,
        &[
            json!({"ready": "True"}),
            json!({"ready": "3/3"}),
            json!({"synced": "Synced"}),
        ],
    );
    assert_statuses(
        State::Progressing,
        &[
            json!({"ready": "False"}),
            json!({"phase": "Running", "ready": "2/3"}),
        ],
    );
}

#[test]
fn available_and_not_degraded_sums_up_lesser_conditions() {
    assert_conditions(
        State::Ready,
        &["Available=True Degraded=False DNSReady=False"],
    );
    assert_conditions(State::Progressing, &["Available=True DNSReady=False"]);
}

#[test]
fn ready_counts_must_reach_the_desired_count() {
    assert_statuses(
        State::Ready,
        &[
            json!({"readyReplicas": 3}),
            json!({"expectedNodes": 1, "availableNodes": 1}),
        ],
    );
    assert_statuses(
        State::Progressing,
        &[
            json!({"phase": "Running", "readyReplicas": 2}),
            json!({"readyReplicas": 3, "updatedReplicas": 1}),
            json!({"readyReplicas": 3, "updatedReplicas": 3, "replicas": 4}),
        ],
    );
}
