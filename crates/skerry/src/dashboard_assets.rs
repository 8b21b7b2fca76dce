//! Embeds the dashboard's files in the binary, as `npm run build` leaves them in `dashboard/dist`.

use skerry_web::StaticFile;

macro_rules! page {
    ($path:literal, $file:literal, $media_type:literal) => {
        StaticFile {
            path: $path,
            media_type: $media_type,
            bytes: include_bytes!(concat!("../../../dashboard/dist/", $file)),
        }
    };
}

/// Each file of the dashboard, with the URL path at which it is served.
pub const DASHBOARD: &[StaticFile] = &[
    page!("/", "index.html", "text/html; charset=utf-8"),
    page!("/main.js", "main.js", "text/javascript; charset=utf-8"),
    page!("/main.css", "main.css", "text/css; charset=utf-8"),
    page!("/icon.svg", "icon.svg", "image/svg+xml"),
    page!("/licences.txt", "licences.txt", "text/plain; charset=utf-8"),
];
