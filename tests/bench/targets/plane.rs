//! Runs a Skerry control plane with a Postgres of its own, and measures what its processes use.

use std::{fmt, sync::mpsc, thread, time::Duration};

use procfs::process::Process;
use skerry_api::client::Client;
use skerry_sandbox::Postgres;

use crate::{
    harness::{RUNTIME, Skerry, scratch, served::*},
    report::until,
};

/// The planner's place in `SERVICES`.
pub const PLANNER: usize = 1;
const STATUS_AGGREGATOR: usize = 3;

/// Skerry's four services, each replica in a process of its own, and their Postgres.
pub struct ControlPlane {
    /// Each service's replicas, in the order of `SERVICES`.
    pub served: [Vec<Served>; 4],
    pub skerry: Skerry,
    postgres: Postgres,
}

/// An amount of CPU time or of memory, for each part of the control plane.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    /// In the order of `SERVICES`, each summed over the service's replicas.
    pub services: [f64; 4],
    pub postgres: f64,
}

impl Usage {
    pub fn total(self) -> f64 {
        self.services.iter().sum::<f64>() + self.postgres
    }

    pub fn since(self, earlier: Self) -> Self {
        Self {
            services: std::array::from_fn(|i| self.services[i] - earlier.services[i]),
            postgres: self.postgres - earlier.postgres,
        }
    }
}

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = f.precision().unwrap_or(0);
        for (name, amount) in SERVICES.iter().zip(self.services) {
            write!(f, "{name} {amount:.digits$}, ")?;
        }
        write!(f, "Postgres {:.digits$}", self.postgres)
    }
}

/// The CPU time of a process and of its children that have ended. It is zero if the process is
/// gone.
pub fn cpu_seconds(id: u32) -> f64 {
    let Ok(stat) = Process::new(id as i32).and_then(|process| process.stat()) else {
        return 0.0;
    };
    let ticks = stat.utime + stat.stime + (stat.cutime + stat.cstime) as u64;
    ticks as f64 / procfs::ticks_per_second() as f64
}

/// The proportional set size of a process, in MiB. It is zero if the process is gone.
pub fn pss_mib(id: u32) -> f64 {
    let Ok(rollup) = Process::new(id as i32).and_then(|process| process.smaps_rollup()) else {
        return 0.0;
    };
    let maps = &rollup.memory_map_rollup.0;
    let bytes: u64 = maps.iter().map(|map| map.extension.map["Pss"]).sum();
    bytes as f64 / (1024.0 * 1024.0)
}

impl ControlPlane {
    /// Starts so many replicas of each service, and waits until they share the shards evenly.
    pub fn start(name: &str, replicas: usize) -> Self {
        let home = scratch(name);
        let data = home.join("postgres");
        let log = home.join("postgres.log");
        let postgres = RUNTIME
            .block_on(Postgres::start_for(&data, log, replicas))
            .unwrap();
        let mut plane = Self {
            served: Default::default(),
            skerry: Skerry::bare(name, postgres.url.clone()),
            postgres,
        };
        plane.launch(replicas);
        let is_balanced = |service: &&str| {
            let holders = plane.skerry.holders(service);
            let held =
                |address: &String| holders.values().filter(|holder| *holder == address).count();
            holders.len() == 64
                && holders
                    .values()
                    .all(|address| held(address) <= 64_usize.div_ceil(replicas))
        };
        until(Duration::from_millis(200), || {
            SERVICES.iter().all(is_balanced)
        });
        plane
    }

    fn launch(&mut self, replicas: usize) {
        self.served =
            SERVICES.map(|service| (0..replicas).map(|_| self.skerry.launch(service)).collect());
        self.skerry.point_at(&self.served[PLANNER]);
    }

    /// Stops the services and Postgres, and returns as soon as all have been started again.
    pub fn restart(&mut self) {
        let replicas = std::mem::take(&mut self.served)[0].len();
        RUNTIME.block_on(self.postgres.process.restart()).unwrap();
        self.launch(replicas);
    }

    /// A client of one of the planner's replicas. Successive values of `turn` go through them all.
    pub fn planner(&self, turn: usize) -> Client {
        client(
            &self.served[PLANNER][turn % self.served[PLANNER].len()].public,
            &self.skerry.token(),
        )
    }

    /// A client of a random replica of the status-aggregator, as a load balancer would give.
    pub fn aggregator(&self) -> Client {
        let replicas = &self.served[STATUS_AGGREGATOR];
        let replica = &replicas[rand::random_range(0..replicas.len())];
        client(&replica.public, &self.skerry.token())
    }

    /// Sums a metric over every replica. Returns `None` while some replica does not answer.
    pub fn metric(&self, series: &str) -> Option<u64> {
        let mut total = 0;
        for replica in self.served.iter().flatten() {
            replica.probe("metrics")?;
            total += replica.metric(series);
        }
        Some(total)
    }

    /// Applies `measure` to the id of every process.
    fn usage(&self, measure: fn(u32) -> f64) -> Usage {
        let services = self
            .per_replica(measure)
            .map(|amounts| amounts.iter().sum());
        let server = self.postgres.process.id;
        let children = Process::new(server as i32)
            .unwrap()
            .task_main_thread()
            .unwrap()
            .children()
            .unwrap();
        let postgres = children.into_iter().chain([server]).map(measure).sum();
        Usage { services, postgres }
    }

    /// For each service, applies `measure` to the id of each replica's process.
    pub fn per_replica(&self, measure: fn(u32) -> f64) -> [Vec<f64>; 4] {
        self.served.each_ref().map(|replicas| {
            replicas
                .iter()
                .map(|replica| measure(replica.daemon.0.id()))
                .collect()
        })
    }

    pub fn cpu(&self) -> Usage {
        self.usage(cpu_seconds)
    }

    pub fn memory(&self) -> Usage {
        self.usage(pss_mib)
    }

    /// Runs `work`, and samples memory at this interval and once at the end. Returns the result of
    /// `work` and the highest sample.
    pub fn watching_memory<T>(&self, interval: Duration, work: impl FnOnce() -> T) -> (T, Usage) {
        let (done, is_done) = mpsc::channel::<()>();
        thread::scope(|scope| {
            let peak = scope.spawn(move || {
                let mut peak = Usage::default();
                loop {
                    let wait = is_done.recv_timeout(interval);
                    let memory = self.memory();
                    if memory.total() >= peak.total() {
                        peak = memory;
                    }
                    if wait != Err(mpsc::RecvTimeoutError::Timeout) {
                        return peak;
                    }
                }
            });
            let result = work();
            drop(done);
            (result, peak.join().unwrap())
        })
    }
}
