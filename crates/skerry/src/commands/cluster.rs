use anyhow::{Context, Result, ensure};
use skerry_api::{FieldMask, resource, v1};
use skerry_model::{ClusterName, duration::Duration};

use super::{credential::Access, drain, simulate};
use crate::{
    args::{Caution, Global, Wait},
    enrol,
    output::{say, warn},
    session::Session,
};

const CORDONED: &str = skerry_model::cluster::Taint::CORDONED;
const DRAINED: &str = skerry_model::cluster::Taint::DRAINED;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Add a cluster to the fleet. Nothing runs in it for Skerry
    #[command(mut_arg("kubeconfig", |arg| arg.required_unless_present("print_rbac")))]
    Add {
        #[arg(required_unless_present = "print_rbac")]
        name: Option<ClusterName>,
        #[command(flatten)]
        settings: Settings,
        /// Only print what --create-service-account would create
        #[arg(long)]
        print_rbac: bool,
    },
    /// Change a cluster's credential or description. What is not given stays as it is
    Update {
        name: ClusterName,
        #[command(flatten)]
        settings: Settings,
        #[command(flatten)]
        caution: Caution,
    },
    /// Set or remove labels
    Label {
        name: ClusterName,
        /// KEY=VALUE sets one, and KEY- removes it
        #[arg(required = true, value_name = "KEY=VALUE", value_parser = label)]
        labels: Vec<(String, Option<String>)>,
        #[command(flatten)]
        caution: Caution,
    },
    /// Add or remove taints, and keep the others
    Taint {
        name: ClusterName,
        /// KEY[=VALUE][:EFFECT] adds one, and KEY- or KEY:EFFECT- removes it
        #[arg(required = true)]
        taints: Vec<String>,
        #[command(flatten)]
        caution: Caution,
    },
    /// Place nothing new in a cluster. What runs there stays
    Cordon { name: ClusterName },
    /// End a cordon or a drain. Nothing moves back by itself
    Uncordon { name: ClusterName },
    /// Move every application out of a cluster, each replica once its replacement is ready
    Drain {
        name: ClusterName,
        #[command(flatten)]
        caution: Caution,
        #[command(flatten)]
        wait: Wait,
    },
    /// Take a cluster out of the fleet. What runs in it is left running
    Remove {
        name: ClusterName,
        /// Drain it first, so that none of Skerry's applications is left in it
        #[arg(long)]
        purge: bool,
        /// As for drain
        #[arg(long, requires = "purge")]
        confirm: bool,
        /// How long to wait for the drain
        #[arg(
            long,
            default_value = "5m",
            requires = "purge",
            value_name = "DURATION"
        )]
        timeout: Duration,
    },
}

#[derive(clap::Args)]
pub struct Settings {
    #[command(flatten)]
    access: Access,
    /// A label for policies to select on; KEY- removes one
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = label, value_delimiter = ',')]
    labels: Vec<(String, Option<String>)>,
    /// Such as aws
    #[arg(long)]
    provider: Option<String>,
    /// Such as eu-west-1
    #[arg(long)]
    region: Option<String>,
    /// The zones that it has nodes in
    #[arg(long, alias = "zone", value_delimiter = ',', num_args = 0..=1)]
    zones: Option<Vec<String>>,
    /// The address ranges that it uses
    #[arg(long, alias = "network", value_name = "CIDRS", value_delimiter = ',', num_args = 0..=1)]
    networks: Option<Vec<String>>,
    /// Each KEY[=VALUE][:EFFECT]. They keep away applications that do not tolerate them
    #[arg(long, alias = "taint", value_delimiter = ',', num_args = 0..=1)]
    taints: Option<Vec<String>>,
    /// The most applications that it takes
    #[arg(long, value_name = "COUNT", allow_negative_numbers = true)]
    max_applications: Option<u32>,
    /// It has a node autoscaler, so it takes what fits nowhere at present
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    elastic: Option<bool>,
}

fn label(text: &str) -> Result<(String, Option<String>), &'static str> {
    let set = text
        .split_once('=')
        .map(|(key, value)| (key.into(), Some(value.into())));
    set.or_else(|| Some((text.strip_suffix('-')?.into(), None)))
        .ok_or("expected KEY=VALUE")
}

fn taint(text: String) -> v1::Taint {
    let (pair, effect) = text.split_once(':').unwrap_or((&text, ""));
    let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
    v1::Taint {
        key: key.into(),
        value: value.into(),
        effect: effect.into(),
    }
}

