//! A backup at a random point in random work, which is restored later.

mod world;

use std::ops::Range;

use rand::RngExt;
use skerry_model::{Serial, restore::ChoiceKind, status::State};
use world::{Action, Effect, World};

/// `SKERRY_RESTORE_SEEDS` gives another range, such as `0..1000`.
fn seeds() -> Range<u64> {
    let Ok(range) = std::env::var("SKERRY_RESTORE_SEEDS") else {
        return 150..250;
    };
    let (start, end) = range.split_once("..").unwrap();
    start.parse().unwrap()..end.parse().unwrap()
}

struct Restored {
    world: World,
    /// What the members went through between the backup and the restore.
    lost: Vec<Effect>,
    /// The highest serial in the backup, and the highest that was lost.
    lost_serials: Range<Serial>,
}

fn serial(world: &World) -> Serial {
    world.fleet.placement.as_ref().unwrap().assignments.serial
}

fn restored(seed: u64) -> Restored {
    let mut world = World::new(seed);
    let seconds = world.random.random_range(0..90);
    world.work(seconds);
    let snapshot = world.back_up();
    let first_lost = serial(&world).next();
    world.effects.clear();
    let seconds = world.random.random_range(1..90);
    world.work(seconds);
    let lost_serials = first_lost..serial(&world).next();
    let lost = std::mem::take(&mut world.effects);
    world.start_on(snapshot);
    // Nothing can show a restore while every member that has seen lost work is out of reach.
    if world
        .witnesses()
        .iter()
        .all(|name| world.fleet.members[name].is_cut_off)
    {
        world.reconnect();
    }
    Restored {
        world,
        lost,
        lost_serials,
    }
}

fn is_run(effect: &Effect) -> bool {
    effect.key.kind() == "Job" && effect.action != Action::Deleted
}

impl Restored {
    /// Judges what has happened since the restore by what really happened before it.
    fn harm(&self) -> Option<String> {
        for effect in &self.world.effects {
            let same_object = || self.lost.iter().filter(|lost| lost.key == effect.key);
            let in_same_place = || same_object().filter(|lost| lost.cluster == effect.cluster);
            let is_for_each_cluster =
                effect.key.name().starts_with("pre-") || effect.key.name() == "farewell";
            let what = if is_run(effect) {
                let has_run = if is_for_each_cluster {
                    in_same_place().any(is_run)
                } else {
                    same_object().any(is_run)
                };
                if has_run { "run again" } else { continue }
            } else if effect.key.kind() == "Job" {
                continue;
            } else if effect
                .over
                .is_some_and(|serial| self.lost_serials.contains(&serial))
            {
                if effect.action == Action::Deleted {
                    "deleted"
                } else {
                    "overwritten"
                }
            } else if effect.action != Action::Made {
                continue;
            } else if in_same_place().any(|lost| lost.action == Action::Deleted) {
                "made again"
            } else if effect.key.name() == "db"
                && same_object().any(|lost| lost.action == Action::Made)
            {
                "doubled"
            } else {
                continue;
            };
            return Some(format!("{what}: {effect:?}"));
        }
        None
    }

    /// Runs with nobody choosing, first as the members are and then with all of them back.
    fn leave_alone(&mut self) {
        self.world.check();
        self.world.wait(30);
        self.world.reconnect();
        self.world.check();
        self.world.wait(30);
    }
}

fn assert_settled(world: &World, seed: u64) {
    // The end of what ran at the time of the backup is lost. It is not run again, so the application waits for a user.
    let message = world.fleet.message();
    if message.contains("deleted before it was seen to end")
        || message.contains("its end was not seen")
    {
        return;
    }
    assert_eq!(world.held(), world.assigned(), "seed {seed}");
    if world.fleet.application.delete_time.is_some() {
        assert!(
            world.fleet.is_gone(),
            "seed {seed}: {}",
            world.fleet.message()
        );
        return;
    }
    assert!(
        world.fleet.state() <= State::Applied,
        "seed {seed}: {}",
        world.fleet.message()
    );
    assert_eq!(
        world
            .held()
            .iter()
            .filter(|(_, key)| key.name() == "db")
            .count(),
        1,
        "seed {seed}"
    );
}

#[test]
fn after_a_restore_nothing_is_made_again_run_again_doubled_or_deleted_and_every_choice_settles() {
    let mut carried_on = 0;
    let mut suspended = 0;
    for seed in seeds() {
        let mut restored = restored(seed);
        restored.leave_alone();
        assert_eq!(restored.harm(), None, "seed {seed}");
        if !restored.world.is_suspended() {
            carried_on += 1;
            restored.world.wait(120);
            assert_eq!(restored.harm(), None, "seed {seed}");
            assert_settled(&restored.world, seed);
            continue;
        }

        suspended += 1;
        let world = &mut restored.world;
        assert!(
            world.fleet.message().contains("suspended") || world.fleet.state() == State::Deleting,
            "seed {seed}"
        );
        world.effects.clear();
        if seed % 3 == 0 {
            world.choose(ChoiceKind::Accept);
            world.wait(150);
        } else if seed % 3 == 1 || world.is_deleted {
            world.fleet.delete();
            world.fleet.application.skip_hooks = true;
            world.choose(ChoiceKind::Accept);
            world.wait(30);
            assert!(
                world.effects.iter().all(|it| it.action == Action::Deleted),
                "seed {seed}: {:?}",
                world.effects
            );
        } else {
            let held = world.held();
            world.adopt();
            world.wait(60);
            let assigned = world.assigned();
            for effect in &world.effects {
                assert!(!is_run(effect), "seed {seed}: the adoption ran {effect:?}");
                let place = (effect.cluster.clone(), effect.key.clone());
                let is_only_passing = !held.contains(&place) && !assigned.contains(&place);
                assert!(
                    !is_only_passing || effect.key.kind() == "Job",
                    "seed {seed}: the adoption made {effect:?}"
                );
            }
            // This removes what the adopted manifests and policy have left out.
            world.choose(ChoiceKind::Accept);
            world.wait(60);
        }
        assert_settled(world, seed);
    }
    assert!(
        carried_on > 10 && suspended > 30,
        "{carried_on} carried on, and {suspended} were suspended"
    );
}

#[test]
fn without_the_check_the_same_restores_make_and_run_things_again() {
    let mut wanted = vec!["made again", "run again"];
    for seed in seeds() {
        let mut restored = restored(seed);
        restored.world.reconnect();
        restored.world.skip_check();
        restored.world.wait(20);
        if let Some(harm) = restored.harm() {
            wanted.retain(|kind| !harm.starts_with(kind));
        }
        if wanted.is_empty() {
            return;
        }
    }
    panic!("nothing was {wanted:?}");
}

#[test]
fn a_restart_of_the_database_suspends_nothing() {
    for seed in 0..10 {
        let mut world = World::new(seed);
        for _ in 0..3 {
            let seconds = world.random.random_range(0..50);
            world.work(seconds);
            world.start_on(world.back_up());
            world.reconnect();
            world.check();
            assert!(!world.is_suspended(), "seed {seed}");
        }
    }
}
