//! Authorised requests to one pool: the only place where a token is attached, and where a request is repeated.

use std::{
    fmt::Display,
    time::{Duration, SystemTime},
};

use reqwest::{Method, RequestBuilder, Response, StatusCode, Url, header::RETRY_AFTER};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{AzureOptions, Token, options::is_loopback, token::Tokens};
use crate::backend::{BackendError, os_process::with_causes};

const ATTEMPTS: u32 = 4;

/// The pause before the second attempt, which then doubles, unless the pool names one.
const FIRST_PAUSE: Duration = Duration::from_millis(200);

/// A pool that asks for a longer pause than this is unavailable.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// Enough for the slowest transfer, and for the longest execution that the service allows.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(300);

/// The most of an error's body that is read, and the most of its message that is shown.
const MAX_ERROR_BYTES: u64 = 64 << 10;
const MAX_ERROR_CHARS: usize = 400;

/// A client that follows no redirect. With `direct`, it ignores the proxy settings too.
pub(super) fn http_client(direct: bool) -> reqwest::Result<reqwest::Client> {
    // This fails only if the program has chosen its own provider, which then serves.
    #[allow(
        deprecated,
        reason = "ring has no post-quantum key exchange, but needs no CMake to build"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let builder = reqwest::Client::builder()
        .user_agent(concat!("fumehood/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(Duration::from_secs(10))
        .timeout(REQUEST_TIMEOUT);
    if direct { builder.no_proxy() } else { builder }.build()
}

/// Whether a request may be sent again when nobody knows what became of it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Repeat {
    Freely,
    /// Only if the pool never got it, or turned it away.
    IfNotTaken,
}

/// One call to the pool.
pub(super) struct Call {
    pub method: Method,
    pub url: Url,
    pub repeat: Repeat,
    /// The most bytes that the answer may have.
    pub max_answer: u64,
}

/// Why a call failed, in words that hold no token.
#[derive(Debug)]
pub(super) struct Failure {
    pub kind: FailureKind,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum FailureKind {
    /// Nothing was sent.
    NotSent,
    Status(StatusCode),
    /// The connection broke.
    Cut,
    /// The answer was too long.
    TooLarge,
    /// A command of ours failed in the session.
    Command,
}

impl Failure {
    /// Whether the pool cannot have acted on the request.
    pub fn not_taken(&self) -> bool {
        match self.kind {
            FailureKind::NotSent => true,
            FailureKind::Status(status) => {
                status.is_client_error() && status != StatusCode::REQUEST_TIMEOUT
            }
            FailureKind::Cut | FailureKind::TooLarge | FailureKind::Command => false,
        }
    }

    /// Whether the fault lies with the file or session that was named, and not with the pool.
    pub fn is_about_subject(&self) -> bool {
        match self.kind {
            FailureKind::Status(status) => matches!(status.as_u16(), 400 | 404 | 409 | 413),
            kind => matches!(kind, FailureKind::TooLarge | FailureKind::Command),
        }
    }

    fn may_pass(&self) -> bool {
        match self.kind {
            FailureKind::Status(status) => matches!(status.as_u16(), 408 | 429 | 500 | 502..=504),
            kind => kind != FailureKind::TooLarge,
        }
    }
}

pub(super) struct Client {
    pub options: AzureOptions,
    pub endpoint: Url,
    http: reqwest::Client,
    tokens: Tokens,
}

impl Client {
    pub fn new(options: AzureOptions, endpoint: Url, tokens: Tokens) -> reqwest::Result<Self> {
        Ok(Self {
            http: http_client(is_loopback(&endpoint))?,
            options,
            endpoint,
            tokens,
        })
    }

    /// The address of a route, each segment escaped.
    pub fn url(&self, segments: &[&str]) -> Url {
        let mut url = self.endpoint.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(segments);
        }
        url.query_pairs_mut()
            .append_pair("api-version", self.options.api_version.as_str());
        url
    }

    /// The error for something that the pool could not do.
    pub fn cannot(&self, what: impl Display, cause: impl Display) -> BackendError {
        BackendError::Unavailable(format!(
            "the Azure session pool at {} could not {what}: {cause}",
            self.endpoint
        ))
    }

    /// Reads an answer as JSON.
    pub fn parse<T: DeserializeOwned>(&self, body: &[u8]) -> Result<T, String> {
        // serde's own message may quote the body.
        serde_json::from_slice(body).map_err(|error| {
            format!(
                "its answer is not what API version {} specifies (line {}, column {})",
                self.options.api_version.as_str(),
                error.line(),
                error.column()
            )
        })
    }

    pub async fn token(&self) -> Result<Token, Failure> {
        self.tokens.fresh().await.map_err(|cause| Failure {
            kind: FailureKind::NotSent,
            text: format!("no token could be had: {cause}"),
        })
    }

    /// Makes a call, with the body that `fill` adds, and gives the answer's body.
    pub async fn call(
        &self,
        call: Call,
        fill: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Vec<u8>, Failure> {
        let (mut attempt, mut renewed) = (1, false);
        loop {
            let token = self.token().await?;
            let request = fill(self.http.request(call.method.clone(), call.url.clone()));
            let (failure, pause) = match send(request, &token, call.max_answer).await {
                Ok(body) => return Ok(body),
                Err(failed) => failed,
            };
            if failure.kind == FailureKind::Status(StatusCode::UNAUTHORIZED) && !renewed {
                self.tokens.discard(&token);
                renewed = true;
                continue;
            }
            let pause = pause.unwrap_or(FIRST_PAUSE * 2u32.pow(attempt - 1));
            let safe = call.repeat == Repeat::Freely || failure.not_taken();
            if !(safe && failure.may_pass()) || attempt == ATTEMPTS || pause > LONGEST_PAUSE {
                return Err(failure);
            }
            tracing::debug!(failure = failure.text, ?pause, "trying the pool again");
            tokio::time::sleep(pause).await;
            attempt += 1;
        }
    }

    /// Sends one `DELETE` that depends on no other runtime: a new connection, and the token in hand.
    pub async fn delete_from_drop(&self, url: Url) -> Result<(), String> {
        let token = self.tokens.last().ok_or("there is no token")?;
        let http = http_client(is_loopback(&self.endpoint)).map_err(|error| error.to_string())?;
        match send(http.delete(url), &token, MAX_ERROR_BYTES).await {
            Err((failure, _)) if !failure.is_about_subject() => Err(failure.text),
            _ => Ok(()),
        }
    }
}

/// One attempt. A failure comes with the pause that the pool asks for.
async fn send(
    request: RequestBuilder,
    token: &Token,
    max_answer: u64,
) -> Result<Vec<u8>, (Failure, Option<Duration>)> {
    let sent = request.bearer_auth(&token.secret).send().await;
    let response = sent.map_err(|error| (broken(error), None))?;
    let status = response.status();
    if status.is_success() {
        let body = read(response, max_answer).await;
        return body.map_err(|failure| (failure, None));
    }
    let pause = retry_after(&response);
    let body = read(response, MAX_ERROR_BYTES).await.unwrap_or_default();
    let mut text = format!("it answered {status}{}", explanation(&body, token));
    match status.as_u16() {
        300..=399 => text += ". Redirects are not followed; set `endpoint` to the pool itself",
        401 | 403 => text += ". The identity needs the role Azure ContainerApps Session Executor",
        _ => {}
    }
    if let Some(pause) = pause {
        text += &format!(". It asks for a pause of {} s", pause.as_secs());
    }
    let kind = FailureKind::Status(status);
    Err((Failure { kind, text }, pause))
}

async fn read(mut response: Response, limit: u64) -> Result<Vec<u8>, Failure> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(broken)? {
        if (body.len() + chunk.len()) as u64 > limit {
            return Err(Failure {
                kind: FailureKind::TooLarge,
                text: format!("its answer has more than {limit} bytes"),
            });
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

fn broken(error: reqwest::Error) -> Failure {
    Failure {
        kind: if error.is_connect() {
            FailureKind::NotSent
        } else {
            FailureKind::Cut
        },
        // The URL holds the session's identifier, which is a key to the session.
        text: with_causes(&error.without_url()),
    }
}

fn retry_after(response: &Response) -> Option<Duration> {
    let value = response.headers().get(RETRY_AFTER)?.to_str().ok()?;
    value.parse().map(Duration::from_secs).ok().or_else(|| {
        let date = SystemTime::from(azure_core::time::parse_rfc7231(value).ok()?);
        Some(date.duration_since(SystemTime::now()).unwrap_or_default())
    })
}

/// The code and message of the service's error envelope, made safe to show.
fn explanation(body: &[u8], token: &Token) -> String {
    let envelope: Value = serde_json::from_slice(body).unwrap_or_default();
    let parts = ["code", "message"].map(|key| envelope["error"][key].as_str());
    let text = parts.into_iter().flatten().collect::<Vec<_>>().join(": ");
    if text.is_empty() {
        return text;
    }
    let text = text.replace(&token.secret, "[token]");
    let shown = text.chars().filter(|c| !c.is_control());
    format!(" ({})", shown.take(MAX_ERROR_CHARS).collect::<String>())
}
