//! Runs blocks in Azure Container Apps dynamic sessions.

mod block;
mod client;
mod detour;
mod execute;
mod identity;
mod mirror;
mod options;
mod remote;
mod session;
mod token;

use std::{fmt, sync::Arc};

use async_trait::async_trait;
pub use options::{ApiVersion, AzureOptions, Credential, Pool};
use reqwest::Method;
pub use token::{Token, TokenProvider};

use self::{
    client::{Call, Client, Repeat},
    identity::Identity,
    remote::Remote,
    session::AzureSession,
    token::Tokens,
};
use super::{
    Backend, BackendError, BlockSetting, Extension, Sandbox, SessionSetup, os_process::with_causes,
};
use crate::{Error, Language, Limits};

/// The backend that runs blocks in a session pool.
#[derive(Clone)]
pub struct Azure {
    client: Arc<Client>,
}

impl Azure {
    /// Makes the backend with the credential that `options` names. Nothing is contacted yet.
    pub fn new(options: AzureOptions) -> Result<Self, Error> {
        options.validate().map_err(misconfigured)?;
        let credential = options.credential.clone().ok_or_else(|| {
            misconfigured(r#"`credential` is not set; name one, such as { kind = "azure_cli" }"#)
        })?;
        Self::with_token_provider(options, Arc::new(Identity::new(credential)))
    }

    /// Makes the backend with the host's own source of tokens, in place of `options.credential`.
    pub fn with_token_provider(
        options: AzureOptions,
        provider: Arc<dyn TokenProvider>,
    ) -> Result<Self, Error> {
        let endpoint = options.validate().map_err(misconfigured)?;
        let client = Client::new(options, endpoint, Tokens::new(provider)).map_err(|error| {
            let cause = with_causes(&error);
            Error::Unavailable(format!("the Azure backend has no HTTP client: {cause}"))
        })?;
        Ok(Self {
            client: Arc::new(client),
        })
    }
}

fn misconfigured(reason: impl fmt::Display) -> Error {
    Error::Config(format!("the Azure settings are wrong: {reason}"))
}

impl fmt::Debug for Azure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Azure")
            .field("options", &self.client.options)
            .finish_non_exhaustive()
    }
}

#[async_trait]
impl Backend for Azure {
    fn name(&self) -> &'static str {
        "azure"
    }

    fn takes(&self, extension: Extension) -> bool {
        extension == Extension::Helpers
    }

    fn network_refusal(&self) -> Option<&'static str> {
        Some("set the session pool's network status in Azure")
    }

    fn heeds(&self, setting: BlockSetting) -> bool {
        setting == BlockSetting::Timeout
            || setting == BlockSetting::Input && !self.client.options.keep_variables
    }

    fn supports(&self, language: Language) -> bool {
        matches!(language, Language::Python | Language::Bash | Language::Sh)
    }

    fn can_keep_state(&self) -> bool {
        self.client.options.pool != Pool::Shell
    }

    async fn describe(&self, limits: &Limits) -> Result<String, BackendError> {
        let state = if self.client.options.keep_variables {
            "Python variables persist between blocks"
        } else {
            "Each block is a fresh process"
        };
        Ok(format!(
            "Python and shell blocks run in a remote Linux session, for {} at most. {state}. Files persist \
             between blocks in {}, the current directory.",
            humantime::format_duration(limits.timeout.min(block::LONGEST_RUN)),
            block::WORK_DIR,
        ))
    }

    async fn check(&self) -> Result<String, BackendError> {
        let client = &self.client;
        if client.options.legacy() {
            // Every route of the older API is about a session.
            Remote::new(Arc::clone(client)).list().await?;
        } else {
            let call = Call {
                method: Method::GET,
                url: client.url(&["metadata"]),
                repeat: Repeat::Freely,
                max_answer: 32 << 20,
            };
            let answer = client.call(call, |request| request).await;
            answer.map_err(|failure| client.cannot("describe itself", failure.text))?;
        }
        let version = client.options.api_version.as_str();
        Ok(format!("pool at {} (API {version})", client.endpoint))
    }

    async fn open(&self, setup: SessionSetup) -> Result<Box<dyn Sandbox>, BackendError> {
        let client = Arc::clone(&self.client);
        Ok(Box::new(AzureSession::open(client, setup).await?))
    }
}
