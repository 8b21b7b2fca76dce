//! Validates the CEL expressions in a kind rule's `health`, and tells a custom resource's health by
//! evaluating them.
//!
//! A kind rule tells Skerry how to treat a custom kind. A user writes one as a `KindRule`, and
//! Skerry ships others. Where the expressions do not decide, the conventions do: they read health
//! from the conditions and fields that most operators write.

mod compile;
mod cost;
mod expression;
mod syntax;

use cost::CostEstimator;
use expression::{EvaluationError, Expression, Origin};
use serde_json::{Value, json};
use skerry_model::{
    Invalid,
    observed::status::{Health, State},
    spec::kind_rule::{HealthRule, KindRule},
    text,
};

/// Refuses a user's expressions if they cannot be parsed, use unknown names or could cost too much.
pub(crate) fn validate(rule: &HealthRule) -> Result<(), Invalid> {
    let mut invalid = Invalid::default();
    for (field, source) in [
        ("ready", &rule.ready),
        ("failed", &rule.failed),
        ("message", &rule.message),
    ] {
        if !source.is_empty()
            && let Err(message) = validate_expression(source)
        {
            invalid.add(field, message);
        }
    }
    invalid.into_result()
}

fn validate_expression(source: &str) -> Result<(), String> {
    let compiled = compile::compile(source)?;
    if syntax::builds_values(&compiled, None) {
        return Err(
            "map() is not allowed, since its cost has no bound; use all, exists or filter".into(),
        );
    }
    if let Some(name) = syntax::undeclared_name(&compiled, &["self"]) {
        return Err(format!(
            "{name} is not known; the object is self, and a string needs quotes"
        ));
    }
    if syntax::shadows_self(&compiled) {
        return Err("self is the object; give the loop's variable another name".into());
    }
    CostEstimator::SMALL_OBJECT.check(&compiled)?;

    // An unknown function shows only when the expression runs, so it is tried on an empty object.
    let expression = Expression {
        source,
        origin: Origin::User,
    };
    match expression.evaluate(&json!({})) {
        Err(EvaluationError::Invalid(message)) if message.starts_with("Undeclared") => Err(message),
        _ => Ok(()),
    }
}

/// The health expressions that are in force for one custom kind.
pub(crate) struct HealthExpressions<'a> {
    /// Is true for an object that is ready.
    ready: Option<Expression<'a>>,
    /// Is true for an object that has failed. It is evaluated before `ready`.
    failed: Option<Expression<'a>>,
    /// Gives the message for an object that has failed or is not ready.
    message: Option<Expression<'a>>,
}

impl<'a> HealthExpressions<'a> {
    /// Takes each expression from the user's rule if that sets it, and otherwise from the shipped
    /// rule.
    pub fn new(user_rule: Option<&'a KindRule>, shipped_rule: Option<&'a KindRule>) -> Self {
        let choose = |field: fn(&HealthRule) -> &str| {
            for (rule, origin) in [(user_rule, Origin::User), (shipped_rule, Origin::Shipped)] {
                let source = rule.map_or("", |rule| field(&rule.health));
                if !source.is_empty() {
                    return Some(Expression { source, origin });
                }
            }
            None
        };
        Self {
            ready: choose(|health| &health.ready),
            failed: choose(|health| &health.failed),
            message: choose(|health| &health.message),
        }
    }

    /// The health of a live object. If it has not failed and there is no `ready` expression, its
    /// health is `by_conventions`.
    pub fn health(&self, object: &Value, by_conventions: impl Fn() -> Health) -> Health {
        if let Some(failed) = self.failed {
            match failed.is_true(object) {
                Ok(true) => {
                    let message = format!("it has failed, by {}", failed.rule_name());
                    let health = Health::new(State::Failed, message);
                    return self.explain(health, failed.origin, object, by_conventions);
                }
                Err(EvaluationError::Invalid(error)) => {
                    return broken_rule(failed, "failed", &error);
                }
                Ok(false) | Err(EvaluationError::MissingField(_)) => {}
            }
        }
        let Some(ready) = self.ready else {
            return by_conventions();
        };
        let message = match ready.is_true(object) {
            Ok(true) => return Health::READY,
            Ok(false) => format!("it is not ready, by {}", ready.rule_name()),
            Err(EvaluationError::MissingField(name)) => format!("it has no field {name} yet"),
            Err(EvaluationError::Invalid(error)) => return broken_rule(ready, "ready", &error),
        };
        let health = Health::new(State::Progressing, message);
        self.explain(health, ready.origin, object, by_conventions)
    }

