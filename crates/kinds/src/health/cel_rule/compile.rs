//! Parses the CEL expressions of kind rules, within limits, and caches the results.
//!
//! A kind rule tells Skerry how to treat a custom kind. A user writes one as a `KindRule`, and
//! Skerry ships others.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
    thread,
};

use cel::{IdedExpr, parser::Parser};
use parking_lot::Mutex;

use super::syntax;

const MAX_SOURCE_BYTES: usize = 1024;
pub(super) const MAX_NESTING: u16 = 20;
/// The cache is emptied when it holds this many expressions.
const MAX_CACHED_EXPRESSIONS: usize = 256;
const PARSER_STACK_BYTES: usize = 64 << 20;

/// The syntax tree of an expression, or a message that says why it cannot be parsed.
pub(super) fn compile(source: &str) -> Result<Arc<IdedExpr>, String> {
    static CACHE: LazyLock<Mutex<HashMap<String, Arc<IdedExpr>>>> = LazyLock::new(Mutex::default);
    if let Some(cached) = CACHE.lock().get(source) {
        return Ok(cached.clone());
    }
    if source.len() > MAX_SOURCE_BYTES {
        return Err("longer than the limit of 1 KiB".into());
    }
    let expression = Arc::new(parse_on_large_stack(source)?);
    let mut cache = CACHE.lock();
    if cache.len() >= MAX_CACHED_EXPRESSIONS {
        cache.clear();
    }
    cache.insert(source.into(), expression.clone());
    Ok(expression)
}

/// The parser's own limit on recursion does not cover a chain of operators. So it runs on a thread
/// whose stack is large enough for the longest source that is allowed.
fn parse_on_large_stack(source: &str) -> Result<IdedExpr, String> {
    thread::scope(|scope| {
        let parser_thread = thread::Builder::new()
            .stack_size(PARSER_STACK_BYTES)
            .spawn_scoped(scope, || parse(source))
            .map_err(|error| error.to_string())?;
        parser_thread.join().map_err(|_| "it cannot be parsed")?
    })
}

fn parse(source: &str) -> Result<IdedExpr, String> {
    let parser = Parser::new()
        .max_recursion_depth(MAX_NESTING)
        .enable_optional_syntax(true);
    let expression = parser
        .parse(source)
        .map_err(|errors| first_line(&errors.to_string()))?;
    if syntax::depth(&expression) > MAX_NESTING.into() {
        return Err(format!("nested deeper than the limit of {MAX_NESTING}"));
    }
    Ok(expression)
}

fn first_line(text: &str) -> String {
    text.lines().next().unwrap_or_default().to_owned()
}
