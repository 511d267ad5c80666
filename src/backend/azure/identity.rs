//! The credentials that the configuration can name, served by `azure_identity`.

use std::{
    env,
    error::Error,
    sync::Arc,
    time::{Duration, SystemTime},
};

use async_trait::async_trait;
use azure_core::{
    credentials::TokenCredential,
    error::ErrorKind,
    http::{
        AsyncRawResponse, Body, ClientOptions, HttpClient, Request, Transport, headers::Headers,
    },
};
use azure_identity::{
    AzureCliCredential, AzureDeveloperCliCredential, ClientAssertionCredentialOptions,
    ClientSecretCredential, ClientSecretCredentialOptions, ManagedIdentityCredential,
    ManagedIdentityCredentialOptions, UserAssignedId, WorkloadIdentityCredential,
    WorkloadIdentityCredentialOptions,
};
use tokio::sync::OnceCell;

use super::{Credential, Token, TokenProvider, client::http_client};

type Failure = Box<dyn Error + Send + Sync>;

/// A ready token does not say when it expires, so its variable is read again after this long.
const READY_TOKEN_LIFE: Duration = Duration::from_secs(600);

/// The provider for one named credential, which is first looked at when a token is needed.
pub(super) struct Identity {
    credential: Credential,
    source: OnceCell<Arc<dyn TokenCredential>>,
}

impl Identity {
    pub fn new(credential: Credential) -> Self {
        Self {
            credential,
            source: OnceCell::new(),
        }
    }
}

#[async_trait]
impl TokenProvider for Identity {
    async fn token(&self, scope: &str) -> Result<Token, Failure> {
        if let Credential::Token { token_env } = &self.credential {
            let expires = SystemTime::now() + READY_TOKEN_LIFE;
            return Ok(Token::new(secret(token_env)?.trim(), expires));
        }
        let make = || async { source(&self.credential) };
        let source = self.source.get_or_try_init(make).await?;
        let token = source.get_token(&[scope], None).await?;
        Ok(Token::new(token.token.secret(), token.expires_on.into()))
    }
}

fn source(credential: &Credential) -> Result<Arc<dyn TokenCredential>, Failure> {
    // A managed identity's endpoint is local, and its tokens must not pass through a proxy.
    let direct = matches!(credential, Credential::ManagedIdentity { .. });
    let client_options = ClientOptions {
        transport: Some(Transport::new(Arc::new(Http(http_client(direct)?)))),
        ..Default::default()
    };
    Ok(match credential {
        Credential::AzureCli {} => AzureCliCredential::new(None)?,
        Credential::AzureDeveloperCli {} => AzureDeveloperCliCredential::new(None)?,
        Credential::ManagedIdentity { client_id } => {
            ManagedIdentityCredential::new(Some(ManagedIdentityCredentialOptions {
                user_assigned_id: client_id.clone().map(UserAssignedId::ClientId),
                client_options,
            }))?
        }
        Credential::WorkloadIdentity {} => {
            WorkloadIdentityCredential::new(Some(WorkloadIdentityCredentialOptions {
                credential_options: ClientAssertionCredentialOptions { client_options },
                ..Default::default()
            }))?
        }
        Credential::ClientSecret {
            tenant_id,
            client_id,
            secret_env,
        } => ClientSecretCredential::new(
            tenant_id,
            client_id.clone(),
            secret(secret_env)?.into(),
            Some(ClientSecretCredentialOptions { client_options }),
        )?,
        Credential::Token { .. } => return Err("a ready token has no source".into()),
    })
}

fn secret(variable: &str) -> Result<String, Failure> {
    // `VarError` would show a value that is not UTF-8.
    env::var(variable).map_err(|_| format!("the environment variable {variable} is not set").into())
}

/// Gives `azure_identity` our HTTP client, with our choice of TLS and no redirects.
#[derive(Debug)]
struct Http(reqwest::Client);

#[async_trait]
impl HttpClient for Http {
    async fn execute_request(&self, request: &Request) -> azure_core::Result<AsyncRawResponse> {
        let exchange = async {
            let Body::Bytes(body) = request.body() else {
                return Err(Failure::from("a token request has a streaming body"));
            };
            let method = request.method().to_string().parse()?;
            let mut outgoing = self.0.request(method, request.url().clone());
            for (name, value) in request.headers().iter() {
                outgoing = outgoing.header(name.as_str(), value.as_str());
            }
            let response = outgoing.body(body.clone()).send().await?;
            let mut headers = Headers::new();
            for (name, value) in response.headers() {
                if let Ok(value) = value.to_str() {
                    headers.insert(name.as_str().to_owned(), value.to_owned());
                }
            }
            let status = response.status().as_u16().into();
            let body = response.bytes().await?;
            Ok(AsyncRawResponse::from_bytes(status, headers, body))
        };
        let result = exchange.await;
        result.map_err(|error| azure_core::Error::new(ErrorKind::Io, error))
    }
}
