//! Reads what the user gives with `-f`: manifests, kind rules and at most one policy. Each object
//! remembers its file and line, so that an error can point to it.

mod federation;
pub mod files;
mod kind_rule;

pub mod policy;
pub mod settings;

use anyhow::{Result, anyhow, bail};
use files::Object;
use policy::PolicyFile;
use skerry_kinds::{accept::size_limits, contents::federation::SchedulingPreference};
use skerry_model::{Namespace, Violation, spec::kind_rule::KindRule};

use crate::{api_client::ApiError, args::Files, output::join};

/// The objects of the given files, sorted by what they are.
pub struct Input {
    /// The Kubernetes objects that go to the member clusters.
    pub manifests: Vec<Object>,
    /// A PlacementPolicy, or the policy that KubeFed's ReplicaSchedulingPreferences amount to.
    pub policy: Option<PolicyFile>,
    /// The KindRule documents, which tell Skerry how to treat custom kinds.
    pub rules: Vec<KindRule>,
}

impl Input {
    /// Reads and sorts the files. A policy among them must belong to `namespace`.
    pub fn read(files: &Files, namespace: &Namespace) -> Result<Self> {
        let (rules, rest): (Vec<_>, Vec<_>) = files::read(files)?
            .into_iter()
            .partition(kind_rule::is_kind_rule);
        let (policies, manifests): (Vec<_>, Vec<_>) = rest.into_iter().partition(policy::is_policy);
        for object in rules.iter().chain(&policies) {
            object.require_unique_keys()?;
        }
        for object in &manifests {
            object.warn_of_repeated_key();
        }
        let (preferences, mut manifests): (Vec<_>, Vec<_>) = manifests
            .into_iter()
            .partition(|object| SchedulingPreference::is_one(&object.value));
        if let Some(policy) = policies.first()
            && let Some(preference) = preferences.first()
        {
            bail!("{preference}: an application has one policy, and there is another: {policy}");
        }
        let policy = match policies.as_slice() {
            [] => federation::policy(&preferences, &mut manifests, namespace)?,
            [only] => Some(PolicyFile::parse(only, namespace)?),
            [first, second, ..] => {
                // A malformed policy is reported first, since it may not be meant as a policy.
                PolicyFile::parse(first, namespace)?;
                PolicyFile::parse(second, namespace)?;
                bail!("{second}: an application has one policy, and there is another: {first}")
            }
        };
        Ok(Self {
            manifests,
            policy,
            rules: rules.iter().map(kind_rule::parse).collect::<Result<_>>()?,
        })
    }

    /// Each manifest, encoded as JSON.
    pub fn json(&self) -> Vec<Vec<u8>> {
        self.manifests
            .iter()
            .map(|object| object.value.to_string().into_bytes())
            .collect()
    }

    /// Each manifest as JSON, or an error if they exceed the limits on an application.
    pub fn json_within_limits(&self) -> Result<Vec<Vec<u8>>> {
        let json = self.json();
        if !json.is_empty() {
            size_limits::within_limits(&json).map_err(|invalid| self.locate(&invalid.0))?;
        }
        Ok(json)
    }

    /// Builds an error that says in which file and object each violation lies.
    pub fn locate(&self, violations: &[Violation]) -> anyhow::Error {
        let lines = violations.iter().map(|violation| self.describe(violation));
        anyhow!(join(lines, "\n       "))
    }

    /// Describes a violation, with the manifest's file and line in place of its index.
    fn describe(&self, violation: &Violation) -> String {
        let path = violation
            .field
            .strip_prefix("application.manifests")
            .unwrap_or(&violation.field);
        let at = |field: &str| Violation {
            field: field.trim_start_matches('.').into(),
            ..violation.clone()
        };
        match self.manifest_at(path) {
            Some((object, field)) => format!("{object}: {}", at(field)),
            None => at(path).to_string(),
        }
    }

    /// Splits a path such as `[2].spec.replicas` into the manifest and the rest of the path.
    fn manifest_at<'a>(&self, path: &'a str) -> Option<(&Object, &'a str)> {
        let (index, field) = path.strip_prefix('[')?.split_once(']')?;
        let object = self.manifests.get(index.parse::<usize>().ok()?)?;
        Some((object, field))
    }

    /// Adds files and lines to the server's error if it names invalid fields. Any other error is
    /// returned as it is.
    pub fn locate_api_error(&self, error: anyhow::Error) -> anyhow::Error {
        match error.downcast_ref::<ApiError>() {
            Some(api_error) if !api_error.violations.is_empty() => {
                self.locate(&api_error.violations)
            }
            _ => error,
        }
    }
}
