//! Tests that restoring the database from a backup does no harm in the members.
//!
//! Each seed takes a backup at a random point in random work, goes on working, and then restores
//! the backup. The work in between is *lost*: the members have it and the database does not.

mod check;
mod simulation;

use std::ops::Range;

use rand::RngExt;
use simulation::{RestoreSimulation, Write, WriteKind};
use skerry_model::{
    Serial, observed::status::State, plan::rollout::RolloutPhase, spec::restore::ChoiceKind,
};

/// Returns the seeds to run. `SKERRY_RESTORE_SEEDS` gives another range, such as `0..1000`.
fn seeds() -> Range<u64> {
    let Ok(range) = std::env::var("SKERRY_RESTORE_SEEDS") else {
        return 150..250;
    };
    let (start, end) = range.split_once("..").unwrap();
    start.parse().unwrap()..end.parse().unwrap()
}

/// A simulation whose database has been restored, and a record of the work that it lost.
struct Restored {
    simulation: RestoreSimulation,
    /// What was written to the members between the backup and the restore.
    lost_writes: Vec<Write>,
    /// The serials that were issued in that time.
    lost_serials: Range<Serial>,
}

impl Restored {
    fn new(seed: u64) -> Self {
        let mut simulation = RestoreSimulation::new(seed);
        let seconds = simulation.rng.random_range(0..90);
        simulation.do_random_work(seconds);
        let backup = simulation.back_up();
        let first_lost_serial = simulation.fleet.assignments().serial.next();

        simulation.writes.clear();
        let seconds = simulation.rng.random_range(1..90);
        simulation.do_random_work(seconds);
        let lost_serials = first_lost_serial..simulation.fleet.assignments().serial.next();
        let lost_writes = std::mem::take(&mut simulation.writes);

        simulation.start_database_from(backup);
        // Nothing can reveal a restore while every member that has lost work is unreachable.
        let members = &simulation.fleet.members;
        if simulation
            .members_with_lost_work()
            .iter()
            .all(|name| members[name].is_unreachable)
        {
            simulation.reconnect_members();
        }
        Self {
            simulation,
            lost_writes,
            lost_serials,
        }
    }

    /// Describes the first write since the restore that repeats or undoes lost work.
    fn first_harm(&self) -> Option<String> {
        let mut writes = self.simulation.writes.iter();
        writes.find_map(|write| Some(format!("{}: {write:?}", self.harm_done_by(write)?)))
    }

    fn harm_done_by(&self, write: &Write) -> Option<&'static str> {
        let name = write.key.name();
        let mut lost_anywhere = self.lost_writes.iter().filter(|lost| lost.key == write.key);
        let mut lost_here = lost_anywhere
            .clone()
            .filter(|lost| lost.cluster == write.cluster);

        if write.key.kind() == "Job" {
            let runs_in_each_cluster = name.starts_with("pre-") || name == "farewell";
            let has_run = if runs_in_each_cluster {
                lost_here.any(Write::starts_a_job)
            } else {
                lost_anywhere.any(Write::starts_a_job)
            };
            return (write.starts_a_job() && has_run).then_some("run again");
        }
        if write
            .previous_serial
            .is_some_and(|serial| self.lost_serials.contains(&serial))
        {
            return match write.kind {
                WriteKind::Deleted => Some("deleted"),
                _ => Some("overwritten"),
            };
        }
        if write.kind != WriteKind::Created {
            return None;
        }
        if lost_here.any(|lost| lost.kind == WriteKind::Deleted) {
            return Some("made again");
        }
        if name == "db" && lost_anywhere.any(|lost| lost.kind == WriteKind::Created) {
            return Some("doubled");
        }
        None
    }

    /// Runs with no user making a choice, first with the members as they are and then with all of
    /// them reachable.
    fn run_unattended(&mut self) {
        self.simulation.check_members();
        self.simulation.wait(30);
        self.simulation.reconnect_members();
        self.simulation.check_members();
        self.simulation.wait(30);
    }
}

/// Approves the rollout if it waits for that, and lets it finish. It does wait, restore or not,
/// when the random policy has left the first stage without a cluster.
fn approve_waiting_rollout(simulation: &mut RestoreSimulation) {
    let Some(rollout) = &simulation.fleet.assignments().rollout else {
        return;
    };
    if rollout.status.phase != RolloutPhase::AwaitingApproval {
        return;
    }
    let approved = Some((rollout.status.revision, rollout.status.stage));
    simulation
        .fleet
        .edit(|application| application.rollout_control.approved = approved);
    simulation.wait(120);
}

