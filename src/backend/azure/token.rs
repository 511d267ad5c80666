//! Access tokens: where they come from, and when they are renewed.

use std::{
    error::Error,
    fmt,
    sync::Arc,
    time::{Duration, SystemTime},
};

use async_trait::async_trait;

use crate::backend::os_process::with_causes;

const SCOPE: &str = "https://dynamicsessions.io/.default";

/// A token is renewed this long before it expires, which outlasts the longest execution.
const MARGIN: Duration = Duration::from_secs(300);

/// How long a provider may take.
const PATIENCE: Duration = Duration::from_secs(60);

/// Supplies Microsoft Entra access tokens.
#[async_trait]
pub trait TokenProvider: Send + Sync {
    /// A token for `scope`. The backend keeps it until shortly before it expires or the pool refuses it.
    async fn token(&self, scope: &str) -> Result<Token, Box<dyn Error + Send + Sync>>;
}

/// An access token. Its `Debug` text leaves out the secret.
#[derive(Clone)]
pub struct Token {
    pub(super) secret: String,
    expires: SystemTime,
}

impl Token {
    /// A token that is good until `expires`.
    pub fn new(secret: impl Into<String>, expires: SystemTime) -> Self {
        Self {
            secret: secret.into(),
            expires,
        }
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Token")
            .field("expires", &self.expires)
            .finish_non_exhaustive()
    }
}

/// One token for all of a backend's sessions.
pub(super) struct Tokens {
    provider: Arc<dyn TokenProvider>,
    current: parking_lot::Mutex<Option<Token>>,
    /// Makes sessions that need a new token at once ask only once.
    renewing: tokio::sync::Mutex<()>,
}

impl Tokens {
    pub fn new(provider: Arc<dyn TokenProvider>) -> Self {
        Self {
            provider,
            current: None.into(),
            renewing: ().into(),
        }
    }

    pub async fn fresh(&self) -> Result<Token, String> {
        let _turn = self.renewing.lock().await;
        let good_until = SystemTime::now() + MARGIN;
        if let Some(token) = self.last().filter(|token| token.expires > good_until) {
            return Ok(token);
        }
        let token = tokio::time::timeout(PATIENCE, self.provider.token(SCOPE))
            .await
            .map_err(|_| "the credential did not answer".to_owned())?
            .map_err(|error| with_causes(&*error))?;
        if token.secret.is_empty() || !token.secret.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err("the credential gave something that is not a token".to_owned());
        }
        *self.current.lock() = Some(token.clone());
        Ok(token)
    }

    /// The token in hand, however old, for when the provider cannot be called.
    pub fn last(&self) -> Option<Token> {
        self.current.lock().clone()
    }

    /// Forgets a token that the pool has refused.
    pub fn discard(&self, refused: &Token) {
        let mut current = self.current.lock();
        current.take_if(|token| token.secret == refused.secret);
    }
}
