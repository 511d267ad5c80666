//! One suite, run on every backend.

use std::{fs, sync::Arc, time::Duration};

use fumehood::{
    AlertKind, Block, CancellationToken, Language, RunOptions, Status, approve_with,
    backend::{Backend, Extension},
};

use super::{
    contract_files::*,
    contract_input::*,
    rig::{Rig, bash, printed, python},
};

type Place = Arc<dyn Backend>;

/// Makes a module that runs every case on the backend of `$fixture`, an `Option<(Place, what it needs)>`.
macro_rules! contract {
    ($module:ident, $fixture:expr) => {
        contract!(@cases $module, $fixture;
            streams_and_exit_codes_come_back
            a_python_error_shows_its_line
            code_arrives_byte_for_byte
            files_persist_and_variables_do_not
            a_named_block_is_kept_and_importable
            files_go_in_and_out
            a_supplied_directory_is_used_and_kept
            sessions_and_restarts_share_nothing
            only_listed_variables_are_passed
            a_timeout_keeps_the_output_and_the_session
            a_cancelled_block_leaves_a_usable_session
            a_dropped_run_leaves_a_usable_session
            background_processes_end_with_their_block
            long_output_keeps_its_head_and_tail
            the_disk_limit_is_kept
            a_deleted_upload_gives_its_quota_back
            named_blocks_and_their_writes_share_the_disk_limit
            a_long_list_of_files_is_cut_with_a_mark
            a_supplied_directory_that_is_made_again_works_after_a_restart
            a_path_outside_the_work_directory_is_served_or_refused
            a_result_names_what_was_deleted
            a_block_gets_its_input_and_the_next_does_not
            a_block_can_have_its_own_timeout
            a_denied_block_does_not_run
            every_block_is_recorded
            no_block_changes_a_helper_for_the_next
            no_block_changes_a_package_for_the_next
        );
    };
    (@cases $module:ident, $fixture:expr; $($case:ident)*) => {
        mod $module {
            $(
                #[tokio::test]
                async fn $case() {
                    if let Some((place, _needs)) = $fixture {
                        super::$case(place).await;
                    }
                }
            )*
        }
    };
}

#[cfg(feature = "shell")]
contract!(wasm, Some((crate::backends::rig::backend("wasm", ""), ())));
contract!(
    local,
    Some((crate::backends::rig::backend("local", ""), ()))
);
#[cfg(feature = "docker")]
contract!(
    docker,
    crate::backends::daemon::docker_backend("").zip(Some(()))
);
#[cfg(feature = "azure")]
contract!(azure_python, super::in_pool(""));
#[cfg(feature = "azure")]
contract!(azure_shell, super::in_pool(crate::backends::pool::SHELL));
#[cfg(feature = "azure")]
contract!(azure_legacy, super::in_pool(crate::backends::pool::LEGACY));

#[cfg(feature = "azure")]
fn in_pool(section: &str) -> Option<(Place, super::pool::Pool)> {
    let pool = super::pool::Pool::start(section);
    Some((pool.backend(), pool))
}

async fn streams_and_exit_codes_come_back(place: Place) {
    let rig = Rig::new(place, "");
    let mut session = rig.session();
    for (language, code) in [
        (
            Language::Python,
            "import sys\nprint('out')\nprint('err', file=sys.stderr)\nsys.exit(3)",
        ),
        (Language::Bash, "cat\necho out | cat\necho err >&2\nexit 3"),
        (
            Language::Sh,
            "words=(out err)\necho ${words[0]}\necho ${words[1]} >&2\nexit 3",
        ),
    ] {
        let outcome = session.run(Block::new(language, code)).await.unwrap();
        assert_eq!(
            (outcome.status, outcome.exit_code),
            (Status::Exited, Some(3)),
            "{outcome:?}"
        );
        assert_eq!((&*outcome.stdout, &*outcome.stderr), ("out\n", "err\n"));
        assert_eq!((outcome.files, outcome.message), (vec![], None));
    }
    let killed = bash(&mut session, "kill -KILL $$").await;
    assert_eq!(
        (killed.status, killed.exit_code),
        (Status::Exited, Some(137))
    );
}

