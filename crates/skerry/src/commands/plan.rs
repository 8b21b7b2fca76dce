use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use skerry_api::v1;
use skerry_kinds::{
    accept::{Accepted, accept},
    cluster_values, contents, custom, data, overrides,
};
use skerry_model::{AppId, decision::Target, limits, profile::Profile, workload::Contents};
use skerry_placement::{PlaceInput, coverage, fleet::Fleet, place};

use super::apply::Change;
use crate::{
    args::Global,
    input::{Input, files, settings},
    output::{explanation, warn},
    session::Session,
};

#[derive(clap::Args)]
#[command(mut_arg("paths", |arg| arg.required(false)))]
#[command(
    after_help = "With no manifests, the application's present ones are planned. Nothing is stored or reserved."
)]
pub struct Args {
    #[command(flatten)]
    change: Change,
    /// Plan with no server, against a file from `skerry fleet export` or one written by hand
    #[arg(long, value_name = "FILE", requires = "paths", conflicts_with_all = ["policy", "adopt"])]
    fleet: Option<PathBuf>,
    /// Start from this placement, as `skerry plan -o json` prints it
    #[arg(long, value_name = "FILE", requires = "fleet")]
    current: Option<PathBuf>,
    /// A kube-scheduler Policy (v1) to use in place of the policy's profile
    #[arg(long, value_name = "FILE")]
    profile: Option<PathBuf>,
}

pub async fn run(args: Args, global: &Global) -> Result<()> {
    let (id, input, change) = args.change.read(global)?;
    let profile = args.profile.as_deref().map(settings::profile).transpose()?;
    let plan = match &args.fleet {
        Some(fleet) => offline(
            &args,
            &id,
            &input,
            profile.as_ref(),
            &settings::fleet(fleet)?,
        )?,
        None => {
            let profile_json = profile
                .map(|profile| profile.document.to_string().into())
                .unwrap_or_default();
            let (session, request) = (
                Session::open(global)?,
                v1::PlanApplicationRequest {
                    change: Some(change),
                    profile_json,
                },
            );
            let plan = session
                .call(async |client| client.placements().plan_application(request.clone()).await)
                .await;
            plan.map_err(|error| input.explain(error))?
        }
    };
    warn(&plan.warnings);
    global.output.print(&plan, || explanation::plan(&plan))
}

fn offline(
    args: &Args,
    id: &AppId,
    input: &Input,
    profile: Option<&Profile>,
    fleet: &Fleet,
) -> Result<v1::Plan> {
    ensure!(
        !input.manifests.is_empty(),
        "the files hold no manifests, and with --fleet there is no server to ask for them"
    );
    let accepted = accept(
        &id.namespace,
        &input.json(),
        args.change.allow_unknown_fields,
    );
    let Accepted {
        mut manifests,
        mut warnings,
    } = accepted.map_err(|invalid| input.locate(&invalid.0))?;
    let rules = input
        .rules
        .iter()
        .map(|rule| (rule.name(), rule.clone()))
        .collect();
    warnings.extend(custom::resolve_workload_paths(
        &mut manifests,
        &rules,
        |object| fleet.shape(object).unwrap_or(Ok(None)),
    )?);
    let mut contents = contents::gather(&manifests)?;
    data::mark(&mut contents, &manifests, &rules);
    cluster_values::record_missing_values(&mut contents, &manifests, fleet.clusters());
    warnings.extend(contents::warnings(&manifests, &contents));
    warnings.extend(cluster_values::unmatched(
        &manifests,
        fleet.snapshots.values().map(|site| &site.cluster),
    ));
    warnings.extend(data::warning(&contents, &rules));
    let policy = input
        .policy
        .as_ref()
        .map_or_else(|| contents.implied_policy(), |policy| policy.spec.clone());
    let profile = match (profile, policy.profile()) {
        (Some(given), _) => given,
        (None, Profile::DEFAULT) => Profile::built_in(),
        (None, name) => bail!(
            "the policy uses profile {name}; give its file with --profile. `skerry profile show {name}` prints it"
        ),
    };
    let keys = Vec::from_iter(manifests.iter().map(|manifest| &manifest.object.key));
    warnings.extend(
        policy
            .warnings(&contents.workloads)
            .into_iter()
            .chain(policy.missed_targets(&keys)),
    );
    let overrides = overrides::relevant(&policy.overrides, keys.into_iter());
    overrides::check(&manifests, &overrides).map_err(|invalid| invalid.under("policy.spec"))?;
    overrides::record_overridden_pods(
        &mut contents,
        &overrides::apply_for_clusters(&manifests, &overrides, fleet.clusters()),
    );
    let previous = args
        .current
        .as_deref()
        .map(|path| current(path, &contents, &mut warnings))
        .transpose()?
        .unwrap_or_default();
    let request = PlaceInput {
        application: id,
        contents: &contents,
        policy: Some(&policy),
        profile,
        previous: &previous,
        now: Timestamp::now(),
    };
    let plan = place(&request, fleet);
    if input.policy.is_none() {
        let keys = manifests.iter().map(|manifest| &manifest.object.key);
        warnings.extend(coverage::warning(keys, &plan.target, fleet.snapshots.len()));
    }
    warnings.extend(policy.unknown_clusters(&fleet.snapshots.keys().cloned().collect()));
    Ok(v1::Plan::new(
        &previous,
        plan.target,
        plan.explanation,
        warnings,
    ))
}

fn current(path: &Path, contents: &Contents, warnings: &mut Vec<String>) -> Result<Target> {
    let object = files::read_one(path, limits::APPLICATION_BYTES)?;
    let plan: v1::Plan = serde_json::from_value(object.value.clone())
        .with_context(|| format!("{object}: it is not a plan"))?;
    let known = Vec::from_iter(contents.workloads.iter().map(|workload| &workload.key));
    let gone = plan.workloads.iter().filter(|it| {
        known
            .iter()
            .all(|key| (key.kind(), key.name()) != (&it.kind, &it.name))
    });
    warnings.extend(gone.map(|it| {
        format!(
            "{}/{} is in --current, but not among the manifests",
            it.kind, it.name
        )
    }));
    plan.into_target(&known)
        .map_err(|invalid| object.refuse(invalid))
}
