//! Health as a `KindRule` states it, in CEL.

mod cost;

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
    thread,
};

use cel::{Context, Env, IdedExpr, parser::Parser};
use cost::{Measure, builds, depth, hides_self, longest, undeclared};
use parking_lot::Mutex;
use serde_json::Value;
use skerry_model::{
    Invalid,
    kind_rule::{HealthRule, KindRule},
    status::{Health, State},
    text,
};

const SOURCE_BYTES: usize = 1024;
const NESTING: u16 = 20;
/// A rule is refused if it is too costly for an object like this.
const MODEST: Measure<'_> = Measure {
    object: &Value::Null,
    longest: 16,
    bytes: 2048,
};
const CACHED: usize = 256;

fn compile(source: &str) -> Result<Arc<IdedExpr>, String> {
    static COMPILED: LazyLock<Mutex<HashMap<String, Arc<IdedExpr>>>> =
        LazyLock::new(Mutex::default);
    if let Some(known) = COMPILED.lock().get(source) {
        return Ok(known.clone());
    }
    if source.len() > SOURCE_BYTES {
        return Err("longer than the limit of 1 KiB".into());
    }
    let expression = Arc::new(parse(source)?);
    let mut compiled = COMPILED.lock();
    if compiled.len() >= CACHED {
        compiled.clear();
    }
    compiled.insert(source.into(), expression.clone());
    Ok(expression)
}

/// The parser's own limit does not cover a chain of operators, so it gets a stack that the longest source fits in.
fn parse(source: &str) -> Result<IdedExpr, String> {
    let parse = || {
        let parser = Parser::new()
            .max_recursion_depth(NESTING)
            .enable_optional_syntax(true);
        let first_line = |error: cel::ParseErrors| {
            error
                .to_string()
                .lines()
                .next()
                .unwrap_or_default()
                .to_owned()
        };
        let expression = parser.parse(source).map_err(first_line)?;
        let is_shallow = depth(&expression) <= NESTING.into();
        if is_shallow {
            Ok(expression)
        } else {
            Err(format!("nested deeper than the limit of {NESTING}"))
        }
    };
    thread::scope(|scope| {
        let parsing = thread::Builder::new()
            .stack_size(64 << 20)
            .spawn_scoped(scope, parse);
        parsing
            .map_err(|error| error.to_string())?
            .join()
            .map_err(|_| "it cannot be parsed")?
    })
}

pub(crate) fn validate(rule: &HealthRule) -> Result<(), Invalid> {
    let check = |source: &str| {
        let expression = compile(source)?;
        if builds(&expression, None) {
            return Err(
                "map() is not allowed, since its cost has no bound; use all, exists or filter"
                    .into(),
            );
        }
        if let Some(name) = undeclared(&expression, &["self"]) {
            return Err(format!(
                "{name} is not known; the object is self, and a string needs quotes"
            ));
        }
        if hides_self(&expression) {
            return Err("self is the object; give the loop's variable another name".into());
        }
        MODEST.afford(&expression)?;
        match (Expression {
            source,
            is_shipped: false,
        })
        .evaluate(&serde_json::json!({}))
        {
            Err(Fault::Other(fault)) if fault.starts_with("Undeclared") => Err(fault),
            _ => Ok(()),
        }
    };
    let mut invalid = Invalid::default();
    for (field, source) in [
        ("ready", &rule.ready),
        ("failed", &rule.failed),
        ("message", &rule.message),
    ] {
        if let Some(Err(fault)) = (!source.is_empty()).then(|| check(source)) {
            invalid.add(field, fault);
        }
    }
    invalid.into_result()
}

enum Fault {
    /// The controller has not written this field yet.
    Absent(String),
    Other(String),
}

/// CEL tells signed from unsigned, and Kubernetes' integers are signed.
fn convert(value: &Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => number
            .as_i64()
            .map_or_else(|| number.as_f64().unwrap_or(0.0).into(), Into::into),
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => Vec::from_iter(items.iter().map(convert)).into(),
        Value::Object(fields) => {
            let present = fields.iter().filter(|(_, field)| !field.is_null());
            HashMap::<_, _>::from_iter(present.map(|(name, field)| (name.clone(), convert(field))))
                .into()
        }
    }
}

#[derive(Clone, Copy)]
struct Expression<'a> {
    source: &'a str,
    is_shipped: bool,
}

