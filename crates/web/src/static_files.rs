//! Files that are part of the binary. They hold no data, so they need no token.

use axum::{Router, routing::get};
use http::header;

pub struct Page {
    pub path: &'static str,
    pub media_type: &'static str,
    pub bytes: &'static [u8],
}

/// A page can load nothing from elsewhere, send nothing elsewhere, and make no markup of a string.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

pub(crate) fn router(pages: &'static [Page]) -> Router {
    pages.iter().fold(Router::new(), |router, page| {
        let headers = [
            (header::CONTENT_TYPE, page.media_type),
            (header::CONTENT_SECURITY_POLICY, POLICY),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (header::REFERRER_POLICY, "no-referrer"),
            (header::CACHE_CONTROL, "no-cache"),
        ];
        router.route(page.path, get(async move || (headers, page.bytes)))
    })
}
