//! The gateway as an HTTP proxy, for a sandbox whose connections the host cannot see.

use std::{io, sync::Arc};

use futures_util::FutureExt;
use hyper::{Method, Request, StatusCode, body::Incoming, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::{
    net::UnixListener,
    sync::{OwnedSemaphorePermit, Semaphore},
};

use crate::{
    Destination, Gateway, Host,
    gateway::MAX_OPEN,
    http::{self, Answer, Client},
};

impl Gateway {
    /// Serves the callers of `listener` until the gateway closes.
    pub fn serve_proxy(self: &Arc<Self>, listener: UnixListener) {
        let (gateway, places) = (self.clone(), Arc::new(Semaphore::new(4 * MAX_OPEN)));
        self.spawn(async move {
            while let (Ok(place), Ok((caller, _))) = (
                places.clone().acquire_owned().await,
                listener.accept().await,
            ) {
                let (own, place) = (gateway.clone(), Arc::new(place));
                let service = service_fn(move |request| {
                    let forwarding = own.clone().forward(request, place.clone()).boxed();
                    forwarding.map(|it| it.or_else(http::apology))
                });
                let serving = http::server()
                    .serve_connection(TokioIo::new(caller), service)
                    .with_upgrades();
                gateway.spawn(serving.map(drop));
            }
        });
    }

    async fn forward(
        self: Arc<Self>,
        request: Request<Incoming>,
        place: Arc<OwnedSemaphorePermit>,
    ) -> io::Result<Answer> {
        let (url, is_tunnel) = (request.uri(), request.method() == Method::CONNECT);
        let host = url
            .host()
            .and_then(Host::parse)
            .filter(|_| is_tunnel || url.scheme_str() == Some("http"));
        let host = host.ok_or_else(|| {
            io::Error::other("this is a proxy, so a request needs CONNECT or a whole http URL")
        })?;
        let upstream = self
            .connect(Destination {
                host,
                port: url.port_u16().unwrap_or(80),
            })
            .await?;
        if is_tunnel {
            self.spawn(async move {
                let _held = place;
                if let Ok(guest) = hyper::upgrade::on(request).await {
                    upstream.carry(TokioIo::new(guest)).await;
                }
            });
            return Ok(http::answer(StatusCode::OK, String::new()));
        }
        let (client, connection) = Client::new(upstream.route, upstream.stream).await?;
        self.spawn(connection);
        client.exchange(request).boxed().await
    }
}
