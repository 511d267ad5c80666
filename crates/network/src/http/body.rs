//! Bodies on their way through, which are counted for the record and cleaned of secrets.

use std::{
    pin::Pin,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use fumehood_audit::Event;
use hyper::{
    StatusCode,
    body::{Body, Frame, Incoming, SizeHint},
};

use crate::{Gateway, secret::Scrubber};

/// Records how a request ended, once both of its bodies have.
pub(super) struct Sizes {
    gateway: Arc<Gateway>,
    number: u64,
    pub status: OnceLock<StatusCode>,
    /// Sent, and received.
    bytes: [AtomicU64; 2],
}

impl Sizes {
    pub fn new(gateway: Arc<Gateway>, number: u64) -> Arc<Self> {
        Arc::new(Self {
            gateway,
            number,
            status: OnceLock::new(),
            bytes: Default::default(),
        })
    }
}

impl Drop for Sizes {
    fn drop(&mut self) {
        drop(self.gateway.record(&Event::RequestResult {
            passage: self.gateway.passage(self.number),
            status: self.status.get().map(StatusCode::as_u16),
            sent: self.bytes[0].load(Relaxed),
            received: self.bytes[1].load(Relaxed),
        }));
    }
}

pub(super) struct Passing {
    body: Incoming,
    sizes: Arc<Sizes>,
    is_inward: bool,
    scrubber: Option<Scrubber>,
    has_ended: bool,
}

impl Passing {
    pub fn outward(body: Incoming, sizes: Arc<Sizes>) -> Self {
        Self {
            body,
            sizes,
            is_inward: false,
            scrubber: None,
            has_ended: false,
        }
    }

    pub fn inward(body: Incoming, sizes: Arc<Sizes>, scrubber: Option<Scrubber>) -> Self {
        Self {
            body,
            sizes,
            is_inward: true,
            scrubber,
            has_ended: false,
        }
    }
}

impl Body for Passing {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let this = self.get_mut();
        while !this.has_ended {
            let frame = ready!(Pin::new(&mut this.body).poll_frame(context)).transpose()?;
            this.has_ended = frame.is_none();
            // Trailers are dropped, since they are headers that nobody has judged.
            let data = frame.and_then(|it| it.into_data().ok()).unwrap_or_default();
            this.sizes.bytes[usize::from(this.is_inward)].fetch_add(data.len() as u64, Relaxed);
            let data = match &mut this.scrubber {
                Some(scrubber) if this.has_ended => scrubber.rest(),
                Some(scrubber) => scrubber.clean(&data),
                None => data,
            };
            if !data.is_empty() {
                return Poll::Ready(Some(Ok(Frame::data(data))));
            }
        }
        Poll::Ready(None)
    }

    fn is_end_stream(&self) -> bool {
        self.has_ended || self.scrubber.is_none() && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        match self.scrubber {
            Some(_) => SizeHint::default(),
            None => self.body.size_hint(),
        }
    }
}
