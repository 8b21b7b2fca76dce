//! Namespaces, their quotas and limit ranges, and the objects in them that select pods.

use super::{Meta, Resources, requests::fill_in};
use crate::kubernetes::selector::{Labels, Operator, Selector};

trimmed! {
    /// An object of which only the metadata matters, such as a Namespace.
    pub struct MetadataOnly {
        pub metadata: Meta,
    }

    /// A ResourceQuota.
    pub struct Quota {
        pub metadata: Meta,
        pub spec: QuotaSpec,
        pub status: QuotaStatus,
    }

    /// The limits of a ResourceQuota, and the pods that they apply to.
    pub struct QuotaSpec {
        pub hard: Resources,
        pub scopes: Vec<String>,
        pub scope_selector: ScopeSelector,
    }

    /// Narrows a ResourceQuota to the pods that meet all of these expressions.
    pub struct ScopeSelector {
        pub match_expressions: Vec<Scope>,
    }

    /// One expression of a scope selector, such as on the pod's PriorityClass.
    pub struct Scope {
        pub scope_name: String,
        pub operator: Option<Operator>,
        pub values: Vec<String>,
    }

    /// The limits that a ResourceQuota enforces, and how much of each is used.
    pub struct QuotaStatus {
        pub hard: Resources,
        pub used: Resources,
    }

    /// A LimitRange, which defaults and bounds the resources of the pods in its namespace.
    pub struct LimitRange {
        pub metadata: Meta,
        pub spec: LimitRangeSpec,
    }

    /// The `spec` of a LimitRange.
    pub struct LimitRangeSpec {
        pub limits: Vec<Limit>,
    }

    /// A `LimitRangeItem`: the defaults and bounds for one type of thing, such as "Container".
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

    /// The `spec` of a Service or a ReplicationController, whose selector is a plain map.
    pub struct PodSelectingSpec {
        pub selector: Labels,
    }

    /// A ReplicaSet, of which scheduling needs only the selector.
    pub struct ReplicaSet {
        pub metadata: Meta,
        pub spec: ReplicaSetSpec,
    }

    /// The `spec` of a ReplicaSet.
    pub struct ReplicaSetSpec {
        pub selector: Selector,
    }
}

impl Quota {
    /// The name of each of the quota's scopes, from both `scopes` and `scopeSelector`.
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
    /// Fills in the defaults that the API server adds when it stores a LimitRange, and that a
    /// manifest therefore lacks.
    pub(super) fn with_defaults(mut self) -> Self {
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
