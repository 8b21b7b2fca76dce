//! Reads a database URL, which may list several hosts as in libpq, and connects to the first of
//! them that will do.

use std::{
    io,
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use sqlx::{ConnectOptions, PgConnection, postgres::PgConnectOptions};
use tokio::time::timeout;
use url::Url;

use super::sqlstate;

/// How long one of several hosts gets before the next is tried.
const HOST_TIMEOUT: Duration = Duration::from_secs(3);

/// Which of the hosts will do, like libpq's `target_session_attrs`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Target {
    Primary,
    Any,
}

/// The Postgres servers that one URL names.
pub(crate) struct Servers {
    /// There is at least one.
    hosts: Vec<PgConnectOptions>,
    target: Target,
    /// The index of the host to try first. It moves on when a host fails, so that callers who give
    /// up early do not all wait for the same dead host.
    preferred: AtomicUsize,
}

impl Servers {
    /// `password` takes the place of any in the URL.
    pub fn parse(url: &str, password: Option<&str>, target: Target) -> sqlx::Result<Self> {
        let mut hosts = Vec::new();
        for host_url in split_hosts(url.trim()) {
            let mut options = parse_host(&host_url)?;
            if let Some(password) = password {
                options = options.password(password);
            }
            hosts.push(options);
        }
        Ok(Self {
            hosts,
            target,
            preferred: AtomicUsize::new(0),
        })
    }

    /// Returns a connection, and the options of the host that it leads to.
    pub async fn connect(&self) -> sqlx::Result<(PgConnection, &PgConnectOptions)> {
        if let [only] = &self.hosts[..] {
            return Ok((self.connect_to(only).await?, only));
        }
        let first = self.preferred.load(Ordering::Relaxed);
        let mut failures = Vec::new();
        let mut lasting_error = None;
        for offset in 0..self.hosts.len() {
            let index = (first + offset) % self.hosts.len();
            let host = &self.hosts[index];
            let attempt = timeout(HOST_TIMEOUT, self.connect_to(host)).await;
            if let Ok(Ok(connection)) = attempt {
                self.preferred.store(index, Ordering::Relaxed);
                return Ok((connection, host));
            }
            self.preferred.store(index + 1, Ordering::Relaxed);
            let mut failure = "no answer in time".to_owned();
            if let Ok(Err(error)) = attempt {
                failure = sqlstate::describe(&error);
                if !sqlstate::is_outage(&error) {
                    lasting_error = Some(error);
                }
            }
            failures.push(format!(
                "{}:{}: {failure}",
                host.get_host(),
                host.get_port()
            ));
        }
        // A wrong password, say, is not to be waited out.
        Err(lasting_error.unwrap_or_else(|| io::Error::other(failures.join("; ")).into()))
    }

    async fn connect_to(&self, host: &PgConnectOptions) -> sqlx::Result<PgConnection> {
        let mut connection = host.connect().await?;
        if self.target == Target::Primary {
            require_primary(&mut connection).await?;
        }
        Ok(connection)
    }
}

/// Turns `postgres://user@a:1,b:2/db` into one URL for each host.
fn split_hosts(url: &str) -> Vec<String> {
    let Some((scheme, rest)) = url.split_once("://") else {
        return vec![url.to_owned()];
    };
    let authority_end = rest.find(['/', '?']).unwrap_or(rest.len());
    let (authority, tail) = rest.split_at(authority_end);
    let hosts_start = authority.rfind('@').map_or(0, |at| at + 1);
    let (user, hosts) = authority.split_at(hosts_start);
    hosts
        .split(',')
        .map(|host| format!("{scheme}://{user}{}{tail}", host.trim()))
        .collect()
}

fn parse_host(url: &str) -> sqlx::Result<PgConnectOptions> {
    let mut url = Url::parse(url).map_err(sqlx::Error::config)?;
    // URLs that are written for libpq have this. Here, what the URL is used for decides.
    let mut parameters: Vec<_> = url.query_pairs().into_owned().collect();
    parameters.retain(|(name, _)| name != "target_session_attrs");
    url.query_pairs_mut().clear().extend_pairs(parameters);
    Ok(PgConnectOptions::from_url(&url)?
        .application_name("skerry")
        // PgBouncer refuses a connection that starts with this setting.
        .extra_float_digits(None)
        .disable_statement_logging())
}

/// Fails, as an outage, on a standby that has not been promoted and on a primary that has been made
/// read-only.
async fn require_primary(connection: &mut PgConnection) -> sqlx::Result<()> {
    let read_only: String = sqlx::query_scalar("SHOW transaction_read_only")
        .fetch_one(connection)
        .await?;
    if read_only == "on" {
        return Err(io::Error::other("the server is read-only; Skerry needs the primary").into());
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hosts(url: &str) -> Vec<String> {
        let servers = Servers::parse(url, None, Target::Primary).unwrap();
        let describe = |host: &PgConnectOptions| {
            let database = host.get_database().unwrap_or_default();
            let user = host.get_username();
            format!("{user} {} {} {database}", host.get_host(), host.get_port())
        };
        servers.hosts.iter().map(describe).collect()
    }

    #[test]
    fn each_host_gets_the_rest_of_the_url() {
        assert_eq!(
            hosts(
                "postgresql://me:a,b@one:1,[::1]:2, three:3/db?target_session_attrs=read-write\n"
            ),
            ["me one 1 db", "me [::1] 2 db", "me three 3 db"]
        );
        assert_eq!(
            hosts("postgres://me@one:1?dbname=a,b@c"),
            ["me one 1 a,b@c"]
        );
    }

    #[test]
    fn a_bad_url_is_refused_without_its_password() {
        let refusal = Servers::parse("postgres://me:secret@one:1,two:x/db", None, Target::Primary);
        let message = refusal.err().unwrap().to_string();
        assert!(
            message.contains("port") && !message.contains("secret"),
            "{message}"
        );
    }
}
