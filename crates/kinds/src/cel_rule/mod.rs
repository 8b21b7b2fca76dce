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
    kind_rule::HealthRule,
    status::{Health, State},
    text,
};

const SOURCE_BYTES: usize = 1024;
const NESTING: u16 = 20;
/// A rule is refused if it is too costly for an object like this.
const MODEST: Measure<'_> = Measure { object: &Value::Null, longest: 16, bytes: 2048 };
const CACHED: usize = 256;

fn compile(source: &str) -> Result<Arc<IdedExpr>, String> {
    static COMPILED: LazyLock<Mutex<HashMap<String, Arc<IdedExpr>>>> = LazyLock::new(Mutex::default);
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
        let parser = Parser::new().max_recursion_depth(NESTING).enable_optional_syntax(true);
        let first_line = |error: cel::ParseErrors| error.to_string().lines().next().unwrap_or_default().to_owned();
        let expression = parser.parse(source).map_err(first_line)?;
        let is_shallow = depth(&expression) <= NESTING.into();
        if is_shallow { Ok(expression) } else { Err(format!("nested deeper than the limit of {NESTING}")) }
    };
    thread::scope(|scope| {
        let parsing = thread::Builder::new().stack_size(64 << 20).spawn_scoped(scope, parse);
        parsing.map_err(|error| error.to_string())?.join().map_err(|_| "it cannot be parsed")?
    })
}

pub(crate) fn validate(rule: &HealthRule) -> Result<(), Invalid> {
    let check = |source: &str| {
        let expression = compile(source)?;
        if builds(&expression, None) {
            return Err("map() is not allowed, since its cost has no bound; use all, exists or filter".into());
        }
        if let Some(name) = undeclared(&expression, &["self"]) {
            return Err(format!("{name} is not known; the object is self, and a string needs quotes"));
        }
        if hides_self(&expression) {
            return Err("self is the object; give the loop's variable another name".into());
        }
        MODEST.afford(&expression)?;
        match evaluate(source, &serde_json::json!({})) {
            Err(Fault::Other(fault)) if fault.starts_with("Undeclared") => Err(fault),
            _ => Ok(()),
        }
    };
    let mut invalid = Invalid::default();
    for (field, source) in [("ready", &rule.ready), ("failed", &rule.failed), ("message", &rule.message)] {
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
        Value::Number(number) => number.as_i64().map_or_else(|| number.as_f64().unwrap_or(0.0).into(), Into::into),
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => Vec::from_iter(items.iter().map(convert)).into(),
        Value::Object(fields) => {
            let present = fields.iter().filter(|(_, field)| !field.is_null());
            HashMap::<_, _>::from_iter(present.map(|(name, field)| (name.clone(), convert(field)))).into()
        }
    }
}

fn evaluate(source: &str, object: &Value) -> Result<cel::Value, Fault> {
    static STANDARD: LazyLock<Arc<Env>> = LazyLock::new(|| Env::stdlib().into());
    let expression = compile(source).map_err(Fault::Other)?;
    Measure { object, longest: longest(object), bytes: object.to_string().len() as u64 }
        .afford(&expression)
        .map_err(Fault::Other)?;
    let mut context = Context::with_env(STANDARD.clone());
    context.add_variable_from_value("self", convert(object));
    context.resolve(&expression).map_err(|error| match error {
        cel::ExecutionError::NoSuchKey(name) => Fault::Absent(name.to_string()),
        other => Fault::Other(other.to_string()),
    })
}

