//! Writes and reads the optional headers with which a caller of any public call names the program
//! that is calling, takes a resource over from another program, or gives up some of its roles.

use std::{fmt::Display, str::FromStr};

use skerry_model::{
    Invalid, Name, Namespace,
    access::{Caller, Manager},
};
use tonic::metadata::MetadataMap;

use crate::convert::parse;

const MANAGER: &str = "skerry-manager";
const TAKE_OVER: &str = "skerry-take-over";
const EDITOR_OF: &str = "skerry-editor-of";

/// How a caller asks to be treated. None of the options can give it a role that it does not have.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CallerOptions {
    /// The name of the program that is calling, like a Kubernetes field manager. With none, the
    /// caller is a person.
    pub manager: Option<Name>,
    /// The caller may change a resource that another program manages, and then becomes its manager.
    pub takes_over: bool,
    /// The caller gives up every role but that of editor in this namespace.
    pub editor_of: Option<Namespace>,
}

impl CallerOptions {
    /// Adds the options to an outgoing call.
    pub(crate) fn write(&self, metadata: &mut MetadataMap) {
        if let Some(manager) = &self.manager {
            insert_header(metadata, MANAGER, manager.as_str());
        }
        if self.takes_over {
            insert_header(metadata, TAKE_OVER, "true");
        }
        if let Some(namespace) = &self.editor_of {
            insert_header(metadata, EDITOR_OF, namespace.as_str());
        }
    }

    /// Reads the options of an incoming call.
    pub fn read(headers: &http::HeaderMap) -> Result<Self, Invalid> {
        Ok(Self {
            manager: parse_header(headers, MANAGER)?,
            takes_over: parse_header(headers, TAKE_OVER)?.unwrap_or(false),
            editor_of: parse_header(headers, EDITOR_OF)?,
        })
    }

    /// Returns the authenticated caller with these options applied.
    pub fn apply_to(self, mut caller: Caller) -> Caller {
        caller.manager = Manager {
            name: self.manager.map(String::from).unwrap_or_default(),
            takes_over: self.takes_over,
        };
        if let Some(namespace) = self.editor_of {
            caller.restrict_to_editor_of(namespace);
        }
        caller
    }
}

/// `text` is a DNS name or `true`, and so is always a valid header value.
fn insert_header(metadata: &mut MetadataMap, name: &'static str, text: &str) {
    if let Ok(value) = text.parse() {
        metadata.insert(name, value);
    }
}

/// Parses a header, or returns `None` if the request does not have it.
fn parse_header<T: FromStr<Err: Display>>(
    headers: &http::HeaderMap,
    name: &str,
) -> Result<Option<T>, Invalid> {
    let Some(value) = headers.get(name) else {
        return Ok(None);
    };
    parse(name, &String::from_utf8_lossy(value.as_bytes())).map(Some)
}
