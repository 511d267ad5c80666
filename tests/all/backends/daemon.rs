//! The Docker engine that the tests use, seen through its own command.

use std::{
    process::Command,
    sync::{Arc, LazyLock},
};

use fumehood::{Session, backend::Backend};
use serde_json::Value;

use super::rig::backend;
use crate::support::skip_outside_ci;

pub const IMAGE: &str = "fumehood-test";

/// The Docker backend on the test image, or `None` if the test must be skipped.
pub fn docker_backend(section: &str) -> Option<Arc<dyn Backend>> {
    static READY: LazyLock<bool> = LazyLock::new(|| {
        let inspect = Command::new("docker")
            .args(["image", "inspect", IMAGE])
            .output();
        inspect.is_ok_and(|output| output.status.success())
    });
    if !*READY {
        skip_outside_ci(
            "needs a Docker engine with the image that scripts/build-test-image builds",
        );
    }
    READY.then(|| backend("docker", &format!("image = {IMAGE:?}\n{section}")))
}

pub fn docker(args: &[&str]) -> String {
    let output = Command::new("docker").args(args).output().unwrap();
    assert!(output.status.success(), "docker {args:?}: {output:?}");
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

/// The identifiers of a session's containers, running or not.
pub fn containers(session: &str) -> Vec<String> {
    let label = format!("label=fumehood.session={session}");
    let listing = docker(&["ps", "--all", "--quiet", "--filter", &label]);
    listing.lines().map(str::to_owned).collect()
}

/// What the engine knows of a session's one container.
pub fn inspect(session: &Session) -> Value {
    let [id] = containers(session.id()).try_into().unwrap();
    serde_json::from_str(&docker(&["inspect", "--format", "{{json .}}", &id])).unwrap()
}
