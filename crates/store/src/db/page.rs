//! Pagination for listings. A page is bounded both in its number of items and in bytes, and the
//! next page starts after the last key of the previous one.

use skerry_model::access::Scope;

use super::document;

/// A page stops growing at this size, which leaves room under gRPC's default limit of 4 MiB.
pub const PAGE_BYTES: usize = 1 << 20;

/// Which page of a listing a caller wants.
#[derive(Clone, Debug, Default)]
pub struct PageRequest {
    /// The namespaces to list.
    pub scope: Scope,
    /// The last key of the previous page.
    pub after: String,
    /// The most items to return.
    pub size: u16,
}

/// What a listing puts first. Items that rank the same are in order of name.
#[derive(Clone, Copy, Debug, Default)]
pub struct Ranking {
    /// The item whose name is the text searched for, and then those whose names start with it.
    pub best_match_first: bool,
    /// The items that most need attention.
    pub worst_first: bool,
}

/// One page of a listing.
pub struct Page<T> {
    pub items: Vec<T>,
    /// The key to continue after, unless this is the last page.
    pub next: Option<String>,
}

/// A row's key and its JSON document.
pub(crate) struct DocumentRow {
    pub key: String,
    pub document: String,
}

impl PageRequest {
    /// Returns the two keys between which, exclusively, the keys of this page lie.
    pub(crate) fn range(&self) -> (String, String) {
        let (first, last) = key_bounds(&self.scope);
        (self.after.clone().max(first), last)
    }

    pub(crate) fn namespaces(&self) -> Vec<String> {
        namespaces(&self.scope)
    }

    /// The `LIMIT` for the query. It is one more than the page's size, to learn whether there is a
    /// next page.
    pub(crate) fn limit(&self) -> i64 {
        i64::from(self.size) + 1
    }

    /// Builds a page from the first rows that fit, converting each with `read`. A row for which
    /// that returns `None` is logged and left out, so that it does not fail the whole listing.
    pub(crate) fn build_page<R, T>(
        &self,
        rows: Vec<R>,
        key_and_document: fn(&R) -> (&str, &str),
        read: impl Fn(&R) -> Option<T>,
    ) -> Page<T> {
        let count = count_fitting(
            rows.iter()
                .take(self.size.into())
                .map(|row| key_and_document(row).1.len()),
        );
        let next = match rows[..count].last() {
            Some(last) if count < rows.len() => Some(key_and_document(last).0.to_owned()),
            _ => None,
        };
        let mut items = Vec::with_capacity(count);
        for row in &rows[..count] {
            match read(row) {
                Some(item) => items.push(item),
                None => tracing::warn!(
                    key = key_and_document(row).0,
                    "a row cannot be read, and is left out of a listing"
                ),
            }
        }
        Page { items, next }
    }

    /// Builds a page whose items are the rows' documents, as far as each is understood.
    pub(crate) fn decode_page<T: serde::de::DeserializeOwned>(
        &self,
        rows: Vec<DocumentRow>,
    ) -> Page<T> {
        self.build_page(
            rows,
            |row| (&row.key, &row.document),
            |row| document::decode_lossy(&row.document),
        )
    }
}

/// Returns the least and the greatest `namespace/name` key that a scope could hold. No name has a
/// character as high as `~`.
pub(crate) fn key_bounds(scope: &Scope) -> (String, String) {
    let Scope::Only(namespaces) = scope else {
        return (String::new(), "~".into());
    };
    let prefixes = || namespaces.iter().map(|namespace| format!("{namespace}/"));
    (
        prefixes().min().unwrap_or_default(),
        prefixes().max().unwrap_or_default() + "~",
    )
}

/// Returns a scope as the argument of the SQL function `in_scope`, where `*` means all namespaces.
pub(crate) fn namespaces(scope: &Scope) -> Vec<String> {
    match scope {
        Scope::All => vec!["*".into()],
        Scope::Only(namespaces) => super::to_strings(namespaces),
    }
}

/// Counts how many leading items of these sizes fit in [`PAGE_BYTES`]. The first always fits.
pub(crate) fn count_fitting(sizes: impl Iterator<Item = usize>) -> usize {
    let mut total = 0;
    let mut count = 0;
    for size in sizes {
        total += size;
        if count > 0 && total > PAGE_BYTES {
            break;
        }
        count += 1;
    }
    count
}
