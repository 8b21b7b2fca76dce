//! Divides a process's connections to Postgres among its pools, so that a flood of one kind of work starves no other.

/// The connection that listens for wake-ups, which is in no pool.
const LISTENER: u32 = 1;
/// By default, for each service's work. Calls get twice as many as one service's work does.
const WORK: u32 = 4;

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct PoolSizes {
    pub leases: u32,
    pub calls: u32,
    /// For each service that works.
    pub work: u32,
}

impl PoolSizes {
    /// Every pool gets one connection, even if that comes to more than `limit`.
    pub fn within(limit: Option<u32>, workers: u32) -> Self {
        let Some(limit) = limit else {
            return Self {
                leases: 2,
                calls: 2 * WORK,
                work: WORK,
            };
        };
        let leases = if limit >= 12 { 2 } else { 1 };
        let rest = limit.saturating_sub(LISTENER + leases);
        let most_work = rest.saturating_sub(1) / workers.max(1);
        let work = rest.div_ceil(workers + 2).min(most_work).max(1);
        let calls = rest.saturating_sub(work * workers).max(1);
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
                    LISTENER + leases + calls + work * workers,
                    limit,
                    "with {workers} services"
                );
            }
        }
        assert_eq!(PoolSizes::within(Some(15), 1), PoolSizes::within(None, 1));
        assert_eq!(PoolSizes::within(Some(27), 4), PoolSizes::within(None, 4));
    }
}
