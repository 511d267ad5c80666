//! Joins the kernel's sockets to the gateway, and gives guests the files that a network needs.

use std::{
    io::{self, ErrorKind},
    net::{Ipv4Addr, SocketAddr},
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use fumehood_engine::{Bell, Runtime};
use fumehood_kernel::{Errno, ImageBuilder, Line, Outside, abi::mode};
use fumehood_network::{Destination, Gateway, Host, Policy};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// `_ssl.py` also tells by this file that there is a network.
const CERTIFICATES: &[u8] = b"/etc/ssl/certs/ca-certificates.crt";
const PIP_SETTINGS: &[u8] = b"/etc/pip.conf";
/// The host of the index that pip uses unless it is told another.
const PIPS_INDEX: &[u8] = b"/usr/share/fumehood/pip-index";

pub fn with_files(runtime: Arc<Runtime>, policy: &Policy) -> Arc<Runtime> {
    let text = |path| {
        runtime
            .image
            .find(path)
            .map(|it| String::from_utf8_lossy(it.content))
            .unwrap_or_default()
    };
    let has_index = Host::parse(text(PIPS_INDEX).trim())
        .is_some_and(|host| policy.lists(&Destination { host, port: 443 }));
    // Asking an index that is not listed would be a violation, but a block may name one that is.
    let index = if has_index {
        ""
    } else {
        "index-url = file:///usr/share/fumehood/no-index"
    };
    let mut layer = ImageBuilder::layer();
    layer.add(
        PIP_SETTINGS,
        mode::FILE | 0o644,
        text(PIP_SETTINGS).replace("no-index = true", index).into(),
    );
    layer.add(
        CERTIFICATES,
        mode::FILE | 0o644,
        policy.certificate().into(),
    );
    Arc::new(runtime.with_layer(layer.finish()))
}

pub struct ThroughGateway {
    pub gateway: Arc<Gateway>,
    pub bell: Arc<Bell>,
}

impl Outside for ThroughGateway {
    fn resolve(&self, name: &str) -> Option<Ipv4Addr> {
        self.gateway.access.stand_in_for(name)
    }

    fn check(&self, to: SocketAddr) -> Result<(), String> {
        let to = self.gateway.access.destination(to);
        self.gateway
            .lists(&to)
            .then_some(())
            .ok_or_else(|| to.to_string())
    }

    fn call(&self, to: SocketAddr, line: Line) {
        self.bell.expect_answer();
        let guest = GuestStream {
            line,
            bell: Awaited(self.bell.clone()),
        };
        let (gateway, to) = (self.gateway.clone(), self.gateway.access.destination(to));
        self.gateway.spawn(async move {
            let connected = tokio::select! {
                biased;
                connected = gateway.connect(to) => connected,
                () = guest.line.hung_up() => return,
            };
            guest
                .line
                .answer(connected.as_ref().map(drop).map_err(errno_of));
            guest.bell.0.ring();
            if let Ok(upstream) = connected {
                upstream.carry(guest).await;
            }
        });
    }
}

fn errno_of(error: &io::Error) -> Errno {
    match error.kind() {
        ErrorKind::ConnectionRefused => Errno::CONNREFUSED,
        ErrorKind::TimedOut => Errno::TIMEDOUT,
        ErrorKind::PermissionDenied => Errno::ACCES,
        _ => Errno::NETUNREACH,
    }
}

/// While there is one, a block that waits is not stuck.
struct Awaited(Arc<Bell>);

impl Drop for Awaited {
    fn drop(&mut self) {
        self.0.answer();
    }
}

/// The bell is dropped last, so that the guest wakes to a closed line.
struct GuestStream {
    line: Line,
    bell: Awaited,
}

impl GuestStream {
    fn moved(&self, result: Result<usize, Errno>) -> io::Result<usize> {
        self.bell.0.ring();
        result.map_err(|_| ErrorKind::ConnectionReset.into())
    }
}

impl AsyncRead for GuestStream {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let turn = ready!(tokio::task::coop::poll_proceed(context));
        let read = ready!(
            self.line
                .read(buffer.initialize_unfilled(), context.waker())
        );
        turn.made_progress();
        Poll::Ready(self.moved(read).map(|count| buffer.advance(count)))
    }
}

impl AsyncWrite for GuestStream {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.line
            .write(bytes, context.waker())
            .map(|it| self.moved(it))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.line.shut_down();
        Poll::Ready(self.moved(Ok(0)).map(drop))
    }
}
