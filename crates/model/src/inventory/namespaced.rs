//! A namespace, its limits, and the objects in it that select pods.

use super::{Meta, Resources, requests::fill_in};
use crate::selector::{Labels, Operator, Selector};

trimmed! {
    pub struct MetadataOnly {
        pub metadata: Meta,
    }

    pub struct Quota {
        pub metadata: Meta,
        pub spec: QuotaSpec,
        pub status: QuotaStatus,
    }

    pub struct QuotaSpec {
        pub hard: Resources,
        pub scopes: Vec<String>,
        pub scope_selector: ScopeSelector,
    }

    pub struct ScopeSelector {
        pub match_expressions: Vec<Scope>,
    }

    pub struct Scope {
        pub scope_name: String,
        pub operator: Option<Operator>,
        pub values: Vec<String>,
    }

    pub struct QuotaStatus {
        pub hard: Resources,
        pub used: Resources,
    }

    pub struct LimitRange {
        pub metadata: Meta,
        pub spec: LimitRangeSpec,
    }

    pub struct LimitRangeSpec {
        pub limits: Vec<Limit>,
    }

    pub struct Limit {
        pub r#type: String,
        pub default: Resources,
        pub default_request: Resources,
        pub min: Resources,
        pub max: Resources,
        pub max_limit_request_ratio: Resources,
    }

    /// A Service or a ReplicationController.
    pub struct PodSelectingObject {
        pub metadata: Meta,
        pub spec: PodSelectingSpec,
    }

    pub struct PodSelectingSpec {
        pub selector: Labels,
    }

    pub struct ReplicaSet {
        pub metadata: Meta,
        pub spec: ReplicaSetSpec,
    }

    pub struct ReplicaSetSpec {
        pub selector: Selector,
    }
}

impl Quota {
    /// Each of its scopes, from either field that can state one.
    pub fn scope_names(&self) -> impl Iterator<Item = &String> {
        let selected = self
            .spec
            .scope_selector
            .match_expressions
            .iter()
            .map(|scope| &scope.scope_name);
        self.spec.scopes.iter().chain(selected)
    }

    pub fn is_scoped_by_priority_class(&self) -> bool {
        self.scope_names().any(|name| name == "PriorityClass")
    }
}

impl LimitRange {
    /// With the defaults that the API server fills in when it stores one, which a manifest does not show.
    pub(super) fn defaulted(mut self) -> Self {
        for limit in &mut self.spec.limits {
            if limit.r#type == "Container" {
                fill_in(&mut limit.default, &limit.max);
                fill_in(&mut limit.default_request, &limit.default);
                fill_in(&mut limit.default_request, &limit.min);
            }
        }
        self
    }
}

impl PodSelectingObject {
    pub fn selector(&self) -> Selector {
        Selector {
            match_labels: self.spec.selector.clone(),
            ..Selector::default()
        }
    }
}
