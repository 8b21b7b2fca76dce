//! Starts child processes that cannot outlive their parent, even if the parent is killed.

use std::{
    ffi::{OsStr, OsString},
    fs::{self, File},
    path::{Path, PathBuf},
    process::{ExitStatus, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use tokio::process::{Child, ChildStdin, Command};

/// A shell script that becomes the program, after leaving behind a guard that reads a pipe. The
/// kernel closes the pipe however the parent ends, and the guard then ends the process group. It is
/// forked twice so that it is not the program's child.
///
/// If the program runs as another user, its directory arrives open, as stderr, and the script keeps
/// it open as `INHERITED_HOME`.
const GUARD: &str = r#"
signal=$1; shift
if [ -d /dev/fd/2 ]; then exec 4<&2; cd /; fi
exec 3<&0 </dev/null 2>&1
( (
  trap '' INT TERM; cd /; read -r _ <&3
  kill -s CONT 0; kill -s "$signal" 0
  n=0; while kill -0 $$ && [ $n -lt 100 ]; do sleep 0.1; n=$((n + 1)); done
  kill -s KILL 0
) >/dev/null 2>&1 & )
exec "$@" 3<&-
"#;

/// The path by which a program that runs as another user opens its directory, whose real path may
/// be closed to that user.
pub(crate) const INHERITED_HOME: &str = "/dev/fd/4";

/// A builder that says how to start a program.
#[derive(Clone)]
pub struct Launch {
    program: PathBuf,
    arguments: Vec<OsString>,
    environment: Vec<(&'static str, OsString)>,
    /// The file to which stdout and stderr are appended.
    log: PathBuf,
    /// The name of the signal that asks the program to stop.
    signal: &'static str,
    run_as: Option<RunAs>,
}

/// Another user for a program to run as.
#[derive(Clone)]
struct RunAs {
    /// Both the user id and the group id.
    id: u32,
    /// The directory that the program finds at `INHERITED_HOME`.
    directory: PathBuf,
}

impl Launch {
    pub fn new(program: impl Into<PathBuf>, log: PathBuf) -> Self {
        Self {
            program: program.into(),
            arguments: Vec::new(),
            environment: Vec::new(),
            log,
            signal: "KILL",
            run_as: None,
        }
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.arguments.extend(
            arguments
                .into_iter()
                .map(|argument| argument.as_ref().into()),
        );
        self
    }

    /// Adds a flag and its value, as two arguments.
    pub fn option(self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.args([name.as_ref(), value.as_ref()])
    }

    pub fn env(mut self, name: &'static str, value: impl Into<OsString>) -> Self {
        self.environment.push((name, value.into()));
        self
    }

    /// Sets the signal that asks the program to stop. It is killed if it still runs ten seconds
    /// later.
    pub fn stopped_by(self, signal: &'static str) -> Self {
        Self { signal, ..self }
    }

    /// Runs it as another user, with a directory at `INHERITED_HOME`.
    pub(crate) fn for_user(self, id: u32, directory: &Path) -> Self {
        Self {
            run_as: Some(RunAs {
                id,
                directory: directory.into(),
            }),
            ..self
        }
    }

    pub fn start(&self) -> Result<Process> {
        let log = File::options().create(true).append(true).open(&self.log);
        let log = log.with_context(|| format!("cannot write {}", self.log.display()))?;
        let mut command = Command::new("/bin/sh");
        command
            .stdin(Stdio::piped())
            .stdout(log)
            .stderr(Stdio::null())
            .process_group(0);
        command
            .args(["-c", GUARD, "guard", self.signal])
            .arg(&self.program)
            .args(&self.arguments);
        command.envs(self.environment.iter().cloned());
        if let Some(RunAs { id, directory }) = &self.run_as {
            command.uid(*id).gid(*id).stderr(File::open(directory)?);
        }
        let mut child = command
            .spawn()
            .with_context(|| format!("cannot start {}", self.program.display()))?;
        Ok(Process {
            id: child.id().unwrap_or_default(),
            guard_pipe: child.stdin.take(),
            child,
            launch: self.clone(),
        })
    }
}

/// A running program. Dropping this stops it.
pub struct Process {
    pub id: u32,
    child: Child,
    /// Closing this pipe makes the guard stop the program.
    guard_pipe: Option<ChildStdin>,
    launch: Launch,
}

impl Process {
    /// Waits until the program exits by itself.
    pub async fn ended(&mut self) -> Result<ExitStatus> {
        Ok(self.child.wait().await?)
    }

    pub async fn stop(&mut self) {
        self.guard_pipe = None;
        _ = self.child.wait().await;
    }

    /// Starts it again as it was started, once it has stopped.
    pub async fn restart(&mut self) -> Result<()> {
        self.stop().await;
        *self = self.launch.start()?;
        Ok(())
    }

    /// Waits until `probe` succeeds, and fails at once if the program ends.
    pub async fn until_ready<F: Future<Output = bool>>(
        &mut self,
        probe: impl Fn() -> F,
    ) -> Result<()> {
        let ready = async {
            while !probe().await {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        };
        tokio::select! {
            status = self.child.wait() => Err(self.failure(&format!("ended ({})", status?))),
            outcome = tokio::time::timeout(Duration::from_secs(180), ready) => {
                outcome.map_err(|_| self.failure("was not ready within three minutes"))
            }
        }
    }

    /// An error that quotes the end of the program's log.
    pub fn failure(&self, what: &str) -> anyhow::Error {
        let Launch { program, log, .. } = &self.launch;
        let text = fs::read_to_string(log).unwrap_or_default();
        let lines: Vec<&str> = text.lines().collect();
        let tail = lines[lines.len().saturating_sub(5)..].join("\n  ");
        anyhow!(
            "{} {what}; {} ends with:\n  {tail}",
            program.display(),
            log.display()
        )
    }
}
