//! A control plane with a Postgres of its own, and what its processes use.

use std::{fmt, sync::mpsc, thread, time::Duration};

use procfs::process::Process;
use skerry_api::client::Client;
use skerry_sandbox::Postgres;

use crate::{
    harness::{RUNTIME, Skerry, scratch, served::*},
    report::until,
};

pub struct Plane {
    /// Each service's replicas, in the order of `SERVICES`.
    pub served: [Vec<Served>; 4],
    pub skerry: Skerry,
    postgres: Postgres,
}

/// An amount for each service, and last for Postgres.
#[derive(Clone, Copy, Default)]
pub struct Usage(pub [f64; 5]);

impl Usage {
    pub fn total(self) -> f64 {
        self.0.iter().sum()
    }

    pub fn since(self, earlier: Self) -> Self {
        Self(std::array::from_fn(|i| self.0[i] - earlier.0[i]))
    }
}

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = f.precision().unwrap_or(0);
        let each = SERVICES
            .iter()
            .chain(&["Postgres"])
            .zip(self.0)
            .map(|(name, it)| format!("{name} {it:.digits$}"));
        f.write_str(&Vec::from_iter(each).join(", "))
    }
}

/// Of the process, and of its children that have ended.
pub fn cpu_seconds(id: u32) -> f64 {
    let stat = Process::new(id as i32).and_then(|process| process.stat());
    let ticks = stat.map_or(0, |it| it.utime + it.stime + (it.cutime + it.cstime) as u64);
    ticks as f64 / procfs::ticks_per_second() as f64
}

pub fn pss_mib(id: u32) -> f64 {
    let rollup = Process::new(id as i32).and_then(|process| process.smaps_rollup());
    rollup.map_or(0, |it| {
        it.memory_map_rollup
            .0
            .iter()
            .map(|map| map.extension.map["Pss"])
            .sum()
    }) as f64
        / 1048576.0
}

impl Plane {
    pub fn start(name: &str, replicas: usize) -> Self {
        let home = scratch(name);
        let (data, log) = (home.join("postgres"), home.join("postgres.log"));
        let postgres = RUNTIME
            .block_on(Postgres::start_for(&data, log, replicas))
            .unwrap();
        let mut plane = Self {
            served: Default::default(),
            skerry: Skerry::bare(name, postgres.url.clone()),
            postgres,
        };
        plane.launch(replicas);
        let is_shared = |service: &&str| {
            let holders = plane.skerry.holders(service);
            let held = |address: &String| holders.values().filter(|it| *it == address).count();
            holders.len() == 64
                && holders
                    .values()
                    .all(|address| held(address) <= 64_usize.div_ceil(replicas))
        };
        until(Duration::from_millis(200), || {
            SERVICES.iter().all(is_shared)
        });
        plane
    }

    fn launch(&mut self, replicas: usize) {
        self.served = SERVICES
            .map(|service| Vec::from_iter((0..replicas).map(|_| self.skerry.launch(service))));
        self.skerry.point_at(&self.served[1]);
    }

    /// Stops the services and Postgres, and returns as soon as all have been started again.
    pub fn restart(&mut self) {
        let replicas = std::mem::take(&mut self.served)[0].len();
        RUNTIME.block_on(self.postgres.process.restart()).unwrap();
        self.launch(replicas);
    }

    pub fn planner(&self, turn: usize) -> Client {
        client(
            &self.served[1][turn % self.served[1].len()].public,
            &self.skerry.token(),
        )
    }

    pub fn aggregator(&self) -> Client {
        client(&self.served[3][0].public, &self.skerry.token())
    }

    /// `None` while some replica does not answer.
    pub fn metric(&self, series: &str) -> Option<u64> {
        self.served
            .iter()
            .flatten()
            .map(|it| it.probe("metrics").map(|_| it.metric(series)))
            .sum()
    }

    fn usage(&self, of: fn(u32) -> f64) -> Usage {
        let [a, b, c, d] = self
            .served
            .each_ref()
            .map(|all| all.iter().map(|it| of(it.daemon.0.id())).sum());
        let server = self.postgres.process.id;
        let children = Process::new(server as i32)
            .unwrap()
            .task_main_thread()
            .unwrap()
            .children()
            .unwrap();
        Usage([
            a,
            b,
            c,
            d,
            children.into_iter().chain([server]).map(of).sum(),
        ])
    }

    pub fn cpu(&self) -> Usage {
        self.usage(cpu_seconds)
    }

    pub fn memory(&self) -> Usage {
        self.usage(pss_mib)
    }

    /// Also gives the most memory that was in use at one moment, looking at this interval.
    pub fn watching_memory<T>(&self, interval: Duration, work: impl FnOnce() -> T) -> (T, Usage) {
        let (done, is_done) = mpsc::channel::<()>();
        thread::scope(|scope| {
            let peak = scope.spawn(move || {
                let pauses = std::iter::from_fn(|| is_done.recv_timeout(interval).err());
                let moments = pauses
                    .take_while(|end| *end == mpsc::RecvTimeoutError::Timeout)
                    .map(drop)
                    .chain([()]);
                moments
                    .map(|()| self.memory())
                    .max_by(|a, b| a.total().total_cmp(&b.total()))
                    .unwrap()
            });
            let result = work();
            drop(done);
            (result, peak.join().unwrap())
        })
    }
}
