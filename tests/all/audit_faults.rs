//! The audit log under several writers, kills and a full disk.

use std::{fs, thread};

use fumehood::{ApproveAll, Error, RunOptions, audit};
use proptest::prelude::*;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::{
    audit::{rotating, run_blocks},
    support::{Rig, assert_has, assert_passed, child, child_dir, python, seeded, wait_until},
};

#[test]
fn g11_processes_and_threads_share_one_rotating_log() {
    if let Some(dir) = child_dir() {
        let open = || rotating(&dir.join("audit.jsonl"), 20_000);
        let shared = open();
        return thread::scope(|scope| {
            for dispatcher in [shared.clone(), shared, open()] {
                scope.spawn(move || run_blocks(&dispatcher, 50));
            }
        });
    }
    let rig = Rig::new();
    run_blocks(&rig.dispatcher(), 1);
    let mut writers: Vec<_> = (0..4)
        .map(|_| child(rig.dir.path()).spawn().unwrap())
        .collect();
    wait_until("the writers", || {
        assert_eq!(audit::verify(rig.log()).unwrap().torn_bytes, 0);
        writers
            .iter_mut()
            .all(|writer| writer.try_wait().unwrap().is_some())
    });
    writers.into_iter().for_each(assert_passed);
    assert_eq!(rig.records("result").len(), 1 + 4 * 3 * 50);
}

#[test]
fn g11_writers_killed_at_any_moment_lose_no_completed_record() {
    if let Some(dir) = child_dir() {
        return run_blocks(&rotating(&dir.join("audit.jsonl"), 4096), 10_000);
    }
    let rig = Rig::new();
    run_blocks(&rig.dispatcher(), 1);
    let last_hash = || audit::verify(rig.log()).unwrap().last_hash.unwrap();
    let mut completed = Vec::new();
    for _ in 0..8 {
        let before = last_hash();
        let mut writer = child(rig.dir.path()).spawn().unwrap();
        wait_until("a record", || last_hash() != before);
        writer.kill().unwrap();
        writer.wait().unwrap();
        completed.push(last_hash());
    }
    run_blocks(&rig.dispatcher(), 1);
    let records = audit::Reader::open(rig.log()).unwrap();
    let hashes: Vec<_> = records.map(|record| record.unwrap().hash).collect();
    assert!(completed.iter().all(|hash| hashes.contains(hash)));
}

#[test]
fn g11_a_kill_just_after_a_rotation_keeps_the_chain() {
    let rig = Rig::new();
    run_blocks(&rig.dispatcher(), 1);
    fs::rename(rig.log(), rig.path("audit.jsonl.1")).unwrap();
    assert_eq!(audit::verify(rig.log()).unwrap().records, 2);
    run_blocks(&rig.dispatcher(), 1);
    assert_eq!(rig.recorded("continued", "from"), ["audit.jsonl.1"]);
}

#[test]
fn a_log_that_is_deleted_under_a_writer_is_begun_again() {
    let rig = Rig::new();
    let dispatcher = rig.dispatcher();
    run_blocks(&dispatcher, 3);
    fs::remove_file(rig.log()).unwrap();
    run_blocks(&dispatcher, 1);
    assert_eq!(audit::verify(rig.log()).unwrap().records, 2);
}

/// As on a full disk, a write past this size is cut short and then fails.
fn limit_file_size(current: Option<u64>) {
    let maximum = getrlimit(Resource::Fsize).maximum;
    let current = current.or(maximum);
    setrlimit(Resource::Fsize, Rlimit { current, maximum }).unwrap();
}

#[tokio::test]
async fn g11_nothing_runs_when_the_disk_is_full_and_the_log_stays_whole() {
    if child_dir().is_none() {
        return assert_passed(child(Rig::new().dir.path()).spawn().unwrap());
    }
    let rig = Rig::new();
    let mut session = rig.builder(ApproveAll).build().unwrap().session();
    session.run(python("out before")).await.unwrap();
    let log = rig.log();
    let fill_up = move || limit_file_size(Some(log.metadata().unwrap().len() + 100));

    fill_up();
    let refused = session.run(python("# filename: a.py")).await;
    assert!(matches!(refused, Err(Error::Audit(_))));
    assert!(matches!(
        session.upload("b", "").await,
        Err(Error::Audit(_))
    ));
    assert_eq!(session.list_files().await.unwrap(), []);
    assert_eq!(rig.backend.seen().ran, ["out before"]);
    let verified = audit::verify(rig.log()).unwrap();
    assert_eq!((verified.records, verified.torn_bytes), (2, 0));

    limit_file_size(None);
    let options = RunOptions::new().on_output(move |_, _| fill_up());
    let unrecorded = session.run_with(python("out during"), &options).await;
    assert_has(unrecorded.unwrap_err(), "its result is not recorded");
    assert_eq!(
        session.partial_report().unwrap().blocks[0].stdout,
        "during\n"
    );

    limit_file_size(None);
    session.run(python("out after")).await.unwrap();
    assert!(session.partial_report().is_none());
    assert_eq!(rig.recorded("result", "output"), ["before\n", "after\n"]);
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn g11_a_log_torn_at_any_byte_verifies_and_is_mended_by_the_next_writer(
        at: prop::sample::Index,
        at_a_line_break: bool,
    ) {
        let rig = Rig::new();
        run_blocks(&rig.dispatcher(), 2);
        let bytes = fs::read(rig.log()).unwrap();
        let mut cut = at.index(bytes.len());
        while at_a_line_break && bytes[cut] != b'\n' {
            cut += 1;
        }
        fs::write(rig.log(), &bytes[..cut]).unwrap();
        let whole = bytes[..=cut].iter().filter(|&&byte| byte == b'\n').count() as u64;

        let torn = audit::verify(rig.log()).unwrap();
        prop_assert_eq!(torn.records, whole);
        run_blocks(&rig.dispatcher(), 1);
        let mended = audit::verify(rig.log()).unwrap();
        let recovered = u64::from(torn.torn_bytes > 0);
        prop_assert_eq!(rig.records("recovered").len() as u64, recovered);
        prop_assert_eq!((mended.records, mended.torn_bytes), (whole + recovered + 2, 0));
    }
}
