//! The part of a policy that says how change reaches an application: failover, and the stages of a rollout.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};
use serde_json::Value;

use super::ClusterMatch;
use crate::{Invalid, budget::IntOrPercent, cluster::Cluster, duration::Duration, is_default};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct FailoverRules {
    /// If unset, it is on unless running twice could do harm.
    #[serde(skip_serializing_if = "is_default")]
    pub enabled: Option<bool>,
    #[serde(skip_serializing_if = "is_default")]
    pub after: Option<Duration>,
    /// How long a cluster must have been back before replicas return to it. If unset, they stay away.
    #[serde(skip_serializing_if = "is_default")]
    pub failback_after: Option<Duration>,
    /// How long replicas may be unready in one cluster, while they are ready in another, before they move.
    #[serde(skip_serializing_if = "is_default")]
    pub unhealthy_after: Option<Duration>,
}

impl FailoverRules {
    pub fn after(&self) -> Duration {
        self.after.unwrap_or(Duration::seconds(300))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct RolloutRules {
    #[serde(skip_serializing_if = "is_default")]
    pub stages: Vec<Stage>,
    #[serde(skip_serializing_if = "is_default")]
    pub timeout: Option<Duration>,
    #[serde(skip_serializing_if = "is_default")]
    pub rollback_on_failure: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Stage {
    #[serde(skip_serializing_if = "is_default")]
    pub clusters: ClusterMatch,
    #[serde(skip_serializing_if = "is_default")]
    pub max_concurrent: Option<Concurrency>,
    #[serde(skip_serializing_if = "is_default")]
    pub soak: Option<Duration>,
    /// It begins only once someone approves.
    #[serde(skip_serializing_if = "is_default")]
    pub approval: bool,
}

/// A number of clusters, or a percentage of a stage's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Concurrency(IntOrPercent);

impl Concurrency {
    /// A percentage rounds down, but not to 0.
    pub fn of(self, clusters: usize) -> usize {
        match self.0 {
            IntOrPercent::Pods(count) => count as usize,
            IntOrPercent::Percent(percent) => (clusters * percent as usize / 100).max(1),
        }
    }
}

impl Serialize for Concurrency {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            IntOrPercent::Pods(count) => serializer.serialize_u32(count),
            IntOrPercent::Percent(percent) => serializer.collect_str(&format_args!("{percent}%")),
        }
    }
}

impl<'de> Deserialize<'de> for Concurrency {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let given = Value::deserialize(deserializer)?;
        // On the wire every number is a double.
        let count = given
            .as_f64()
            .filter(|it| it.fract() == 0.0 && (1.0..=1e6).contains(it))
            .map(|it| it as u32);
        let percent = given
            .as_str()
            .and_then(|it| it.strip_suffix('%')?.parse().ok())
            .filter(|it| (1..=100).contains(it));
        let amount = count
            .map(IntOrPercent::Pods)
            .or(percent.map(IntOrPercent::Percent));
        amount.map(Self).ok_or_else(|| {
            D::Error::custom("expected a number from 1, or a percentage such as 25%")
        })
    }
}

impl RolloutRules {
    /// How long a cluster may take to become healthy.
    pub fn timeout(&self) -> Duration {
        self.timeout.unwrap_or(Duration::seconds(600))
    }

    /// The first stage that matches a cluster. The rest form one more.
    pub fn stage_of(&self, cluster: &Cluster) -> usize {
        self.stages
            .iter()
            .position(|stage| stage.clusters.matches(cluster))
            .unwrap_or(self.stages.len())
    }

    pub fn count(&self) -> usize {
        self.stages.len()
            + usize::from(
                self.stages
                    .iter()
                    .all(|stage| stage.clusters != ClusterMatch::default()),
            )
    }

    pub(super) fn validate(&self) -> Result<(), Invalid> {
        let mut invalid = Invalid::default();
        for (i, stage) in self.stages.iter().enumerate() {
            invalid.nest(
                &format!("stages[{i}].clusters.selector"),
                stage.clusters.selector.validate(),
            );
            if stage.clusters == ClusterMatch::default() && i + 1 < self.stages.len() {
                invalid.add(
                    format!("stages[{i}].clusters"),
                    "required, or this stage leaves no cluster for those after it",
                );
            }
        }
        if self.timeout.is_some_and(|timeout| timeout.0.is_zero()) {
            invalid.add("timeout", "expected 1s or more");
        }
        invalid.into_result()
    }
}
