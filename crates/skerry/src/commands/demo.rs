use std::{env, fs, path::PathBuf};

use anyhow::{Result, ensure};
use clap::Parser;
use skerry_sandbox::{Database, Members, node, secret};

use crate::{
    Cli, config,
    local::{Home, Plane, interrupted},
    output::say,
};

/// Name, provider and region.
const CLUSTERS: [[&str; 3]; 3] = [
    ["eu-1", "aws", "eu-west-1"],
    ["us-1", "aws", "us-east-1"],
    ["ap-1", "gcp", "asia-east1"],
];
const EXAMPLE: [(&str, &str); 2] = [
    (
        "web.yaml",
        include_str!("../../../../examples/web/web.yaml"),
    ),
    (
        "policy.yaml",
        include_str!("../../../../examples/web/policy.yaml"),
    ),
];
/// Shows that a directory is a demo's, and so may be emptied.
const MARKER: &str = ".skerry-demo";

#[derive(clap::Args)]
pub struct Args {
    /// Where to keep the demo's files. An earlier demo's are removed [default: ~/.skerry/demo]
    #[arg(long)]
    dir: Option<PathBuf>,
    /// Use a throwaway database on this server, instead of a private Postgres
    #[arg(long, value_name = "URL")]
    database_url: Option<String>,
    /// Stop as soon as the example is ready
    #[arg(long)]
    once: bool,
}

pub async fn run(args: Args) -> Result<()> {
    let home = Home::claim(
        &args
            .dir
            .map_or_else(|| anyhow::Ok(config::home()?.join("demo")), Ok)?,
    )?;
    clear(&home)?;
    say(
        "The demo's clusters are real Kubernetes control planes, but their pods are stand-ins: no container runs.",
    )?;
    say("\nStarting three clusters, Postgres and the four services...")?;
    let mut members = Members::start(
        &home.path.join("clusters"),
        &CLUSTERS.map(|[name, ..]| name),
    )
    .await?;
    let database = match &args.database_url {
        Some(url) => Some(Database::create(url).await?),
        None => None,
    };
    let mut plane = Plane::start(
        &home,
        database.as_ref().map(|database| database.url.clone()),
    )
    .await?;
    let interrupted = interrupted()?;
    let tour = async {
        place_example(&home, &members).await?;
        if args.once {
            return Ok(());
        }
        invite(&home, &plane).await?;
        plane.supervise().await
    };
    let outcome = tokio::select! {
        outcome = tour => outcome,
        () = interrupted => Ok(()),
    };
    plane.stop().await;
    members.stop().await;
    if let Some(database) = database {
        database.remove().await?;
    }
    outcome
}

fn clear(home: &Home) -> Result<()> {
    let entries = fs::read_dir(&home.path)?.collect::<Result<Vec<_>, _>>()?;
    let marker = home.path.join(MARKER);
    ensure!(
        entries.is_empty() || marker.exists(),
        "{} has other files; use an empty directory",
        home.path.display()
    );
    ["clusters", "postgres", "logs"]
        .into_iter()
        .for_each(|name| _ = fs::remove_dir_all(home.path.join(name)));
    Ok(fs::write(marker, "")?)
}

/// Runs the commands that a user would, and shows them.
async fn place_example(home: &Home, members: &Members) -> Result<()> {
    env::set_current_dir(&home.path)?;
    fs::create_dir_all("web")?;
    EXAMPLE
        .into_iter()
        .try_for_each(|(name, text)| fs::write(format!("web/{name}"), text))?;
    let mut commands = Vec::new();
    for (cluster, [name, provider, region]) in members.clusters.iter().zip(CLUSTERS) {
        for i in 1..=3 {
            cluster
                .add_node(node(&format!("{name}-node-{i}"), "4", "16Gi"))
                .await?;
        }
        let place = format!("--provider {provider} --region {region}");
        commands.push(format!(
            "cluster add {name} --kubeconfig clusters/{name}.kubeconfig {place}"
        ));
    }
    for command in commands
        .iter()
        .map(String::as_str)
        .chain(["apply web -f web --wait", "status web"])
    {
        say(format!("\n$ skerry {command}"))?;
        let words = ["skerry", "--config", "config.yaml"]
            .into_iter()
            .chain(command.split(' '));
        Box::pin(crate::run(Cli::try_parse_from(words)?)).await?;
    }
    Ok(())
}

async fn invite(home: &Home, plane: &Plane) -> Result<()> {
    let (link, _) =
        super::dashboard::link(&plane.config, std::time::Duration::from_hours(30 * 24)).await?;
    let quote = |path: PathBuf| anyhow::Ok(shlex::try_quote(&path.to_string_lossy())?.into_owned());
    let kubeconfigs = env::join_paths(
        CLUSTERS.map(|[name, ..]| home.path.join(format!("clusters/{name}.kubeconfig"))),
    )?;
    let settings = [
        format!(
            "PATH={}:\"$PATH\"",
            quote(env::current_exe()?.with_file_name(""))?
        ),
        format!("SKERRY_CONFIG={}", quote(home.config())?),
        format!("SKERRY_ADDRESS={}", plane.config.addresses[0]),
        format!("SKERRY_TOKEN={}", plane.config.token),
        format!("KUBECONFIG={}", quote(kubeconfigs.into())?),
    ];
    say(format!("\nThe dashboard is at {link}"))?;
    secret::write(
        &home.path.join("env"),
        &settings
            .map(|setting| format!("export {setting}\n"))
            .concat(),
    )?;
    say(format!(
        "
The demo is running, and Ctrl-C stops it. Try these in another shell:

  . {}
  skerry scale web --replicas 12 --wait
  skerry history web
  skerry explain web
  skerry get clusters
  kubectl --context eu-1 get pods
  skerry delete web --wait",
        quote(home.path.join("env"))?
    ))
}
