//! Reads the parts that many requests have in common.

use std::{fmt::Display, sync::Arc};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use skerry_api::{FieldMask, resource};
use skerry_model::{
    Invalid,
    access::{Caller, Scope},
};
use skerry_store::{db::page::PageRequest, feed::KeyRange};
use tonic::Request;

use crate::ServiceError;

/// Who is calling, and what they sent. The gate has checked their role for the resource that the request names.
pub fn caller_and_message<T>(request: Request<T>) -> (Arc<Caller>, T) {
    (
        request.extensions().get().cloned().unwrap_or_default(),
        request.into_inner(),
    )
}

/// What a caller may see of a listing's `parent`.
pub fn scope(caller: &Caller, parent: &str) -> Result<Scope, Invalid> {
    Ok(caller.sees(resource::parse_parent(parent)?))
}

/// A page of what is kept by namespace.
pub fn page_under(
    caller: &Caller,
    parent: &str,
    size: i32,
    token: &str,
) -> Result<PageRequest, Invalid> {
    Ok(PageRequest {
        scope: scope(caller, parent)?,
        ..page(size, token)?
    })
}

pub fn page(size: i32, token: &str) -> Result<PageRequest, Invalid> {
    let size = match size {
        ..0 => return Err(Invalid::at("page_size", "it cannot be negative")),
        0 => 100,
        size => size.min(1000) as u16,
    };
    let after = BASE64_URL_SAFE_NO_PAD
        .decode(token)
        .ok()
        .and_then(|key| String::from_utf8(key).ok());
    let after = after.filter(|key| !key.contains(char::is_control));
    let after = after
        .ok_or_else(|| Invalid::at("page_token", "this is not a token that a listing returned"))?;
    Ok(PageRequest {
        scope: Scope::All,
        after,
        size,
    })
}

pub fn page_token(next: Option<String>) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(next.unwrap_or_default())
}

/// Something to search for, without the spaces that pasting leaves around it.
pub fn text(field: &str, text: String) -> Result<String, Invalid> {
    let text = text.trim();
    match text.len() > 1024 || text.contains(char::is_control) {
        true => Err(Invalid::at(
            field,
            "expected at most 1,024 bytes, and no control character",
        )),
        false => Ok(text.into()),
    }
}

/// The applications that a watch's `parent` covers.
pub fn watched(caller: &Caller, parent: &str) -> Result<KeyRange, Invalid> {
    if parent.contains("/applications/") {
        let id = resource::parse_application("parent", parent)?;
        return Ok(KeyRange::within(&caller.sees(Some(id.namespace.clone()))).only(id.to_string()));
    }
    Ok(KeyRange::within(&scope(caller, parent)?))
}

/// Which of `fields` an update replaces. Each comes with whether the request sets it, which decides if there is no mask.
pub fn masked<const N: usize>(
    mask: Option<FieldMask>,
    fields: [(&str, bool); N],
) -> Result<[bool; N], Invalid> {
    let paths = mask.unwrap_or_default().paths;
    if let Some(unknown) = paths
        .iter()
        .find(|path| *path != "*" && fields.iter().all(|(name, _)| name != path))
    {
        let known = fields.map(|(name, _)| name).join(", ");
        return Err(Invalid::at(
            "update_mask",
            format!("{unknown:?} cannot be updated; expected any of {known}"),
        ));
    }
    Ok(fields.map(|(name, set)| {
        if paths.is_empty() {
            set
        } else {
            paths.iter().any(|path| path == name || path == "*")
        }
    }))
}

/// Fails if the caller gave an etag, and the resource does not have it.
pub fn check_etag(
    given: &str,
    present: Option<String>,
    what: impl Display,
) -> Result<(), ServiceError> {
    if given.is_empty() || present.as_deref() == Some(given) {
        Ok(())
    } else {
        Err(ServiceError::Stale(what.to_string()))
    }
}
