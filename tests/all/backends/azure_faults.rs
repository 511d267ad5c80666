//! The Azure backend against a pool that fails or lies.

use std::{fs, os::unix::fs::symlink};

use fumehood::ApproveAll;
use serde_json::{Value, json};

use super::{
    pool::Pool,
    rig::{Rig, backend, bash, failure_of, printed},
};

const EXECUTE: &str = "POST executions";
const LIST: &str = "GET files";

/// Replaces the listing after the first block; the two before it are made at opening and for the uploads.
fn listing_after_block(files: &[Value]) -> Value {
    json!({"on": LIST, "skip": 2, "status": 200, "body": json!({"value": files}).to_string()})
}

fn listed(directory: &str, name: &str) -> Value {
    json!({"directory": directory, "name": name, "type": "file", "sizeInBytes": 1, "lastModifiedAt": "now"})
}

#[tokio::test]
async fn an_unreachable_pool_halts_and_nothing_falls_back() {
    let mut pool = Pool::start("");
    let rig = Rig::with(ApproveAll, [pool.backend(), backend("local", "")], "");
    pool.stop();
    assert!(failure_of(&rig).await.contains(&pool.endpoint));
}

#[tokio::test]
async fn a_refused_token_is_renewed_once() {
    let pool = Pool::start("");
    let rig = Rig::new(pool.backend(), "");
    let refusal = json!({"on": EXECUTE, "status": 401});
    pool.spoil([refusal.clone()]);
    assert_eq!(
        printed(bash(&mut rig.session(), "echo . >>runs; wc -l <runs").await),
        "1\n"
    );
    let tokens: Vec<_> = pool
        .requests(EXECUTE)
        .iter()
        .map(|request| request["token"].clone())
        .collect();
    assert_eq!(tokens, ["valid-1", "valid-2"]);

    pool.spoil([refusal.clone(), refusal]);
    assert!(failure_of(&rig).await.contains("Session Executor"));
}

#[tokio::test]
async fn a_busy_pool_is_waited_for_as_it_asks() {
    let pool = Pool::start("");
    let rig = Rig::new(pool.backend(), "");
    pool.spoil([json!({"on": EXECUTE, "status": 429, "headers": {"Retry-After": "2"}})]);
    printed(bash(&mut rig.session(), "true").await);
    let times: Vec<_> = pool
        .requests(EXECUTE)
        .iter()
        .map(|request| request["time"].as_f64().unwrap())
        .collect();
    assert!(times[1] - times[0] >= 2.0);

    let next_century = json!({"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"});
    pool.spoil([json!({"on": EXECUTE, "status": 429, "headers": next_century})]);
    assert!(failure_of(&rig).await.contains("429"));
    assert_eq!(pool.requests(EXECUTE).len(), 3);
}

