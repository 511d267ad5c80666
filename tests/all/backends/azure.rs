//! The Azure backend against a pool that behaves.

use std::env;

use fumehood::{Config, Error, Status};
use serde_json::{Value, json};

use super::{
    local::is_running,
    pool::{CountingTokens, LEGACY, Pool, SHELL, script},
    rig::{Rig, backend, bash, eventually, printed, python},
};
use crate::support::{skip, skip_outside_ci};

#[test]
fn microsofts_client_works_with_the_stand_in() {
    if env::var_os("FUMEHOOD_TEST_PYTHON").is_none() {
        return skip_outside_ci("needs FUMEHOOD_TEST_PYTHON, an interpreter that has autogen-ext");
    }
    let pool = Pool::start(LEGACY);
    let client = script("autogen_client.py")
        .arg(&pool.endpoint)
        .output()
        .unwrap();
    assert!(
        client.status.success(),
        "{}",
        String::from_utf8_lossy(&client.stderr)
    );
    assert_eq!(pool.requests("POST files/upload").len(), 1);
}

#[tokio::test]
async fn a_real_pool_runs_blocks_and_moves_files() {
    let Ok(section) = env::var("FUMEHOOD_TEST_AZURE") else {
        return skip("opt in by setting FUMEHOOD_TEST_AZURE to the lines of an [azure] section");
    };
    let rig = Rig::new(backend("azure", &section), "limits.timeout = '10s'");
    let mut session = rig.session();
    session.upload("in.txt", "payload").await.unwrap();
    let outcome = bash(
        &mut session,
        "tr a-z A-Z <in.txt >out.txt; seq 5000; exit 3",
    )
    .await;
    assert_eq!(
        (outcome.exit_code, outcome.stdout.lines().count()),
        (Some(3), 5000)
    );
    assert_eq!(session.download("out.txt").await.unwrap(), b"PAYLOAD");
    let late = bash(&mut session, "echo before; sleep 60").await;
    assert_eq!((late.status, &*late.stdout), (Status::Timeout, "before\n"));
    session.close().await.unwrap();
}

#[tokio::test]
async fn directories_travel_and_listings_are_paged() {
    let pool = Pool::start("");
    let rig = Rig::new(pool.backend(), "");
    let mut session = rig.session();
    session.upload("in/deep/seed", "seed").await.unwrap();
    let outcome = bash(
        &mut session,
        "mkdir out; for i in {1..8}; do cp in/deep/seed out/$i; done",
    )
    .await;
    assert_eq!(outcome.files.len(), 8);
    assert_eq!(session.download("out/8").await.unwrap(), b"seed");
    assert!(
        pool.requests("GET files")
            .iter()
            .any(|request| request["query"]["skip"] == "9")
    );

    printed(bash(&mut session, "true").await);
    assert_eq!(
        pool.requests("POST files").len(),
        1,
        "nothing travels twice"
    );
}

#[tokio::test]
async fn sessions_are_deleted_on_restart_close_and_drop() {
    let pool = Pool::start("");
    let rig = Rig::new(pool.backend(), "");
    let (mut closed, mut dropped) = (rig.session(), rig.session());
    tokio::try_join!(closed.start(), dropped.start()).unwrap();
    assert_eq!(pool.sessions().len(), 2);
    drop(dropped);
    assert_eq!(pool.sessions().len(), 1);
    closed.restart().await.unwrap();
    assert_eq!(pool.sessions().len(), 0);
    closed.start().await.unwrap();
    closed.close().await.unwrap();
    assert_eq!(pool.sessions().len(), 0);
}

#[tokio::test]
async fn an_expired_session_loses_its_variables_and_no_file() {
    for version in ["", LEGACY] {
        let pool = Pool::start(&format!("keep_variables = true\n{version}"));
        let rig = Rig::new(pool.backend(), "env.WORD = 'kept'");
        let mut session = rig.session();
        let code = "import os\nx = 6\nwith open('note', 'w') as f: f.write(os.environ['WORD'])";
        printed(python(&mut session, code).await);
        let second = python(&mut session, "x * 7").await;
        assert_eq!((&*second.stdout, second.message), ("42\n", None));

        pool.spoil([json!({"on": "GET files", "expire": true})]);
        let third = python(&mut session, "print(open('note').read())\nx").await;
        assert_eq!((&*third.stdout, third.exit_code), ("kept\n", Some(1)));
        assert!(third.message.unwrap().contains("variables are gone"));
    }
}

