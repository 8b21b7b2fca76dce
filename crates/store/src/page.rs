//! Pages of a listing, bounded in count and in bytes.

use skerry_model::access::Scope;

use crate::{Result, document};

/// A page stops growing at this size, which leaves room under gRPC's default limit of 4 MiB.
pub const PAGE_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, Default)]
pub struct PageRequest {
    pub scope: Scope,
    /// The last key of the previous page.
    pub after: String,
    pub size: u16,
}

pub struct Page<T> {
    pub items: Vec<T>,
    /// The key to continue after, unless this is the last page.
    pub next: Option<String>,
}

/// A key and its document.
pub(crate) struct Row {
    pub key: String,
    pub document: String,
}

impl PageRequest {
    /// Keys lie strictly between these.
    pub(crate) fn range(&self) -> (String, String) {
        let (first, last) = span(&self.scope);
        (self.after.clone().max(first), last)
    }

    pub(crate) fn namespaces(&self) -> Vec<String> {
        namespaces(&self.scope)
    }

    /// One more than is returned, to learn whether there is a next page.
    pub(crate) fn limit(&self) -> i64 {
        i64::from(self.size) + 1
    }

    /// A row that `read` can make nothing of is left out, so that it does not cost the whole listing.
    pub(crate) fn cut<R, T>(
        &self,
        rows: Vec<R>,
        parts: fn(&R) -> (&str, &str),
        read: impl Fn(&R) -> Option<T>,
    ) -> Page<T> {
        let count = fitting(
            rows.iter()
                .take(self.size.into())
                .map(|row| parts(row).1.len()),
        );
        let next = rows[..count]
            .last()
            .filter(|_| count < rows.len())
            .map(|row| parts(row).0.to_owned());
        let mut items = Vec::with_capacity(count);
        for row in &rows[..count] {
            match read(row) {
                Some(item) => items.push(item),
                None => tracing::warn!(
                    key = parts(row).0,
                    "a row cannot be read, and is left out of a listing"
                ),
            }
        }
        Page { items, next }
    }

    pub(crate) fn of<T: serde::de::DeserializeOwned>(&self, rows: Vec<Row>) -> Result<Page<T>> {
        Ok(self.cut(
            rows,
            |row| (&row.key, &row.document),
            |row| document::understood(&row.document),
        ))
    }
}

/// The least and the greatest key that a scope could hold. No name has a character as high as `~`.
pub(crate) fn span(scope: &Scope) -> (String, String) {
    let Scope::Only(namespaces) = scope else {
        return (String::new(), "~".into());
    };
    let prefixes = || namespaces.iter().map(|namespace| format!("{namespace}/"));
    (
        prefixes().min().unwrap_or_default(),
        prefixes().max().unwrap_or_default() + "~",
    )
}

/// For `in_scope` in a query.
pub(crate) fn namespaces(scope: &Scope) -> Vec<String> {
    match scope {
        Scope::All => vec!["*".into()],
        Scope::Only(namespaces) => crate::texts(namespaces),
    }
}

/// How many items of these sizes make one page. The first always fits.
pub(crate) fn fitting(sizes: impl Iterator<Item = usize>) -> usize {
    let mut total = 0;
    let fits = |(i, size): &(usize, usize)| {
        total += size;
        *i == 0 || total <= PAGE_BYTES
    };
    sizes.enumerate().take_while(fits).count()
}
