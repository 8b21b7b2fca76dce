//! Child processes that cannot outlive their parent, even if it is killed.

use std::{
    ffi::{OsStr, OsString},
    fs::{self, File},
    path::{Path, PathBuf},
    process::{ExitStatus, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use tokio::process::{Child, ChildStdin, Command};

/// Becomes the program, after leaving behind a guard that reads a pipe. The kernel closes the pipe however the parent
/// ends, and the guard then ends the process group. It is forked twice so that it is not the program's child.
///
/// A guest's directory arrives open, as stderr, and is kept as `GUEST_HOME`.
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

/// How a program that runs as another user reaches its directory, whose real path may be closed to that user.
pub(crate) const GUEST_HOME: &str = "/dev/fd/4";

/// How to start a program.
#[derive(Clone)]
pub struct Launch {
    program: PathBuf,
    arguments: Vec<OsString>,
    environment: Vec<(&'static str, OsString)>,
    log: PathBuf,
    signal: &'static str,
    guest: Option<(u32, PathBuf)>,
}

impl Launch {
    pub fn new(program: impl Into<PathBuf>, log: PathBuf) -> Self {
        let (arguments, environment, guest) = Default::default();
        Self {
            program: program.into(),
            arguments,
            environment,
            log,
            signal: "KILL",
            guest,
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

    pub fn option(self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.args([name.as_ref(), value.as_ref()])
    }

    pub fn env(mut self, name: &'static str, value: impl Into<OsString>) -> Self {
        self.environment.push((name, value.into()));
        self
    }

    /// The signal that asks it to stop. It is killed if it has not after ten seconds.
    pub fn stopped_by(self, signal: &'static str) -> Self {
        Self { signal, ..self }
    }

    /// Runs it as another user, with a directory at `GUEST_HOME`.
    pub(crate) fn for_user(self, id: u32, directory: &Path) -> Self {
        Self {
            guest: Some((id, directory.into())),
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
        if let Some((id, directory)) = &self.guest {
            command.uid(*id).gid(*id).stderr(File::open(directory)?);
        }
        let mut child = command
            .spawn()
            .with_context(|| format!("cannot start {}", self.program.display()))?;
        Ok(Process {
            id: child.id().unwrap_or_default(),
            leash: child.stdin.take(),
            child,
            launch: self.clone(),
        })
    }
}

/// A running program. Dropping this stops it.
pub struct Process {
    pub id: u32,
    child: Child,
    leash: Option<ChildStdin>,
    launch: Launch,
}

impl Process {
    pub async fn ended(&mut self) -> Result<ExitStatus> {
        Ok(self.child.wait().await?)
    }

    pub async fn stop(&mut self) {
        self.leash = None;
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
        let lines = Vec::from_iter(text.lines());
        let tail = lines[lines.len().saturating_sub(5)..].join("\n  ");
        anyhow!(
            "{} {what}; {} ends with:\n  {tail}",
            program.display(),
            log.display()
        )
    }
}
