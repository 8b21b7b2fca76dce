use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde::Serialize;
use skerry_api::{convert::to_timestamp, resource, v1};
use skerry_model::duration::Duration;

use crate::{
    args::Global,
    output::{age, join, namespaced, placement, policy, status, table},
    session::{Session, list},
};

#[derive(Clone, Copy, clap::ValueEnum)]
enum What {
    #[value(alias = "cluster")]
    Clusters,
    #[value(aliases = ["application", "apps", "app"])]
    Applications,
    #[value(alias = "policy")]
    Policies,
    #[value(alias = "profile")]
    Profiles,
    #[value(aliases = ["kind-rule", "kindrules", "kindrule"])]
    KindRules,
    #[value(alias = "placement")]
    Placements,
}

#[derive(clap::Args)]
pub struct Args {
    what: What,
    /// Only the one of this name
    name: Option<String>,
    /// List every namespace
    #[arg(short = 'A', long, conflicts_with = "name")]
    all_namespaces: bool,
    /// For placements: as they were at this time, such as 2026-01-31T09:00:00Z, or so long ago, such as 2h
    #[arg(long, value_name = "TIME", value_parser = past)]
    at: Option<Timestamp>,
}

fn past(text: &str) -> Result<Timestamp, &'static str> {
    let ago = || {
        Timestamp::now()
            .checked_sub(text.parse::<Duration>().ok()?.0)
            .ok()
    };
    text.parse()
        .ok()
        .or_else(ago)
        .ok_or("expected a time with its zone, such as 2026-01-31T09:00:00Z, or a duration")
}

/// An item, and the document that programs get in its place.
#[derive(Serialize)]
#[serde(transparent)]
struct Shown<T>(serde_json::Value, #[serde(skip)] T);

struct Listing<'a> {
    session: Session,
    global: &'a Global,
    name: Option<String>,
    parent: String,
}

pub async fn run(args: Args, global: &Global) -> Result<()> {
    let parent = if args.all_namespaces {
        String::new()
    } else {
        resource::namespace(&global.namespace)
    };
    let listing = Listing {
        session: Session::open(global)?,
        global,
        name: args.name,
        parent,
    };
    ensure!(
        args.at.is_none() || matches!(args.what, What::Placements),
        "--at is only for placements"
    );
    match args.what {
        What::Clusters => listing.clusters().await,
        What::Applications => listing.applications().await,
        What::Policies => listing.policies().await,
        What::Profiles => listing.profiles().await,
        What::KindRules => listing.kind_rules().await,
        What::Placements => listing.placements(args.at).await,
    }
}

