//! Inspects the syntax tree of a CEL expression for what is not allowed in a kind rule, which tells
//! Skerry when an object of a custom kind is healthy.
//!
//! CEL's macros, such as `all`, `exists` and `map`, appear in the tree as comprehensions, which are
//! its only loops.

use cel::{
    IdedExpr,
    common::ast::{EntryExpr, Expr, MapExpr, StructExpr},
};

/// The names of CEL's types, which an expression may use without declaring them.
const TYPE_NAMES: [&str; 10] = [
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

/// The expressions directly below this one.
pub(super) fn children(expression: &IdedExpr) -> Vec<&IdedExpr> {
    match &expression.expr {
        Expr::Call(call) => {
            let target = call.target.as_deref();
            target.into_iter().chain(&call.args).collect()
        }
        Expr::Comprehension(comprehension) => vec![
            &comprehension.iter_range,
            &comprehension.accu_init,
            &comprehension.loop_cond,
            &comprehension.loop_step,
            &comprehension.result,
        ],
        Expr::List(list) => list.elements.iter().collect(),
        Expr::Select(select) => vec![&select.operand],
        Expr::Map(MapExpr { entries }) | Expr::Struct(StructExpr { entries, .. }) => {
            let mut children = Vec::new();
            for entry in entries {
                match &entry.expr {
                    EntryExpr::MapEntry(entry) => children.extend([&entry.key, &entry.value]),
                    EntryExpr::StructField(field) => children.push(&field.value),
                }
            }
            children
        }
        Expr::Unspecified | Expr::Ident(_) | Expr::Literal(_) => Vec::new(),
    }
}

pub(super) fn depth(expression: &IdedExpr) -> usize {
    let deepest_child = children(expression).into_iter().map(depth).max();
    1 + deepest_child.unwrap_or(0)
}

/// The first name in the expression that is neither `declared`, a loop's variable nor a type.
pub(super) fn undeclared_name<'a>(expression: &'a IdedExpr, declared: &[&str]) -> Option<&'a str> {
    let mut declared = declared.to_vec();
    match &expression.expr {
        Expr::Ident(name)
            if !declared.contains(&name.as_str()) && !TYPE_NAMES.contains(&name.as_str()) =>
        {
            return Some(name);
        }
        Expr::Comprehension(comprehension) => {
            declared.push(&comprehension.iter_var);
            declared.push(&comprehension.accu_var);
            if let Some(second_variable) = &comprehension.iter_var2 {
                declared.push(second_variable);
            }
        }
        _ => {}
    }
    children(expression)
        .into_iter()
        .find_map(|child| undeclared_name(child, &declared))
}

/// Whether some loop calls its variable `self`.
pub(super) fn shadows_self(expression: &IdedExpr) -> bool {
    if let Expr::Comprehension(comprehension) = &expression.expr
        && comprehension.iter_var == "self"
    {
        return true;
    }
    children(expression).into_iter().any(shadows_self)
}

/// Whether the expression holds a loop that makes new values, as `map` does. A chain of such loops
/// can grow without bound. `loop_variable` belongs to the innermost loop around the expression.
pub(super) fn builds_values(expression: &IdedExpr, loop_variable: Option<&str>) -> bool {
    match &expression.expr {
        Expr::Comprehension(comprehension) => {
            builds_values(&comprehension.iter_range, loop_variable)
                || builds_values(&comprehension.loop_step, Some(&comprehension.iter_var))
        }
        Expr::List(list) if loop_variable.is_some() => {
            // `filter` appends a list of just the loop's variable, which is no new value.
            let is_new_value = |item: &IdedExpr| match &item.expr {
                Expr::Ident(name) => {
                    Some(name.as_str()) != loop_variable || list.elements.len() != 1
                }
                Expr::Literal(_) => false,
                _ => true,
            };
            list.elements.iter().any(is_new_value)
        }
        _ => children(expression)
            .into_iter()
            .any(|child| builds_values(child, loop_variable)),
    }
}
