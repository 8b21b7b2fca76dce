//! Reads the parts that many requests have in common.

use std::fmt::Display;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use skerry_api::{FieldMask, resource};
use skerry_model::Invalid;
use skerry_store::{feed::KeyRange, page::PageRequest};
use tonic::Request;

use crate::{Fault, auth::ACTOR_HEADER};

/// Who is calling, and what they sent.
pub fn open<T>(request: Request<T>) -> (String, T) {
    let actor = request.metadata().get(ACTOR_HEADER).and_then(|actor| actor.to_str().ok());
    (actor.unwrap_or("skerry").to_owned(), request.into_inner())
}

pub fn page(parent: &str, size: i32, token: &str) -> Result<PageRequest, Invalid> {
    let size = match size {
        ..0 => return Err(Invalid::at("page_size", "it cannot be negative")),
        0 => 100,
        size => size.min(1000) as u16,
    };
    let after = BASE64_URL_SAFE_NO_PAD.decode(token).ok().and_then(|key| String::from_utf8(key).ok());
    let after = after.filter(|key| key.chars().all(|c| c.is_ascii_graphic()));
    let after = after.ok_or_else(|| Invalid::at("page_token", "this is not a token that a listing returned"))?;
    Ok(PageRequest { namespace: resource::parse_parent(parent)?, after, size })
}

pub fn page_token(next: Option<String>) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(next.unwrap_or_default())
}

/// The applications that a watch's `parent` covers.
pub fn watched(parent: &str) -> Result<KeyRange, Invalid> {
    if parent.contains("/applications/") {
        return Ok(KeyRange::only(resource::parse_application("parent", parent)?.to_string()));
    }
    Ok(resource::parse_parent(parent)?
        .map_or_else(KeyRange::all, |namespace| KeyRange::starting_with(&format!("{namespace}/"))))
}

/// Which of `fields` an update replaces. Each comes with whether the request sets it, which decides if there is no mask.
pub fn masked<const N: usize>(mask: Option<FieldMask>, fields: [(&str, bool); N]) -> Result<[bool; N], Invalid> {
    let paths = mask.unwrap_or_default().paths;
    if let Some(unknown) = paths.iter().find(|path| *path != "*" && fields.iter().all(|(name, _)| name != path)) {
        let known = fields.map(|(name, _)| name).join(", ");
        return Err(Invalid::at("update_mask", format!("{unknown:?} cannot be updated; expected any of {known}")));
    }
    Ok(fields
        .map(|(name, set)| if paths.is_empty() { set } else { paths.iter().any(|path| path == name || path == "*") }))
}

/// Fails if the caller gave an etag, and the resource does not have it.
pub fn check_etag(given: &str, present: Option<String>, what: impl Display) -> Result<(), Fault> {
    if given.is_empty() || present.as_deref() == Some(given) { Ok(()) } else { Err(Fault::Stale(what.to_string())) }
}
