//! The variables, such as `${cluster.region}`, that the strings in a policy's overrides may hold.

use crate::{kubernetes::selector::validate_label_key, spec::cluster::Cluster};

/// A property of a cluster, written `${cluster.name}`, `${cluster.region}`, `${cluster.provider}`
/// or `${cluster.labels.KEY}`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Variable<'a> {
    Name,
    Region,
    Provider,
    Label(&'a str),
}

/// Gives the value of a variable, or a message that says why it has none.
pub(super) type Lookup<'l> = &'l dyn Fn(Variable<'_>) -> Result<String, String>;

impl<'a> Variable<'a> {
    /// Parses what stands between `${cluster.` and `}`.
    fn parse(name: &'a str) -> Result<Self, String> {
        if let Some(key) = name.strip_prefix("labels.")
            && validate_label_key(key).is_ok()
        {
            return Ok(Self::Label(key));
        }
        match name {
            "name" => Ok(Self::Name),
            "region" => Ok(Self::Region),
            "provider" => Ok(Self::Provider),
            _ => Err(format!(
                "${{cluster.{name}}} is not known; \
                 a cluster has a name, region, provider and labels.KEY"
            )),
        }
    }

    /// The variable's value for a cluster, or a message if the cluster has none.
    pub fn of(self, cluster: &Cluster) -> Result<String, String> {
        let spec = &cluster.spec;
        match self {
            Self::Name => Ok(cluster.name.to_string()),
            Self::Region if spec.region.is_empty() => Err("the cluster has no region".into()),
            Self::Region => Ok(spec.region.clone()),
            Self::Provider if spec.provider.is_empty() => Err("the cluster has no provider".into()),
            Self::Provider => Ok(spec.provider.clone()),
            Self::Label(key) => match cluster.labels.get(key) {
                Some(value) => Ok(value.into()),
                None => Err(format!("the cluster has no label {key}")),
            },
        }
    }
}

/// Replaces each variable in `text` by its value.
///
/// It makes one pass, so that a value is never read as a variable. `$${cluster.` stands for a
/// literal `${cluster.`, and any other `${...}` is left for a shell to read.
pub(super) fn expand(text: &mut String, lookup: Lookup<'_>) -> Result<(), String> {
    const OPENING: &str = "${cluster.";
    let mut expanded = String::new();
    let mut rest = text.as_str();
    while let Some((before, after)) = rest.split_once(OPENING) {
        if let Some(before) = before.strip_suffix('$') {
            expanded.push_str(before);
            expanded.push_str(OPENING);
            rest = after;
        } else {
            let (name, after) = after
                .split_once('}')
                .ok_or("a ${cluster. lacks its closing brace")?;
            expanded.push_str(before);
            expanded.push_str(&lookup(Variable::parse(name)?)?);
            rest = after;
        }
    }
    *text = expanded + rest;
    Ok(())
}
