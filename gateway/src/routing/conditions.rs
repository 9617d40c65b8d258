//! What a route asks of a request besides its host and path.

use chassis::SettingsError;
use http::request::Parts;
use http::{HeaderName, Method};

use crate::config::route::RouteSettings;
use crate::config::{at, ensure};
use crate::message::path::query_values;

#[derive(Clone, Debug, Default)]
pub(super) struct Conditions {
    pub(super) methods: Option<Vec<Method>>,
    /// Both lists are sorted, so that equal conditions compare as equal.
    pub(super) headers: Vec<(HeaderName, String)>,
    pub(super) query: Vec<(String, String)>,
}

impl Conditions {
    pub(super) fn build(route: &RouteSettings) -> Result<Self, SettingsError> {
        let parse = |name: &String| {
            Method::from_bytes(name.to_uppercase().as_bytes())
                .map_err(|_| format!("`{name}` is not a method"))
        };
        let listed = route
            .methods
            .as_ref()
            .map(|names| names.iter().map(parse).collect::<Result<Vec<_>, _>>());
        let mut methods = listed
            .transpose()
            .map_err(at("methods"))?
            .or(route.compose.as_ref().map(|_| vec![Method::GET]));
        if let Some(methods) = &mut methods {
            ensure(!methods.is_empty(), "methods", "must list at least one, or be left out")?;
            if methods.contains(&Method::GET) && !methods.contains(&Method::HEAD) {
                methods.push(Method::HEAD);
            }
            ensure(
                route.compose.is_none() || methods.iter().all(Method::is_safe),
                "methods",
                "a composed route only reads",
            )?;
        }
        let mut conditions = Self { methods, ..Self::default() };
        if let Some(matching) = &route.matching {
            for (name, value) in &matching.headers.0 {
                conditions.headers.push((
                    name.parse().map_err(at(format!("match.headers.{name}")))?,
                    value.clone(),
                ));
            }
            conditions.headers.sort_by(|one, other| one.0.as_str().cmp(other.0.as_str()));
            conditions.query = matching.query.0.clone();
            conditions.query.sort();
        }
        Ok(conditions)
    }

    pub(super) fn takes_method(&self, method: &Method) -> bool {
        self.methods.as_ref().is_none_or(|methods| methods.contains(method))
    }

    /// The name of the first header or query parameter that does not match.
    pub(super) fn mismatch(&self, request: &Parts) -> Option<&str> {
        let lacks_header = |(name, value): &&(HeaderName, String)| {
            !request.headers.get_all(name).iter().any(|line| line == value)
        };
        let lacks_parameter = |(name, value): &&(String, String)| {
            !query_values(request.uri.query(), name).any(|sent| sent == **value)
        };
        let header = self.headers.iter().find(lacks_header).map(|(name, _)| name.as_str());
        header.or_else(|| self.query.iter().find(lacks_parameter).map(|(name, _)| name.as_str()))
    }

    /// On one host and path, the route with more `match` values comes first, and then one with
    /// listed methods.
    pub(super) fn rank(&self) -> impl Ord + use<> {
        std::cmp::Reverse((self.headers.len() + self.query.len(), self.methods.is_some()))
    }

    pub(super) fn ties_with(&self, other: &Self) -> bool {
        let shares_a_method = match &self.methods {
            Some(methods) => {
                other.methods.is_some() && methods.iter().any(|method| other.takes_method(method))
            }
            None => other.methods.is_none(),
        };
        shares_a_method && self.headers == other.headers && self.query == other.query
    }

    /// Text that, with its host and path, tells a route from every other.
    pub(super) fn key(&self, name: &str) -> String {
        let methods: String =
            self.methods.iter().flatten().map(|method| format!("{method} ")).collect();
        let headers = self.headers.iter().map(|(name, value)| format!(" {name}: {value:?}"));
        let query = self.query.iter().map(|(name, value)| format!(" {name:?}={value:?}"));
        format!("{methods}{name}{}", headers.chain(query).collect::<String>())
    }
}
