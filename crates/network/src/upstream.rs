//! The host's connection to a listed destination.

use std::{
    io,
    net::{IpAddr, SocketAddr, ToSocketAddrs},
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use fumehood_audit::Event;
use futures_util::FutureExt;
use http_body_util::Empty;
use hyper::{
    Request, Uri,
    header::{HOST, PROXY_AUTHORIZATION},
};
use hyper_util::{client::proxy::matcher::Intercept, rt::TokioIo};
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
    sync::OwnedSemaphorePermit,
};

use crate::{
    Destination, Gateway, Host, Stream, address::is_public, gateway::MAX_OPEN, policy::Use,
};

/// After this time an address gives way to the next, if there is one.
const NEXT_ADDRESS_AFTER: Duration = Duration::from_secs(3);
/// Few proxies would open a tunnel to this port, so requests go to the proxy itself.
const PLAIN_HTTP: u16 = 80;

/// What the gateway knows of a connection.
pub(crate) struct Route {
    pub gateway: Arc<Gateway>,
    pub to: Destination,
    pub number: u64,
    /// The name for which the server's certificate was verified.
    pub verified: Option<Host>,
    /// Whether the connection never leaves the host.
    pub is_local: bool,
    /// The operator's proxy, if that is who reads the requests.
    pub proxy: Option<Intercept>,
}

/// An open connection, which awaits a guest's.
pub struct Upstream {
    pub(crate) route: Route,
    pub(crate) stream: Box<dyn Stream>,
}

/// Records a connection's end, however that comes.
struct Tally {
    gateway: Arc<Gateway>,
    number: u64,
    address: Option<SocketAddr>,
    sent: u64,
    received: u64,
    error: Option<String>,
    _place: OwnedSemaphorePermit,
}

impl Drop for Tally {
    fn drop(&mut self) {
        drop(self.gateway.record(&Event::ConnectionResult {
            passage: self.gateway.passage(self.number),
            address: self.address,
            sent: self.sent,
            received: self.received,
            error: self.error.as_deref(),
        }));
    }
}

impl Gateway {
    /// Whether `to` is listed. If only `localhost` is, the model is told why that leads to the session's own port.
    pub fn lists(&self, to: &Destination) -> bool {
        let is_listed = self.policy().lists(to);
        if !is_listed
            && self.policy().names_of(to).len() > 1
            && !self
                .policy()
                .destinations()
                .any(|it| it.host.is_loopback() && it.port == to.port)
        {
            self.failure(format!("localhost:{0} is the sandbox's own, since the operator has not listed 127.0.0.1:{0} too.", to.port));
        }
        is_listed
    }

    /// Connects to `to`, if that is listed and the limits allow it.
    pub async fn connect(self: &Arc<Self>, to: Destination) -> io::Result<Upstream> {
        if !self.policy().lists(&to) {
            return Err(self.violation(format!(
                "The block tried to connect to {to}, which the operator has not listed."
            )));
        }
        self.spend(Use::Connections, 1)?;
        let mut waiting = std::pin::pin!(self.open.clone().acquire_owned());
        let _place = match tokio::time::timeout(Duration::from_secs(1), &mut waiting).await {
            Ok(place) => place,
            Err(_) => {
                self.failure(format!("A connection had to wait, since only {MAX_OPEN} can be open at once. Close those that are done."));
                waiting.await
            }
        };
        let _place = _place.map_err(io::Error::other)?;
        let (gateway, number) = (self.clone(), self.next_number());
        let receipt = self.record(&Event::Connection {
            passage: self.passage(number),
            host: &to.host.to_string(),
            port: to.port,
        });
        let mut tally = Tally {
            gateway: gateway.clone(),
            number,
            address: None,
            sent: 0,
            received: 0,
            error: None,
            _place,
        };
        self.recorded(receipt).await?;
        let mut route = Route {
            gateway,
            to,
            number,
            verified: None,
            is_local: false,
            proxy: None,
        };
        match route.dial(&mut tally.address).await {
            Ok(stream) => Ok(Upstream {
                route,
                stream: Box::new(Counted { stream, tally }),
            }),
            Err(error) => {
                tally.error = Some(error.to_string());
                if error.kind() != io::ErrorKind::PermissionDenied {
                    self.failure(format!(
                        "The host could not connect to {}: {error}.",
                        route.to
                    ));
                }
                Err(error)
            }
        }
    }
}

