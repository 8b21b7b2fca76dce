//! Ends a call whose client's deadline has passed with `DEADLINE_EXCEEDED`, as the gRPC
//! specification asks.
//!
//! tonic would end it with `CANCELLED`, and cannot be told not to. So the deadline here comes just
//! before tonic's.

use std::time::Duration;

use http::Request;
use skerry_api::error_reason::ErrorReason;
use tokio::time::{Instant, sleep_until};
use tonic::Status;

/// How long before tonic's deadline this one comes. It is more than one tick of tokio's timer.
const HEAD_START: Duration = Duration::from_millis(2);

/// When the client stops waiting for a call, if it has said so.
#[derive(Clone, Copy, Default)]
pub(crate) struct Deadline(Option<Instant>);

/// Notes a request's deadline as it arrives, which is before tonic starts its own timer.
pub(crate) fn record_on_arrival(
    mut request: Request<tonic::body::Body>,
) -> Request<tonic::body::Body> {
    let timeout = request
        .headers()
        .get("grpc-timeout")
        .and_then(|value| parse_timeout(value.to_str().ok()?));
    let deadline = timeout.map(|timeout| Instant::now() + timeout.saturating_sub(HEAD_START));
    request.extensions_mut().insert(Deadline(deadline));
    request
}

/// Parses a `grpc-timeout` header, which has up to eight digits and a unit.
fn parse_timeout(timeout: &str) -> Option<Duration> {
    let (digits, unit) = timeout.split_at_checked(timeout.len().checked_sub(1)?)?;
    if digits.len() > 8 {
        return None;
    }
    let unit = match unit {
        "H" => Duration::from_secs(3600),
        "M" => Duration::from_secs(60),
        "S" => Duration::from_secs(1),
        "m" => Duration::from_millis(1),
        "u" => Duration::from_micros(1),
        "n" => Duration::from_nanos(1),
        _ => return None,
    };
    Some(unit * digits.parse().ok()?)
}

impl Deadline {
    /// The deadline that was recorded when the request arrived.
    pub fn of<B>(request: &Request<B>) -> Self {
        request.extensions().get().copied().unwrap_or_default()
    }

    /// Runs `call`, and drops it if the deadline passes first.
    pub async fn enforce<T>(self, call: impl Future<Output = T>) -> Result<T, Status> {
        let Some(deadline) = self.0 else {
            return Ok(call.await);
        };
        // The timer goes first. On a busy machine, a call that was forwarded may have timed out too
        // by the time that this runs, and its error would then be sent in place of the deadline's.
        tokio::select! {
            biased;
            () = sleep_until(deadline) => {
                Err(ErrorReason::DeadlineExceeded.status("the call's deadline has passed"))
            }
            output = call => Ok(output),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timeout_is_read_as_the_grpc_specification_writes_it() {
        assert_eq!(parse_timeout("2M"), Some(Duration::from_secs(120)));
        assert_eq!(
            parse_timeout("99999999u"),
            Some(Duration::from_micros(99_999_999))
        );
        for malformed in ["", "S", "5", "5s", "-1S", "100000000n"] {
            assert_eq!(parse_timeout(malformed), None, "{malformed:?}");
        }
    }
}
