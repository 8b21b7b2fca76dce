//! When an unreachable cluster is given up on, in a simulated fleet.

use std::{ops::Range, sync::Arc};

use jiff::SignedDuration;
use skerry_model::failover_clock::FailoverClock;

use crate::case::*;

fn fleet(size: usize, policy: &str) -> Case {
    let clusters = Vec::from_iter((0..size).map(|i| roomy(&format!("c{i:02}"))));
    Case::new(&[web(size as u32 * 2)], &clusters)
        .policy(policy)
        .commit()
}

impl Case {
    fn answers(mut self, clusters: Range<usize>, ready: bool) -> Self {
        for site in self
            .fleet
            .snapshots
            .values_mut()
            .take(clusters.end)
            .skip(clusters.start)
        {
            let health = &mut Arc::make_mut(site).cluster.health;
            (health.ready, health.since) = (ready, self.now);
        }
        self.after(0)
    }

    fn after(mut self, minutes: i64) -> Self {
        self.now += SignedDuration::from_mins(minutes);
        self.fleet
            .update_failover_states(false, &Default::default(), self.now);
        self.commit()
    }

    fn used(&self) -> usize {
        self.previous.clusters.len()
    }
}

#[test]
fn losing_all_or_most_stops_failover_and_the_clock_restarts_when_they_return() {
    let all = fleet(50, "{}").answers(0..50, false).after(60);
    assert_eq!(all.used(), 50);
    assert_says(
        all.shortfalls(),
        "is stopped, since more than half of the fleet is unreachable",
    );

    let most = all.answers(30..50, true).after(60);
    assert_eq!((most.used(), most.fleet.failover_holds().count()), (50, 30));

    let one = most.answers(1..30, true).after(4);
    assert_eq!((one.used(), one.shortfalls()), (50, String::new()));
    assert_eq!(one.after(2).used(), 49);
}

#[test]
fn the_time_that_skerry_was_blind_does_not_count_and_the_time_before_it_does() {
    let mut case = fleet(3, "{}").answers(0..1, false).after(4);
    let outage = case.fleet.outages().remove(0);
    case.fleet
        .update_failover_states(true, &Default::default(), case.now);
    assert_says(case.shortfalls(), "Skerry cannot see the fleet");
    assert_eq!(case.fleet.outages(), []);

    let mut case = case.after(60);
    let counted = SignedDuration::from_secs(210);
    let clocks = [FailoverClock {
        cluster: outage.cluster,
        lost_time: outage.lost_time,
        applications: 1,
        counted,
    }];
    assert_eq!(
        case.fleet
            .set_failover_clocks(&clocks, &Default::default(), case.now)
            .len(),
        1
    );
    assert_eq!(
        case.fleet
            .set_failover_clocks(&clocks, &Default::default(), case.now)
            .len(),
        0
    );
    let case = case.after(1);
    assert_eq!((case.used(), case.after(1).used()), (3, 2));
}

#[test]
fn the_stored_clock_of_an_earlier_outage_hastens_nothing() {
    let case = fleet(3, "{}").answers(0..1, false);
    let earlier = case.fleet.outages().remove(0);
    let mut case = case
        .answers(0..1, true)
        .after(60)
        .answers(0..1, false)
        .after(1);
    let counted = SignedDuration::from_mins(60);
    let clock = FailoverClock {
        cluster: earlier.cluster,
        lost_time: earlier.lost_time,
        applications: 1,
        counted,
    };
    assert_eq!(
        case.fleet
            .set_failover_clocks(&[clock], &Default::default(), case.now)
            .len(),
        0
    );
    assert_eq!(case.after(1).used(), 3);
}

#[test]
fn what_must_not_run_twice_stays_unless_the_policy_says_otherwise() {
    let recreating = web(6).with("spec.strategy.type", "Recreate");
    let used = |policy| {
        fleet(3, policy)
            .manifests(std::slice::from_ref(&recreating))
            .answers(0..1, false)
            .after(60)
            .used()
    };
    assert_eq!(["{}", "failover: {enabled: true}"].map(used), [3, 2]);
    assert_eq!(
        fleet(3, "failover: {enabled: false}")
            .answers(0..1, false)
            .after(60)
            .used(),
        3
    );
}

