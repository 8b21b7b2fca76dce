//! Runs a real PgBouncer, in transaction mode.

use std::{fs, net::SocketAddr, path::Path};

use reqwest::Url;
use skerry_sandbox::{Launch, Process, port};

use super::RUNTIME;

/// It stops when it is dropped.
pub struct PgBouncer {
    /// The URL that it was started for, leading through it.
    pub url: String,
    process: Process,
}

impl PgBouncer {
    pub fn start(server_url: &str, home: &Path) -> Self {
        let mut url = Url::parse(server_url).unwrap();
        let address: SocketAddr = port::free().unwrap();
        let users = home.join("pgbouncer-users.txt");
        let password = url.password().unwrap();
        fs::write(&users, format!("\"{}\" \"{password}\"\n", url.username())).unwrap();
        // These are the settings that docs/postgres.md gives.
        let mut settings = format!(
            "[databases]\n* = host=127.0.0.1 port={}\n\
             [pgbouncer]\npool_mode = transaction\nmax_prepared_statements = 200\n\
             server_login_retry = 1\nquery_timeout = 35\nmax_client_conn = 500\n\
             listen_addr = 127.0.0.1\nlisten_port = {}\nunix_socket_dir =\n\
             auth_type = scram-sha-256\nauth_file = {}\n",
            url.port().unwrap(),
            address.port(),
            users.display(),
        );
        if rustix::process::geteuid().is_root() {
            settings += "user = nobody\n";
        }
        fs::write(home.join("pgbouncer.ini"), settings).unwrap();
        url.set_port(Some(address.port())).unwrap();

        let program = which::which("pgbouncer").expect("these tests need PgBouncer 1.21 or later");
        let launch =
            Launch::new(program, home.join("pgbouncer.log")).args([home.join("pgbouncer.ini")]);
        let process = RUNTIME.block_on(async {
            let mut process = launch.start().unwrap();
            let is_listening = || async { tokio::net::TcpStream::connect(address).await.is_ok() };
            process.until_ready(is_listening).await.unwrap();
            process
        });
        Self {
            url: url.into(),
            process,
        }
    }

    pub fn restart(&mut self) {
        RUNTIME.block_on(self.process.restart()).unwrap();
    }
}
