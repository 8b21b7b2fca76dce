//! Runs one installation of Skerry for a test, and drives it through the command line.

use std::{ffi::OsStr, fs, path::PathBuf, process::Command};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use skerry_api::client::Client;

use super::{
    Member, RUNTIME, eventually, migrated_database,
    process::{Daemon, Paused, finish, finish_both, program},
    scratch,
};

fn json_lines(objects: &[Value]) -> String {
    objects.iter().map(|object| format!("{object}\n")).collect()
}

/// One installation, and the namespace in which a test works.
pub struct Skerry {
    pub namespace: String,
    /// The directory for the installation's files and logs, in which commands run.
    pub home: PathBuf,
    /// The database's URL. It is `None` if the installation has a private Postgres.
    pub database: Option<String>,
    /// The `skerry up` or `skerry serve` process that it was started with, if that still runs.
    pub daemon: Option<Daemon>,
}

impl Skerry {
    /// Runs all four services in one process, which costs the least, and adds these clusters.
    /// `name` is also the namespace.
    pub fn start(name: &str, clusters: &[&str]) -> Self {
        let mut skerry = Self::bare(name, migrated_database());
        skerry.daemon = Some(skerry.serve_all("").daemon);
        for cluster in clusters {
            skerry.join(cluster, "");
        }
        skerry
    }

    /// Like [`Self::start`], but runs `skerry up`. Each service then has a process of its own,
    /// which a test can kill, pause or call.
    pub fn up(name: &str, clusters: &[&str]) -> Self {
        Self::up_on(Some(migrated_database()), name, clusters)
    }

    pub fn up_on(database: Option<String>, name: &str, clusters: &[&str]) -> Self {
        let name = &super::agent::test_name(name);
        let mut skerry = Self {
            namespace: name.into(),
            home: scratch(name),
            database,
            daemon: None,
        };
        skerry.restart();
        for cluster in clusters {
            skerry.join(cluster, "");
        }
        skerry
    }

    /// Stops `skerry up` if it runs, starts it, and waits until it is ready.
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

    /// Adds one of the shared clusters, with more flags for `cluster add`.
    pub fn join(&self, cluster: &str, flags: &str) {
        fs::copy(
            &self.member(cluster).cluster.kubeconfig,
            self.home.join(cluster),
        )
        .unwrap();
        self.add_cluster(cluster, flags);
    }

    /// The test's namespace in one of the shared clusters.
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

    /// The status of the application's object of this kind. If there is none, it returns the whole
    /// status, so that a failed assertion shows it.
    pub fn object(&self, app: &str, kind: &str) -> Value {
        let status = self.json(&format!("status {app}"));
        status["objects"]
            .as_array()
            .into_iter()
            .flatten()
            .find(|entry| entry["object"]["kind"] == kind)
            .cloned()
            .unwrap_or(status)
    }

    /// A `skerry` command for this installation. It uses the test's namespace unless `words` names
    /// another.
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

    /// Runs a command that must succeed, and returns all that it prints.
    #[track_caller]
    pub fn ok(&self, words: &str) -> String {
        self.run(words, "").unwrap()
    }

    /// Runs a command with `-o json`. If it fails, the result is its error, as a JSON string.
    pub fn json(&self, words: &str) -> Value {
        let printed = finish(&mut self.command(&format!("{words} -o json")), "");
        match printed {
            Ok(json) => serde_json::from_str(&json).unwrap(),
            Err(error) => Value::String(error),
        }
    }

    /// Runs `skerry apply` on these objects. It does not wait unless `words` says so.
    pub fn try_apply(&self, words: &str, objects: &[Value]) -> Result<String, String> {
        self.run(&format!("apply {words} -f -"), &json_lines(objects))
    }

    /// Runs `skerry plan` on these objects, and returns the plan.
    #[track_caller]
    pub fn plan(&self, words: &str, objects: &[Value]) -> Value {
        let printed = finish(
            &mut self.command(&format!("plan {words} -o json -f -")),
            &json_lines(objects),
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

    /// Waits until an application has a state such as `READY`, and its message contains `message`.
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

    /// Pauses a service with SIGSTOP.
    pub fn pause(&self, service: &str) -> Paused {
        kill_process(self.pid(service), Signal::STOP).unwrap();
        Paused(self.pid(service))
    }

    /// Runs a query that returns one number.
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

    /// The command line's configuration, with the addresses and the token.
    pub fn config(&self) -> Value {
        serde_saphyr::from_str(&fs::read_to_string(self.home.join("config.yaml")).unwrap()).unwrap()
    }

    /// The public address of one of the services that `skerry up` runs.
    pub fn address(&self, service: &str) -> String {
        let i = super::served::SERVICES
            .iter()
            .position(|name| *name == service)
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
