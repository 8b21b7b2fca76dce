//! Estimates from its syntax tree the most that a CEL expression could cost.
//!
//! The CEL interpreter cannot be stopped once it runs, so a costly expression must be refused
//! beforehand. That is possible because CEL has no loops but those over lists and maps, whose
//! lengths are known.

use cel::{IdedExpr, common::ast::Expr};
use serde_json::Value;

use super::syntax::children;

/// The limit on an expression's steps times the object's size in bytes. The size counts because one
/// step may touch the whole object.
const MAX_COST: u64 = 20_000_000;

/// Estimates the cost of expressions for one object.
pub(super) struct CostEstimator<'a> {
    /// The object that an expression sees as `self`.
    object: &'a Value,
    /// No list or map in the object has more entries than this.
    max_entries: u64,
    /// The object's length as JSON.
    bytes: u64,
}

impl<'a> CostEstimator<'a> {
    /// Stands for a small object. A new rule is refused if it is too costly even for that.
    pub const SMALL_OBJECT: Self = Self {
        object: &Value::Null,
        max_entries: 16,
        bytes: 2048,
    };

    pub fn for_object(object: &'a Value) -> Self {
        Self {
            object,
            max_entries: max_entries(object),
            bytes: object.to_string().len() as u64,
        }
    }

    /// Fails if evaluating the expression could cost more than the limit.
    pub fn check(&self, expression: &IdedExpr) -> Result<(), String> {
        if self.max_steps(expression).saturating_mul(self.bytes) > MAX_COST {
            return Err("it could cost more than the limit; loop over fewer lists".into());
        }
        Ok(())
    }

    fn max_steps(&self, expression: &IdedExpr) -> u64 {
        let Expr::Comprehension(comprehension) = &expression.expr else {
            return children(expression)
                .into_iter()
                .map(|child| self.max_steps(child))
                .fold(1, u64::saturating_add);
        };
        let steps_per_iteration = self
            .max_steps(&comprehension.loop_cond)
            .saturating_add(self.max_steps(&comprehension.loop_step));
        self.max_length(&comprehension.iter_range)
            .saturating_mul(steps_per_iteration)
            .saturating_add(self.max_steps(&comprehension.iter_range))
    }

    /// The most entries that the value of an expression can have.
    fn max_length(&self, expression: &IdedExpr) -> u64 {
        if let Some(Value::Array(items)) = self.resolve(expression) {
            return items.len().max(1) as u64;
        }
        if let Expr::Comprehension(comprehension) = &expression.expr {
            return self.max_length(&comprehension.iter_range);
        }
        // An index or a field may select any list inside its operand.
        children(expression)
            .into_iter()
            .map(|child| self.max_length(child))
            .fold(0, u64::saturating_add)
            .max(self.max_entries)
    }

    /// The part of the object that a path such as `self.status.conditions` names.
    fn resolve(&self, expression: &IdedExpr) -> Option<&'a Value> {
        match &expression.expr {
            Expr::Ident(name) if name == "self" => Some(self.object),
            Expr::Select(select) => self.resolve(&select.operand)?.get(&select.field),
            _ => None,
        }
    }
}

/// The number of entries in the longest list or map anywhere in a value.
fn max_entries(value: &Value) -> u64 {
    match value {
        Value::Array(items) => items
            .iter()
            .map(max_entries)
            .fold(items.len() as u64, u64::max),
        Value::Object(fields) => fields
            .values()
            .map(max_entries)
            .fold(fields.len() as u64, u64::max),
        _ => 1,
    }
}
