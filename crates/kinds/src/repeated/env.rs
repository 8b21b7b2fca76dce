//! Leaves one definition of each environment variable.
//!
//! The kubelet reads `env` in order. The last definition of a name counts, but `$(NAME)` in a value means the latest
//! definition before that value, which may be one that is later replaced.

use std::collections::{BTreeSet, HashMap};

use serde_json::Value;

/// A longer value is not copied into the values that refer to it, so that they cannot grow without bound.
const LONGEST_COPIED: usize = 256;

/// Returns the names that were repeated.
///
/// A replaced definition is dropped, and plain text is copied to the references to it. One that only the kubelet can
/// work out stays for those references, under a name of its own.
pub(super) fn keep_last(variables: &mut Vec<Value>) -> BTreeSet<String> {
    let names = Vec::from_iter(
        variables
            .iter()
            .map(|it| it["name"].as_str().unwrap_or_default().to_owned()),
    );
    let last: HashMap<&str, usize> = names.iter().map(String::as_str).zip(0..).collect();
    let mut repeated = BTreeSet::new();
    if last.len() == names.len() {
        return repeated;
    }
    // What stands for `$(NAME)` while the latest definition of that name is one that will be replaced.
    let mut substitutes = HashMap::<&str, String>::new();
    let mut aliases = BTreeSet::new();
    for (index, mut variable) in std::mem::take(variables).into_iter().enumerate() {
        let name = names[index].as_str();
        if let Some(Value::String(value)) = variable.get_mut("value") {
            *value = rewrite_references(value, |name| substitutes.get(name).cloned());
        }
        if last[name] == index {
            substitutes.remove(name);
            variables.push(variable);
            continue;
        }
        repeated.insert(name.to_owned());
        let value = variable["value"].as_str().unwrap_or_default();
        if variable.get("valueFrom").is_none()
            && !value.contains('$')
            && value.len() <= LONGEST_COPIED
        {
            substitutes.insert(name, value.to_owned());
            continue;
        }
        let mut alias = format!("SKERRY_{index}_{name}");
        while last.contains_key(alias.as_str()) {
            alias.push('_');
        }
        substitutes.insert(name, format!("$({alias})"));
        variable["name"] = alias.as_str().into();
        aliases.insert(alias);
        variables.push(variable);
    }
    drop_unused(variables, aliases);
    repeated
}

/// Drops the variables named in `unused` to which no variable that stays refers.
fn drop_unused(variables: &mut Vec<Value>, mut unused: BTreeSet<String>) {
    for variable in std::mem::take(variables).into_iter().rev() {
        if unused.contains(variable["name"].as_str().unwrap_or_default()) {
            continue;
        }
        rewrite_references(variable["value"].as_str().unwrap_or_default(), |name| {
            unused.remove(name);
            None
        });
        variables.push(variable);
    }
    variables.reverse();
}

/// Replaces each `$(NAME)` for which there is a substitute. As in the kubelet, `$$` is a `$` that starts no reference.
fn rewrite_references(value: &str, mut substitute: impl FnMut(&str) -> Option<String>) -> String {
    let mut rewritten = String::new();
    let mut rest = value;
    while let Some((before, after)) = rest.split_once('$') {
        rewritten.push_str(before);
        if let Some(after) = after.strip_prefix('$') {
            rewritten.push_str("$$");
            rest = after;
        } else if let Some(reference) = after.strip_prefix('(') {
            let Some((name, after)) = reference.split_once(')') else {
                return format!("{rewritten}${after}");
            };
            rewritten.push_str(&substitute(name).unwrap_or_else(|| format!("$({name})")));
            rest = after;
        } else {
            rewritten.push('$');
            rest = after;
        }
    }
    rewritten + rest
}
