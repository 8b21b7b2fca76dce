//! Rewrites a container's `env` so that it defines each variable once, and the container sees the
//! same values.
//!
//! The kubelet reads `env` in order. The last definition of a name counts, but `$(NAME)` in a value
//! means the latest definition before that value, which may be one that is later replaced.

use std::collections::{BTreeSet, HashMap};

use serde_json::Value;

use crate::untyped::string;

/// A longer value is not copied into the values that refer to it, so that they cannot grow without
/// bound.
const MAX_INLINED_BYTES: usize = 256;

/// Keeps the last definition of each variable, and returns the names that were defined more than
/// once.
///
/// An earlier definition is dropped, and if it is plain text, that text is copied into the values
/// that refer to it. If only the kubelet can work out its value, it stays for those references
/// under an alias.
pub(super) fn keep_last(variables: &mut Vec<Value>) -> BTreeSet<String> {
    let names: Vec<String> = variables
        .iter()
        .map(|variable| string(&variable["name"]).to_owned())
        .collect();
    let mut last_index = HashMap::new();
    for (index, name) in names.iter().enumerate() {
        last_index.insert(name.as_str(), index);
    }
    let mut repeated = BTreeSet::new();
    if last_index.len() == names.len() {
        return repeated;
    }
    // This holds the text that replaces `$(NAME)` while the latest definition of that name is one
    // that will be replaced.
    let mut substitutes = HashMap::<&str, String>::new();
    let mut aliases = BTreeSet::new();
    for (index, mut variable) in std::mem::take(variables).into_iter().enumerate() {
        let name = names[index].as_str();
        if let Some(Value::String(value)) = variable.get_mut("value") {
            *value = rewrite_references(value, |name| substitutes.get(name).cloned());
        }
        if last_index[name] == index {
            substitutes.remove(name);
            variables.push(variable);
            continue;
        }
        repeated.insert(name.to_owned());
        let value = string(&variable["value"]);
        let is_plain_text = variable.get("valueFrom").is_none() && !value.contains('$');
        if is_plain_text && value.len() <= MAX_INLINED_BYTES {
            substitutes.insert(name, value.to_owned());
            continue;
        }
        let mut alias = format!("SKERRY_{index}_{name}");
        while last_index.contains_key(alias.as_str()) {
            alias.push('_');
        }
        substitutes.insert(name, format!("$({alias})"));
        variable["name"] = alias.as_str().into();
        aliases.insert(alias);
        variables.push(variable);
    }
    drop_unused_aliases(variables, aliases);
    repeated
}

/// Drops each alias to which no remaining variable refers. `unused` starts as the names of all the
/// aliases. A reference always points backwards, so one pass from the end finds every use.
fn drop_unused_aliases(variables: &mut Vec<Value>, mut unused: BTreeSet<String>) {
    for variable in std::mem::take(variables).into_iter().rev() {
        if unused.contains(string(&variable["name"])) {
            continue;
        }
        // This call only visits the references, and rewrites none.
        rewrite_references(string(&variable["value"]), |name| {
            unused.remove(name);
            None
        });
        variables.push(variable);
    }
    variables.reverse();
}

/// Replaces each `$(NAME)` for which there is a substitute. As in the kubelet, `$$` is a `$` that
/// starts no reference.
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
