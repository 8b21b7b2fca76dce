//! A namespace, its limits, and the objects in it that select pods.

use super::{Meta, Resources};
use crate::selector::{Labels, Operator, Selector};

trimmed! {
    pub struct Labelled {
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
    }

    /// A Service or a ReplicationController.
    pub struct Selecting {
        pub metadata: Meta,
        pub spec: SelectingSpec,
    }

    pub struct SelectingSpec {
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

impl Selecting {
    pub fn selector(&self) -> Selector {
        Selector { match_labels: self.spec.selector.clone(), ..Selector::default() }
    }
}