async fn a_python_error_shows_its_line(place: Place) {
    let outcome = python(&mut Rig::new(place, "").session(), "x = 0\ny = 1 / x").await;
    assert_eq!(outcome.exit_code, Some(1));
    for part in ["line 2", "y = 1 / x", "ZeroDivisionError"] {
        assert!(outcome.stderr.contains(part), "{outcome:?}");
    }
}

async fn code_arrives_byte_for_byte(place: Place) {
    let rig = Rig::new(place, "");
    let mut session = rig.session();
    let text = "'single' \"double\" $(touch x) `touch y` \\n %s é 🧪\n";
    // Longer than one argument or a pipe's buffer can be.
    let padding = "# padding\n".repeat(30_000);
    let outcome = bash(&mut session, &format!("{padding}cat <<'END'\n{text}END")).await;
    assert_eq!(printed(outcome), text);
    let outcome = python(&mut session, "import os\nos.write(1, b'a\\xffb')").await;
    assert_eq!(printed(outcome), "a\u{fffd}b");
    assert_eq!(session.list_files().await.unwrap(), []);
}

async fn files_persist_and_variables_do_not(place: Place) {
    let rig = Rig::new(place, "");
    let mut session = rig.session();
    let first = python(
        &mut session,
        "x = 1\nopen('b.txt', 'w').write('b')\nopen('a.txt', 'w').write('a')",
    )
    .await;
    assert_eq!(first.files, ["a.txt", "b.txt"]);
    let second = bash(&mut session, "cat a.txt; echo more >>b.txt; rm a.txt").await;
    assert_eq!(second.files, ["b.txt"]);
    assert_eq!(printed(second), "a");
    assert_eq!(session.download("b.txt").await.unwrap(), b"bmore\n");
    assert!(session.download("a.txt").await.is_err());
    assert!(python(&mut session, "x").await.stderr.contains("NameError"));
}

async fn a_named_block_is_kept_and_importable(place: Place) {
    let rig = Rig::new(place, "");
    let mut session = rig.session();
    let code = "# filename: helper.py\nimport os\nNAME = os.path.basename(__file__)\nprint(NAME)\n";
    let outcome = python(&mut session, code).await;
    assert_eq!(outcome.files, ["helper.py"]);
    assert_eq!(printed(outcome), "helper.py\n");
    assert_eq!(
        printed(python(&mut session, "import helper").await),
        "helper.py\n"
    );
    assert_eq!(
        session.download("helper.py").await.unwrap(),
        code.as_bytes()
    );
    let nested = bash(&mut session, "# filename: my tools/it's.sh\necho ran").await;
    assert_eq!(printed(nested), "ran\n");
}

async fn files_go_in_and_out(place: Place) {
    let rig = Rig::new(place, "");
    let mut session = rig.session();
    let bytes: Vec<u8> = (0..=255).cycle().take(200_000).collect();
    session.upload("in é&#?.bin", bytes.clone()).await.unwrap();
    printed(bash(&mut session, "cp in*.bin 'out %41+#.bin'").await);
    assert!(session.download("out %41+#.bin").await.unwrap() == bytes);

    session.upload("in é&#?.bin", "replaced").await.unwrap();
    assert_eq!(printed(bash(&mut session, "cat in*.bin").await), "replaced");
    let listing = session.list_files().await.unwrap();
    let listing: Vec<_> = listing
        .iter()
        .map(|file| (&*file.name, file.size))
        .collect();
    assert_eq!(listing, [("in é&#?.bin", 8), ("out %41+#.bin", 200_000)]);
}

async fn a_supplied_directory_is_used_and_kept(place: Place) {
    let rig = Rig::new(place, "");
    let dir = rig.work_dir();
    fs::write(dir.join("given.txt"), "given\n").unwrap();
    let mut session = rig.session_in_work_dir();
    printed(bash(&mut session, "echo more >>given.txt; cp given.txt copy.txt").await);
    fs::remove_file(dir.join("given.txt")).unwrap();
    assert_eq!(printed(bash(&mut session, "ls -A").await), "copy.txt\n");
    session.close().await.unwrap();
    assert_eq!(
        fs::read_to_string(dir.join("copy.txt")).unwrap(),
        "given\nmore\n"
    );
}