#[tokio::test]
async fn names_that_the_service_refuses_travel_all_the_same() {
    for kind in ["", SHELL] {
        let pool = Pool::start(kind);
        let rig = Rig::new(pool.backend(), "");
        let mut session = rig.session();
        for name in [".config/a.b/c", "-it's $(a+b) [1].txt", "dropped!"] {
            session.upload(name, "1").await.unwrap();
        }
        let outcome = bash(
            &mut session,
            "cat .config/a.b/c ./-it* dropped! | tee 'v1.0+'; mkdir x.y; echo 2 >x.y/z",
        )
        .await;
        assert_eq!(
            (&*outcome.output, &outcome.files[..]),
            ("111", &["v1.0+", "x.y/z"].map(String::from)[..])
        );
        assert_eq!(session.download("x.y/z").await.unwrap(), b"2\n");
        std::fs::remove_file(session.work_dir().unwrap().join("dropped!")).unwrap();
        assert_eq!(
            printed(bash(&mut session, "ls").await),
            "-it's $(a+b) [1].txt\nv1.0+\nx.y\n"
        );
    }
}

#[tokio::test]
async fn a_cell_that_the_service_has_given_up_on_is_stopped_and_its_files_are_kept() {
    let pool = Pool::start("keep_variables = true");
    let rig = Rig::new(pool.backend(), "limits.timeout = '2s'");
    let mut session = rig.session();
    let code = "import os, time\nwith open('pid', 'w') as file: file.write(str(os.getpid()))\ntime.sleep(600)";
    let outcome = python(&mut session, code).await;
    assert_eq!(
        (outcome.status, outcome.state_lost),
        (Status::Timeout, true)
    );
    let pid = String::from_utf8(session.download("pid").await.unwrap()).unwrap();
    eventually("the cell's end", || !is_running(&pid)).await;
    assert_eq!(
        printed(python(&mut session, "print(open('pid').read())").await).trim(),
        pid
    );
}

#[tokio::test]
async fn a_kernel_that_hangs_or_dies_is_reported() {
    for version in ["", LEGACY] {
        let pool = Pool::start(&format!("keep_variables = true\n{version}"));
        let rig = Rig::new(pool.backend(), "limits.timeout = '2s'");
        let mut session = rig.session();
        assert_eq!(
            python(&mut session, "import time\ntime.sleep(600)")
                .await
                .status,
            Status::Timeout
        );
        assert_eq!(
            python(&mut session, "import os\nos._exit(1)").await.status,
            Status::Crashed
        );
        assert_eq!(printed(python(&mut session, "print(1)").await), "1\n");
    }
}

#[tokio::test]
async fn output_that_the_service_cuts_is_pointed_out() {
    for (section, code) in [
        (SHELL.to_owned(), "print('x' * (2 << 20))"),
        (
            format!("keep_variables = true\n{LEGACY}"),
            "print('x' * 5000)",
        ),
    ] {
        let pool = Pool::start(&section);
        let rig = Rig::new(pool.backend(), "");
        let outcome = python(&mut rig.session(), code).await;
        assert!(outcome.message.unwrap().contains("its end may be missing"));
    }
}

#[tokio::test]
async fn a_token_is_reused_until_it_nears_expiry() {
    for (life, is_reused) in [(3600, true), (200, false)] {
        let pool = Pool::start("");
        let rig = Rig::new(pool.backend_with(CountingTokens::lasting(life)), "");
        printed(bash(&mut rig.session(), "true").await);
        let sent = pool.requests("GET");
        let tokens: Vec<&Value> = sent.iter().map(|request| &request["token"]).collect();
        assert_eq!(tokens[0] == tokens[1], is_reused);
    }
}

#[test]
fn unsafe_or_incomplete_settings_are_refused() {
    let credential = "credential = { kind = 'token', token_env = 'T' }";
    for (section, cause) in [
        (
            format!("endpoint = 'http://pool.invalid'\n{credential}"),
            "https",
        ),
        (
            format!("endpoint = 'https://u:hunter2@pool.invalid'\n{credential}"),
            "no user",
        ),
        (
            format!("endpoint = 'https://pool.invalid'\n{credential}\n{SHELL}\n{LEGACY}"),
            "api_version",
        ),
        (
            "endpoint = 'https://pool.invalid'".to_owned(),
            "`credential` is not set",
        ),
        (
            "credential = { kind = 'azure_cli', secret = 'hunter2' }".to_owned(),
            "secret",
        ),
        (credential.to_owned(), "`endpoint` is not set"),
    ] {
        let made = Config::parse(&format!("[azure]\n{section}"))
            .and_then(|config| config.make_backend("azure"));
        let Err(Error::Config(why)) = made else {
            panic!("accepted: {section}")
        };
        assert!(why.contains(cause) && !why.contains("hunter2"), "{why}");
    }
}
