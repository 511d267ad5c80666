//! One dispatcher with several backends, and a work directory that moves between them.

use std::sync::Arc;

use fumehood::{ApproveAll, backend::Backend};

use super::{
    daemon::docker_backend,
    pool::Pool,
    rig::{Rig, backend, printed, python},
};

/// Writes a file in wasm, changes it in `other` with `code`, and reads it in wasm again.
async fn there_and_back(other: Arc<dyn Backend>, code: &str) {
    let name = other.name();
    let rig = Rig::with(ApproveAll, [backend("wasm", ""), other], "");
    let mut session = rig.session();
    printed(python(&mut session, "open('numbers', 'w').write('1 2 3')").await);
    session.carry_to(name).await.unwrap();
    printed(python(&mut session, code).await);
    session.carry_to("wasm").await.unwrap();
    let read = python(&mut session, "print(open('numbers').read())").await;
    assert_eq!(printed(read), "1 2 3 = 6\n");

    let recorded: Vec<_> = rig
        .intents()
        .iter()
        .map(|intent| intent["backend"].clone())
        .collect();
    assert_eq!(recorded, ["wasm", name, "wasm"]);
}

#[tokio::test]
async fn a_work_directory_is_carried_into_docker() {
    let code = "import numpy\ntotal = numpy.loadtxt('numbers', int).sum()\nopen('numbers', 'a').write(f' = {total}')";
    if let Some(docker) = docker_backend("") {
        there_and_back(docker, code).await;
    }
}

#[tokio::test]
async fn a_work_directory_is_carried_into_azure() {
    let pool = Pool::start("");
    let code = "total = sum(map(int, open('numbers').read().split()))\nopen('numbers', 'a').write(f' = {total}')";
    there_and_back(pool.backend(), code).await;
}
