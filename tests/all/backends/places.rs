//! Makes a test of each case on each backend that has a feature. A case is an async function that takes a [`Place`].

use std::sync::Arc;

use fumehood::backend::Backend;

pub type Place = Arc<dyn Backend>;

/// `$place` is `None` where the tests must be skipped.
macro_rules! on_backend {
    ($module:ident, $place:expr; $($case:ident)*) => {
        mod $module {
            $(
                #[tokio::test]
                async fn $case() {
                    if let Some(place) = $place {
                        super::$case(place).await;
                    }
                }
            )*
        }
    };
}

macro_rules! on_wasm_and_docker {
    ($($case:ident)*) => {
        #[cfg(feature = "shell")]
        crate::backends::places::on_backend!(wasm, Some(crate::backends::rig::backend("wasm", "")); $($case)*);
        #[cfg(feature = "docker")]
        crate::backends::places::on_backend!(docker, crate::backends::daemon::docker_backend(""); $($case)*);
    };
}

macro_rules! on_every_notebook {
    ($($case:ident)*) => {
        crate::backends::places::on_wasm_and_docker!($($case)*);
        crate::backends::places::on_backend!(local, crate::backends::ipykernel::host_with_ipykernel(); $($case)*);
    };
}

pub(crate) use {on_backend, on_every_notebook, on_wasm_and_docker};
