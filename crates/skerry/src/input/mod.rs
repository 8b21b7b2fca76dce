//! What the user gives with `-f`: manifests, kind rules and at most one policy, each with the place that it came from.

mod federation;
pub mod files;
mod kind_rule;

pub mod policy;
pub mod settings;

use anyhow::{Result, anyhow, bail};
use files::Object;
use policy::PolicyFile;
use skerry_kinds::{accept, federation::SchedulingPreference};
use skerry_model::{Namespace, Violation, kind_rule::KindRule};

use crate::{args::Files, output::join, session::Refusal};

pub struct Input {
    pub manifests: Vec<Object>,
    pub policy: Option<PolicyFile>,
    pub rules: Vec<KindRule>,
}

impl Input {
    pub fn read(files: &Files, namespace: &Namespace) -> Result<Self> {
        let (rules, rest): (Vec<_>, Vec<_>) = files::read(files)?
            .into_iter()
            .partition(kind_rule::is_meant);
        let (policies, manifests): (Vec<_>, Vec<_>) = rest.into_iter().partition(policy::is_meant);
        for object in rules.iter().chain(&policies) {
            object.require_unique_keys()?;
        }
        for object in &manifests {
            object.warn_of_repeated_key();
        }
        let (preferences, mut manifests): (Vec<_>, Vec<_>) = manifests
            .into_iter()
            .partition(|it| SchedulingPreference::is_one(&it.value));
        if let Some((policy, preference)) = policies.first().zip(preferences.first()) {
            bail!("{preference}: an application has one policy, and there is another: {policy}");
        }
        let policy = match policies.as_slice() {
            [] => federation::policy(&preferences, &mut manifests, namespace)?,
            [only] => Some(PolicyFile::parse(only, namespace)?),
            [first, second, ..] => {
                PolicyFile::parse(first, namespace).and(PolicyFile::parse(second, namespace))?;
                bail!("{second}: an application has one policy, and there is another: {first}")
            }
        };
        Ok(Self {
            manifests,
            policy,
            rules: rules.iter().map(kind_rule::parse).collect::<Result<_>>()?,
        })
    }

    pub fn json(&self) -> Vec<Vec<u8>> {
        self.manifests
            .iter()
            .map(|object| object.value.to_string().into_bytes())
            .collect()
    }

    /// The same, if they are within the limits on an application.
    pub fn json_within_limits(&self) -> Result<Vec<Vec<u8>>> {
        let json = self.json();
        if !json.is_empty() {
            accept::within_limits(&json).map_err(|invalid| self.locate(&invalid.0))?;
        }
        Ok(json)
    }

    /// Says in which file and object each fault lies.
    pub fn locate(&self, violations: &[Violation]) -> anyhow::Error {
        let located = violations.iter().map(|violation| {
            let within = violation
                .field
                .strip_prefix("application.manifests")
                .unwrap_or(&violation.field);
            let place = within
                .strip_prefix('[')
                .and_then(|rest| rest.split_once(']'));
            let place = place.and_then(|(i, field)| {
                Some((self.manifests.get(i.parse::<usize>().ok()?)?, field))
            });
            let at = |field: &str| Violation {
                field: field.trim_start_matches('.').into(),
                ..violation.clone()
            };
            place.map_or_else(
                || at(within).to_string(),
                |(object, field)| format!("{object}: {}", at(field)),
            )
        });
        anyhow!(join(located, "\n       "))
    }

    pub fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        match error.downcast_ref::<Refusal>() {
            Some(refusal) if !refusal.violations.is_empty() => self.locate(&refusal.violations),
            _ => error,
        }
    }
}
