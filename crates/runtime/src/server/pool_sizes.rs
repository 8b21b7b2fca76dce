//! Divides a process's connections to Postgres among its pools, so that a flood of one kind of work
//! starves no other.

/// The connection that listens for wake-ups, which are Postgres notifications that a table has
/// changed. It is in no pool.
const WAKEUP_CONNECTIONS: u32 = 1;
/// The default for each service's work. Calls get twice as many.
const DEFAULT_WORK_CONNECTIONS: u32 = 4;

/// How many connections each of a process's pools may open.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct PoolSizes {
    /// For renewing leases, listing replicas and relaying wake-ups.
    pub leases: u32,
    /// For serving calls.
    pub calls: u32,
    /// For the work of each service, which has a pool of its own.
    pub work: u32,
}

impl PoolSizes {
    /// Divides `limit` for a process in which `workers` services do work. Every pool gets one
    /// connection, even if that comes to more than `limit`.
    pub fn within(limit: Option<u32>, workers: u32) -> Self {
        let Some(limit) = limit else {
            return Self {
                leases: 2,
                calls: 2 * DEFAULT_WORK_CONNECTIONS,
                work: DEFAULT_WORK_CONNECTIONS,
            };
        };
        let leases = if limit >= 12 { 2 } else { 1 };
        let remaining = limit.saturating_sub(WAKEUP_CONNECTIONS + leases);
        let max_work = remaining.saturating_sub(1) / workers.max(1);
        // Calls count as two services, and keep at least one connection.
        let work = remaining.div_ceil(workers + 2).min(max_work).max(1);
        let calls = remaining.saturating_sub(work * workers).max(1);
        Self {
            leases,
            calls,
            work,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pools_add_up_to_the_limit() {
        for workers in 0..=4 {
            for limit in 3 + workers..100 {
                let PoolSizes {
                    leases,
                    calls,
                    work,
                } = PoolSizes::within(Some(limit), workers);
                assert_eq!(
                    WAKEUP_CONNECTIONS + leases + calls + work * workers,
                    limit,
                    "with {workers} services"
                );
            }
        }
        assert_eq!(PoolSizes::within(Some(15), 1), PoolSizes::within(None, 1));
        assert_eq!(PoolSizes::within(Some(27), 4), PoolSizes::within(None, 4));
    }
}
