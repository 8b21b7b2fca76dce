//! Reads the JSON routes that the protos declare, and turns a URL's path and query into the
//! protobuf request of the route's gRPC method.

use std::{collections::BTreeSet, sync::LazyLock};

use prost::Message;
use prost_reflect::{DynamicMessage, FieldDescriptor, Kind, MessageDescriptor, MethodDescriptor};
use serde_json::{Value, json};

use skerry_api::descriptors::POOL;

/// The GET routes that the public methods declare in the `skerry.v1.http` option.
pub(crate) static ROUTES: LazyLock<Vec<Route>> = LazyLock::new(|| {
    let mut routes = Vec::new();
    for service in POOL.services() {
        routes.extend(service.methods().filter_map(Route::for_method));
    }
    routes
});

/// The POST routes that they declare.
pub(crate) static POST_ROUTES: LazyLock<Vec<PostRoute>> = LazyLock::new(|| {
    let mut routes = Vec::new();
    for service in POOL.services() {
        routes.extend(service.methods().filter_map(PostRoute::for_method));
    }
    routes
});

/// A URL path at which a POST makes one gRPC call, with its body as the request.
pub(crate) struct PostRoute {
    pub method: MethodDescriptor,
    pub path: String,
}

impl PostRoute {
    fn for_method(method: MethodDescriptor) -> Option<Self> {
        let path = http_option(&method)?["post"].as_str()?.to_owned();
        Some(Self { method, path })
    }
}

/// Returns a method's `skerry.v1.http` option, as JSON.
fn http_option(method: &MethodDescriptor) -> Option<Value> {
    let extension = POOL.get_extension_by_name("skerry.v1.http")?;
    Some(json!(
        method.options().get_extension(&extension).as_message()?
    ))
}

pub(crate) const TIMESTAMP: &str = "google.protobuf.Timestamp";

/// A URL path at which a GET makes one gRPC call.
pub(crate) struct Route {
    pub method: MethodDescriptor,
    /// The path with its variables, such as `/v1/clusters/{cluster}`.
    pub path: String,
    /// The request field that the path sets, if the path has variables.
    path_field: Option<PathField>,
    /// The request fields that the query may set.
    pub parameters: Vec<Parameter>,
}

/// A request field, usually a resource name, whose value is taken from the URL's path.
struct PathField {
    name: String,
    /// The field's value with `*` for each variable, such as `clusters/*`.
    pattern: String,
}

impl PathField {
    /// Returns the pattern with each `*` replaced by the next variable.
    fn value(&self, variables: &[&str]) -> String {
        let mut value = String::new();
        let mut variables = variables.iter();
        for literal in self.pattern.split('*') {
            value.push_str(literal);
            if let Some(variable) = variables.next() {
                value.push_str(variable);
            }
        }
        value
    }
}

/// A query parameter, which sets one field of the request.
pub(crate) struct Parameter {
    /// Its name in JSON, such as `pageSize` or `loss.clusters`.
    pub name: String,
    /// Its name as the protos spell it, such as `page_size`, which is accepted too.
    proto_name: String,
    pub field: FieldDescriptor,
}

/// Names each `*` in a pattern after the collection before it, in the singular: `clusters/*`
/// becomes `clusters/{cluster}`.
fn with_variables(pattern: &str) -> String {
    let segments: Vec<&str> = pattern.split('/').collect();
    let named = segments.chunks(2).map(|pair| match pair {
        ["policies", "*"] => "policies/{policy}".into(),
        [plural, "*"] => format!("{plural}/{{{}}}", plural.trim_end_matches('s')),
        rest => rest.join("/"),
    });
    named.collect::<Vec<_>>().join("/")
}

/// Returns the fields of a request that a query can set: scalars other than bytes, timestamps, and
/// the fields of the messages that are named in `nested`.
fn query_parameters(message: &MessageDescriptor, nested: &[&str]) -> Vec<Parameter> {
    let mut parameters = Vec::new();
    for field in message.fields() {
        match field.kind() {
            Kind::Message(inner) if nested.contains(&field.name()) => {
                for child in query_parameters(&inner, &[]) {
                    parameters.push(Parameter {
                        name: format!("{}.{}", field.json_name(), child.name),
                        proto_name: format!("{}.{}", field.name(), child.proto_name),
                        field: child.field,
                    });
                }
            }
            Kind::Message(inner) if inner.full_name() != TIMESTAMP => {}
            Kind::Bytes => {}
            _ => parameters.push(Parameter {
                name: field.json_name().into(),
                proto_name: field.name().into(),
                field,
            }),
        }
    }
    parameters
}

impl Route {
    /// Reads the route that a method declares in its `skerry.v1.http` option. The option's `get` is
    /// the path's template, and its `nested` names the message fields whose own fields a query may
    /// set. Returns `None` if the method declares no route.
    fn for_method(method: MethodDescriptor) -> Option<Self> {
        let option = http_option(&method)?;
        let nested: Vec<&str> = match option["nested"].as_array() {
            Some(names) => names.iter().filter_map(Value::as_str).collect(),
            None => Vec::new(),
        };
        let mut parameters = query_parameters(&method.input(), &nested);

        // A template is a plain path, or has one field in it, as in `/v1/{name=clusters/*}`.
        let template: Vec<&str> = option["get"].as_str()?.split(['{', '=', '}']).collect();
        let [before, field, pattern, after] = template[..] else {
            return Some(Self {
                method,
                path: template.concat(),
                path_field: None,
                parameters,
            });
        };
        parameters.retain(|parameter| parameter.proto_name != field);
        Some(Self {
            method,
            path: format!("{before}{}{after}", with_variables(pattern)),
            path_field: Some(PathField {
                name: field.to_owned(),
                pattern: pattern.to_owned(),
            }),
            parameters,
        })
    }