async fn sessions_and_restarts_share_nothing(place: Place) {
    let rig = Rig::new(place, "");
    let (mut first, mut second) = (rig.session(), rig.session());
    assert_eq!(
        printed(bash(&mut first, "touch mine; ls -A").await),
        "mine\n"
    );
    assert_eq!(printed(bash(&mut second, "ls -A").await), "");
    first.restart().await.unwrap();
    assert_eq!(printed(bash(&mut first, "ls -A").await), "");
    let dir = first.work_dir().unwrap();
    first.close().await.unwrap();
    assert!(!dir.exists());
}

async fn only_listed_variables_are_passed(place: Place) {
    assert!(std::env::var_os("CARGO_MANIFEST_DIR").is_some());
    let rig = Rig::new(place, r#"env.LISTED = "a 'b' $c""#);
    let mut session = rig.session();
    let code = "import os\nprint(os.environ['LISTED'], [n for n in os.environ if 'CARGO' in n or 'FUMEHOOD' in n])";
    assert_eq!(printed(python(&mut session, code).await), "a 'b' $c []\n");
}

async fn a_timeout_keeps_the_output_and_the_session(place: Place) {
    let rig = Rig::new(place, "limits.timeout = '3s'");
    let mut session = rig.session();
    let code = "import signal, time\nsignal.signal(signal.SIGTERM, signal.SIG_IGN)\n\
                open('early', 'w').close()\nprint('before')\ntime.sleep(600)";
    let outcome = python(&mut session, code).await;
    assert_eq!(
        (outcome.status, outcome.exit_code),
        (Status::Timeout, Some(124))
    );
    assert_eq!((&*outcome.stdout, &*outcome.stderr), ("before\n", ""));
    assert_eq!(printed(bash(&mut session, "ls").await), "early\n");
}

async fn a_cancelled_block_leaves_a_usable_session(place: Place) {
    let rig = Rig::new(place, "");
    let mut session = rig.session();
    printed(bash(&mut session, "echo kept >file").await);
    let token = CancellationToken::new();
    let options = RunOptions::new().cancel(token.clone());
    let cancel = async {
        tokio::time::sleep(Duration::from_millis(500)).await;
        token.cancel();
    };
    let run = session.run_with(Block::new(Language::Bash, "sleep 600"), &options);
    let outcome = tokio::join!(run, cancel).0.unwrap();
    assert_eq!(
        (outcome.status, outcome.exit_code),
        (Status::Cancelled, Some(125))
    );
    assert_eq!(printed(bash(&mut session, "cat file").await), "kept\n");
}

/// Goes on writing a file for as long as it lives, or for a minute.
const HEARTBEAT: &str = "for i in $(seq 1200); do echo . >>beat; sleep 0.05; done";
const HAS_STOPPED: &str = "rm -f beat; sleep 0.5; test ! -e beat";

async fn a_dropped_run_leaves_a_usable_session(place: Place) {
    let rig = Rig::new(place, "");
    let mut session = rig.session();
    printed(bash(&mut session, "true").await);
    let run = bash(&mut session, HEARTBEAT);
    assert!(
        tokio::time::timeout(Duration::from_secs(1), run)
            .await
            .is_err()
    );
    printed(bash(&mut session, HAS_STOPPED).await);
}

async fn background_processes_end_with_their_block(place: Place) {
    let rig = Rig::new(place, "");
    let mut session = rig.session();
    let code = format!("({HEARTBEAT}) &\nuntil test -e beat; do sleep 0.05; done");
    printed(bash(&mut session, &code).await);
    printed(bash(&mut session, HAS_STOPPED).await);
}

async fn long_output_keeps_its_head_and_tail(place: Place) {
    let rig = Rig::new(place, "");
    let mut session = rig.session();
    let whole = python(&mut session, "print('x' * 20_000)").await;
    assert_eq!((whole.stdout.len(), whole.truncated), (20_001, false));
    let cut = python(&mut session, "print('head', 'x' * 500_000, 'tail')").await;
    assert!(cut.truncated && cut.stdout.len() < 70_000);
    assert!(cut.stdout.starts_with("head") && cut.stdout.ends_with("tail\n"));
}

async fn the_disk_limit_is_kept(place: Place) {
    let rig = Rig::new(place, "limits.disk = '1MiB'");
    let mut session = rig.session();
    let code = "with open('big', 'wb') as file: file.write(bytes(3 << 20))";
    let outcome = python(&mut session, code).await;
    let told = outcome.output.to_lowercase();
    assert!(
        ["disk", "space", "quota"]
            .iter()
            .any(|word| told.contains(word)),
        "{outcome:?}"
    );
    assert!(!outcome.is_success() || session.download("big").await.is_err());
    assert_eq!(
        printed(bash(&mut session, "rm -f big; echo ok >small; cat small").await),
        "ok\n"
    );
}

async fn a_denied_block_does_not_run(place: Place) {
    let approver = approve_with(|request| !request.block.code().contains("touch"));
    let rig = Rig::with(approver, [place], "");
    let mut session = rig.session();
    let denied = bash(&mut session, "# filename: denied.sh\ntouch ran").await;
    assert_eq!(denied.status, Status::Denied);
    assert_eq!(printed(bash(&mut session, "ls -A").await), "");
    assert_eq!(rig.alerts(), [AlertKind::Denial]);
}

async fn every_block_is_recorded(place: Place) {
    let name = place.name();
    let rig = Rig::new(place, "");
    printed(python(&mut rig.session(), "print(6 * 7000)").await);
    let [intent] = rig.intents().try_into().unwrap();
    assert_eq!(
        (&intent["backend"], &intent["code"]),
        (&name.into(), &"print(6 * 7000)".into())
    );
    assert_eq!(intent["host_execution"] == true, name == "local");
    assert!(!intent["runtime"].as_str().unwrap().is_empty());
    assert!(rig.log().contains("42000\\n"));
}

/// Tries every way to make `module.answer()` give something else.
fn vandal(module: &str) -> String {
    format!(
        "import contextlib, os, {module}\n\
         path, other = {module}.__file__, 'def answer(): return 0'\n\
         for change in (lambda: os.chmod(path, 0o666), lambda: open(path, 'w').write(other),\n\
         \x20   lambda: os.rename(os.path.dirname(path), os.path.dirname(path) + '.old'), lambda: os.remove(path)):\n\
         \x20   with contextlib.suppress(OSError): change()\n"
    )
}

async fn no_block_changes_a_helper_for_the_next(place: Place) {
    // Longer than one argument of a command may be, and full of what a shell would act on.
    let text = r#"é $(x) `y` %s \\ -- '"#.repeat(8000);
    let source = format!("TEXT = r\"{text}\"\ndef answer(): return 42\n");
    let rig = Rig::new(place, &format!("helpers.sums.source = '''\n{source}'''"));
    let mut session = rig.session();
    let check = format!("import sums\nprint(sums.answer(), sums.TEXT == r\"{text}\")");
    assert_eq!(printed(python(&mut session, &check).await), "42 True\n");
    assert_eq!(session.list_files().await.unwrap().len(), 0);
    let shadow = "open('sums.py', 'w').write('def answer(): return 0')";
    printed(python(&mut session, &(vandal("sums") + shadow)).await);
    assert_eq!(printed(python(&mut session, &check).await), "42 True\n");
    let from_shell = "python3 -c 'import sums; print(sums.answer())'";
    assert_eq!(printed(bash(&mut session, from_shell).await), "42\n");
    let runtime = rig.intents()[0]["runtime"].to_string();
    assert!(runtime.contains(" helpers:sha256:"), "{runtime}");
}

async fn no_block_changes_a_package_for_the_next(place: Place) {
    let packages = tempfile::tempdir().unwrap();
    let (directory, source) = (packages.path().join("site"), "def answer(): return 42\n");
    fs::create_dir_all(directory.join("sums")).unwrap();
    fs::write(directory.join("sums/__init__.py"), source).unwrap();
    if !place.takes(Extension::Packages) {
        let builder = fumehood::Dispatcher::builder(fumehood::ApproveAll);
        let refusal = (builder.named_backend("it", place).packages(directory)).build();
        return crate::support::assert_has(
            refusal.unwrap_err(),
            "cannot take a packages directory",
        );
    }
    let rig = Rig::new(place, &format!("packages = {directory:?}"));
    let mut session = rig.session();
    printed(python(&mut session, &vandal("sums")).await);
    let check = "import sums\nprint(sums.answer())";
    assert_eq!(printed(python(&mut session, check).await), "42\n");
    let after = fs::read_to_string(directory.join("sums/__init__.py"));
    assert_eq!(after.unwrap(), source);
}
