//! The routes that the protos declare, and how a URL becomes a request.

use std::{collections::BTreeSet, sync::LazyLock};

use prost::Message;
use prost_reflect::{DynamicMessage, FieldDescriptor, Kind, MessageDescriptor, MethodDescriptor};
use serde_json::{Value, json};

use skerry_api::descriptors::POOL;

pub(crate) static ROUTES: LazyLock<Vec<Route>> = LazyLock::new(|| {
    POOL.services()
        .flat_map(|it| Vec::from_iter(it.methods()))
        .filter_map(Route::of)
        .collect()
});

pub(crate) const TIMESTAMP: &str = "google.protobuf.Timestamp";

pub(crate) struct Route {
    pub method: MethodDescriptor,
    /// Such as `/v1/clusters/{cluster}`.
    pub path: String,
    /// The field that the path gives, and its pattern, such as `clusters/*`.
    bound: Option<(String, String)>,
    pub parameters: Vec<Parameter>,
}

pub(crate) struct Parameter {
    /// Such as `pageSize` or `loss.clusters`.
    pub name: String,
    /// As the protos spell it, which is accepted too.
    proto_name: String,
    pub field: FieldDescriptor,
}

/// Each `*` takes the name of the collection before it, in the singular.
fn with_variables(pattern: &str) -> String {
    let segments = Vec::from_iter(pattern.split('/'));
    let named = segments.chunks(2).map(|pair| match pair {
        ["policies", "*"] => "policies/{policy}".into(),
        [plural, "*"] => format!("{plural}/{{{}}}", plural.trim_end_matches('s')),
        rest => rest.join("/"),
    });
    Vec::from_iter(named).join("/")
}

fn parameters(message: &MessageDescriptor, nested: &[&str]) -> Vec<Parameter> {
    let each = message.fields().flat_map(|field| match field.kind() {
        Kind::Message(inner) if nested.contains(&field.name()) => {
            let within = |it: Parameter| Parameter {
                name: format!("{}.{}", field.json_name(), it.name),
                proto_name: format!("{}.{}", field.name(), it.proto_name),
                ..it
            };
            parameters(&inner, &[]).into_iter().map(within).collect()
        }
        Kind::Message(inner) if inner.full_name() != TIMESTAMP => Vec::new(),
        Kind::Bytes => Vec::new(),
        _ => vec![Parameter {
            name: field.json_name().into(),
            proto_name: field.name().into(),
            field,
        }],
    });
    each.collect()
}

impl Route {
    fn of(method: MethodDescriptor) -> Option<Self> {
        let option = json!(
            method
                .options()
                .get_extension(&POOL.get_extension_by_name("skerry.v1.http")?)
                .as_message()?
        );
        let nested = Vec::from_iter(
            option["nested"]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(Value::as_str),
        );
        let (path, bound) = match Vec::from_iter(option["get"].as_str()?.split(['{', '=', '}']))[..]
        {
            [before, field, pattern, after] => (
                format!("{before}{}{after}", with_variables(pattern)),
                Some((field.to_owned(), pattern.to_owned())),
            ),
            ref whole => (whole.concat(), None),
        };
        let mut parameters = parameters(&method.input(), &nested);
        parameters.retain(|it| {
            bound
                .as_ref()
                .is_none_or(|(field, _)| *field != it.proto_name)
        });
        Some(Self {
            method,
            path,
            bound,
            parameters,
        })
    }

    pub fn variables(&self) -> impl Iterator<Item = &str> {
        self.path.split(['{', '}']).skip(1).step_by(2)
    }

    /// The encoded request, given the values of the path's variables and the query.
    pub fn request(
        &self,
        variables: &[&str],
        query: &[(String, String)],
    ) -> Result<Vec<u8>, String> {
        let (mut encoded, mut seen) = (Vec::new(), BTreeSet::new());
        if let Some((field, pattern)) = &self.bound {
            let pieces = pattern.split('*').zip(variables.iter().chain([&""]));
            let name = String::from_iter(pieces.flat_map(|(piece, variable)| [piece, variable]));
            encoded = self.setting(field, name.into()).unwrap_or_default();
        }
        for (name, text) in query {
            let parameter = self
                .parameters
                .iter()
                .find(|it| [&it.name, &it.proto_name].contains(&name));
            let Parameter { name, field, .. } = parameter.ok_or_else(|| self.unknown(name))?;
            if !seen.insert(name) && !field.is_list() {
                return Err(format!("{name}: it is given twice"));
            }
            // JSON for protobuf takes every value but a boolean as a string.
            let value = text
                .parse()
                .ok()
                .filter(|_| field.kind() == Kind::Bool)
                .map_or_else(|| json!(text), Value::Bool);
            let setting = self.setting(
                name,
                if field.is_list() {
                    json!([value])
                } else {
                    value
                },
            );
            // Encoded messages that are joined are merged.
            encoded
                .extend(setting.ok_or_else(|| {
                    format!("{name}: expected {}, not {text:?}", expected(field))
                })?);
        }
        Ok(encoded)
    }