impl Expression<'_> {
    fn evaluate(self, object: &Value) -> Result<cel::Value, Fault> {
        static STANDARD: LazyLock<Arc<Env>> = LazyLock::new(|| Env::stdlib().into());
        let expression = compile(self.source).map_err(Fault::Other)?;
        // The estimate is far above the true cost of a shipped expression, which passes over each list a few times.
        // It would refuse a large but healthy object.
        if !self.is_shipped {
            let measure = Measure {
                object,
                longest: longest(object),
                bytes: object.to_string().len() as u64,
            };
            measure.afford(&expression).map_err(Fault::Other)?;
        }
        let mut context = Context::with_env(STANDARD.clone());
        context.add_variable_from_value("self", convert(object));
        context.resolve(&expression).map_err(|error| match error {
            cel::ExecutionError::NoSuchKey(name) => Fault::Absent(name.to_string()),
            other => Fault::Other(other.to_string()),
        })
    }

    fn holds(self, object: &Value) -> Result<bool, Fault> {
        match self.evaluate(object)? {
            cel::Value::Bool(holds) => Ok(holds),
            _ => Err(Fault::Other("it gives neither true nor false".into())),
        }
    }

    fn rule_name(self) -> &'static str {
        if self.is_shipped {
            "the shipped rule for its kind"
        } else {
            "its KindRule"
        }
    }

    fn broken(self, field: &str, fault: &str) -> Health {
        Health::new(
            State::Degraded,
            text::sanitize(&format!("health.{field} of {}: {fault}", self.rule_name())),
        )
    }
}

/// The health expressions in force for a kind.
pub(crate) struct Expressions<'a> {
    ready: Option<Expression<'a>>,
    failed: Option<Expression<'a>>,
    message: Option<Expression<'a>>,
}

impl<'a> Expressions<'a> {
    /// Each expression is the user's, or else the shipped one.
    pub(crate) fn of(own: Option<&'a KindRule>, shipped: Option<&'a KindRule>) -> Self {
        let choose = |field: fn(&HealthRule) -> &str| {
            let own = own.map(|rule| Expression {
                source: field(&rule.health),
                is_shipped: false,
            });
            let shipped = shipped.map(|rule| Expression {
                source: field(&rule.health),
                is_shipped: true,
            });
            own.into_iter()
                .chain(shipped)
                .find(|expression| !expression.source.is_empty())
        };
        Self {
            ready: choose(|health| &health.ready),
            failed: choose(|health| &health.failed),
            message: choose(|health| &health.message),
        }
    }

    /// With no `ready`, the conventions decide whatever has not failed.
    pub(crate) fn assess(&self, object: &Value, conventions: impl Fn() -> Health) -> Health {
        if let Some(failed) = self.failed {
            match failed.holds(object) {
                Ok(true) => {
                    let otherwise = format!("it has failed, by {}", failed.rule_name());
                    return self.explain(State::Failed, failed, otherwise, object, conventions);
                }
                Err(Fault::Other(fault)) => return failed.broken("failed", &fault),
                Ok(false) | Err(Fault::Absent(_)) => {}
            }
        }
        let Some(ready) = self.ready else {
            return conventions();
        };
        let otherwise = match ready.holds(object) {
            Ok(true) => return Health::READY,
            Ok(false) => format!("it is not ready, by {}", ready.rule_name()),
            Err(Fault::Absent(name)) => format!("it has no field {name} yet"),
            Err(Fault::Other(fault)) => return ready.broken("ready", &fault),
        };
        self.explain(State::Progressing, ready, otherwise, object, conventions)
    }

    /// Gives the reason for the state that `decider` has found. A shipped expression leaves it to the conventions to say
    /// what is wrong, and how badly.
    fn explain(
        &self,
        state: State,
        decider: Expression<'_>,
        otherwise: String,
        object: &Value,
        conventions: impl Fn() -> Health,
    ) -> Health {
        let mut health = Health::new(state, otherwise);
        if decider.is_shipped {
            let conventional = conventions();
            if conventional.state > State::Applied {
                health = Health::new(state.max(conventional.state), conventional.message);
            }
        }
        if let Some(message) = self.message
            && let Ok(cel::Value::String(said)) = message.evaluate(object)
            && !said.is_empty()
        {
            health.message = text::sanitize(&said);
        }
        health
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn ready(source: &str) -> HealthRule {
        HealthRule {
            ready: source.into(),
            ..HealthRule::default()
        }
    }

    fn assess(health: &HealthRule, object: &Value) -> Health {
        let rule = KindRule {
            health: health.clone(),
            ..KindRule::default()
        };
        Expressions::of(Some(&rule), None).assess(object, || Health::READY)
    }

    #[test]
    fn a_rule_tells_ready_from_waiting_from_failed() {
        let rule = HealthRule {
            ready: "self.status.conditions.exists(c, c.type == 'Up') && self.status.size == self.spec.size - 1".into(),
            failed: "self.status.phase in ['Broken']".into(),
            message: "self.status.why".into(),
        };
        assert_eq!(validate(&rule), Ok(()));
        let at = |status| assess(&rule, &json!({"spec": {"size": 3}, "status": status}));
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
                " + 1".repeat(usize::from(NESTING) - 2)
            ))),
            Ok(())
        );
    }

    #[test]
    fn an_object_that_would_make_it_costly_is_not_evaluated() {
        let rule = ready("self.a.all(x, self.a.exists(y, x == y))");
        assert_eq!(validate(&rule), Ok(()));
        let health = assess(&rule, &json!({"a": vec![1; 5000]}));
        assert_eq!(health.state, State::Degraded, "{}", health.message);
        assert_eq!(
            assess(&rule, &json!({"a": [1], "unrelated": vec![1; 5000]})),
            Health::READY
        );
    }
}
