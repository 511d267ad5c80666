//! The kernel's side of a network. It opens no socket itself: it hands the far end of a connection to the host.

use std::{
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
    task::{Poll, Waker},
};

use crate::{Errno, files::socket::Connection, services::Services};

/// Whoever carries a block's connections to the destinations that the operator has listed.
pub trait Outside: Send + Sync {
    /// The address that stands for a name, if that is listed.
    fn resolve(&self, name: &str) -> Option<Ipv4Addr>;
    /// Fails with the destination in words, unless it is listed.
    fn check(&self, to: SocketAddr) -> Result<(), String>;
    /// Starts to connect, and does not wait.
    fn call(&self, to: SocketAddr, line: Line);
}

/// The far end of a guest's connection. Any thread may use it, and must then have the kernel woken.
pub struct Line {
    pub(crate) connection: Connection,
    pub(crate) services: Arc<Services>,
}

impl Line {
    /// Lets the guest's `connect` return.
    pub fn answer(&self, outcome: Result<(), Errno>) {
        self.connection.settle(outcome);
    }

    /// Ends when the guest has closed its socket.
    pub async fn hung_up(&self) {
        std::future::poll_fn(|context| {
            self.connection.tell_of_changes(context.waker());
            if self.connection.has_peer() {
                Poll::Pending
            } else {
                Poll::Ready(())
            }
        })
        .await
    }

    /// What the guest has written, or 0 at its end.
    pub fn read(&self, into: &mut [u8], waker: &Waker) -> Poll<Result<usize, Errno>> {
        self.connection.tell_of_changes(waker);
        match self.connection.read(into, false) {
            Err(Errno::AGAIN) => Poll::Pending,
            read => Poll::Ready(read),
        }
    }

    /// Takes as many bytes as the guest has room for.
    pub fn write(&self, bytes: &[u8], waker: &Waker) -> Poll<Result<usize, Errno>> {
        self.connection.tell_of_changes(waker);
        match self.connection.write(&self.services, bytes) {
            Ok(0) if !bytes.is_empty() => Poll::Pending,
            written => Poll::Ready(written),
        }
    }

    /// Tells the guest that nothing more will come.
    pub fn shut_down(&self) {
        let _ = self.connection.shut_down(false, true);
    }
}