impl Listing<'_> {
    /// Prints every item, or the one that was named.
    fn print<T: Serialize, const N: usize>(
        &self,
        plural: &str,
        items: &[T],
        header: [&str; N],
        row: impl Fn(&T) -> [String; N],
    ) -> Result<()> {
        let Some(name) = &self.name else {
            let rows = || {
                if items.is_empty() {
                    format!("no {plural}")
                } else {
                    table(header, items.iter().map(&row))
                }
            };
            return self
                .global
                .output
                .print(&BTreeMap::from([(plural, items)]), rows);
        };
        let column = header
            .iter()
            .position(|title| *title == "NAME")
            .unwrap_or_default();
        let item = items.iter().find(|item| row(item)[column] == *name);
        let item = item.with_context(|| format!("there is no {name:?} among the {plural}"))?;
        self.global
            .output
            .print(item, || table(header, [row(item)]))
    }

    async fn clusters(&self) -> Result<()> {
        let clusters = list!(
            self.session,
            clusters.list_clusters,
            ListClustersRequest {},
            clusters
        );
        let header = [
            "NAME", "STATE", "PROVIDER", "REGION", "VERSION", "AGE", "LABELS", "MESSAGE",
        ];
        self.print("clusters", &clusters, header, |cluster| {
            let (spec, health) = (
                cluster.spec.clone().unwrap_or_default(),
                cluster.health.clone().unwrap_or_default(),
            );
            let name = cluster.name.trim_start_matches("clusters/").into();
            let marks = spec.taints.iter().map(|it| {
                it.key
                    .strip_prefix("skerry.dev/")
                    .map_or(format!("{}:{}", it.key, it.effect), Into::into)
            });
            let failure = health
                .failed_watches
                .iter()
                .next()
                .map(|(kind, why)| format!("watching {kind}: {why}"));
            let state = [if health.ready { "Ready" } else { "NotReady" }]
                .into_iter()
                .chain(failure.as_ref().map(|_| "watches failing"));
            let state = join(state.map(Into::into).chain(marks), ", ");
            let labels = join(
                cluster
                    .labels
                    .iter()
                    .map(|(key, value)| format!("{key}={value}")),
                ",",
            );
            let age = age(cluster.create_time);
            [
                name,
                state,
                spec.provider,
                spec.region,
                health.kubernetes_version,
                age,
                labels,
                failure.unwrap_or(health.message),
            ]
        })
    }

    async fn applications(&self) -> Result<()> {
        let parent = || self.parent.clone();
        let applications = list!(
            self.session,
            applications.list_applications,
            ListApplicationsRequest { parent: parent() },
            applications
        );
        let statuses = self
            .session
            .statuses(v1::ListStatusesRequest {
                parent: parent(),
                ..Default::default()
            })
            .await?;
        let statuses = BTreeMap::from_iter(
            statuses
                .iter()
                .map(|status| ((&status.uid, status.generation), status)),
        );
        let header = [
            "NAMESPACE",
            "NAME",
            "STATE",
            "READY",
            "REVISION",
            "POLICY",
            "AGE",
            "MANAGER",
        ];
        self.print("applications", &applications, header, |application| {
            let ([namespace, name], [_, policy]) = (
                namespaced(&application.name),
                namespaced(&application.policy),
            );
            let current = statuses.get(&(&application.uid, application.generation));
            let state =
                status::state(current.map_or(v1::State::Progressing, |status| status.state()));
            let state = if application.paused || !application.paused_clusters.is_empty() {
                state + ", paused"
            } else {
                state
            };
            let ready = status::counts(current.and_then(|status| status.replicas));
            [
                namespace,
                name,
                state,
                ready,
                application.revision.to_string(),
                policy,
                age(application.create_time),
                application.manager.clone(),
            ]
        })
    }

    async fn policies(&self) -> Result<()> {
        let policies = list!(
            self.session,
            policies.list_policies,
            ListPoliciesRequest {
                parent: self.parent.clone()
            },
            policies
        );
        let policies = Vec::from_iter(
            policies
                .iter()
                .map(|wire| Shown(policy::document(wire), wire)),
        );
        self.print(
            "policies",
            &policies,
            ["NAMESPACE", "NAME", "STRATEGY", "GENERATION", "AGE"],
            |Shown(_, policy)| {
                let [namespace, name] = namespaced(&policy.name);
                let strategy = policy
                    .spec
                    .as_ref()
                    .and_then(|spec| spec.replicas.as_ref()?.strategy.clone());
                let strategy = strategy.unwrap_or("Weighted".into());
                [
                    namespace,
                    name,
                    strategy,
                    policy.generation.to_string(),
                    age(policy.create_time),
                ]
            },
        )
    }

    async fn profiles(&self) -> Result<()> {
        let profiles = list!(
            self.session,
            policies.list_profiles,
            ListProfilesRequest {},
            profiles
        );
        self.print(
            "profiles",
            &profiles,
            ["NAME", "PREDICATES", "PRIORITIES", "CHANGED"],
            |profile| {
                let changed = profile
                    .update_time
                    .map_or("built in".into(), |time| age(Some(time)) + " ago");
                let name = profile.name.trim_start_matches("profiles/").into();
                [
                    name,
                    profile.predicates.len().to_string(),
                    profile.priorities.len().to_string(),
                    changed,
                ]
            },
        )
    }

    async fn kind_rules(&self) -> Result<()> {
        let rules = list!(
            self.session,
            policies.list_kind_rules,
            ListKindRulesRequest {},
            kind_rules
        );
        self.print(
            "kindRules",
            &rules,
            ["NAME", "REPLICAS", "READY WHEN", "CHANGED"],
            |rule| {
                let (name, spec) = (
                    rule.name.trim_start_matches("kindRules/").into(),
                    rule.spec.clone().unwrap_or_default(),
                );
                let ready = join(
                    spec.health.unwrap_or_default().ready.split_whitespace(),
                    " ",
                );
                [
                    name,
                    spec.replicas_path.unwrap_or_default(),
                    ready,
                    age(rule.update_time) + " ago",
                ]
            },
        )
    }

    async fn placements(&self, at: Option<Timestamp>) -> Result<()> {
        let request = v1::ListPlacementsRequest {
            parent: self.parent.clone(),
            as_of_time: at.and_then(to_timestamp),
            ..Default::default()
        };
        let placements = self.session.placements(request).await?;
        self.print(
            "placements",
            &placements,
            ["NAMESPACE", "NAME", "DECISION", "PLACEMENT", "LEAVING"],
            |p| {
                let ([namespace, name], summary) = (
                    namespaced(&p.name),
                    placement::summary(&p.clusters, &p.workloads),
                );
                [
                    namespace,
                    name,
                    p.decision.to_string(),
                    summary,
                    p.leaving_clusters.join(", "),
                ]
            },
        )
    }
}