/// Asserts that the members hold what is assigned, and that the application is healthy or gone.
fn assert_converged(simulation: &RestoreSimulation, seed: u64) {
    let fleet = &simulation.fleet;
    let message = fleet.message();
    // If a Job was running at the time of the backup, its outcome is lost. It is not run again, so
    // the application waits for a user.
    if message.contains("deleted before it was seen to end")
        || message.contains("its end was not seen")
    {
        return;
    }
    let in_members = simulation.objects_in_members();
    assert_eq!(in_members, simulation.assigned_objects(), "seed {seed}");
    if fleet.application.delete_time.is_some() {
        assert!(fleet.is_gone(), "seed {seed}: {message}");
        return;
    }
    assert!(fleet.state() <= State::Applied, "seed {seed}: {message}");
    let databases = in_members.iter().filter(|(_, key)| key.name() == "db");
    assert_eq!(databases.count(), 1, "seed {seed}");
}

/// Deletes the suspended application, and asserts that this creates and changes nothing.
fn delete_without_hooks(simulation: &mut RestoreSimulation, seed: u64) {
    simulation.fleet.delete();
    simulation.fleet.application.skip_hooks = true;
    simulation.choose(ChoiceKind::Accept);
    simulation.wait(30);
    let writes = &simulation.writes;
    assert!(
        writes.iter().all(|write| write.kind == WriteKind::Deleted),
        "seed {seed}: {writes:?}"
    );
}

/// Adopts what the members run, and asserts that this runs no Job and creates no object only to
/// remove it again.
fn adopt_what_runs(simulation: &mut RestoreSimulation, seed: u64) {
    let existing = simulation.objects_in_members();
    simulation.adopt();
    simulation.wait(60);
    let assigned = simulation.assigned_objects();
    for write in &simulation.writes {
        assert!(
            !write.starts_a_job(),
            "seed {seed}: the adoption ran {write:?}"
        );
        let object = (write.cluster.clone(), write.key.clone());
        let is_transient = !existing.contains(&object) && !assigned.contains(&object);
        assert!(
            !is_transient || write.key.kind() == "Job",
            "seed {seed}: the adoption made {write:?}"
        );
    }
    // Accepting removes what the adopted manifests and policy have left out.
    simulation.choose(ChoiceKind::Accept);
    simulation.wait(60);
}

#[test]
fn after_a_restore_nothing_is_made_again_run_again_doubled_or_deleted_and_every_choice_settles() {
    let mut carried_on = 0;
    let mut suspended = 0;
    for seed in seeds() {
        let mut restored = Restored::new(seed);
        restored.run_unattended();
        assert_eq!(restored.first_harm(), None, "seed {seed}");
        if !restored.simulation.is_suspended() {
            carried_on += 1;
            restored.simulation.wait(120);
            approve_waiting_rollout(&mut restored.simulation);
            assert_eq!(restored.first_harm(), None, "seed {seed}");
            assert_converged(&restored.simulation, seed);
            continue;
        }

        suspended += 1;
        let simulation = &mut restored.simulation;
        let fleet = &simulation.fleet;
        assert!(
            fleet.message().contains("suspended") || fleet.state() == State::Deleting,
            "seed {seed}"
        );
        simulation.writes.clear();
        if seed % 3 == 0 {
            simulation.choose(ChoiceKind::Accept);
            simulation.wait(150);
        } else if seed % 3 == 1 || simulation.is_deleted {
            delete_without_hooks(simulation, seed);
        } else {
            adopt_what_runs(simulation, seed);
        }
        approve_waiting_rollout(simulation);
        assert_converged(simulation, seed);
    }
    assert!(
        carried_on > 10 && suspended > 30,
        "{carried_on} carried on, and {suspended} were suspended"
    );
}

#[test]
fn without_the_check_the_same_restores_make_and_run_things_again() {
    let mut not_seen_yet = vec!["made again", "run again"];
    for seed in seeds() {
        let mut restored = Restored::new(seed);
        restored.simulation.reconnect_members();
        restored.simulation.skip_check();
        restored.simulation.wait(20);
        if let Some(harm) = restored.first_harm() {
            not_seen_yet.retain(|kind| !harm.starts_with(kind));
        }
        if not_seen_yet.is_empty() {
            return;
        }
    }
    panic!("nothing was {not_seen_yet:?}");
}

#[test]
fn a_restart_of_the_database_suspends_nothing() {
    for seed in 0..10 {
        let mut simulation = RestoreSimulation::new(seed);
        for _ in 0..3 {
            let seconds = simulation.rng.random_range(0..50);
            simulation.do_random_work(seconds);
            simulation.start_database_from(simulation.back_up());
            simulation.reconnect_members();
            simulation.check_members();
            assert!(!simulation.is_suspended(), "seed {seed}");
        }
    }
}
