//! What a CEL expression could cost, read from its syntax tree.
//!
//! The interpreter cannot be stopped, so this is bounded before it runs. CEL has no loops but those over an object's
//! own lists and maps, which makes that possible.

use cel::{
    IdedExpr,
    common::ast::{EntryExpr, Expr},
};
use serde_json::Value;

/// A step may touch the whole object, so this bounds the steps times the object's size in bytes.
const COST: u64 = 20_000_000;

fn parts(expression: &IdedExpr) -> Vec<&IdedExpr> {
    match &expression.expr {
        Expr::Call(call) => call
            .target
            .as_deref()
            .into_iter()
            .chain(&call.args)
            .collect(),
        Expr::Comprehension(it) => vec![
            &it.iter_range,
            &it.accu_init,
            &it.loop_cond,
            &it.loop_step,
            &it.result,
        ],
        Expr::List(list) => list.elements.iter().collect(),
        Expr::Select(select) => vec![&select.operand],
        Expr::Map(cel::common::ast::MapExpr { entries })
        | Expr::Struct(cel::common::ast::StructExpr { entries, .. }) => {
            let sides = entries.iter().flat_map(|entry| match &entry.expr {
                EntryExpr::MapEntry(entry) => vec![&entry.key, &entry.value],
                EntryExpr::StructField(field) => vec![&field.value],
            });
            sides.collect()
        }
        Expr::Unspecified | Expr::Ident(_) | Expr::Literal(_) => Vec::new(),
    }
}

pub(super) fn depth(expression: &IdedExpr) -> usize {
    1 + parts(expression).into_iter().map(depth).max().unwrap_or(0)
}

/// What an expression's cost depends on.
#[derive(Clone, Copy)]
pub(super) struct Measure<'a> {
    pub object: &'a Value,
    /// No list or map in it has more entries.
    pub longest: u64,
    pub bytes: u64,
}

impl<'a> Measure<'a> {
    /// The part of the object that a path such as `self.status.conditions` names.
    fn resolve(self, expression: &IdedExpr) -> Option<&'a Value> {
        match &expression.expr {
            Expr::Ident(name) if name == "self" => Some(self.object),
            Expr::Select(select) => self.resolve(&select.operand)?.get(&select.field),
            _ => None,
        }
    }

    /// The most entries that an expression can have.
    fn length(self, expression: &IdedExpr) -> u64 {
        match (&expression.expr, self.resolve(expression)) {
            (_, Some(Value::Array(items))) => items.len().max(1) as u64,
            (Expr::Comprehension(it), _) => self.length(&it.iter_range),
            // An index or a field may be any list inside its operand.
            _ => parts(expression)
                .into_iter()
                .map(|it| self.length(it))
                .fold(0, u64::saturating_add)
                .max(self.longest),
        }
    }

    fn steps(self, expression: &IdedExpr) -> u64 {
        match &expression.expr {
            Expr::Comprehension(it) => {
                let round = self
                    .steps(&it.loop_cond)
                    .saturating_add(self.steps(&it.loop_step));
                self.length(&it.iter_range)
                    .saturating_mul(round)
                    .saturating_add(self.steps(&it.iter_range))
            }
            _ => parts(expression)
                .into_iter()
                .map(|it| self.steps(it))
                .fold(1, u64::saturating_add),
        }
    }

    pub(super) fn afford(self, expression: &IdedExpr) -> Result<(), String> {
        let affordable = self.steps(expression).saturating_mul(self.bytes) <= COST;
        if affordable {
            Ok(())
        } else {
            Err("it could cost more than the limit; loop over fewer lists".into())
        }
    }
}

/// A name that is neither `self`, a loop's variable nor a type.
pub(super) fn undeclared<'a>(expression: &'a IdedExpr, known: &[&str]) -> Option<&'a str> {
    const TYPES: [&str; 10] = [
        "bool",
        "bytes",
        "double",
        "int",
        "list",
        "map",
        "null_type",
        "optional",
        "string",
        "uint",
    ];
    let mut known = known.to_vec();
    match &expression.expr {
        Expr::Ident(name) if !known.contains(&name.as_str()) && !TYPES.contains(&name.as_str()) => {
            return Some(name);
        }
        Expr::Comprehension(it) => known.extend(
            [&it.iter_var, &it.accu_var]
                .into_iter()
                .chain(&it.iter_var2)
                .map(String::as_str),
        ),
        _ => {}
    }
    parts(expression)
        .into_iter()
        .find_map(|part| undeclared(part, &known))
}

pub(super) fn hides_self(expression: &IdedExpr) -> bool {
    matches!(&expression.expr, Expr::Comprehension(it) if it.iter_var == "self")
        || parts(expression).into_iter().any(hides_self)
}

/// Whether the expression holds a loop that makes new values. A chain of those can grow without bound.
pub(super) fn builds(expression: &IdedExpr, in_loop: Option<&str>) -> bool {
    match &expression.expr {
        Expr::Comprehension(it) => {
            builds(&it.iter_range, in_loop) || builds(&it.loop_step, Some(&it.iter_var))
        }
        Expr::List(list) if in_loop.is_some() => {
            let is_plain = |item: &IdedExpr| match &item.expr {
                Expr::Ident(name) => Some(name.as_str()) == in_loop && list.elements.len() == 1,
                other => matches!(other, Expr::Literal(_)),
            };
            !list.elements.iter().all(is_plain)
        }
        _ => parts(expression)
            .into_iter()
            .any(|part| builds(part, in_loop)),
    }
}

pub(super) fn longest(value: &Value) -> u64 {
    match value {
        Value::Array(items) => items.iter().map(longest).fold(items.len() as u64, u64::max),
        Value::Object(fields) => fields
            .values()
            .map(longest)
            .fold(fields.len() as u64, u64::max),
        _ => 1,
    }
}
