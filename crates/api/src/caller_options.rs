//! What a caller can say of itself with any call, in headers.

use skerry_model::{Invalid, Name, Namespace, access::Caller, manager::Manager};
use tonic::metadata::MetadataMap;

use crate::convert::parse;

const MANAGER: &str = "skerry-manager";
const TAKE_OVER: &str = "skerry-take-over";
const EDITOR_OF: &str = "skerry-editor-of";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct CallerOptions {
    /// The program that is calling. With none, it is a person.
    pub manager: Option<Name>,
    /// It may change what another manages, and then manages it.
    pub takes_over: bool,
    /// It gives up every role but that of editor here.
    pub editor_of: Option<Namespace>,
}

impl CallerOptions {
    pub(crate) fn write(&self, metadata: &mut MetadataMap) {
        let all = [
            (MANAGER, self.manager.as_ref().map(Name::as_str)),
            (TAKE_OVER, self.takes_over.then_some("true")),
            (EDITOR_OF, self.editor_of.as_ref().map(Namespace::as_str)),
        ];
        for (name, value) in all {
            value
                .and_then(|value| value.parse().ok())
                .map(|value| metadata.insert(name, value));
        }
    }

    pub fn read(headers: &http::HeaderMap) -> Result<Self, Invalid> {
        let text = |name| {
            headers
                .get(name)
                .map(|value| String::from_utf8_lossy(value.as_bytes()))
        };
        Ok(Self {
            manager: text(MANAGER).map(|it| parse(MANAGER, &it)).transpose()?,
            takes_over: text(TAKE_OVER).map_or(Ok(false), |it| parse(TAKE_OVER, &it))?,
            editor_of: text(EDITOR_OF)
                .map(|it| parse(EDITOR_OF, &it))
                .transpose()?,
        })
    }

    /// The caller as they have asked to be taken.
    pub fn apply_to(self, mut caller: Caller) -> Caller {
        caller.manager = Manager {
            name: self.manager.map(String::from).unwrap_or_default(),
            takes_over: self.takes_over,
        };
        self.editor_of
            .into_iter()
            .for_each(|namespace| caller.confine_to(namespace));
        caller
    }
}
