//! A stateful session's notebook, as a process group on the host.

use std::{ffi::OsString, path::Path};

use futures_util::{StreamExt, stream};
use tokio::{
    io::{AsyncRead, AsyncReadExt},
    process::Child,
};

use super::process::{Group, Started, cannot_run, start};
use crate::{
    Limits,
    backend::{
        BackendError, Stream,
        os_process::{
            Launch,
            driver::{Driver, Duties},
        },
    },
};

/// The host cannot hold a job still, so none is kept.
pub(super) const DUTIES: Duties = Duties {
    notebook: true,
    keeps_jobs: false,
    is_contained: false,
};

/// Dropping it kills the notebook's interpreter and all that it started.
pub(super) struct HostNotebook {
    // Only ever used through `&mut`; the mutex makes the session `Sync`.
    pub driver: parking_lot::Mutex<Driver>,
    _group: Group,
    _process: Child,
}

impl HostNotebook {
    pub async fn start(
        launch: Launch,
        dir: &Path,
        environment: &[(OsString, OsString)],
        limits: &Limits,
    ) -> Result<Self, BackendError> {
        let Started {
            child,
            group,
            stdin,
            stdout,
            stderr,
        } = start(&launch, dir, environment).map_err(cannot_run)?;
        let output = stream::select(
            pieces(stdout, Stream::Stdout),
            pieces(stderr, Stream::Stderr),
        );
        let driver = Driver::start(
            (Box::pin(stdin), output.boxed()),
            &launch.stdin,
            DUTIES,
            limits,
        );
        Ok(Self {
            driver: driver.await?.into(),
            _group: group,
            _process: child,
        })
    }
}

fn pieces(
    pipe: impl AsyncRead + Unpin,
    stream: Stream,
) -> impl stream::Stream<Item = (Stream, Vec<u8>)> {
    stream::unfold(pipe, move |mut pipe| async move {
        let mut piece = Vec::with_capacity(64 << 10);
        matches!(pipe.read_buf(&mut piece).await, Ok(1..)).then_some(((stream, piece), pipe))
    })
}
