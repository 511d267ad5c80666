//! What an operator can choose about a session pool.

use reqwest::Url;
use serde::{Deserialize, Serialize};

/// The settings of the Azure backend: the `[azure]` table of the configuration.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct AzureOptions {
    /// The pool's management endpoint.
    pub endpoint: String,
    /// Where tokens come from. There is no default, and nothing is probed.
    pub credential: Option<Credential>,
    /// The version of the service's API.
    pub api_version: ApiVersion,
    /// The pool's container type.
    pub pool: Pool,
    /// Whether Python blocks run in the pool's kernel, where variables persist, instead of in fresh processes.
    pub keep_variables: bool,
}

/// The versions of the dynamic sessions API.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ApiVersion {
    /// `2025-10-02-preview`.
    #[default]
    #[serde(rename = "2025-10-02-preview")]
    Preview20251002,
    /// `2024-02-02-preview`, which AutoGen uses. It has no directories and cannot delete.
    #[serde(rename = "2024-02-02-preview")]
    Preview20240202,
}

impl ApiVersion {
    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::Preview20251002 => "2025-10-02-preview",
            Self::Preview20240202 => "2024-02-02-preview",
        }
    }
}

/// The kinds of session pool.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Pool {
    /// A Python code interpreter.
    #[default]
    Python,
    /// A shell.
    Shell,
}

/// A source of Microsoft Entra tokens. Secrets are named by environment variable, never held here.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case", deny_unknown_fields)]
#[non_exhaustive]
pub enum Credential {
    /// The account that `az login` chose.
    AzureCli {},
    /// The account that `azd auth login` chose.
    AzureDeveloperCli {},
    /// The managed identity of the Azure resource that the host runs on.
    ManagedIdentity {
        /// A user-assigned identity. By default, the system-assigned one.
        client_id: Option<String>,
    },
    /// A Kubernetes workload identity, described by the variables that its webhook sets.
    WorkloadIdentity {},
    /// An application with a secret.
    ClientSecret {
        /// The application's tenant.
        tenant_id: String,
        /// The application.
        client_id: String,
        /// The environment variable that holds the secret.
        secret_env: String,
    },
    /// A ready token, which cannot be renewed.
    Token {
        /// The environment variable that holds it.
        token_env: String,
    },
}

impl AzureOptions {
    /// Whether the API is the one from before the published specification.
    pub(super) fn legacy(&self) -> bool {
        self.api_version == ApiVersion::Preview20240202
    }

    /// Checks the settings, and gives the endpoint. Errors do not repeat it, since it may hold a secret.
    pub(super) fn validate(&self) -> Result<Url, String> {
        if self.endpoint.is_empty() {
            return Err(
                "`endpoint` is not set; give the pool's management endpoint under [azure]".into(),
            );
        }
        let mut url = Url::parse(&self.endpoint)
            .map_err(|error| format!("`endpoint` is not a URL: {error}"))?;
        if url.scheme() != "https" && !(url.scheme() == "http" && is_loopback(&url)) {
            return Err("`endpoint` must use https, or tokens would travel in the clear".into());
        }
        let has_user = !url.username().is_empty() || url.password().is_some();
        if has_user || url.query().is_some() || url.fragment().is_some() {
            return Err("`endpoint` must have no user, query or fragment".into());
        }
        if self.pool == Pool::Shell && self.legacy() {
            return Err("shell pools need a newer `api_version`".into());
        }
        if self.pool == Pool::Shell && self.keep_variables {
            return Err("`keep_variables` needs a Python pool".into());
        }
        let path = format!("{}/", url.path().trim_end_matches('/'));
        url.set_path(&path);
        Ok(url)
    }
}

pub(super) fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    let address = host.trim_matches(['[', ']']).parse::<std::net::IpAddr>();
    host == "localhost" || address.is_ok_and(|address| address.is_loopback())
}