    /// Gives a better message to the `health` that an expression has found. If that expression is a
    /// shipped one, the conventions say what is wrong, and may make the state worse. The `message`
    /// expression has the last word on the message.
    fn explain(
        &self,
        mut health: Health,
        decided_by: Origin,
        object: &Value,
        by_conventions: impl Fn() -> Health,
    ) -> Health {
        if decided_by == Origin::Shipped {
            let conventional = by_conventions();
            if conventional.state > State::Applied {
                health = Health::new(health.state.max(conventional.state), conventional.message);
            }
        }
        if let Some(expression) = self.message
            && let Ok(cel::Value::String(message)) = expression.evaluate(object)
            && !message.is_empty()
        {
            health.message = text::sanitize(&message);
        }
        health
    }
}

/// The health of an object for which the expression in `health.<field>` cannot be evaluated.
fn broken_rule(expression: Expression<'_>, field: &str, error: &str) -> Health {
    let message = format!("health.{field} of {}: {error}", expression.rule_name());
    Health::new(State::Degraded, text::sanitize(&message))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ready(source: &str) -> HealthRule {
        HealthRule {
            ready: source.into(),
            ..HealthRule::default()
        }
    }

    fn health_by(health: &HealthRule, object: &Value) -> Health {
        let rule = KindRule {
            health: health.clone(),
            ..KindRule::default()
        };
        HealthExpressions::new(Some(&rule), None).health(object, || Health::READY)
    }

    #[test]
    fn a_rule_tells_ready_from_waiting_from_failed() {
        let rule = HealthRule {
            ready: "self.status.conditions.exists(c, c.type == 'Up') \
                && self.status.size == self.spec.size - 1"
                .into(),
            failed: "self.status.phase in ['Broken']".into(),
            message: "self.status.why".into(),
        };
        assert_eq!(validate(&rule), Ok(()));
        let at = |status| health_by(&rule, &json!({"spec": {"size": 3}, "status": status}));
        assert_eq!(
            at(json!({"conditions": [{"type": "Up"}], "size": 2})),
            Health::READY
        );
        assert_eq!(
            at(Value::Null),
            Health::new(State::Progressing, "it has no field status yet")
        );
        assert_eq!(
            at(json!({"phase": "Broken", "why": "no disk"})),
            Health::new(State::Failed, "no disk")
        );
    }

    #[test]
    fn a_costly_or_broken_expression_is_refused() {
        let cases = [
            (
                "self.a.all(x, self.a.all(y, self.a.all(z, x == z)))".into(),
                "cost more than the limit",
            ),
            (
                "self.a.map(x, x + x).size() > 0".into(),
                "map() is not allowed",
            ),
            (
                "self.a.map(x, [x, x]).size() > 0".into(),
                "map() is not allowed",
            ),
            ("self.status.phase == Running".into(), "the object is self"),
            ("self.a ==".into(), "Syntax error"),
            ("'a'.matches('b')".into(), "matches"),
            (
                format!("{}1{}", "(".repeat(400), ")".repeat(400)),
                "ecursion",
            ),
            (format!("{}true", "true && ".repeat(200)), "1 KiB"),
            (format!("self{} == 1", ".a".repeat(500)), "limit"),
        ];
        for (source, expected) in cases {
            let error = validate(&ready(&source)).unwrap_err().to_string();
            assert!(error.contains(expected), "{source}: {error}");
        }
        assert_eq!(
            validate(&ready("self.a.filter(x, x.ok).all(x, x.n > 1)")),
            Ok(())
        );
        assert_eq!(
            validate(&ready(&format!(
                "1{} > 0",
                " + 1".repeat(usize::from(compile::MAX_NESTING) - 2)
            ))),
            Ok(())
        );
    }

    #[test]
    fn an_object_that_would_make_it_costly_is_not_evaluated() {
        let rule = ready("self.a.all(x, self.a.exists(y, x == y))");
        assert_eq!(validate(&rule), Ok(()));
        let health = health_by(&rule, &json!({"a": vec![1; 5000]}));
        assert_eq!(health.state, State::Degraded, "{}", health.message);
        assert_eq!(
            health_by(&rule, &json!({"a": [1], "unrelated": vec![1; 5000]})),
            Health::READY
        );
    }
}
