//! Tells what a guest speaks on a connection, starts TLS for it, and carries what is not HTTP.

use std::{
    future::ready,
    io::{self, Cursor},
    pin::pin,
};

use fumehood_types::text::quote;
use futures_util::StreamExt;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader, join, split};
use tokio_rustls::{LazyConfigAcceptor, client::TlsStream};
use tokio_util::io::{ReaderStream, StreamReader};

use crate::{Host, Stream, Upstream, http, upstream::Route};

/// The sandbox's Python has no TLS of its own. It sends this and a name in one write, and then plain text. The answer
/// starts with it too. The other side is `runtimes/python/lib/_fumehood/tls.py`.
const START_TLS: &[u8] = b"\0fumehood-tls\0\r\n";
const TLS_HANDSHAKE: &[u8] = b"\x16\x03";
const CHUNK_BYTES: usize = 64 << 10;

type Boxed = Box<dyn Stream>;

/// It is empty at the stream's end.
async fn next_chunk(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<Vec<u8>> {
    let mut chunk = Vec::with_capacity(CHUNK_BYTES);
    stream.read_buf(&mut chunk).await.map(|_| chunk)
}

fn unread(start: Vec<u8>, stream: Boxed) -> Boxed {
    let (reader, writer) = split(stream);
    Box::new(join(Cursor::new(start).chain(reader), writer))
}

/// Many servers close without ending TLS first, and clients take that for the end. HTTP notices a short body by itself.
fn with_any_end(stream: TlsStream<Boxed>) -> Boxed {
    let (reader, writer) = split(stream);
    let chunks = ReaderStream::with_capacity(reader, CHUNK_BYTES);
    let is_more = |chunk: &io::Result<_>| {
        ready(!matches!(chunk, Err(it) if it.kind() == io::ErrorKind::UnexpectedEof))
    };
    Box::new(join(
        StreamReader::new(chunks.take_while(is_more).fuse()),
        writer,
    ))
}

fn is_http(start: &[u8]) -> bool {
    let mut request = httparse::Request::new(&mut []);
    let _ = request.parse(start);
    request.version.is_some()
}

impl Upstream {
    /// Serves a guest's connection, until either side ends it.
    pub async fn carry(self, guest: impl Stream + 'static) {
        // A guest learns of a failure by the end of its connection, and a model from the gateway's findings.
        let _ = relay(self.route, Box::new(guest), self.stream).await;
    }
}

async fn relay(mut route: Route, mut guest: Boxed, mut server: Boxed) -> io::Result<()> {
    let takes_any = route.gateway.policy().carries_any_protocol(&route.to);
    loop {
        let mut start = tokio::select! {
            start = next_chunk(&mut guest) => Some(start?),
            greeting = next_chunk(&mut server), if takes_any => {
                server = unread(greeting?, server);
                None
            }
        };
        let is_plain = route.verified.is_none() && route.proxy.is_none();
        match start.take_if(|it| !it.starts_with(START_TLS)) {
            Some(hello) if is_plain && hello.starts_with(TLS_HANDSHAKE) => {
                (guest, server) = route.stand_between(unread(hello, guest), server).await?;
                continue;
            }
            Some(head) if !takes_any || is_http(&head) => {
                return http::serve(route, unread(head, guest), server).await;
            }
            Some(bytes) => guest = unread(bytes, guest),
            None => {}
        }
        if start.is_none() {
            start = route.copy(&mut guest, &mut server).await?;
        }
        match start {
            Some(request) if is_plain => {
                server = route
                    .start_tls_for(&request[START_TLS.len()..], &mut guest, server)
                    .await?
            }
            _ => return Ok(()),
        }
    }
}

impl Route {
    /// The violation of a guest that gave another name as `what` than the one that it connected to.
    pub fn misnamed(&self, what: &str, name: &str) -> io::Error {
        self.gateway.violation(format!(
            "The block connected to {}, but gave {} as the {what}.",
            self.to,
            quote(name)
        ))
    }

    async fn secure(&mut self, name: &str, server: Boxed) -> io::Result<TlsStream<Boxed>> {
        let host = match name {
            "" => self.to.host.clone(),
            _ => (Host::parse(name)
                .filter(|it| self.gateway.policy().names_of(&self.to).contains(it)))
            .ok_or_else(|| self.misnamed("TLS name", name))?,
        };
        let connected = self.gateway.policy().trust.connect(&host, server).await;
        self.verified = Some(host);
        connected.inspect_err(|error| {
            let remedy =
                "The host verifies every certificate, and only the operator can add an authority";
            self.gateway
                .failure(format!("TLS with {} failed: {error}. {remedy}.", self.to));
        })
    }

    /// Ends a guest's own TLS here, once the server has proved its name.
    async fn stand_between(&mut self, guest: Boxed, server: Boxed) -> io::Result<(Boxed, Boxed)> {
        let handshake = LazyConfigAcceptor::new(rustls::server::Acceptor::default(), guest).await?;
        let name = handshake
            .client_hello()
            .server_name()
            .unwrap_or_default()
            .to_owned();
        let server = self.secure(&name, server).await?;
        let config = self
            .gateway
            .policy()
            .authority
            .server(self.verified.as_ref().unwrap_or(&self.to.host));
        Ok((
            Box::new(
                handshake
                    .into_stream(config.map_err(io::Error::other)?)
                    .await?,
            ),
            with_any_end(server),
        ))
    }

    async fn start_tls_for(
        &mut self,
        name: &[u8],
        guest: &mut Boxed,
        server: Boxed,
    ) -> io::Result<Boxed> {
        let secured = self.secure(&String::from_utf8_lossy(name), server).await;
        let answer = match &secured {
            Ok(stream) => {
                let tls = stream.get_ref().1;
                let suite = tls
                    .negotiated_cipher_suite()
                    .and_then(|it| it.suite().as_str());
                let version = tls.protocol_version().and_then(|it| it.as_str());
                let words = format!(
                    "ok {} {} ",
                    version.unwrap_or_default(),
                    suite.unwrap_or_default()
                );
                [
                    words.as_bytes(),
                    tls.peer_certificates()
                        .and_then(<[_]>::first)
                        .map_or(&[], |it| it),
                ]
                .concat()
            }
            Err(error) => match error.get_ref().and_then(|it| it.downcast_ref()) {
                Some(rustls::Error::InvalidCertificate(_)) => format!("certificate {error}").into(),
                _ => format!("error {error}").into(),
            },
        };
        guest
            .write_all(&[START_TLS, &(answer.len() as u32).to_be_bytes(), &answer].concat())
            .await?;
        Ok(with_any_end(secured?))
    }

    /// Copies both ways. It stops early, with the guest's request, if a protocol turns to TLS in mid-stream.
    async fn copy(&self, guest: &mut Boxed, server: &mut Boxed) -> io::Result<Option<Vec<u8>>> {
        let ((mut from_guest, mut to_guest), (from_server, mut to_server)) =
            (split(guest), split(server));
        let mut outward = pin!(async {
            loop {
                match next_chunk(&mut from_guest).await? {
                    chunk if chunk.is_empty() => return to_server.shutdown().await.map(|()| None),
                    chunk if chunk.starts_with(START_TLS) => return Ok(Some(chunk)),
                    chunk => to_server
                        .write_all(&chunk)
                        .await
                        .and(to_server.flush().await)?,
                }
            }
        });
        let mut inward = pin!(async {
            tokio::io::copy_buf(
                &mut BufReader::with_capacity(CHUNK_BYTES, from_server),
                &mut to_guest,
            )
            .await?;
            to_guest.shutdown().await
        });
        tokio::select! {
            biased;
            request = &mut outward => match request? {
                None => self.gateway.ending.run_until_cancelled(inward).await.transpose().map(|_| None),
                request => Ok(request),
            },
            copied = &mut inward => {
                copied?;
                outward.await.map(|_| None)
            }
        }
    }
}
