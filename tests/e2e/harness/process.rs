//! Runs child processes: commands that run to their end, and daemons that a test stops or pauses.

use std::{
    ffi::OsStr,
    fs::{self, File},
    io::Write,
    path::Path,
    process::{Child, Command, Stdio},
};

use rustix::process::{Pid, Signal, kill_process};

use super::eventually;

/// A command that runs the `skerry` binary under test.
pub fn program() -> Command {
    Command::new(env!("CARGO_BIN_EXE_skerry"))
}

/// Runs a command to its end with this standard input. Returns stdout and stderr if it succeeds,
/// and stderr if it fails.
pub(super) fn finish_both(command: &mut Command, input: &str) -> Result<(String, String), String> {
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    _ = child.stdin.take().unwrap().write_all(input.as_bytes());
    let output = child.wait_with_output().unwrap();
    let out = String::from_utf8(output.stdout).unwrap();
    let err = String::from_utf8(output.stderr).unwrap();
    if output.status.success() {
        Ok((out, err))
    } else {
        Err(err)
    }
}

/// Runs a command to its end with this standard input. Returns stdout if it succeeds, and stderr if
/// it fails.
pub fn finish(command: &mut Command, input: &str) -> Result<String, String> {
    finish_both(command, input).map(|(out, _)| out)
}

/// A long-running `skerry` process. Dropping it stops the process, and waits for it to exit.
pub struct Daemon(pub Child);

impl Daemon {
    /// Starts `skerry`, and waits until it has written `ready_file`.
    pub fn start(arguments: &[&dyn AsRef<OsStr>], log: &Path, ready_file: &Path) -> Self {
        _ = fs::remove_file(ready_file);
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
            ready_file.exists()
        });
        daemon
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if self.0.try_wait().unwrap().is_none() {
            // A paused process must be continued before it can act on SIGTERM.
            let pid = Pid::from_child(&self.0);
            _ = kill_process(pid, Signal::CONT);
            _ = kill_process(pid, Signal::TERM);
            _ = self.0.wait();
        }
    }
}

/// A process that stays paused until this is dropped.
pub struct Paused(pub(super) Pid);

impl Drop for Paused {
    fn drop(&mut self) {
        _ = kill_process(self.0, Signal::CONT);
    }
}