/// `None` if the rule says nothing. With no `ready`, the conventions decide that.
pub(crate) fn assess(rule: &HealthRule, object: &Value, conventions: fn(&Value) -> Health) -> Option<Health> {
    let holds = |source: &str| match evaluate(source, object)? {
        cel::Value::Bool(holds) => Ok(holds),
        _ => Err(Fault::Other("it gives neither true nor false".into())),
    };
    let because = |state, otherwise: &str| match (!rule.message.is_empty()).then(|| evaluate(&rule.message, object)) {
        Some(Ok(cel::Value::String(said))) if !said.is_empty() => Health::new(state, text::foreign(&said)),
        _ => Health::new(state, otherwise),
    };
    let broken =
        |field, fault| Health::new(State::Degraded, text::foreign(&format!("health.{field} of its KindRule: {fault}")));
    Some(match (!rule.failed.is_empty()).then(|| holds(&rule.failed)) {
        Some(Ok(true)) => because(State::Failed, "it has failed, by its KindRule"),
        Some(Err(Fault::Other(fault))) => broken("failed", fault),
        None if rule.ready.is_empty() => return None,
        _ if rule.ready.is_empty() => conventions(object),
        _ => match holds(&rule.ready) {
            Ok(true) => Health::READY,
            Ok(false) => because(State::Progressing, "it is not ready, by its KindRule"),
            Err(Fault::Absent(name)) => because(State::Progressing, &format!("it has no field {name} yet")),
            Err(Fault::Other(fault)) => broken("ready", fault),
        },
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn ready(source: &str) -> HealthRule {
        HealthRule { ready: source.into(), ..HealthRule::default() }
    }

    #[test]
    fn a_rule_tells_ready_from_waiting_from_failed() {
        let rule = HealthRule {
            ready: "self.status.conditions.exists(c, c.type == 'Up') && self.status.size == self.spec.size - 1".into(),
            failed: "self.status.phase in ['Broken']".into(),
            message: "self.status.why".into(),
        };
        assert_eq!(validate(&rule), Ok(()));
        let at = |status| assess(&rule, &json!({"spec": {"size": 3}, "status": status}), |_| Health::READY).unwrap();
        assert_eq!(at(json!({"conditions": [{"type": "Up"}], "size": 2})), Health::READY);
        assert_eq!(at(Value::Null), Health::new(State::Progressing, "it has no field status yet"));
        assert_eq!(at(json!({"phase": "Broken", "why": "no disk"})), Health::new(State::Failed, "no disk"));
    }

    #[test]
    fn a_costly_or_broken_expression_is_refused() {
        let cases = [
            ("self.a.all(x, self.a.all(y, self.a.all(z, x == z)))".into(), "cost more than the limit"),
            ("self.a.map(x, x + x).size() > 0".into(), "map() is not allowed"),
            ("self.a.map(x, [x, x]).size() > 0".into(), "map() is not allowed"),
            ("self.status.phase == Running".into(), "the object is self"),
            ("self.a ==".into(), "Syntax error"),
            ("'a'.matches('b')".into(), "matches"),
            (format!("{}1{}", "(".repeat(400), ")".repeat(400)), "ecursion"),
            (format!("{}true", "true && ".repeat(200)), "1 KiB"),
            (format!("self{} == 1", ".a".repeat(500)), "limit"),
        ];
        for (source, expected) in cases {
            let error = validate(&ready(&source)).unwrap_err().to_string();
            assert!(error.contains(expected), "{source}: {error}");
        }
        assert_eq!(validate(&ready("self.a.filter(x, x.ok).all(x, x.n > 1)")), Ok(()));
        assert_eq!(validate(&ready(&format!("1{} > 0", " + 1".repeat(usize::from(NESTING) - 2)))), Ok(()));
    }

    #[test]
    fn an_object_that_would_make_it_costly_is_not_evaluated() {
        let rule = ready("self.a.all(x, self.a.exists(y, x == y))");
        assert_eq!(validate(&rule), Ok(()));
        let health = assess(&rule, &json!({"a": vec![1; 5000]}), |_| Health::READY).unwrap();
        assert_eq!(health.state, State::Degraded, "{}", health.message);
        assert_eq!(
            assess(&rule, &json!({"a": [1], "unrelated": vec![1; 5000]}), |_| Health::READY),
            Some(Health::READY)
        );
    }
}
