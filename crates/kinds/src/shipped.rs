//! The kind rules that come with Skerry.

use skerry_model::{ObjectKey, kind_rule::KindRule};

static RULES: &[KindRule] = &[];

/// The shipped rule for an object's kind.
pub fn rule(key: &ObjectKey) -> Option<&'static KindRule> {
    RULES.iter().find(|rule| key.is(&rule.group, &rule.kind))
}
