//! The `skerry` program. It parses the command line and runs the command, which is either a client
//! of the API or, with `skerry serve`, one of the services.

mod api_client;
mod args;
mod client_config;
mod commands;
mod dashboard_assets;
mod host_name;
mod input;
mod installations;
mod local_control_plane;
mod output;
mod own_cluster;
mod secret_file;
mod service_account;
mod session;
mod shutdown;
mod wait;

use std::{io, process::ExitCode};

use anyhow::Result;
use args::Global;
use clap::{CommandFactory, Parser, Subcommand};
use commands::{
    access, agent, apply, audit, cluster, config, controls, dashboard, delete, demo, diff,
    distances, dns, doctor, exclude, explain, fleet, get, grant, headroom, history, hub, import,
    key, kind_rule, login, metric_source, pause, plan, pods, policy, probe, profile, protect,
    quota, rebalance, render, restart, restore, rollback, rollout, scale, serve, simulate, status,
    traffic, up,
};

/// Places applications on a fleet of Kubernetes clusters.
#[derive(Parser)]
#[command(name = "skerry", version, after_help = "New here? Run `skerry demo`.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: Global,
}

// Every top-level command. Clap prints the doc comments of the variants as the help.
#[derive(Subcommand)]
enum Command {
    /// Try Skerry: starts Postgres, the four services and three real clusters, and places an example
    Demo(demo::Args),
    /// Run a private Postgres and the four services, with no clusters
    Up(up::Args),
    /// Run one service, all four in one process, or the hub
    #[command(subcommand)]
    Serve(Box<serve::Command>),
    /// Run in a cluster that accepts no inbound connection, and let Skerry reach it
    Agent(agent::Args),
    /// Print the CustomResourceDefinitions that the hub needs
    Crds,
    /// Turn Karmada's or KubeFed's objects into Skerry files
    Import(import::Args),
    /// Add, change, drain, divert or remove a member cluster
    #[command(subcommand)]
    Cluster(Box<cluster::Command>),
    /// Store or delete a placement policy
    #[command(subcommand)]
    Policy(policy::Command),
    /// Store, show or delete a scheduler profile
    #[command(subcommand)]
    Profile(profile::Command),
    /// Store or delete the rule for a custom kind
    #[command(subcommand)]
    KindRule(kind_rule::Command),
    /// Store or show the distances between regions
    #[command(subcommand)]
    Distances(distances::Command),
    /// Say which clusters, taints and priorities a namespace may use
    #[command(subcommand)]
    Grant(grant::Command),
    /// Limit how much a namespace may use in the whole fleet
    #[command(subcommand)]
    Quota(quota::Command),
    /// Store or delete a Prometheus server for the checks of rollouts
    #[command(subcommand)]
    MetricSource(metric_source::Command),
    /// Keep a namespace's editors from changing a policy or an application
    Protect(protect::Args),
    /// Let them change it again
    Unprotect(protect::Args),
    /// Export the fleet, for planning with no server
    #[command(subcommand)]
    Fleet(fleet::Command),
    /// Show where an apply would place an application, and why
    Plan(plan::Args),
    /// Show what an apply would change in each cluster, or compare two revisions
    Diff(diff::Args),
    /// Create or update an application from ordinary manifests
    Apply(apply::Args),
    /// List or show clusters, applications, policies, profiles, kind rules, grants, quotas, metric sources, placements,
    /// pods or images
    Get(get::Args),
    /// Show how an application is doing, or the whole fleet
    Status(status::Args),
    /// Print the logs of an application's pods, in all its clusters
    Logs(pods::LogsArgs),
    /// Print the events of an application's objects and pods, in all its clusters
    Events(pods::EventsArgs),
    /// Show where an application's traffic should go, or set up a client that follows that
    Traffic(traffic::Args),
    /// Say which DNS hosts a namespace may publish
    #[command(subcommand)]
    Dns(dns::Command),
    /// Print a link that opens the dashboard, signed in to read
    Dashboard(dashboard::Args),
    /// Show an application's decisions and their causes
    History(history::Args),
    /// Say why each cluster was, or was not, chosen
    Explain(explain::Args),
    /// Print an application's manifests as one cluster gets them
    Render(render::Args),
    /// Suspend writes to the members, for a fix by hand
    Pause(pause::Args),
    /// End a pause. What was changed by hand is then drift
    Resume(pause::Args),
    /// Approve, pause or resume a staged rollout
    #[command(subcommand)]
    Rollout(rollout::Command),
    /// Go back to an earlier revision, in every cluster at once
    Rollback(rollback::Args),
    /// Replace an application's pods, through the stages of its policy
    Restart(restart::Args),
    /// Divide the replicas of one application, or of many, afresh
    Rebalance(rebalance::Args),
    /// Take an application out of one cluster, and leave its policy as it is
    Exclude(exclude::Args),
    /// Put an application back in a cluster that it was taken out of
    Include(exclude::Args),
    /// Run an application's test hooks in each of its clusters
    Test(commands::test::Args),
    /// Show what would become of every application if some clusters were lost
    Simulate(simulate::Args),
    /// Show, for each region and cluster, what would fit nowhere if it were lost
    Headroom,
    /// Stop every write to every member
    Freeze,
    /// End a freeze
    Unfreeze,
    /// Let a failover that was stopped go ahead
    #[command(subcommand)]
    Failover(controls::Failover),
    /// After a restore of the database, see how the members differ from it, and choose
    #[command(subcommand)]
    Restore(restore::Command),
    /// Show or set how long history is kept
    Retention(controls::Retention),
    /// Set a workload's fleet-wide replica count
    Scale(scale::Args),
    /// Remove an application from every cluster
    Delete(delete::Args),
    /// Check the database, the services and every member, and say how to fix what is wrong
    Doctor,
    /// Fail unless one replica is ready
    Probe(probe::Args),
    /// Create, list or revoke API tokens
    #[command(subcommand)]
    Token(access::Token),
    /// Give roles to the users and groups of an OIDC provider
    #[command(subcommand)]
    Binding(access::Binding),
    /// Keep several installations, and switch among them
    #[command(subcommand)]
    Config(config::Command),
    /// Sign in at the OIDC provider, through a browser
    Login(login::Args),
    /// Forget that sign-in
    Logout,
    /// Show who Skerry takes you for, and your roles
    Whoami,
    /// Show who changed what, and who was refused
    Audit(audit::Args),
    /// Rotate the encryption key
    #[command(subcommand)]
    Key(key::Command),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

async fn run(Cli { command, global }: Cli) -> Result<()> {
    match command {
        Command::Demo(args) => demo::run(args).await,
        Command::Up(args) => up::run(args).await,
        Command::Serve(command) => serve::run(*command, &global).await,
        Command::Agent(args) => agent::run(args).await,
        Command::Logs(args) => pods::logs(args, &global).await,
        Command::Events(args) => pods::events(args, &global).await,
        Command::Crds => hub::print_crds(),
        Command::Import(args) => import::run(args, &global),
        Command::Cluster(command) => cluster::run(*command, &global).await,
        Command::Policy(command) => policy::run(command, &global).await,
        Command::Profile(command) => profile::run(command, &global).await,
        Command::Distances(command) => distances::run(command, &global).await,
        Command::Grant(command) => grant::run(command, &global).await,
        Command::Quota(command) => quota::run(command, &global).await,
        Command::Protect(args) => protect::set(args, true, &global).await,
        Command::Unprotect(args) => protect::set(args, false, &global).await,
        Command::MetricSource(command) => metric_source::run(command, &global).await,
        Command::Diff(args) => diff::run(args, &global).await,
        Command::Restart(args) => restart::run(args, &global).await,
        Command::Headroom => headroom::run(&global).await,
        Command::Fleet(command) => fleet::run(command, &global).await,
        Command::Plan(args) => plan::run(args, &global).await,
        Command::Explain(args) => explain::run(args, &global).await,
        Command::Apply(args) => apply::run(args, &global).await,
        Command::Get(args) => get::run(args, &global).await,
        Command::Status(args) => status::run(args, &global).await,
        Command::Traffic(args) => traffic::run(args, &global).await,
        Command::Dns(command) => dns::run(command, &global).await,
        Command::Dashboard(args) => dashboard::run(args, &global).await,
        Command::History(args) => history::run(args, &global).await,
        Command::KindRule(command) => kind_rule::run(command, &global).await,
        Command::Render(args) => render::run(args, &global).await,
        Command::Pause(args) => pause::pause(args, &global).await,
        Command::Resume(args) => pause::resume(args, &global).await,
        Command::Rollout(command) => rollout::run(command, &global).await,
        Command::Rollback(args) => rollback::run(args, &global).await,
        Command::Test(args) => commands::test::run(args, &global).await,
        Command::Exclude(args) => exclude::run(args, true, &global).await,
        Command::Include(args) => exclude::run(args, false, &global).await,
        Command::Rebalance(args) => rebalance::run(args, &global).await,
        Command::Simulate(args) => simulate::run(args, &global).await,
        Command::Freeze => controls::freeze(&global).await,
        Command::Unfreeze => controls::unfreeze(&global).await,
        Command::Failover(command) => controls::failover(command, &global).await,
        Command::Restore(command) => restore::run(command, &global).await,
        Command::Retention(args) => controls::retention(args, &global).await,
        Command::Scale(args) => scale::run(args, &global).await,
        Command::Delete(args) => delete::run(args, &global).await,
        Command::Probe(args) => probe::run(args).await,
        Command::Doctor => doctor::run(&global).await,
        Command::Token(command) => access::token(command, &global).await,
        Command::Binding(command) => access::binding(command, &global).await,
        Command::Config(command) => config::run(command, &global),
        Command::Login(args) => login::login(args, &global).await,
        Command::Logout => login::logout(&global),
        Command::Whoami => access::whoami(&global).await,
        Command::Audit(args) => audit::run(args, &global).await,
        Command::Key(command) => key::run(command, &global).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "skerry", &mut script);
            output::print_line(String::from_utf8(script)?)
        }
    }
}

#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

#[tokio::main]
async fn main() -> ExitCode {
    let cli = Cli::parse();
    // As with `kubectl diff`, 1 means that there is a change, and more means an error.
    let failure = match cli.command {
        Command::Diff(_) => ExitCode::from(2),
        _ => ExitCode::FAILURE,
    };
    match run(cli).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if error.is::<diff::FoundChanges>() => ExitCode::FAILURE,
        // The reader of standard output has closed it, as `| head` does. That is not a failure.
        Err(error) if is_broken_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            failure
        }
    }
}

fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error
        .downcast_ref::<io::Error>()
        .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