impl Route {
    pub fn scheme(&self) -> &'static str {
        if self.verified.is_some() {
            "https"
        } else {
            "http"
        }
    }

    async fn look_up(&self, host: &Host) -> io::Result<Vec<IpAddr>> {
        let (name, resolver) = match host {
            Host::Address(address) => return Ok(vec![*address]),
            Host::Name(name) => (name.clone(), self.gateway.policy().resolver.clone()),
        };
        let looking = fumehood_types::offload(move || match resolver {
            Some(resolve) => resolve(&name),
            None => Ok((&*name, 0).to_socket_addrs()?.map(|it| it.ip()).collect()),
        });
        looking.await.map_err(io::Error::other)?
    }

    /// Those of a destination's addresses that may be used. The name is never looked up again.
    fn check(&self, addresses: Vec<IpAddr>) -> io::Result<Vec<IpAddr>> {
        let is_allowed = |address: &IpAddr| {
            is_public(*address)
                || self.gateway.policy().lists(&Destination {
                    host: (*address).into(),
                    port: self.to.port,
                })
        };
        let (allowed, others): (Vec<_>, Vec<_>) = addresses
            .into_iter()
            .map(|it| it.to_canonical())
            .partition(is_allowed);
        if allowed.is_empty() && !others.is_empty() {
            let why = "its name leads to a loopback, private or link-local address, which the operator has not listed";
            return Err(self
                .gateway
                .refusal(format!("The connection to {} was refused: {why}.", self.to)));
        }
        Ok(allowed)
    }

    async fn dial(&mut self, reached: &mut Option<SocketAddr>) -> io::Result<Box<dyn Stream>> {
        let scheme = if self.to.port == PLAIN_HTTP {
            "http"
        } else {
            "https"
        };
        let url: Uri = format!("{scheme}://{}", self.to)
            .parse()
            .map_err(io::Error::other)?;
        let addresses = self.look_up(&self.to.host).await;
        let Some(proxy) = self
            .gateway
            .policy()
            .proxy
            .intercept(&url)
            .filter(|_| !self.to.host.is_loopback())
        else {
            let stream = first_to_answer(self.check(addresses?)?, self.to.port, reached).await?;
            self.is_local = reached.is_some_and(|it| it.ip().is_loopback());
            return Ok(Box::new(stream));
        };
        // Behind a proxy, often only that can look names up.
        self.check(addresses.unwrap_or_default())?;
        let (host, scheme) = (
            proxy.uri().host().and_then(Host::parse),
            proxy.uri().scheme_str(),
        );
        let (Some(host), Some("http" | "https")) = (host, scheme) else {
            return Err(io::Error::other(
                "the operator's proxy is not an HTTP proxy",
            ));
        };
        let port = proxy.uri().port_u16().unwrap_or(if scheme == Some("http") {
            PLAIN_HTTP
        } else {
            443
        });
        let mut stream: Box<dyn Stream> =
            Box::new(first_to_answer(self.look_up(&host).await?, port, reached).await?);
        if scheme == Some("https") {
            stream = Box::new(self.gateway.policy().trust.connect(&host, stream).await?);
        }
        if self.to.port == PLAIN_HTTP {
            self.proxy = Some(proxy);
            return Ok(stream);
        }
        tunnel(stream, &proxy, &self.to)
            .boxed()
            .await
            .map_err(io::Error::other)
    }
}

async fn first_to_answer(
    addresses: Vec<IpAddr>,
    port: u16,
    reached: &mut Option<SocketAddr>,
) -> io::Result<TcpStream> {
    let mut failure = io::Error::other("its name has no address");
    for (index, &address) in addresses.iter().enumerate() {
        let patience = if index + 1 < addresses.len() {
            NEXT_ADDRESS_AFTER
        } else {
            Duration::MAX
        };
        let connecting = TcpStream::connect(*reached.insert((address, port).into()));
        match tokio::time::timeout(patience, connecting).await {
            Ok(Ok(stream)) => return stream.set_nodelay(true).map(|()| stream),
            Ok(Err(error)) => failure = error,
            Err(_) => {}
        }
    }
    Err(failure)
}

async fn tunnel(
    stream: Box<dyn Stream>,
    proxy: &Intercept,
    to: &Destination,
) -> Result<Box<dyn Stream>, Box<dyn std::error::Error + Send + Sync>> {
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    let mut request = Request::connect(to.to_string())
        .header(HOST, to.to_string())
        .body(Empty::<bytes::Bytes>::new())?;
    request.headers_mut().extend(
        proxy
            .basic_auth()
            .map(|it| (PROXY_AUTHORIZATION, it.clone())),
    );
    let asking = async move {
        let response = sender.send_request(request).await?;
        if !response.status().is_success() {
            return Err(format!("the operator's proxy answered {}", response.status()).into());
        }
        Ok(Box::new(TokioIo::new(hyper::upgrade::on(response).await?)) as Box<dyn Stream>)
    };
    tokio::join!(asking, connection.with_upgrades().boxed()).0
}

/// A connection whose bytes count against the limits.
struct Counted {
    stream: Box<dyn Stream>,
    tally: Tally,
}

impl Counted {
    fn spend(&mut self, what: Use, bytes: usize) -> io::Result<()> {
        let spent = self.tally.gateway.spend(what, bytes as u64);
        spent.inspect_err(|error| self.tally.error = Some(error.to_string()))
    }
}

impl AsyncRead for Counted {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(context, buffer))?;
        let count = buffer.filled().len() - before;
        self.tally.received += count as u64;
        Poll::Ready(
            self.spend(Use::Received, count)
                .inspect_err(|_| buffer.set_filled(before)),
        )
    }
}

impl AsyncWrite for Counted {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        if bytes.len() as u64 > self.tally.gateway.left(Use::Sent) {
            self.spend(Use::Sent, bytes.len())?;
        }
        let count = ready!(Pin::new(&mut self.stream).poll_write(context, bytes))?;
        self.tally.sent += count as u64;
        Poll::Ready(self.spend(Use::Sent, count).map(|()| count))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
