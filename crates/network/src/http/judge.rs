//! Whether a request may go to the destination that its guest connected to.

use fumehood_types::text::quote;
use hyper::{
    Method, Request,
    header::{self, HeaderValue},
    http::request::Parts,
    service::service_fn,
};
use hyper_util::rt::TokioIo;

use crate::{Destination, Host, Policy, Rule, rule::is_plain_path};

/// Servers that heed these take them in the place of the method or the path.
const OVERRIDES: [&str; 5] = [
    "x-http-method",
    "x-http-method-override",
    "x-method-override",
    "x-original-url",
    "x-rewrite-url",
];

pub(super) enum Objection {
    OtherHost(String),
    Refused(String),
}

/// Takes out of `head` what is not for the server, and returns the host that it names.
pub(super) fn judge(
    policy: &Policy,
    to: &Destination,
    head: &mut Parts,
) -> Result<Host, Objection> {
    let headers = &mut head.headers;
    if !headers.contains_key(header::HOST) {
        headers.extend(HeaderValue::try_from(to.to_string()).map(|it| (header::HOST, it)));
    }
    let in_headers = headers
        .get_all(header::HOST)
        .iter()
        .map(|it| String::from_utf8_lossy(it.as_bytes()).into_owned());
    let mut host = to.host.clone();
    for name in in_headers.chain(head.uri.authority().map(ToString::to_string)) {
        let named = Host::with_port(&name).filter(|(host, port)| {
            policy.names_of(to).contains(host) && port.is_none_or(|it| it == to.port)
        });
        host = named.ok_or(Objection::OtherHost(name))?.0;
    }
    let target = head
        .uri
        .path_and_query()
        .filter(|it| it.path().starts_with('/') && head.method != Method::CONNECT);
    head.uri = target
        .ok_or_else(|| Objection::Refused("it names no path".into()))?
        .clone()
        .into();

    let (method, path) = (head.method.as_str(), head.uri.path());
    if !policy.rules_for(to).any(|it| it.allows(method, path)) {
        let listed: Vec<_> = policy.rules_for(to).map(Rule::to_string).collect();
        let hint = if is_plain_path(path) {
            ""
        } else {
            ", whose `..` or escaped dot, slash or percent sign could lead elsewhere"
        };
        let request = quote(&format!("{method} {path}"));
        return Err(Objection::Refused(format!(
            "the operator allows only {}, and not {request}{hint}",
            listed.join(" and ")
        )));
    }
    let is_chunked = headers.contains_key(header::TRANSFER_ENCODING);
    if policy.rules_for(to).all(Rule::limits_requests) {
        // A server that expects no body would read it as the next request.
        let has_body = is_chunked
            || headers
                .get(header::CONTENT_LENGTH)
                .is_some_and(|it| it != "0");
        if OVERRIDES.iter().any(|it| headers.contains_key(*it)) || has_body && head.method.is_safe()
        {
            return Err(Objection::Refused(
                "it has a body or a header that could make it another request".into(),
            ));
        }
    }
    if is_chunked {
        headers.remove(header::CONTENT_LENGTH);
        headers.insert(
            header::TRANSFER_ENCODING,
            HeaderValue::from_static("chunked"),
        );
    }
    let is_web_socket = headers
        .get_all(header::UPGRADE)
        .iter()
        .all(|it| it.as_bytes().eq_ignore_ascii_case(b"websocket"));
    if !is_web_socket || !policy.is_open(to) {
        headers.remove(header::UPGRADE);
    }
    headers.remove(header::PROXY_AUTHORIZATION);
    headers.remove("proxy-connection");
    Ok(host)
}

/// The heads of those requests in `bytes` that could go to `to`, as a fuzzer needs them.
#[doc(hidden)]
pub async fn admitted_heads(policy: &Policy, to: &Destination, bytes: Vec<u8>) -> Vec<Parts> {
    let passed = parking_lot::Mutex::new(Vec::new());
    let service = service_fn(|request: Request<_>| {
        let (mut head, _) = request.into_parts();
        passed
            .lock()
            .extend(judge(policy, to, &mut head).is_ok().then_some(head));
        std::future::ready(Ok::<_, hyper::Error>(super::answer(
            hyper::StatusCode::OK,
            String::new(),
        )))
    });
    let guest = tokio::io::join(std::io::Cursor::new(bytes), tokio::io::sink());
    let _ = super::server()
        .serve_connection(TokioIo::new(guest), service)
        .await;
    passed.into_inner()
}