fn relabel(mut cluster: v1::Cluster, labels: Vec<(String, Option<String>)>) -> v1::Cluster {
    for (key, value) in labels {
        match value {
            Some(value) => cluster.labels.insert(key, value),
            None => cluster.labels.remove(&key),
        };
    }
    cluster
}

fn retaint(mut cluster: v1::Cluster, changes: impl IntoIterator<Item = String>) -> v1::Cluster {
    let taints = &mut cluster.spec.get_or_insert_default().taints;
    for change in changes {
        let (removes, given) = (
            change.ends_with('-'),
            taint(change.trim_end_matches('-').into()),
        );
        let effect = if given.effect.is_empty() && !removes {
            "NoSchedule"
        } else {
            &given.effect
        };
        taints.retain(|it| it.key != given.key || !effect.is_empty() && it.effect != effect);
        taints.extend((!removes).then_some(given));
    }
    cluster
}

impl Settings {
    fn onto(self, cluster: v1::Cluster, credential: Option<v1::Credential>) -> v1::Cluster {
        let mut cluster = relabel(cluster, self.labels);
        let spec = cluster.spec.unwrap_or_default();
        cluster.spec = Some(v1::ClusterSpec {
            provider: self.provider.unwrap_or(spec.provider),
            region: self.region.unwrap_or(spec.region),
            zones: self.zones.unwrap_or(spec.zones),
            taints: self.taints.map_or(spec.taints, |taints| {
                taints.into_iter().map(taint).collect()
            }),
            networks: self.networks.unwrap_or(spec.networks),
            max_applications: self.max_applications.or(spec.max_applications),
            elastic: self.elastic.unwrap_or(spec.elastic),
        });
        v1::Cluster {
            credential,
            ..cluster
        }
    }
}

/// One command's change to one cluster.
struct Change<'a> {
    session: &'a Session,
    global: &'a Global,
}

impl Change<'_> {
    async fn present(&self, name: &ClusterName) -> Result<v1::Cluster> {
        let request = v1::GetClusterRequest {
            name: resource::cluster(name),
        };
        self.session
            .call(async |client| client.clusters().get_cluster(request.clone()).await)
            .await
    }

    async fn make(
        &self,
        name: &ClusterName,
        caution: Caution,
        done: &str,
        edit: impl FnOnce(v1::Cluster) -> Result<v1::Cluster>,
    ) -> Result<()> {
        let cluster = edit(self.present(name).await?)?;
        if caution.dry_run {
            let change = v1::simulate_request::Change::Cluster(v1::Cluster {
                credential: None,
                ..cluster
            });
            return simulate::show(self.session, change, self.global).await;
        }
        let paths = ["labels", "spec"]
            .into_iter()
            .chain(cluster.credential.as_ref().map(|_| "credential"));
        let update_mask = Some(FieldMask {
            paths: paths.map(Into::into).collect(),
        });
        let request = v1::UpdateClusterRequest {
            cluster: Some(cluster),
            update_mask,
            validate_only: false,
            confirm: caution.confirm,
        };
        let updated = self
            .session
            .call(async |client| client.clusters().update_cluster(request.clone()).await)
            .await?;
        self.global
            .output
            .print(&updated, || format!("cluster {name} {done}"))
    }
}

/// No account is made in a member for a caller whom Skerry would then refuse.
async fn sign_in(session: &Session, access: &Access) -> Result<Option<v1::Credential>> {
    if access.creates() {
        let caller = session
            .call(async |client| client.access().get_caller(v1::GetCallerRequest {}).await)
            .await?;
        let is_admin = caller
            .grants
            .iter()
            .any(|grant| grant.role() == v1::Role::Admin);
        ensure!(
            is_admin,
            "this takes the role admin, which {} does not have",
            caller.name
        );
    }
    access.credential().await
}

/// Skerry cannot give an unreachable cluster the budgets that it leaves any other with.
async fn warn_of_stranded_budgets(change: &Change<'_>, name: &ClusterName) -> Result<()> {
    if change
        .present(name)
        .await?
        .health
        .is_some_and(|health| !health.ready)
    {
        warn(&[format!(
            "{name} is unreachable, so each lent PodDisruptionBudget there keeps its share, which may be 0; if it comes \
             back, look at `kubectl get pdb -A` before draining its nodes"
        )]);
    }
    Ok(())
}