#[tokio::test]
async fn a_block_that_may_have_run_is_never_sent_again() {
    for mut fault in [
        json!({"status": 500}),
        json!({"status": 503, "headers": {"Retry-After": "0"}}),
        json!({"status": 408}),
        json!({"cut": true}),
        json!({"status": 200, "body": "<html>"}),
        json!({"status": 200, "body": r#"{"status": "Succeeded""#}),
        json!({"status": 200, "body": r#"{"status": "Splendid"}"#}),
        json!({"status": 200, "body": r#"{"status": "Succeeded", "result": {"executionResult": "?"}}"#}),
    ] {
        let pool = Pool::start("");
        (fault["on"], fault["act"]) = (EXECUTE.into(), true.into());
        pool.spoil([fault.clone()]);
        let failure = failure_of(&Rig::new(pool.backend(), "")).await;
        assert!(
            failure.contains("could not report on the block"),
            "{failure}"
        );
        assert_eq!(pool.requests(EXECUTE).len(), 1, "{fault}");
        assert!(pool.sessions().is_empty());
    }
}

#[tokio::test]
async fn file_calls_are_repeated_but_not_for_ever() {
    let pool = Pool::start("");
    let rig = Rig::new(pool.backend(), "");
    let mut session = rig.session();
    session.upload("in", "data").await.unwrap();
    pool.spoil([
        json!({"on": LIST, "status": 503}),
        json!({"on": "POST files", "act": true, "cut": true}),
        json!({"on": "GET files/out/content", "status": 502}),
    ]);
    printed(bash(&mut session, "cp in out").await);
    assert_eq!(session.download("out").await.unwrap(), b"data");

    pool.spoil(vec![json!({"on": LIST, "status": 503}); 5]);
    assert!(failure_of(&rig).await.contains("503"));
}

#[tokio::test]
async fn an_unfinished_execution_is_polled() {
    let pool = Pool::start(super::pool::SHELL);
    let done = json!({"status": "4", "result": {"stdout": "late"}}).to_string();
    pool.spoil([
        json!({"on": EXECUTE, "status": 202, "body": r#"{"id": "e1", "status": "Running"}"#}),
        json!({"on": "GET executions/e1", "status": 200, "body": done}),
    ]);
    let outcome = bash(&mut Rig::new(pool.backend(), "").session(), "true").await;
    assert_eq!((&*outcome.stdout, outcome.exit_code), ("late", Some(4)));
}

#[tokio::test]
async fn a_token_goes_nowhere_but_to_the_pool() {
    let (pool, other) = (Pool::start(""), Pool::start(""));
    let foreign = format!("{}/files", other.endpoint);
    let page = |link: &str| json!({"on": LIST, "status": 200, "body": json!({"value": [], "nextLink": link}).to_string()});
    for (faults, cause) in [
        (vec![page(&foreign)], "nextLink"),
        (vec![page("/another/pool/files")], "nextLink"),
        (vec![page("?skip=1"), page("?skip=1")], "does not end"),
        (
            vec![json!({"on": LIST, "status": 307, "headers": {"Location": foreign}})],
            "Redirects",
        ),
    ] {
        pool.spoil(faults);
        let failure = failure_of(&Rig::new(pool.backend(), "")).await;
        assert!(failure.contains(cause), "{failure}");
    }
    assert_eq!(other.requests(""), [] as [Value; 0]);
}

#[tokio::test]
async fn a_token_appears_in_no_error_record_or_code() {
    let pool = Pool::start("");
    let place = pool.backend();
    let rig = Rig::new(place.clone(), "");
    let echo = json!({"error": {"code": "Forbidden", "message": "valid-1 is \u{1b}[31mwrong"}});
    pool.spoil([json!({"on": EXECUTE, "status": 403, "body": echo.to_string()})]);
    let failure = failure_of(&rig).await;
    assert!(failure.contains("Forbidden") && !failure.contains('\u{1b}'));
    let code = pool.requests(EXECUTE)[0]["body"].to_string();
    for text in [failure, rig.log(), format!("{place:?}"), code] {
        assert!(!text.contains("valid-1"), "{text}");
    }
}

#[tokio::test]
async fn hostile_names_write_nothing_outside_the_work_directory() {
    let pool = Pool::start("");
    let rig = Rig::new(pool.backend(), "");
    let outside = rig.dir.path().join("outside");
    fs::create_dir(&outside).unwrap();
    symlink(&outside, rig.work_dir().join("link")).unwrap();
    let files = [
        listed("", "../outside/a"),
        listed("../outside", "b"),
        listed("", outside.join("c").to_str().unwrap()),
        listed("", "..\\d"),
        listed("", "e\u{1b}[2J\n"),
        listed("link", "f"),
        listed(".", "fine"),
    ];
    let content =
        |name| json!({"on": format!("GET files/{name}/content"), "status": 200, "body": "x"});
    pool.spoil([listing_after_block(&files), content("f"), content("fine")]);

    let outcome = bash(&mut rig.session_in_work_dir(), "true").await;
    assert_eq!(outcome.files, ["fine"]);
    assert_eq!(outcome.output.matches("was not copied").count(), 6);
    assert_eq!(fs::read_dir(&outside).unwrap().count(), 0);
    assert_eq!(pool.requests("GET files/").len(), 2);
}

#[tokio::test]
async fn a_file_larger_than_its_listing_claims_is_held_to_the_limit() {
    let pool = Pool::start("");
    let rig = Rig::new(pool.backend(), "limits.disk = '100KiB'");
    pool.spoil([listing_after_block(&[listed("", "big")])]);
    let mut session = rig.session();
    let outcome = bash(&mut session, "head -c 500000 /dev/zero >big").await;
    assert!(outcome.output.contains("was not copied"), "{outcome:?}");
    assert_eq!(session.list_files().await.unwrap(), []);
}

#[tokio::test]
async fn a_session_lost_around_a_block_deletes_no_file_here() {
    for fault in [
        json!({"on": EXECUTE, "skip": 1, "expire": true}),
        json!({"on": LIST, "skip": 3, "expire": true}),
    ] {
        let pool = Pool::start("");
        let rig = Rig::new(pool.backend(), "");
        let mut session = rig.session();
        session.upload("precious", "data").await.unwrap();
        pool.spoil([fault]);
        let outcome = bash(&mut session, "true").await;
        assert!(
            outcome.output.contains("No file was deleted"),
            "{outcome:?}"
        );
        assert_eq!(printed(bash(&mut session, "cat precious").await), "data");
    }
}

#[tokio::test]
async fn a_file_that_never_went_up_is_not_replaced() {
    let pool = Pool::start("");
    let rig = Rig::new(pool.backend(), "");
    let mut session = rig.session();
    session.upload("large", "rows\n").await.unwrap();
    pool.spoil([json!({"on": "POST files", "status": 413})]);
    let outcome = bash(&mut session, "echo row >>large").await;
    assert_eq!(outcome.output.matches("was not copied").count(), 2);
    assert_eq!(session.download("large").await.unwrap(), b"rows\n");
}
