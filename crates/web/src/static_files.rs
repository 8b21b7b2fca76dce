//! Serves files that are compiled into the binary, such as the dashboard's. They hold no data, so
//! they need no token.

use axum::{Router, routing::get};
use http::header;

/// A file, and the URL path at which it is served.
pub struct StaticFile {
    pub path: &'static str,
    pub media_type: &'static str,
    pub bytes: &'static [u8],
}

/// Under this policy, a page can load nothing from another origin, send nothing to one, and make no
/// markup out of a string.
const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

pub(crate) fn router(files: &'static [StaticFile]) -> Router {
    let mut router = Router::new();
    for file in files {
        let headers = [
            (header::CONTENT_TYPE, file.media_type),
            (header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (header::REFERRER_POLICY, "no-referrer"),
            (header::CACHE_CONTROL, "no-cache"),
        ];
        router = router.route(file.path, get(async move || (headers, file.bytes)));
    }
    router
}
