//! What the audit log holds, and what its chain shows.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use fumehood::{
    ApproveAll, Dispatcher, Error, RunOptions,
    audit::{self, Settings},
};
use proptest::prelude::*;
use sha2::{Digest, Sha256};

use crate::support::{Rig, assert_has, python, scripted::Scripted, seeded};

pub fn rotating(log: &Path, rotate_at: u64) -> Dispatcher {
    let mut settings = Settings::default();
    (settings.path, settings.rotate_at) = (Some(log.into()), rotate_at);
    let builder = Dispatcher::builder(ApproveAll).backend(Scripted::default());
    builder.audit(settings).build().unwrap()
}

pub fn run_blocks(dispatcher: &Dispatcher, count: usize) {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap();
    let mut session = dispatcher.session();
    for n in 0..count {
        runtime
            .block_on(session.run(python(format!("out é {n}"))))
            .unwrap();
    }
}

fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes)
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

#[tokio::test]
async fn g11_a_block_is_recorded_in_full_and_its_intent_before_it_runs() {
    let rig = Rig::new();
    let (log, during) = (rig.log(), rig.path("during.jsonl"));
    let options = RunOptions::new().source("coder").on_output(move |_, _| {
        fs::copy(&log, &during).unwrap();
    });
    let mut session = rig.dispatcher().session();
    let code = "# filename: a.py\nout hi\nexit 3";
    session.run_with(python(code), &options).await.unwrap();
    assert_eq!(audit::verify(rig.path("during.jsonl")).unwrap().records, 1);

    let (intent, result) = (&rig.records("intent")[0], &rig.records("result")[0]);
    let parts = ["python", "a.py", "scripted", code];
    let hashed = parts.map(|part| [&(part.len() as u64).to_be_bytes(), part.as_bytes()].concat());
    for (record, field, value) in [
        (intent, "session", session.id()),
        (intent, "source", "coder"),
        (intent, "backend", "scripted"),
        (intent, "runtime", "sha256:5c21"),
        (intent, "code", code),
        (intent, "block_hash", &sha256(&hashed.concat())),
        (intent, "decision", "approved"),
        (intent, "decider", "approve_all"),
        (result, "session", session.id()),
        (result, "status", "exited"),
        (result, "output", "hi\n"),
        (result, "prev", &intent.hash),
    ] {
        assert_eq!(record.text(field), Some(value), "{field}");
    }
    assert_eq!(result.number("exit_code"), Some(3));
    assert!(result.fields["duration_ms"].as_f64().unwrap() > 0.0);
    let text = fs::read_to_string(rig.log()).unwrap();
    let (hashed, _) = text.split_once(r#","hash":"#).unwrap();
    assert_eq!(intent.hash, sha256(hashed.as_bytes()));
}

#[tokio::test]
async fn g11_the_log_is_private_and_recorded_output_is_capped() {
    let rig = Rig::new();
    fs::write(rig.log(), "").unwrap();
    fs::set_permissions(rig.log(), fs::Permissions::from_mode(0o666)).unwrap();
    let code = format!("out first {} last", "x".repeat(50_000));
    let outcome = rig.dispatcher().session().run(python(code)).await.unwrap();
    assert_eq!(
        rig.log().metadata().unwrap().permissions().mode() & 0o777,
        0o600
    );
    let output = &rig.recorded("result", "output")[0];
    assert!(!outcome.truncated && output.len() < 17_000);
    assert!(output.starts_with("first") && output.ends_with("last\n"));
}

#[test]
fn g11_rotation_keeps_the_chain_and_only_the_oldest_files_may_go() {
    let rig = Rig::new();
    run_blocks(&rotating(&rig.log(), 2048), 30);
    assert_eq!(rig.records("result").len(), 30);
    for entry in rig.dir.path().read_dir().unwrap() {
        let meta = entry.unwrap().metadata().unwrap();
        assert!(meta.len() < 3072 && meta.permissions().mode() & 0o777 == 0o600);
    }
    assert_eq!(audit::verify(rig.log()).unwrap().absent_records, 0);
    assert!(audit::verify(rig.path("audit.jsonl.11")).unwrap().records > 0);

    fs::remove_file(rig.path("audit.jsonl.1")).unwrap();
    assert!(audit::verify(rig.log()).unwrap().absent_records > 0);
    fs::remove_file(rig.path("audit.jsonl.3")).unwrap();
    assert_has(
        audit::verify(rig.log()).unwrap_err(),
        "audit.jsonl.4 does not follow",
    );
}

#[test]
fn a_file_that_is_not_a_log_is_refused_and_left_alone() {
    let rig = Rig::new();
    for (text, why) in [
        ("my notes", "not an audit record"),
        ("my notes\nand more", "not an audit record"),
        (
            "{\"v\":2,\"seq\":1,\"prev\":\"\",\"hash\":\"\"}\n",
            "format version 2",
        ),
    ] {
        fs::write(rig.log(), text).unwrap();
        assert_has(rig.builder(ApproveAll).build().unwrap_err(), why);
        assert_has(audit::verify(rig.log()).unwrap_err(), why);
        assert_eq!(fs::read_to_string(rig.log()).unwrap(), text);
    }
    for path in [Path::new("/dev/null"), rig.dir.path()] {
        let built = rig.builder(ApproveAll).audit_log(path).build();
        assert!(matches!(built, Err(Error::Audit(_))));
    }
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn g11_any_changed_byte_breaks_the_chain(at: prop::sample::Index, flip in 1_u8..) {
        let rig = Rig::new();
        run_blocks(&rig.dispatcher(), 2);
        let mut bytes = fs::read(rig.log()).unwrap();
        // Without its last line break the last record is torn, which `verify` reports separately.
        let at = at.index(bytes.len() - 1);
        bytes[at] ^= flip;
        fs::write(rig.log(), bytes).unwrap();
        prop_assert!(matches!(audit::verify(rig.log()), Err(Error::BrokenChain(_))));
    }

    #[test]
    fn g11_any_removed_repeated_or_moved_record_breaks_the_chain(from in 0_usize..5, by in 1_usize..6, edit in 0..3) {
        let rig = Rig::new();
        run_blocks(&rig.dispatcher(), 3);
        let text = fs::read_to_string(rig.log()).unwrap();
        let mut lines: Vec<&str> = text.split_inclusive('\n').collect();
        match edit {
            0 => drop(lines.remove(from)),
            1 => lines.insert((from + by) % 6, lines[from]),
            _ => lines.swap(from, (from + by) % 6),
        }
        fs::write(rig.log(), lines.concat()).unwrap();
        prop_assert!(matches!(audit::verify(rig.log()), Err(Error::BrokenChain(_))));
    }
}
