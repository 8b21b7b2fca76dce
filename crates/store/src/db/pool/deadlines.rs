//! Decides how long a call waits for an answer from Postgres.
//!
//! By itself, a slow query looks the same as one on a connection that has gone silent. A ping has
//! no reason to be slow, and a failover silences all connections together. So a query may run up to
//! the server's `statement_timeout` while pings are answered, and is given up much sooner once one
//! is not.

use std::{io, time::Duration};

use sqlx::Connection;
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};

const PING_TIMEOUT: Duration = Duration::from_secs(3);
/// Every call may wait at least this long.
const MIN_WAIT: Duration = Duration::from_secs(5);
/// No call waits longer than this. A live server has enforced its `statement_timeout` by then.
const MAX_WAIT: Duration = Duration::from_secs(35);
/// For this long after a connection fails, calls get only `MIN_WAIT`, since a connection that is
/// opened during a failover may fail too.
const SHORT_WAIT_PERIOD: Duration = Duration::from_secs(15);

/// The record of connection failures from which each call's deadline follows. All the connections
/// of a process share it.
#[derive(Clone, Debug, Default)]
pub(super) struct Deadlines {
    /// When a connection was last found to be silent, or to lead to a server that is no longer the
    /// primary.
    last_failure: watch::Sender<Option<Instant>>,
}

fn no_answer() -> sqlx::Error {
    io::Error::new(io::ErrorKind::TimedOut, "no answer in time").into()
}

fn is_within(time: Option<Instant>, period: Duration) -> bool {
    time.is_some_and(|time| time.elapsed() <= period)
}

impl Deadlines {
    pub fn report_failure(&self) {
        self.last_failure.send_replace(Some(Instant::now()));
    }

    pub fn has_failed_within(&self, period: Duration) -> bool {
        is_within(*self.last_failure.borrow(), period)
    }

    /// Tests a connection that has no query running.
    pub async fn ping(&self, connection: &mut sqlx::PgConnection) -> sqlx::Result<()> {
        let Ok(answer) = timeout(PING_TIMEOUT, connection.ping()).await else {
            self.report_failure();
            return Err(no_answer());
        };
        answer
    }

    /// Waits for the server's next answer: for `MAX_WAIT` normally, and for as little as `MIN_WAIT`
    /// if a connection has failed recently.
    pub async fn wait<T>(&self, call: impl Future<Output = sqlx::Result<T>>) -> sqlx::Result<T> {
        let deadline = async {
            sleep(MIN_WAIT).await;
            let mut failures = self.last_failure.subscribe();
            _ = timeout(
                MAX_WAIT - MIN_WAIT,
                failures.wait_for(|time| is_within(*time, SHORT_WAIT_PERIOD)),
            )
            .await;
        };
        tokio::select! {
            biased;
            answer = call => answer,
            () = deadline => Err(no_answer()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether a call that takes this many seconds is answered, and after how many seconds the wait
    /// ends.
    async fn call(deadlines: &Deadlines, seconds: u64) -> (bool, u64) {
        let started = Instant::now();
        let query = async {
            sleep(Duration::from_secs(seconds)).await;
            Ok(())
        };
        (
            deadlines.wait(query).await.is_ok(),
            started.elapsed().as_secs(),
        )
    }

    #[tokio::test(start_paused = true)]
    async fn a_slow_query_runs_to_the_statement_timeout_while_other_connections_answer() {
        let deadlines = Deadlines::default();
        assert_eq!(call(&deadlines, 30).await, (true, 30));
        assert_eq!(call(&deadlines, 3600).await, (false, 35));
    }

    #[tokio::test(start_paused = true)]
    async fn a_silent_connection_cuts_short_the_waits_on_the_others_for_a_while() {
        let deadlines = Deadlines::default();
        let failure = async {
            sleep(Duration::from_secs(7)).await;
            deadlines.report_failure();
        };
        let (waiting, ()) = tokio::join!(call(&deadlines, 3600), failure);
        assert_eq!(waiting, (false, 7));
        assert_eq!(call(&deadlines, 3600).await, (false, 5));
        assert_eq!(call(&deadlines, 4).await, (true, 4));
        sleep(SHORT_WAIT_PERIOD).await;
        assert_eq!(call(&deadlines, 30).await, (true, 30));
    }
}
