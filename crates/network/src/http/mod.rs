//! Reads a guest's HTTP requests, and writes out anew those that may go. A server never sees a guest's own bytes.

mod body;
mod judge;

use std::{io, pin::pin};

use fumehood_audit::Event;
use fumehood_types::{digest::sha256, text::shorten};
use http_body_util::{BodyExt, Full, combinators::UnsyncBoxBody};
use hyper::{
    HeaderMap, Method, Request, Response, StatusCode, Version,
    body::Incoming,
    client::conn::http1::SendRequest,
    ext::ReasonPhrase,
    header::{self, HeaderValue},
    http::request::Parts,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use tokio::sync::Mutex;
use url::Url;

use self::body::{Passing, Sizes};
use self::judge::Objection;
pub use self::judge::admitted_heads;
use crate::{Host, Stream, policy::Use, secret::Scrubber, upstream::Route};

/// Bounds a head, and what waits in each direction.
const BUFFER_BYTES: usize = 256 << 10;
const MAX_RESPONSE_HEADERS: usize = 500;
const MAX_RECORDED_BYTES: usize = 1024;

pub(crate) type Answer = Response<UnsyncBoxBody<bytes::Bytes, hyper::Error>>;

pub(crate) fn server() -> hyper::server::conn::http1::Builder {
    let mut builder = hyper::server::conn::http1::Builder::new();
    builder
        .preserve_header_case(true)
        .auto_date_header(false)
        .half_close(true)
        .max_buf_size(BUFFER_BYTES);
    builder
}

pub(crate) fn answer(status: StatusCode, text: String) -> Answer {
    let mut response = Response::new(
        Full::from(text)
            .map_err(|never| match never {})
            .boxed_unsync(),
    );
    *response.status_mut() = status;
    response
}

/// What a guest gets in the place of a server's response. If the server's connection broke, so does the guest's.
pub(crate) fn apology(error: io::Error) -> io::Result<Answer> {
    let status = match error.kind() {
        io::ErrorKind::ConnectionAborted => return Err(error),
        io::ErrorKind::PermissionDenied => StatusCode::FORBIDDEN,
        _ => StatusCode::BAD_GATEWAY,
    };
    let mut response = answer(status, format!("fumehood: {error}\n"));
    response
        .headers_mut()
        .insert(header::CONNECTION, HeaderValue::from_static("close"));
    Ok(response)
}

pub(crate) async fn serve(
    route: Route,
    guest: Box<dyn Stream>,
    stream: Box<dyn Stream>,
) -> io::Result<()> {
    let (client, connection) = Client::new(route, stream).await?;
    let client = &client;
    let service =
        service_fn(|request| async move { client.exchange(request).await.or_else(apology) });
    let mut serving = pin!(
        server()
            .serve_connection(TokioIo::new(guest), service)
            .with_upgrades()
    );
    let served = tokio::select! {
        biased;
        served = &mut serving => served,
        () = connection => {
            serving.as_mut().graceful_shutdown();
            serving.await
        }
    };
    served.map_err(|error| match error.is_parse() {
        true => client.route.gateway.failure(format!("A request to {} was not sent: {error}. It must be HTTP/1, with signs such as < and \" percent-encoded in its URL.", client.route.to)),
        false => io::Error::other(error),
    })
}

pub(crate) struct Client {
    route: Route,
    sender: Mutex<SendRequest<Passing>>,
}

/// Clients differ in what they escape, and drop the fragment.
fn hash_of(url: &Url) -> String {
    let path: String = url::form_urlencoded::parse(
        url[url::Position::BeforePath..url::Position::AfterQuery].as_bytes(),
    )
    .flat_map(<[_; 2]>::from)
    .collect();
    let host = url.host_str().and_then(Host::parse);
    sha256(format!("{host:?} {:?} {path}", url.port_or_known_default()).as_bytes())
}

impl Client {
    /// With the future that does its reading and writing.
    pub async fn new(
        route: Route,
        stream: Box<dyn Stream>,
    ) -> io::Result<(Self, impl Future<Output = ()> + Send + use<>)> {
        let mut builder = hyper::client::conn::http1::Builder::new();
        let handshake = builder
            .preserve_header_case(true)
            .allow_obsolete_multiline_headers_in_responses(true)
            .allow_spaces_after_header_name_in_responses(true)
            .max_headers(MAX_RESPONSE_HEADERS)
            .max_buf_size(BUFFER_BYTES)
            .handshake(TokioIo::new(stream));
        let (sender, connection) = handshake.await.map_err(io::Error::other)?;
        Ok((
            Self {
                route,
                sender: sender.into(),
            },
            async { _ = connection.with_upgrades().await },
        ))
    }

    pub async fn exchange(&self, mut request: Request<Incoming>) -> io::Result<Answer> {
        let Route { gateway, to, .. } = &self.route;
        gateway.spend(Use::Requests, 1)?;
        let guests_upgrade = hyper::upgrade::on(&mut request);
        let (mut head, content) = request.into_parts();
        let (mut scrubber, method, number) = (None, head.method.clone(), gateway.next_number());
        let admitted = self.admit(&mut head, &mut scrubber);
        let scheme = self.route.scheme();
        let receipt = gateway.record(&Event::Request {
            passage: gateway.passage(number),
            connection: self.route.number,
            method: &shorten(method.as_str(), MAX_RECORDED_BYTES),
            url: &format!(
                "{scheme}://{to}{}",
                shorten(head.uri.path(), MAX_RECORDED_BYTES)
            ),
            secrets: admitted.as_ref().map_or(&[], |(_, secrets)| secrets),
            refusal: admitted.as_ref().err().map(io::Error::to_string).as_deref(),
        });
        let (url, _) = admitted?;
        let sizes = Sizes::new(gateway.clone(), number);
        gateway.recorded(receipt).await?;

        let (may_upgrade, mut sender) = (
            head.headers.contains_key(header::UPGRADE),
            self.sender.lock().await,
        );
        let failed = |error| {
            io::Error::new(
                io::ErrorKind::ConnectionAborted,
                gateway.failure(format!("A request to {to} failed: {error}.")),
            )
        };
        sender.ready().await.map_err(failed)?;
        let request = Request::from_parts(head, Passing::outward(content, sizes.clone()));
        let mut response = sender.send_request(request).await.map_err(failed)?;
        sizes.status.get_or_init(|| response.status());
        if response.status() == StatusCode::SWITCHING_PROTOCOLS && may_upgrade {
            self.join(guests_upgrade, hyper::upgrade::on(&mut response));
        }
        if let Some(scrubber) = &scrubber {
            self.clean(&mut response, &method, scrubber)?;
        }
        let location = response
            .headers()
            .get(header::LOCATION)
            .filter(|_| response.status().is_redirection());
        if let Some(next) =
            location.and_then(|it| url.join(&String::from_utf8_lossy(it.as_bytes())).ok())
        {
            gateway.note_redirect(hash_of(&next));
        }
        Ok(response.map(|content| Passing::inward(content, sizes, scrubber).boxed_unsync()))
    }

    /// Makes `head` what the server is to get. Returns its URL, and the names of the secrets that it now has.
    fn admit(
        &self,
        head: &mut Parts,
        scrubber: &mut Option<Scrubber>,
    ) -> io::Result<(Url, Vec<String>)> {
        let Route {
            gateway,
            to,
            verified,
            is_local,
            proxy,
            ..
        } = &self.route;
        let host =
            judge::judge(gateway.policy(), to, head).map_err(|objection| match objection {
                Objection::OtherHost(name) => self.route.misnamed("Host", &name),
                Objection::Refused(why) => {
                    gateway.refusal(format!("A request to {to} was refused: {why}."))
                }
            })?;
        let scheme = self.route.scheme();
        let url = Url::parse(&format!("{scheme}://{host}:{}{}", to.port, head.uri))
            .map_err(io::Error::other)?;
        let (secrets, mut used) = (gateway.policy().secrets_for(to), Vec::new());
        let is_redirected = gateway.follows_redirect(&hash_of(&url));
        if !secrets.is_empty() {
            // A secret cannot be found in a part of a response, or in a compressed one.
            if head.headers.remove(header::RANGE).is_some() {
                gateway.failure(format!(
                    "{to} has a secret, so it was asked for a whole response and not for a range."
                ));
            }
            head.headers.remove(header::TE);
            head.headers.insert(
                header::ACCEPT_ENCODING,
                HeaderValue::from_static("identity"),
            );
            let scrubber = scrubber.insert(Scrubber::new(&secrets));
            for secret in &secrets {
                if !is_redirected && (verified.is_some() || *is_local) {
                    used.extend(
                        scrubber
                            .insert(secret, &mut head.headers)
                            .then(|| secret.name.clone()),
                    );
                } else if scrubber.insert(secret, &mut head.headers.clone()) {
                    gateway.failure(format!("The secret {} was not sent, since the request followed a redirect or lacked TLS. Ask for the final https URL directly.", secret.name));
                }
            }
        }
        if let Some(proxy) = proxy {
            head.uri = format!("http://{host}{}", head.uri)
                .parse()
                .map_err(io::Error::other)?;
            head.headers.extend(
                proxy
                    .basic_auth()
                    .map(|it| (header::PROXY_AUTHORIZATION, it.clone())),
            );
        }
        Ok((url, used))
    }

    fn clean(
        &self,
        response: &mut Response<Incoming>,
        method: &Method,
        scrubber: &Scrubber,
    ) -> io::Result<()> {
        let is_only = |headers: &HeaderMap, name, value: &str| {
            headers
                .get_all(name)
                .iter()
                .all(|it| it.as_bytes().eq_ignore_ascii_case(value.as_bytes()))
        };
        let headers = response.headers_mut();
        if !is_only(headers, header::CONTENT_ENCODING, "identity")
            || !is_only(headers, header::TRANSFER_ENCODING, "chunked")
        {
            let why = "it is compressed, so the host cannot tell whether it holds a secret";
            return Err(self.route.gateway.failure(format!(
                "A response from {} was withheld: {why}.",
                self.route.to
            )));
        }
        scrubber.clean_headers(headers);
        if method != Method::HEAD {
            headers.remove(header::CONTENT_LENGTH);
        }
        // Without its length, only the chunks of HTTP/1.1 can show that a body was cut short.
        if std::mem::replace(response.version_mut(), Version::HTTP_11) == Version::HTTP_10 {
            response
                .headers_mut()
                .insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        response.extensions_mut().remove::<ReasonPhrase>();
        Ok(())
    }

    fn join(&self, guest: hyper::upgrade::OnUpgrade, server: hyper::upgrade::OnUpgrade) {
        self.route.gateway.spawn(async move {
            if let Ok((guest, server)) = tokio::try_join!(guest, server) {
                let _ = tokio::io::copy_bidirectional(
                    &mut TokioIo::new(guest),
                    &mut TokioIo::new(server),
                )
                .await;
            }
        });
    }
}