#[test]
fn replicas_go_back_only_if_asked_and_only_after_the_hold() {
    let returned = |policy| {
        fleet(3, policy)
            .answers(0..1, false)
            .after(6)
            .answers(0..1, true)
            .after(9)
    };
    assert_eq!(returned("{}").after(600).shares(), "c01=3 c02=3");
    let holding = returned("failover: {failbackAfter: 10m}");
    assert_eq!(holding.shares(), "c01=3 c02=3");
    assert_eq!(holding.after(1).shares(), "c00=2 c01=2 c02=2");

    let single = fleet(
        3,
        "{clusters: {count: {max: 1}}, failover: {failbackAfter: 1m}}",
    );
    let (home, before) = (
        single
            .fleet
            .snapshots
            .keys()
            .position(|it| single.previous.clusters.contains(it))
            .unwrap(),
        single.shares(),
    );
    let away = single.answers(home..home + 1, false).after(6);
    assert_ne!(away.shares(), before);
    assert_eq!(away.answers(home..home + 1, true).after(1).shares(), before);
}

#[test]
fn a_crowded_clusters_applications_leave_a_few_at_a_time() {
    let names = Vec::from_iter((0..200).map(|i| format!("app-{i}")));
    let mut case = fleet(3, "{}");
    for name in &names {
        case = case.named(name).commit();
    }
    let case = case.answers(0..1, false);
    let waits = names.iter().map(|name| {
        case.clone()
            .named(name)
            .plan()
            .replan_time
            .unwrap()
            .duration_since(case.now)
            .as_secs()
    });
    let mut each_second = std::collections::BTreeMap::<i64, usize>::new();
    waits.for_each(|wait| *each_second.entry(wait).or_default() += 1);
    assert!(
        each_second
            .iter()
            .all(|(wait, count)| (300..310).contains(wait) && *count <= 40),
        "{each_second:?}"
    );
}

#[test]
fn a_copy_is_given_up_only_for_a_new_one() {
    let copies = |clusters| {
        fleet(
            clusters,
            "{replicas: {strategy: Duplicate}, clusters: {count: {max: 2}, exclude: [c03]}}",
        )
    };
    let lost = |case: Case| {
        let first = case
            .fleet
            .snapshots
            .keys()
            .position(|it| case.previous.clusters.contains(it))
            .unwrap();
        let after = case.answers(first..first + 1, false).after(6);
        (
            after.used(),
            after
                .fleet
                .clusters()
                .filter(|it| it.health.ready && after.previous.clusters.contains(&it.name))
                .count(),
        )
    };
    assert_eq!([lost(copies(2)), lost(copies(3))], [(2, 1), (2, 2)]);
}

#[test]
fn with_no_failback_it_says_that_rebalancing_would_even_it_out_until_that_is_done() {
    let away = fleet(2, "{}").answers(0..1, false).after(6);
    assert_eq!(
        (away.shares().as_str(), away.previous.advice.as_str()),
        ("c01=4", "")
    );

    let mut back = away.answers(0..1, true).after(60);
    assert_eq!(
        (back.shares().as_str(), back.shortfalls().as_str()),
        ("c01=4", "")
    );
    assert_says(
        &back.previous.advice,
        "fewer replicas in c00 than its policy would give",
    );
    assert_says(&back.previous.advice, "`skerry rebalance app`");
    assert_says(
        back.plan().explanation.notes.join(" "),
        "runs as c01=4 since a failover or a drain, and the policy would now give c00=2, c01=2",
    );
    assert_eq!(back.plan().target, back.previous);

    back.previous
        .workloads
        .values_mut()
        .for_each(|share| share.reset_policy_hash());
    let even = back.commit();
    assert_eq!(
        (even.shares().as_str(), even.previous.advice.as_str()),
        ("c00=2 c01=2", "")
    );
    assert!(even.previous.vacated.is_empty());

    let returning = fleet(2, "failover: {failbackAfter: 30m}")
        .answers(0..1, false)
        .after(6)
        .answers(0..1, true);
    assert_eq!(returning.previous.advice, "");
}
