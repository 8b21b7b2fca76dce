//! Serves simulated members from child processes, which are copies of the benchmark. Each watch and
//! each write in flight is a connection, and one process may not open enough files for a large
//! fleet.

use std::{
    env, io,
    io::{BufRead, BufReader, Lines},
    process::{self, Child, ChildStdout, Command, Stdio},
    thread,
    time::Duration,
};

use skerry_sandbox::simulated::Simulated;

use crate::{
    churn::Churn,
    fleet::FIXTURES,
    harness::{RUNTIME, simulated},
    plane::{cpu_seconds, pss_mib},
    report::until,
};

/// The environment variable that makes the benchmark serve members. It has the first one's number.
pub const FIRST_MEMBER: &str = "SKERRY_BENCH_FIRST_MEMBER";
pub const MEMBERS_PER_PROCESS: usize = 500;
/// What a child prints once the pods of all its members have been listed.
const LISTED: &str = "listed";

/// The work of a child. It prints its members' URLs, and serves them, with churn, until its
/// standard input is closed.
pub fn serve(first: usize) {
    let starting = Simulated::start_numbered(first..first + MEMBERS_PER_PROCESS, FIXTURES);
    let simulated = RUNTIME.block_on(starting).unwrap();
    println!("{}", simulated::urls(&simulated).join("\n"));
    let _churn = Churn::start(&simulated.members, FIXTURES.pods);

    let parent_watch = thread::spawn(|| {
        _ = io::copy(&mut io::stdin(), &mut io::sink());
        process::exit(0);
    });
    until(Duration::from_millis(250), || {
        let mut members = simulated.members.iter();
        members.all(|member| member.traffic().listings > 0)
    });
    println!("{LISTED}");
    parent_watch.join().unwrap();
}

/// The running children. Dropping this stops them.
pub struct MemberProcesses {
    /// The API server URLs of all the members, by number.
    pub urls: Vec<String>,
    children: Vec<Child>,
    outputs: Vec<Lines<BufReader<ChildStdout>>>,
}

impl MemberProcesses {
    /// Starts as many children as it takes for so many members.
    pub fn start(members: usize) -> Self {
        let mut processes = Self {
            urls: Vec::new(),
            children: Vec::new(),
            outputs: Vec::new(),
        };
        for first in (0..members).step_by(MEMBERS_PER_PROCESS) {
            let mut child = Command::new(env::current_exe().unwrap())
                .env(FIRST_MEMBER, first.to_string())
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .spawn()
                .unwrap();
            let mut output = BufReader::new(child.stdout.take().unwrap()).lines();
            for _ in 0..MEMBERS_PER_PROCESS {
                processes.urls.push(output.next().unwrap().unwrap());
            }
            processes.children.push(child);
            processes.outputs.push(output);
        }
        processes
    }

    /// Waits until the pods of every member have been listed. It may be called once.
    pub fn await_listings(&mut self) {
        for output in &mut self.outputs {
            assert_eq!(output.next().unwrap().unwrap(), LISTED);
        }
    }

    pub fn cpu_seconds(&self) -> f64 {
        self.children.iter().map(Child::id).map(cpu_seconds).sum()
    }

    pub fn memory_mib(&self) -> f64 {
        self.children.iter().map(Child::id).map(pss_mib).sum()
    }
}

impl Drop for MemberProcesses {
    fn drop(&mut self) {
        for child in &mut self.children {
            // This closes the child's standard input first.
            _ = child.wait();
        }
    }
}