    /// A request with only this field set.
    fn setting(&self, field: &str, value: Value) -> Option<Vec<u8>> {
        let request = field
            .rsplit('.')
            .fold(value, |value, name| json!({name: value}));
        Some(
            DynamicMessage::deserialize(self.method.input(), request)
                .ok()?
                .encode_to_vec(),
        )
    }

    fn unknown(&self, name: &str) -> String {
        match Vec::from_iter(self.parameters.iter().map(|it| &*it.name)).join(", ") {
            known if known.is_empty() => format!("{name:?}: this path takes no parameter"),
            known => format!("{name:?}: no such parameter; expected any of {known}"),
        }
    }
}

fn expected(field: &FieldDescriptor) -> String {
    match field.kind() {
        Kind::Bool => "true or false".into(),
        Kind::Enum(all) => {
            format!(
                "one of {}",
                Vec::from_iter(all.values().skip(1).map(|it| it.name().to_owned())).join(", ")
            )
        }
        Kind::Message(_) => {
            "a time such as 2030-01-31T12:00:00Z (in a URL, + is written %2B)".into()
        }
        _ => "a whole number".into(),
    }
}

#[cfg(test)]
mod tests {
    use skerry_api::v1;

    use super::*;

    fn read<T: Message + Default>(
        path: &str,
        variables: &[&str],
        query: &str,
    ) -> Result<T, String> {
        let query = Vec::from_iter(url::form_urlencoded::parse(query.as_bytes()).into_owned());
        let encoded = ROUTES
            .iter()
            .find(|it| it.path == path)
            .unwrap()
            .request(variables, &query)?;
        Ok(T::decode(&*encoded).unwrap())
    }

    #[test]
    fn a_path_and_a_query_make_a_request() {
        let path = "/v1/namespaces/{namespace}/applications/{application}/placement:explain";
        let name = "namespaces/shop/applications/web/placement".into();
        assert_eq!(
            read(path, &["shop", "web"], "decision=3"),
            Ok(v1::ExplainPlacementRequest {
                name,
                decision: 3,
                cluster: "".into()
            })
        );

        let query = "states=STATE_FAILED&states=STATE_READY&page_size=5&worstFirst=true&sinceTime=1970-01-01T00:01:00Z";
        let listing: v1::ListStatusesRequest = read("/v1/statuses", &[], query).unwrap();
        assert_eq!(
            Vec::from_iter(listing.states()),
            [v1::State::Failed, v1::State::Ready]
        );
        assert_eq!(
            (
                listing.page_size,
                listing.worst_first,
                listing.since_time.unwrap().seconds
            ),
            (5, true, 60)
        );

        let loss = v1::Loss {
            clusters: vec!["a".into(), "b".into()],
            labels: Vec::new(),
        };
        let simulated: v1::SimulateRequest =
            read("/v1/fleet:simulate", &[], "loss.clusters=a&loss.clusters=b").unwrap();
        assert_eq!(
            simulated.change,
            Some(v1::simulate_request::Change::Loss(loss))
        );

        let nowhere: v1::ListClustersRequest = read("/v1/clusters", &[], "region=").unwrap();
        assert_eq!(
            (nowhere.region, nowhere.provider),
            (Some(String::new()), None)
        );
    }

    #[test]
    fn a_bad_query_is_refused_with_what_would_do() {
        for (query, said) in [
            (
                "state=STATE_READY",
                "no such parameter; expected any of parent, cluster, states",
            ),
            (
                "states=degraded",
                "states: expected one of STATE_READY, STATE_PROGRESSING",
            ),
            ("detail=yes", "detail: expected true or false, not \"yes\""),
            ("pageSize=1e99", "pageSize: expected a whole number"),
            ("pageSize=1&page_size=2", "pageSize: it is given twice"),
            ("sinceTime=2030-01-31T12:00:00+01:00", "+ is written %2B"),
        ] {
            let error = read::<v1::ListStatusesRequest>("/v1/statuses", &[], query).unwrap_err();
            assert!(error.contains(said), "{error}");
        }
    }
}