    /// Returns the names of the path's variables, in order.
    pub fn variables(&self) -> impl Iterator<Item = &str> {
        self.path.split(['{', '}']).skip(1).step_by(2)
    }

    /// Encodes the request, given the values of the path's variables and the query. The error is a
    /// message for the caller.
    pub fn encode_request(
        &self,
        variables: &[&str],
        query: &[(String, String)],
    ) -> Result<Vec<u8>, String> {
        let mut encoded = Vec::new();
        if let Some(field) = &self.path_field {
            let value = field.value(variables);
            encoded = self
                .encode_field(&field.name, value.into())
                .unwrap_or_default();
        }
        let mut seen = BTreeSet::new();
        for (name, text) in query {
            let parameter = self
                .parameters
                .iter()
                .find(|parameter| parameter.name == *name || parameter.proto_name == *name);
            let Parameter { name, field, .. } =
                parameter.ok_or_else(|| self.unknown_parameter_error(name))?;
            if !seen.insert(name) && !field.is_list() {
                return Err(format!("{name}: it is given twice"));
            }
            let Some(encoded_field) = self.encode_field(name, query_value(field, text)) else {
                return Err(format!(
                    "{name}: expected {}, not {text:?}",
                    expected_values(field)
                ));
            };
            // In protobuf, concatenating two encoded messages merges them.
            encoded.extend(encoded_field);
        }
        Ok(encoded)
    }

    /// Encodes a request that has only this field set, which may be a dotted path. Returns `None`
    /// if the value does not fit the field.
    fn encode_field(&self, field: &str, value: Value) -> Option<Vec<u8>> {
        let mut request = value;
        for name in field.rsplit('.') {
            request = json!({name: request});
        }
        let message = DynamicMessage::deserialize(self.method.input(), request).ok()?;
        Some(message.encode_to_vec())
    }

    fn unknown_parameter_error(&self, name: &str) -> String {
        if self.parameters.is_empty() {
            return format!("{name:?}: this path takes no parameter");
        }
        let names: Vec<&str> = self
            .parameters
            .iter()
            .map(|parameter| parameter.name.as_str())
            .collect();
        let known = names.join(", ");
        format!("{name:?}: no such parameter; expected any of {known}")
    }
}

/// Converts the text of a query parameter to protobuf's JSON mapping, which accepts every value but
/// a boolean as a string.
fn query_value(field: &FieldDescriptor, text: &str) -> Value {
    let value = match (field.kind(), text.parse()) {
        (Kind::Bool, Ok(boolean)) => Value::Bool(boolean),
        _ => json!(text),
    };
    if field.is_list() {
        json!([value])
    } else {
        value
    }
}

/// Describes the values that a field accepts, for an error message.
fn expected_values(field: &FieldDescriptor) -> String {
    match field.kind() {
        Kind::Bool => "true or false".into(),
        Kind::Enum(descriptor) => {
            // The first value of every enum is the unspecified one.
            let values = descriptor.values().skip(1);
            let names: Vec<String> = values.map(|value| value.name().to_owned()).collect();
            format!("one of {}", names.join(", "))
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

    fn parse_url<T: Message + Default>(
        path: &str,
        variables: &[&str],
        query: &str,
    ) -> Result<T, String> {
        let query: Vec<_> = url::form_urlencoded::parse(query.as_bytes())
            .into_owned()
            .collect();
        let encoded = ROUTES
            .iter()
            .find(|route| route.path == path)
            .unwrap()
            .encode_request(variables, &query)?;
        Ok(T::decode(&*encoded).unwrap())
    }

    #[test]
    fn a_path_and_a_query_make_a_request() {
        let path = "/v1/namespaces/{namespace}/applications/{application}/placement:explain";
        let name = "namespaces/shop/applications/web/placement".into();
        assert_eq!(
            parse_url(path, &["shop", "web"], "decision=3"),
            Ok(v1::ExplainPlacementRequest {
                name,
                decision: 3,
                cluster: "".into()
            })
        );

        let query = "states=STATE_FAILED&states=STATE_READY&page_size=5&worstFirst=true&sinceTime=1970-01-01T00:01:00Z";
        let listing: v1::ListStatusesRequest = parse_url("/v1/statuses", &[], query).unwrap();
        assert_eq!(
            listing.states().collect::<Vec<_>>(),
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
            parse_url("/v1/fleet:simulate", &[], "loss.clusters=a&loss.clusters=b").unwrap();
        assert_eq!(
            simulated.change,
            Some(v1::simulate_request::Change::Loss(loss))
        );

        let nowhere: v1::ListClustersRequest = parse_url("/v1/clusters", &[], "region=").unwrap();
        assert_eq!(
            (nowhere.region, nowhere.provider),
            (Some(String::new()), None)
        );
    }

    #[test]
    fn a_bad_query_is_refused_with_what_would_do() {
        for (query, message) in [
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
            let error =
                parse_url::<v1::ListStatusesRequest>("/v1/statuses", &[], query).unwrap_err();
            assert!(error.contains(message), "{error}");
        }
    }
}
