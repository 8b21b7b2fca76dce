//! Cross-origin resource sharing (CORS): lets browsers call the API from the origins that the
//! operator lists.

use std::{str::FromStr, time::Duration};

use axum::Router;
use http::{HeaderName, HeaderValue, Method};
use tower_http::cors::{AllowHeaders, CorsLayer};
use url::Url;

/// A web origin, such as `https://grafana.example.com`, spelled as a browser sends it in the
/// `Origin` header.
#[derive(Clone, Debug, PartialEq)]
pub struct Origin(HeaderValue);

impl FromStr for Origin {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str =
            "expected a site such as https://grafana.example.com, with no path and no wildcard";
        let url = Url::parse(text).map_err(|_| EXPECTED)?;
        if !matches!(url.scheme(), "http" | "https") || url.path() != "/" || text.contains('*') {
            return Err(EXPECTED);
        }
        let origin = url.origin().ascii_serialization();
        origin.parse().map(Self).map_err(|_| EXPECTED)
    }
}

/// Adds CORS headers for these origins to a router. With none, the router is unchanged.
pub(crate) fn allow_origins(origins: &[Origin], router: Router) -> Router {
    if origins.is_empty() {
        return router;
    }
    let exposed_headers = [
        "grpc-status",
        "grpc-message",
        "grpc-status-details-bin",
        "retry-after",
    ];
    let allowed: Vec<HeaderValue> = origins.iter().map(|origin| origin.0.clone()).collect();
    let cors = CorsLayer::new()
        .allow_origin(allowed)
        .allow_methods([Method::GET, Method::POST])
        .allow_headers(AllowHeaders::mirror_request())
        .expose_headers(exposed_headers.map(HeaderName::from_static))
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
