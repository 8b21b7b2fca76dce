//! Parses a label selector from the text that `kubectl --selector` takes.

use std::str::FromStr;

use super::{Operator, Requirement, Selector, validate_label_value};
use crate::Invalid;

impl FromStr for Selector {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let mut selector = Selector::default();
        for term in split_terms(text).map(str::trim) {
            let Some(requirement) = parse_requirement(term).filter(is_valid) else {
                let examples = "region=eu, tier!=test, region in (eu, us), gpu or !gpu";
                let message = format!("{term:?} is not a selector such as {examples}");
                return Err(Invalid::at("", message));
            };
            selector.match_expressions.push(requirement);
        }
        Ok(selector)
    }
}

fn is_valid(requirement: &Requirement) -> bool {
    requirement.validate().is_ok()
        && requirement
            .values
            .iter()
            .all(|value| validate_label_value(value).is_ok())
}

/// Splits at the commas that are outside parentheses.
fn split_terms(text: &str) -> impl Iterator<Item = &str> {
    let mut in_parentheses = false;
    text.split(move |character| {
        match character {
            '(' => in_parentheses = true,
            ')' => in_parentheses = false,
            _ => {}
        }
        character == ',' && !in_parentheses
    })
}

/// Parses one term: `key in (a, b)`, a comparison such as `key=value`, `key` or `!key`.
fn parse_requirement(term: &str) -> Option<Requirement> {
    if let Some((head, list)) = term.split_once('(') {
        let (key, word) = head.trim().rsplit_once(char::is_whitespace)?;
        let operator = match word {
            "in" => Operator::In,
            "notin" => Operator::NotIn,
            _ => return None,
        };
        let values = list
            .strip_suffix(')')?
            .split(',')
            .map(|value| value.trim().to_owned())
            .collect();
        return Some(Requirement {
            key: key.trim().into(),
            operator,
            values,
        });
    }
    // "=" is part of "!=" and of "==", so it is tried after them.
    let signs = [
        ("!=", Operator::NotIn),
        ("==", Operator::In),
        ("=", Operator::In),
        (">", Operator::Gt),
        ("<", Operator::Lt),
    ];
    for (sign, operator) in signs {
        if let Some((key, value)) = term.split_once(sign) {
            return Some(Requirement {
                key: key.trim().into(),
                operator,
                values: vec![value.trim().into()],
            });
        }
    }
    let (key, operator) = match term.strip_prefix('!') {
        Some(key) => (key.trim(), Operator::DoesNotExist),
        None => (term, Operator::Exists),
    };
    Some(Requirement {
        key: key.into(),
        operator,
        values: Vec::new(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_selector_reads_as_it_does_for_kubectl() {
        let label = |key: &str| match key {
            "skerry.dev/region" => Some("eu"),
            "size" => Some("3"),
            _ => None,
        };
        let cases = [
            ("skerry.dev/region=eu", true),
            (" skerry.dev/region == eu , size>2", true),
            ("skerry.dev/region!=eu", false),
            ("tier!=test", true),
            ("skerry.dev/region in (us, eu),!gpu", true),
            ("skerry.dev/region notin(us,eu)", false),
            ("size,gpu", false),
        ];
        for (text, matches) in cases {
            assert_eq!(
                text.parse::<Selector>().unwrap().matches_by(label),
                matches,
                "{text}"
            );
        }
        for text in [
            "",
            "a=b,",
            "a in b",
            "a within (b)",
            "a in (b",
            "a b",
            "region: eu",
            "a=b c",
        ] {
            assert!(text.parse::<Selector>().is_err(), "{text}");
        }
    }
}
