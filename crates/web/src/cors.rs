//! Which other sites' pages may call the API.

use std::{str::FromStr, time::Duration};

use axum::Router;
use http::{HeaderName, HeaderValue, Method};
use tower_http::cors::{AllowHeaders, CorsLayer};
use url::Url;

/// As a browser sends it.
#[derive(Clone, Debug, PartialEq)]
pub struct Origin(HeaderValue);

impl FromStr for Origin {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_site = |url: &Url| {
            ["http", "https"].contains(&url.scheme()) && url.path() == "/" && !text.contains('*')
        };
        let origin = Url::parse(text)
            .ok()
            .filter(is_site)
            .map(|url| url.origin().ascii_serialization());
        let origin = origin.and_then(|origin| origin.parse().ok());
        origin.map(Self).ok_or(
            "expected a site such as https://grafana.example.com, with no path and no wildcard",
        )
    }
}

pub(crate) fn open_to(origins: &[Origin], router: Router) -> Router {
    if origins.is_empty() {
        return router;
    }
    let exposed = [
        "grpc-status",
        "grpc-message",
        "grpc-status-details-bin",
        "retry-after",
    ];
    let cors = CorsLayer::new()
        .allow_origin(Vec::from_iter(
            origins.iter().map(|origin| origin.0.clone()),
        ))
        .allow_methods([Method::GET, Method::POST])
        .allow_headers(AllowHeaders::mirror_request())
        .expose_headers(exposed.map(HeaderName::from_static))
        .max_age(Duration::from_secs(600));
    router.layer(cors)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_origin_is_read_as_a_browser_would_send_it() {
        for typed in [
            "https://grafana.example.com",
            "https://Grafana.Example.com:443/",
            " https://grafana.example.com",
        ] {
            assert_eq!(
                typed.parse::<Origin>().unwrap().0,
                "https://grafana.example.com"
            );
        }
        for typed in [
            "*",
            "null",
            "grafana.example.com",
            "localhost:3000",
            "https://*.example.com",
            "https://a.com/d/1",
        ] {
            assert!(typed.parse::<Origin>().is_err(), "{typed}");
        }
    }
}