fn drained(cluster: v1::Cluster) -> v1::Cluster {
    retaint(cluster, [format!("{DRAINED}:NoExecute")])
}

pub async fn run(command: Command, global: &Global) -> Result<()> {
    if let Command::Add {
        print_rbac: true, ..
    } = command
    {
        return say(enrol::RBAC);
    }
    let session = Session::open(global)?;
    // A cordon takes no replica from any cluster, and so needs no planner to say that it is safe.
    let (change, harmless) = (
        Change {
            session: &session,
            global,
        },
        Caution {
            dry_run: false,
            confirm: true,
        },
    );
    match command {
        Command::Add { name, settings, .. } => {
            let name = name.context("give the cluster a name")?.to_string();
            let credential = sign_in(&session, &settings.access).await?;
            let cluster = Some(settings.onto(v1::Cluster::default(), credential));
            let request = v1::CreateClusterRequest {
                cluster_id: name.clone(),
                cluster,
                validate_only: false,
            };
            let added = session
                .call(async |client| client.clusters().create_cluster(request.clone()).await)
                .await?;
            let version = added.health.clone().unwrap_or_default().kubernetes_version;
            global.output.print(&added, || {
                format!("cluster {name} added (Kubernetes {version})")
            })
        }
        Command::Update {
            name,
            settings,
            caution,
        } => {
            // A mistyped name must fail before anything is made in a member.
            change.present(&name).await?;
            let credential = if caution.dry_run {
                None
            } else {
                sign_in(&session, &settings.access).await?
            };
            change
                .make(&name, caution, "updated", |it| {
                    Ok(settings.onto(it, credential))
                })
                .await
        }
        Command::Label {
            name,
            labels,
            caution,
        } => {
            change
                .make(&name, caution, "labelled", |it| Ok(relabel(it, labels)))
                .await
        }
        Command::Taint {
            name,
            taints,
            caution,
        } => {
            change
                .make(&name, caution, "updated", |it| Ok(retaint(it, taints)))
                .await
        }
        Command::Cordon { name } => {
            change
                .make(&name, harmless, "cordoned", |it| {
                    Ok(retaint(it, [CORDONED.into()]))
                })
                .await
        }
        Command::Uncordon { name } => {
            change
                .make(&name, harmless, "uncordoned", |it| {
                    Ok(retaint(
                        it,
                        [CORDONED, DRAINED].map(|key| format!("{key}-")),
                    ))
                })
                .await
        }
        Command::Drain {
            name,
            caution,
            wait,
        } => {
            change
                .make(&name, caution, "is being drained", |it| Ok(drained(it)))
                .await?;
            if wait.wait && !caution.dry_run {
                drain::until_empty(&session, &name, wait.timeout, "Skerry keeps trying").await
            } else {
                Ok(())
            }
        }
        Command::Remove {
            name,
            purge,
            confirm,
            timeout,
        } => {
            let request = v1::DeleteClusterRequest {
                name: resource::cluster(&name),
                ..Default::default()
            };
            if purge {
                // Nothing is drained for a removal that would be refused.
                let trial = v1::DeleteClusterRequest {
                    validate_only: true,
                    ..request.clone()
                };
                session
                    .call(async |client| client.clusters().delete_cluster(trial.clone()).await)
                    .await?;
                let reachable = |cluster: v1::Cluster| {
                    let is_ready = cluster.health.as_ref().is_some_and(|health| health.ready);
                    ensure!(
                        is_ready,
                        "{name} is unreachable, so nothing in it can be deleted; remove it without --purge"
                    );
                    Ok(drained(cluster))
                };
                change
                    .make(
                        &name,
                        Caution {
                            dry_run: false,
                            confirm,
                        },
                        "is being drained",
                        reachable,
                    )
                    .await?;
                let afterwards = format!(
                    "{name} is not removed. Its drain goes on: run `skerry cluster remove {name} --purge` again to finish, \
                     or `skerry cluster uncordon {name}` to stop"
                );
                drain::until_empty(&session, &name, timeout, &afterwards).await?;
            } else {
                warn_of_stranded_budgets(&change, &name).await?;
            }
            session
                .call(async |client| client.clusters().delete_cluster(request.clone()).await)
                .await?;
            let rest = if purge {
                ""
            } else {
                "; what runs in it is left running"
            };
            global.output.print(&serde_json::json!({}), || {
                format!("cluster {name} removed{rest}")
            })
        }
    }
}
