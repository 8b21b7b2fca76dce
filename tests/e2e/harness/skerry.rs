use std::{
    ffi::OsStr,
    fs::{self, File},
    io::Write,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use skerry_api::client::Client;

use super::{Member, RUNTIME, database, eventually, scratch};

pub fn program() -> Command {
    Command::new(env!("CARGO_BIN_EXE_skerry"))
}

/// Stdout and stderr on success; stderr on failure.
pub(super) fn finish_both(command: &mut Command, input: &str) -> Result<(String, String), String> {
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    _ = child.stdin.take().unwrap().write_all(input.as_bytes());
    let output = child.wait_with_output().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    if output.status.success() {
        Ok((out, err))
    } else {
        Err(err)
    }
}

pub fn finish(command: &mut Command, input: &str) -> Result<String, String> {
    finish_both(command, input).map(|(out, _)| out)
}

/// A `skerry` that runs until it is stopped.
pub struct Daemon(pub Child);

impl Daemon {
    /// Waits for a file that it writes when it is ready.
    pub fn start(arguments: &[&dyn AsRef<OsStr>], log: &Path, sign: &Path) -> Self {
        _ = fs::remove_file(sign);
        let output = File::create(log).unwrap();
        let mut command = program();
        command.args(arguments.iter().map(|argument| argument.as_ref()));
        let mut daemon = Self(
            command
                .stdout(output.try_clone().unwrap())
                .stderr(output)
                .spawn()
                .unwrap(),
        );
        eventually(true, || {
            assert!(
                daemon.0.try_wait().unwrap().is_none(),
                "{}",
                fs::read_to_string(log).unwrap()
            );
            sign.exists()
        });
        daemon
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if self.0.try_wait().unwrap().is_none() {
            [Signal::CONT, Signal::TERM]
                .into_iter()
                .for_each(|signal| _ = kill_process(Pid::from_child(&self.0), signal));
            _ = self.0.wait();
        }
    }
}

/// A process that is stopped until this is dropped.
pub struct Paused(Pid);

impl Drop for Paused {
    fn drop(&mut self) {
        _ = kill_process(self.0, Signal::CONT);
    }
}

fn lines(objects: &[Value]) -> String {
    objects.iter().map(|object| format!("{object}\n")).collect()
}

/// One installation, and the namespace in which a test works.
pub struct Skerry {
    pub namespace: String,
    pub home: PathBuf,
    /// `None` if it has a private Postgres.
    pub database: Option<String>,
    pub daemon: Option<Daemon>,
}

impl Skerry {
    pub fn start(name: &str, clusters: &[&str]) -> Self {
        Self::start_on(Some(database()), name, clusters)
    }

    pub fn start_on(database: Option<String>, name: &str, clusters: &[&str]) -> Self {
        let mut skerry = Self {
            namespace: name.into(),
            home: scratch(name),
            database,
            daemon: None,
        };
        skerry.restart();
        clusters.iter().for_each(|cluster| skerry.join(cluster, ""));
        skerry
    }

    pub fn restart(&mut self) {
        self.daemon = None;
        let mut arguments: Vec<&dyn AsRef<OsStr>> = vec![&"up", &"--dir", &self.home];
        if let Some(url) = &self.database {
            arguments.extend([&"--database-url" as &dyn AsRef<OsStr>, url]);
        }
        self.daemon = Some(Daemon::start(
            &arguments,
            &self.home.join("up.log"),
            &self.home.join("config.yaml"),
        ));
    }

    pub fn join(&self, cluster: &str, flags: &str) {
        fs::copy(
            &self.member(cluster).cluster.kubeconfig,
            self.home.join(cluster),
        )
        .unwrap();
        self.ok(&format!(
            "cluster add {cluster} --kubeconfig {cluster} {flags}"
        ));
    }

    pub fn member(&self, name: &str) -> Member {
        Member::new(name, &self.namespace)
    }

    /// One field of an object in each of the three clusters.
    pub fn fields(&self, object: &str, pointer: &str) -> Value {
        ["a", "b", "c"]
            .iter()
            .map(|name| self.member(name).field(object, pointer))
            .collect()
    }

    /// The status of the application's object of this kind.
    pub fn object(&self, app: &str, kind: &str) -> Value {
        let status = self.json(&format!("status {app}"));
        status["objects"]
            .as_array()
            .into_iter()
            .flatten()
            .find(|it| it["object"]["kind"] == kind)
            .cloned()
            .unwrap_or(status)
    }

    pub fn command(&self, words: &str) -> Command {
        let mut command = program();
        command
            .current_dir(&self.home)
            .env("SKERRY_CONFIG", "config.yaml");
        command.args(words.split_whitespace());
        if !words.contains(" -n ") {
            command.args(["-n", &self.namespace]);
        }
        command
    }

    /// All that a command prints, or its error.
    pub fn run(&self, words: &str, input: &str) -> Result<String, String> {
        finish_both(&mut self.command(words), input).map(|(out, err)| out + &err)
    }

    #[track_caller]
    pub fn ok(&self, words: &str) -> String {
        self.run(words, "").unwrap()
    }

    pub fn json(&self, words: &str) -> Value {
        let printed = finish(&mut self.command(&format!("{words} -o json")), "");
        printed.map_or_else(Value::String, |json| serde_json::from_str(&json).unwrap())
    }

    pub fn try_apply(&self, words: &str, objects: &[Value]) -> Result<String, String> {
        self.run(&format!("apply {words} -f -"), &lines(objects))
    }

    #[track_caller]
    pub fn plan(&self, words: &str, objects: &[Value]) -> Value {
        let printed = finish(
            &mut self.command(&format!("plan {words} -o json -f -")),
            &lines(objects),
        );
        serde_json::from_str(&printed.unwrap()).unwrap()
    }

    /// Applies an application, and waits until it is ready.
    #[track_caller]
    pub fn apply(&self, app: &str, objects: &[Value]) -> String {
        self.try_apply(&format!("{app} --wait --timeout 150s"), objects)
            .unwrap()
    }

    /// The target of an application's first workload.
    pub fn target(&self, app: &str) -> Value {
        self.json(&format!("get placement {app}"))["workloads"][0]["target"].clone()
    }

    #[track_caller]
    pub fn await_status(&self, app: &str, state: &str, message: &str) {
        eventually(Ok::<_, Value>(()), || {
            let status = self.json(&format!("status {app}"));
            let said = status["message"]
                .as_str()
                .is_some_and(|text| text.contains(message));
            if said && status["state"] == format!("STATE_{state}") {
                Ok(())
            } else {
                Err(status)
            }
        });
    }

    /// What `skerry doctor` prints, if it finds a problem. Empty if it finds none.
    pub fn failed_doctor(&self) -> String {
        let output = self.command("doctor").output().unwrap();
        if output.status.success() {
            String::new()
        } else {
            String::from_utf8(output.stdout).unwrap()
        }
    }

    pub fn log(&self, service: &str) -> String {
        fs::read_to_string(self.home.join(format!("logs/{service}.log"))).unwrap()
    }

    pub fn pid(&self, service: &str) -> Pid {
        let pid = fs::read_to_string(self.home.join(format!("run/{service}.pid"))).unwrap();
        Pid::from_raw(pid.trim().parse().unwrap()).unwrap()
    }

    /// Kills a service, and waits until `skerry up` has started another.
    pub fn kill(&self, service: &str) {
        let pid = self.pid(service);
        kill_process(pid, Signal::KILL).unwrap();
        eventually(true, || self.pid(service) != pid);
    }

    pub fn pause(&self, service: &str) -> Paused {
        kill_process(self.pid(service), Signal::STOP).unwrap();
        Paused(self.pid(service))
    }

    pub fn count(&self, query: &str) -> i64 {
        RUNTIME.block_on(async {
            let pool = sqlx::PgPool::connect(self.database.as_ref().unwrap())
                .await
                .unwrap();
            sqlx::query_scalar(sqlx::AssertSqlSafe(query))
                .fetch_one(&pool)
                .await
                .unwrap()
        })
    }

    /// Changes the database behind Skerry's back.
    pub fn execute(&self, statements: &str) {
        RUNTIME.block_on(async {
            let pool = sqlx::PgPool::connect(self.database.as_ref().unwrap())
                .await
                .unwrap();
            sqlx::raw_sql(sqlx::AssertSqlSafe(statements))
                .execute(&pool)
                .await
                .unwrap();
        });
    }

    pub fn config(&self) -> Value {
        serde_saphyr::from_str(&fs::read_to_string(self.home.join("config.yaml")).unwrap()).unwrap()
    }

    /// The public address of one of the services that `skerry up` runs.
    pub fn address(&self, service: &str) -> String {
        let i = super::served::SERVICES
            .iter()
            .position(|it| *it == service)
            .unwrap();
        self.config()["addresses"][i].as_str().unwrap().into()
    }

    pub fn client(&self) -> Client {
        let config = self.config();
        super::served::client(
            config["addresses"][0].as_str().unwrap(),
            config["token"].as_str().unwrap(),
        )
    }
}
