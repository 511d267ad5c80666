//! What is particular to stateful sessions that run in an ipykernel.

use std::{path::Path, process::Command, sync::Arc};

use fumehood::{Block, Error, Language, SessionOptions, Status, backend::Backend};

use super::{
    rig::{Rig, backend, eventually, printed, python},
    stateful::open,
};
use crate::support::skip_outside_ci;

/// The host backend in the tests' own virtual environment, or `None` if the test must be skipped.
pub fn host_with_ipykernel() -> Option<Arc<dyn Backend>> {
    let python = std::env::var("FUMEHOOD_TEST_PYTHON").unwrap_or_default();
    let environment = Path::new(&python).ancestors().nth(2);
    let found = Command::new(&python)
        .args([
            "-c",
            "import importlib.util as u; exit(not u.find_spec('ipykernel'))",
        ])
        .status();
    let Some(environment) = environment.filter(|_| found.is_ok_and(|status| status.success()))
    else {
        skip_outside_ci(
            "needs FUMEHOOD_TEST_PYTHON, the Python of a virtual environment with ipykernel",
        );
        return None;
    };
    Some(backend("local", &format!("virtual_env = {environment:?}")))
}

#[tokio::test]
async fn a_python_without_ipykernel_is_named_and_nothing_runs() {
    let bare = tempfile::tempdir().unwrap();
    let made = Command::new("python3")
        .args(["-m", "venv", "--without-pip"])
        .arg(bare.path())
        .status();
    assert!(made.unwrap().success());
    let rig = Rig::new(
        backend("local", &format!("virtual_env = {:?}", bare.path())),
        "",
    );
    let options = SessionOptions::new()
        .stateful(true)
        .work_dir(rig.work_dir());
    let mut session = rig.dispatcher.session_with(options).unwrap();
    let error = session
        .run(Block::new(Language::Python, "open('ran', 'w')"))
        .await
        .unwrap_err();
    assert!(
        matches!(&error, Error::Unavailable(why) if why.contains("install ipykernel for")),
        "{error:?}"
    );
    assert!(!rig.work_dir().join("ran").exists());
}

#[tokio::test]
async fn the_kernel_on_the_host_opens_no_port_and_ends_with_its_session() {
    let Some(place) = host_with_ipykernel() else {
        return;
    };
    let (rig, mut session) = open(place, "").await;
    let code = "import os, psutil\nkernel = psutil.Process()\n\
        print(type(get_ipython()).__name__, kernel.net_connections() + kernel.parent().net_connections(), os.getpid())";
    let answer = printed(python(&mut session, code).await);
    let pid = answer
        .strip_prefix("ZMQInteractiveShell [] ")
        .unwrap()
        .trim();
    assert_eq!(std::fs::read_dir(rig.work_dir()).unwrap().count(), 0);
    session.close().await.unwrap();
    eventually("the kernel ends", || {
        let state = Command::new("ps")
            .args(["-o", "state=", "-p", pid])
            .output();
        matches!(state.unwrap().stdout.first(), None | Some(b'Z'))
    })
    .await;
}

#[tokio::test]
async fn a_module_in_the_work_directory_does_not_break_the_kernel() {
    let Some(place) = host_with_ipykernel() else {
        return;
    };
    let (_rig, mut session) = open(place, "").await;
    let code = "import os\nfor name in 'json', 'zmq', 'random': open(f'{name}.py', 'w').write('1 / 0')\nos._exit(0)";
    assert!(python(&mut session, code).await.state_lost);
    assert_eq!(printed(python(&mut session, "6 * 7").await), "42\n");
}

#[tokio::test]
async fn a_block_that_kills_the_driver_loses_only_its_state() {
    let Some(place) = host_with_ipykernel() else {
        return;
    };
    let (_rig, mut session) = open(place, "[limits]\ntimeout = '5s'").await;
    let outcome = python(
        &mut session,
        "import os, time\nos.kill(os.getppid(), 9)\ntime.sleep(99)",
    )
    .await;
    assert_eq!(
        (outcome.status, outcome.state_lost),
        (Status::Crashed, true),
        "{outcome:#?}"
    );
    assert_eq!(printed(python(&mut session, "6 * 7").await), "42\n");
}

#[cfg(feature = "docker")]
mod in_docker {
    use super::*;
    use crate::backends::{
        daemon::{containers, docker_backend, inspect},
        rig::bash,
        stateful::assert_kept,
    };

    #[tokio::test]
    async fn a_matplotlib_figure_comes_back_as_a_png() {
        let Some(place) = docker_backend("") else {
            return;
        };
        let (_rig, mut session) = open(place, "[limits]\ntimeout = '10m'").await;
        let outcome = python(
            &mut session,
            "import matplotlib.pyplot as plt\nplt.plot([1, x])\nplt.show()",
        )
        .await;
        let [figure] = &outcome.artifacts[..] else {
            panic!("{outcome:#?}")
        };
        assert_eq!(figure.media_type, "image/png");
        assert!(figure.data.len() > 5000 && figure.data.ends_with(b"IEND\xae\x42\x60\x82"));
        assert!(outcome.stdout.contains("<Figure size"), "{outcome:#?}");
    }

    #[tokio::test]
    async fn the_container_has_no_port_is_frozen_between_blocks_and_goes_at_close() {
        let Some(place) = docker_backend("") else {
            return;
        };
        let (_rig, mut session) = open(place, "").await;
        printed(bash(&mut session, "setsid sleep 99 &").await);
        let look = "tail -qn+2 /proc/net/tcp; ps -eo state=,comm= | grep -c '^[^Z] *sleep' || true";
        assert_eq!(printed(bash(&mut session, look).await), "0\n");
        assert_kept(&mut session).await;
        assert_eq!(inspect(&session)["State"]["Paused"], true);
        let id = session.id().to_owned();
        session.close().await.unwrap();
        assert!(containers(&id).is_empty());
    }

    #[tokio::test]
    async fn running_out_of_memory_loses_the_state_and_says_so() {
        let Some(place) = docker_backend("") else {
            return;
        };
        let (_rig, mut session) = open(place, "[limits]\nmemory = '256MiB'").await;
        let outcome = python(&mut session, "b'x' * (400 << 20);").await;
        assert_eq!(
            (outcome.status, outcome.state_lost),
            (Status::OutOfMemory, true),
            "{outcome:#?}"
        );
        assert_eq!(printed(python(&mut session, "6 * 7").await), "42\n");
    }
}
