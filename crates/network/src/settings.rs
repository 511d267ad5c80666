//! What the operator sets.

use std::{collections::BTreeMap, fmt, io, net::IpAddr, path::PathBuf, sync::Arc};

use fumehood_types::{Error, text::quote, units};
use serde::Deserialize;

use crate::Rule;

pub(crate) type Resolver = Arc<dyn Fn(&str) -> io::Result<Vec<IpAddr>> + Send + Sync>;

/// The destinations that blocks may reach, and the secrets that the host adds to their requests.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Network {
    /// With none, there is no network.
    pub allow: Vec<Rule>,
    /// Variables of the host's, each with the `HOST[:PORT]` that may be sent its value.
    pub secrets: BTreeMap<String, String>,
    /// The URL of the operator's proxy, in place of the variables `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`.
    /// If it is empty, there is none.
    pub proxy: Option<String>,
    /// A PEM file of certificate authorities to trust beside the system's and those of `SSL_CERT_FILE`.
    pub certificates: Option<PathBuf>,
    /// What one block may use.
    pub block: Allowance,
    /// What a session and its forks may use together. What is not set is ten times a block's.
    pub session: Allowance,
    #[serde(skip)]
    pub(crate) values: BTreeMap<String, String>,
    #[serde(skip)]
    pub(crate) resolver: Option<Resolver>,
}

/// Limits on the use of the network. Those that are not set have their defaults.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Allowance {
    /// Connections that are made or tried.
    pub connections: Option<u64>,
    /// HTTP requests.
    pub requests: Option<u64>,
    /// Bytes that leave the host.
    #[serde(deserialize_with = "size")]
    pub sent: Option<u64>,
    /// Bytes that reach it.
    #[serde(deserialize_with = "size")]
    pub received: Option<u64>,
}

fn size<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<u64>, D::Error> {
    units::size(deserializer).map(Some)
}

/// Why the network's settings cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum NetworkError {
    /// A rule's text, and what is wrong with it.
    #[error("cannot allow the destination {}: {}", quote(.0), .1)]
    Rule(String, &'static str),
    /// A secret's name, and what is wrong with it.
    #[error("cannot use the secret {}: {}", quote(.0), .1)]
    Secret(String, &'static str),
    /// The URL is not repeated, since it may hold a password.
    #[error("the network's proxy must be a URL such as http://proxy.example.com:3128")]
    Proxy,
    /// A file of certificates, and what is wrong with it.
    #[error("cannot read the certificates in {}: {}", .0.display(), .1)]
    Certificates(PathBuf, String),
    /// The host could not set up TLS.
    #[error("cannot set up TLS: {0}")]
    Tls(String),
}

impl From<NetworkError> for Error {
    fn from(error: NetworkError) -> Self {
        Self::Config(error.to_string())
    }
}

impl Network {
    /// No network.
    pub fn new() -> Self {
        Self::default()
    }

    /// Lists a destination.
    pub fn allow(mut self, rule: Rule) -> Self {
        self.allow.push(rule);
        self
    }

    /// Gives blocks a placeholder in the variable `name`, which becomes `value` in the headers of requests to `host`.
    pub fn secret(
        mut self,
        name: impl Into<String>,
        host: impl Into<String>,
        value: impl Into<String>,
    ) -> Self {
        let name = name.into();
        self.secrets.insert(name.clone(), host.into());
        self.values.insert(name, value.into());
        self
    }

    /// Looks listed names up with this function, which may block, and not with the system's resolver.
    pub fn resolver(
        mut self,
        resolve: impl Fn(&str) -> io::Result<Vec<IpAddr>> + Send + Sync + 'static,
    ) -> Self {
        self.resolver = Some(Arc::new(resolve));
        self
    }
}

impl fmt::Debug for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let allow: Vec<_> = self.allow.iter().map(Rule::to_string).collect();
        (f.debug_struct("Network")
            .field("allow", &allow)
            .field("secrets", &self.secrets.keys()))
        .finish_non_exhaustive()
    }
}
