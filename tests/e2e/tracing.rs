//! Tests that one change produces one trace across the four services' processes.

use std::collections::BTreeSet;

use opentelemetry_proto::tonic::{common::v1::any_value, trace::v1::Span};
use serde_json::Value;
use skerry_api::client::Client;

use crate::harness::{collector::Collector, manifests::*, served::*, *};

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const CLIENT_SPAN: &str = "00f067aa0ba902b7";

/// The spans of the trace, each with its service.
fn spans(collector: &Collector) -> Vec<(String, Span)> {
    let each = collector.received().into_iter().flat_map(|batch| {
        let name = batch
            .resource
            .unwrap()
            .attributes
            .into_iter()
            .find(|attribute| attribute.key == "service.name");
        let Some(any_value::Value::StringValue(service)) =
            name.and_then(|attribute| attribute.value?.value)
        else {
            panic!("no name")
        };
        batch
            .scope_spans
            .into_iter()
            .flat_map(|scope| scope.spans)
            .map(move |span| (service.clone(), span))
    });
    each.filter(|(_, span)| hex::encode(&span.trace_id) == TRACE)
        .collect()
}

#[test]
fn one_trace_follows_a_change_from_the_call_to_the_status_and_the_logs_name_it() {
    let skerry = Skerry::bare("traced", database());
    let collector = Collector::start();
    let served = SERVICES.map(|service| {
        skerry.serve(&format!(
            "{service} --log-format json {}",
            collector.environment
        ))
    });
    skerry.point_at([&served[3]]);
    skerry.join("a", "");
    let mut client: Client = skerry.client();
    client.bearer.traceparent = format!("00-{TRACE}-{CLIENT_SPAN}-01").parse().ok();
    RUNTIME
        .block_on(simulated::apply(
            &client,
            "traced/web",
            &[deployment("web", 1)],
        ))
        .unwrap();
    skerry.await_status("web", "READY", "");

    let expected = [
        "the client > skerry-status-aggregator ApplicationService/ApplyApplication",
        "ApplicationService/ApplyApplication > skerry-planner /skerry.v1.ApplicationService/ApplyApplication",
        "/skerry.v1.ApplicationService/ApplyApplication > skerry-planner plan",
        "plan > skerry-reconciler apply",
        "apply > skerry-cluster-watcher /skerry.internal.v1.FleetService/GetCredential",
        "apply > skerry-planner /skerry.internal.v1.AssignmentService/GetManifests",
        "plan > skerry-status-aggregator status",
    ];
    eventually(BTreeSet::from(expected.map(String::from)), || {
        let spans = spans(&collector);
        let parent = |span: &Span| match spans
            .iter()
            .find(|(_, parent)| parent.span_id == span.parent_span_id)
        {
            Some((_, parent)) => &parent.name,
            None if hex::encode(&span.parent_span_id) == CLIENT_SPAN => "the client",
            None => "nothing",
        };
        // The member's mark is checked by whichever work needs it first, which may not be this
        // change.
        let always = spans
            .iter()
            .filter(|(_, span)| !span.name.contains("ClearanceService"));
        always
            .map(|(service, span)| format!("{} > {service} {}", parent(span), span.name))
            .collect::<BTreeSet<_>>()
    });
    eventually(true, || {
        spans(&collector)
            .iter()
            .any(|(_, span)| span.name == "status" && format!("{span:?}").contains("\"Ready\""))
    });

    for service in served.iter() {
        assert_says(service.log(), "\"message\":\"serving\"");
    }
    for (service, message) in [(&served[3], "call"), (&served[1], "decided")] {
        let lines: Vec<_> = service
            .log()
            .lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap())
            .collect();
        assert!(
            lines
                .iter()
                .any(|line| line["message"] == message && line["span"]["trace_id"] == TRACE),
            "{lines:?}"
        );
    }
}
