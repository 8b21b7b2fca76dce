//! Classifies errors from Postgres by their SQLSTATE codes, which are listed in appendix A of its
//! manual.

const CONNECTION_EXCEPTIONS: &str = "08";
/// The server is starting or stopping, or has ended the session.
const SHUTDOWNS: &str = "57P";
const READ_ONLY_SQL_TRANSACTION: &str = "25006";
const IDLE_IN_TRANSACTION_SESSION_TIMEOUT: &str = "25P03";
const SERIALIZATION_FAILURE: &str = "40001";
const DEADLOCK_DETECTED: &str = "40P01";
const TOO_MANY_CONNECTIONS: &str = "53300";
/// The query was cancelled by `statement_timeout`, or by an operator.
const QUERY_CANCELED: &str = "57014";

/// Whether the error has one of `codes`, each of which is a whole code or the prefix of a class.
fn has_code(error: &sqlx::Error, codes: &[&str]) -> bool {
    let code = error.as_database_error().and_then(|error| error.code());
    code.is_some_and(|code| codes.iter().any(|wanted| code.starts_with(wanted)))
}

pub(crate) fn is_read_only(error: &sqlx::Error) -> bool {
    has_code(error, &[READ_ONLY_SQL_TRANSACTION])
}

/// Whether the connection no longer leads to the primary.
pub(crate) fn is_connection_lost(error: &sqlx::Error) -> bool {
    match error {
        sqlx::Error::Io(_) => true,
        // A proxy with no server behind it takes the connection and closes it, which sqlx reads as
        // a wrong answer.
        sqlx::Error::Protocol(message) => message.contains("SSLRequest: 0x00"),
        _ => {
            is_read_only(error)
                || has_code(
                    error,
                    &[
                        CONNECTION_EXCEPTIONS,
                        SHUTDOWNS,
                        IDLE_IN_TRANSACTION_SESSION_TIMEOUT,
                    ],
                )
        }
    }
}

/// Whether the primary is unreachable, overloaded or too slow for now.
pub(crate) fn is_outage(error: &sqlx::Error) -> bool {
    is_connection_lost(error)
        || matches!(error, sqlx::Error::PoolTimedOut)
        || has_code(error, &[TOO_MANY_CONNECTIONS, QUERY_CANCELED])
}

/// Whether Postgres rolled the transaction back in favour of another.
pub(crate) fn is_conflict(error: &sqlx::Error) -> bool {
    has_code(error, &[SERIALIZATION_FAILURE, DEADLOCK_DETECTED])
}

/// Returns the server's message and its code. The `DETAIL` is left out, since it can quote a row.
pub(crate) fn describe(error: &sqlx::Error) -> String {
    match error.as_database_error() {
        Some(error) => format!(
            "{} (SQLSTATE {})",
            error.message(),
            error.code().unwrap_or_default()
        ),
        None => error.to_string(),
    }
}
