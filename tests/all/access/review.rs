use std::{fs, process::Command, sync::Arc};

use fumehood::{
    AlertKind, ApproveAll, CommitStatus, Limits, Request, SessionOptions, approve_with,
};
use parking_lot::Mutex;

use super::{in_review, open, refusal, rig_with, tree, write};
use crate::{
    support::{Rig, assert_has, python},
    wasm::assert_prints,
};

const FILES: &[(&str, &str)] = &[
    ("a.txt", "one\ntwo\n"),
    ("old.txt", "old\n"),
    ("src/b.py", "b = 1\n"),
];
const EDITS: &str = "
    import os
    open('a.txt', 'a').write('three\\n')
    os.remove('old.txt')
    os.mkdir('new')
    open('new/c.txt', 'w').write('c')
    ";

fn review() -> SessionOptions {
    SessionOptions::new().review(true)
}

#[tokio::test]
async fn g17_the_hosts_files_change_only_by_a_commit() {
    let mut sandbox = in_review(FILES);
    let before = sandbox.host_tree();
    let outcome = sandbox.python(EDITS).await;
    assert_eq!(outcome.files, ["a.txt", "new/c.txt"]);
    assert_eq!(outcome.deleted, ["old.txt"]);
    sandbox.session.upload("src/up.txt", "up").await.unwrap();
    let outcome = sandbox.python("# filename: src/b.py\nimport os; print(sorted(os.listdir()), open('a.txt').read().split())").await;
    assert_prints(
        &outcome,
        "['a.txt', 'new', 'src'] ['one', 'two', 'three']\n",
    );
    let listed = sandbox.session.list_files().await.unwrap();
    let names: Vec<_> = listed.iter().map(|it| &*it.name).collect();
    assert_eq!(names, ["a.txt", "new/c.txt", "src/b.py", "src/up.txt"]);
    assert_eq!(sandbox.session.download("new/c.txt").await.unwrap(), b"c");
    assert!(sandbox.session.download("old.txt").await.is_err());
    sandbox.session.restart().await.unwrap();
    assert_eq!(sandbox.host_tree(), before);

    let expected = [
        "modified a.txt",
        "added new/c.txt",
        "deleted old.txt",
        "modified src/b.py",
        "added src/up.txt",
    ];
    assert_eq!(sandbox.changed().await, expected);
    let commit = sandbox.session.commit().await.unwrap();
    assert_eq!(
        (commit.status, commit.changes.len()),
        (CommitStatus::Committed, 5)
    );
    assert_eq!(sandbox.host_text("a.txt"), "one\ntwo\nthree\n");
    assert_eq!(sandbox.host_text("new/c.txt"), "c");
    assert_eq!(sandbox.host_tree().len(), 6);
    assert_eq!(
        sandbox.session.commit().await.unwrap().status,
        CommitStatus::Unchanged
    );
    assert_prints(
        &sandbox.python("print(open('new/c.txt').read())").await,
        "c\n",
    );
}

#[tokio::test]
async fn g17_what_was_shown_is_what_is_applied_and_recorded() {
    let asked = Arc::new(Mutex::new(Vec::new()));
    let seen = asked.clone();
    let approver = approve_with(move |request: &Request| {
        seen.lock().push(request.clone());
        true
    });
    let files = [
        FILES,
        &[
            ("no end", "x"),
            ("dos.txt", "a\r\nb\r\n"),
            ("run.sh", "true\n"),
        ],
    ]
    .concat();
    let (mut sandbox, copy) = (open(rig_with(&files), approver, review()), rig_with(&files));
    sandbox.succeed(EDITS).await;
    sandbox
        .succeed(
            "
        import os
        open('src/b.py', 'w').write('b = 2  # \\u202e\\x1b[2K\\n')
        open('no end', 'a').write('y')
        open('dos.txt', 'ab').write(b'c\\r\\n')
        open('two\\nlines', 'w').write('2\\n')
        os.chmod('run.sh', 0o755)
        os.symlink('a.txt', 'link')
        ",
        )
        .await;
    assert!(sandbox.session.commit().await.unwrap().is_success());

    let request = asked.lock().pop().unwrap();
    let (prompt, diff) = (request.prompt(), request.block.code());
    for part in [
        "+b = 2  # ⟨U+202E⟩⟨U+001B⟩[2K",
        "new mode 100755",
        "A symbolic link:",
        "deleted  old.txt",
    ] {
        assert_has(&prompt, part);
    }
    assert!(!prompt.contains(['\x1b', '\u{202e}', '\r']));
    assert_eq!(sandbox.rig.recorded("commit", "diff"), [diff]);
    assert_eq!(
        sandbox.rig.recorded("commit", "commit_hash"),
        [&*request.hash]
    );
    assert_eq!(
        sandbox.rig.recorded("commit_result", "status"),
        ["committed"]
    );

    fs::write(copy.path("shown.diff"), diff).unwrap();
    let applied = Command::new("git")
        .args(["apply", "--whitespace=nowarn", "../shown.diff"])
        .current_dir(copy.path("work"))
        .output()
        .unwrap();
    assert!(applied.status.success(), "{applied:?}\n{diff}");
    assert_eq!(sandbox.host_tree(), tree(&copy.path("work")));
}

#[tokio::test]
async fn g17_a_denied_commit_changes_nothing_and_keeps_the_changes() {
    let only_blocks = approve_with(|request: &Request| request.changes.is_none());
    let mut sandbox = open(rig_with(FILES), only_blocks, review());
    let before = sandbox.host_tree();
    sandbox.succeed(EDITS).await;
    assert_eq!(
        sandbox.session.commit().await.unwrap().status,
        CommitStatus::Denied
    );
    assert_eq!(sandbox.rig.alerts(), [AlertKind::Denial]);
    assert_eq!(sandbox.rig.recorded("commit", "decision"), ["denied"]);
    assert_eq!(sandbox.changed().await.len(), 3);
    sandbox.session.close().await.unwrap();
    assert_eq!(tree(&sandbox.rig.path("work")), before);
}

#[tokio::test]
async fn g17_a_change_of_the_hosts_is_never_overwritten() {
    type Edit = fn(&std::path::Path);
    let meanwhile: [(&str, Edit); 5] = [
        ("a.txt", |path| write(path, "ONE\nTWO\n")),
        ("a.txt", |path| fs::remove_file(path).unwrap()),
        ("old.txt", |path| write(path, "new\n")),
        ("new/c.txt", |path| write(path, "theirs")),
        ("new", |path| write(path, "a file")),
    ];
    for (name, change) in meanwhile {
        for is_during_the_question in [false, true] {
            let (rig, expected) = (rig_with(FILES), rig_with(FILES));
            let path = rig.path("work").join(name);
            let approver = approve_with(move |request: &Request| {
                if request.changes.is_some() && is_during_the_question {
                    change(&path);
                }
                true
            });
            let mut sandbox = open(rig, approver, review());
            sandbox.succeed(EDITS).await;
            if !is_during_the_question {
                change(&sandbox.on_host(name));
            }
            let commit = sandbox.session.commit().await.unwrap();
            assert_eq!(commit.status, CommitStatus::Conflict, "{name}");
            assert_has(&commit.message, name.split('/').next().unwrap());
            change(&expected.path("work").join(name));
            assert_eq!(sandbox.host_tree(), tree(&expected.path("work")));
        }
    }
}

#[tokio::test]
async fn a_file_that_the_host_changed_between_its_reading_and_its_rewriting_is_a_conflict() {
    for save in [
        "open('a.txt', 'w').write(text)",
        "open('a.txt', 'r+').write(text)",
        "os.rename('a.txt', '/tmp/old'); open('a.txt', 'w').write(text)",
        "open('new', 'w').write(text); os.rename('new', 'a.txt')",
    ] {
        let mut sandbox = open(rig_with(FILES), ApproveAll, review().stateful(true));
        sandbox
            .succeed("import os; text = open('a.txt').read().upper()")
            .await;
        write(&sandbox.on_host("a.txt"), "the user's own edit\n");
        sandbox.succeed(save).await;
        assert_eq!(
            sandbox.session.commit().await.unwrap().status,
            CommitStatus::Conflict,
            "{save}"
        );
    }
}

#[tokio::test]
async fn a_file_that_stays_open_across_a_commit_goes_on_changing() {
    let mut sandbox = open(rig_with(FILES), ApproveAll, review().stateful(true));
    sandbox.succeed(EDITS).await;
    sandbox
        .succeed("log = open('src/log', 'w', buffering=1); open('src/closed', 'w').close()")
        .await;
    for line in ["first", "second"] {
        sandbox.succeed(&format!("print('{line}', file=log)")).await;
        assert!(sandbox.session.commit().await.unwrap().is_success());
        assert_eq!(sandbox.changed().await, [""; 0]);
    }
    assert_eq!(sandbox.host_text("src/log"), "first\nsecond\n");
    write(&sandbox.on_host("src/closed"), "theirs");
    assert_prints(
        &sandbox.python("print(open('src/closed').read())").await,
        "theirs\n",
    );
}

#[tokio::test]
async fn a_session_goes_on_from_what_its_fork_has_committed() {
    let mut sandbox = in_review(FILES);
    sandbox.succeed(EDITS).await;
    assert!(
        sandbox
            .session
            .fork()
            .await
            .unwrap()
            .commit()
            .await
            .unwrap()
            .is_success()
    );
    assert_eq!(
        sandbox.session.commit().await.unwrap().status,
        CommitStatus::Unchanged
    );
    sandbox.succeed("open('a.txt', 'a').write('four')").await;
    assert_eq!(
        sandbox.session.commit().await.unwrap().status,
        CommitStatus::Committed
    );
}

#[tokio::test]
async fn other_changes_of_the_hosts_are_seen_and_kept() {
    let mut sandbox = in_review(FILES);
    sandbox.succeed(EDITS).await;
    write(&sandbox.on_host("src/b.py"), "b = 22\n");
    assert_prints(
        &sandbox.python("from src.b import b; print(b)").await,
        "22\n",
    );
    assert!(sandbox.session.commit().await.unwrap().is_success());
    assert_eq!(sandbox.host_text("src/b.py"), "b = 22\n");
    assert!(!sandbox.on_host("src/__pycache__").exists());
}

#[tokio::test]
async fn discarding_brings_back_the_hosts_files_even_in_a_notebook() {
    let mut sandbox = open(rig_with(FILES), ApproveAll, review().stateful(true));
    sandbox.succeed(EDITS).await;
    sandbox.session.discard().await.unwrap();
    assert_eq!(sandbox.changed().await, [""; 0]);
    let outcome = sandbox
        .python("print(sorted(os.listdir()), open('a.txt').read().split())")
        .await;
    assert_prints(&outcome, "['a.txt', 'old.txt', 'src'] ['one', 'two']\n");
    assert_eq!(sandbox.rig.records("discard").len(), 1);
}

#[tokio::test]
async fn binary_content_is_named_and_what_ends_as_it_began_is_no_change() {
    let mut sandbox = in_review(FILES);
    sandbox
        .succeed(
            "
        import os
        open('blob', 'wb').write(bytes(range(256)))
        open('a.txt', 'w').write('one\\ntwo\\n')
        os.utime('old.txt')
        os.rename('src', 'moved'); os.rename('moved', 'src')
        ",
        )
        .await;
    let changes = sandbox.session.changes().await.unwrap();
    assert_eq!((changes.len(), changes[0].opaque), (1, true), "{changes:?}");
    assert_has(
        &changes[0].diff,
        "Binary files /dev/null and b/blob differ\nnew: 256 bytes, sha256 40aff2e9",
    );
}

#[tokio::test]
async fn forks_try_their_own_fixes_and_cost_only_what_has_changed() {
    let rig = rig_with(FILES);
    write(&rig.path("work/large"), &"x".repeat(1 << 20));
    (0..200).for_each(|number| write(&rig.path(&format!("work/many/{number}")), ""));
    let mut limits = Limits::default();
    (limits.disk, limits.files) = (64 << 10, 20);
    let mut sandbox = open(rig, ApproveAll, review().limits(limits));
    sandbox.succeed(EDITS).await;
    let mut forks = Vec::new();
    for fix in ["first", "second"] {
        let mut fork = sandbox.session.fork().await.unwrap();
        let code =
            format!("import os; open('a.txt', 'a').write('{fix}'); print(len(os.listdir('many')))");
        assert_prints(&fork.run(python(code)).await.unwrap(), "200\n");
        forks.push(fork);
    }
    assert!(forks[1].commit().await.unwrap().is_success());
    assert_eq!(sandbox.host_text("a.txt"), "one\ntwo\nthree\nsecond");
    assert!(!sandbox.on_host("old.txt").exists());
    assert_eq!(
        forks[0].commit().await.unwrap().status,
        CommitStatus::Conflict
    );
    assert_has(sandbox.python("open('large', 'a')").await.stderr, "OSError");
}

#[tokio::test]
async fn review_needs_a_directory_and_its_calls_need_review() {
    let rig = Rig::new();
    assert_has(refusal(&rig, review()), "needs a work directory");
    let mut session = rig.dispatcher().session();
    assert_has(session.changes().await.unwrap_err(), "not in review mode");
    assert_has(session.commit().await.unwrap_err(), "not in review mode");
    assert_has(session.discard().await.unwrap_err(), "not in review mode");
}

#[tokio::test]
async fn a_result_names_the_files_of_a_directory_that_was_moved_or_removed() {
    let mut sandbox = in_review(FILES);
    let outcome = sandbox.python("import os; os.rename('src', 'lib')").await;
    assert_eq!(
        [outcome.files, outcome.deleted],
        [["lib/b.py"], ["src/b.py"]]
    );
    let outcome = sandbox.python("import shutil; shutil.rmtree('lib')").await;
    assert_eq!(outcome.deleted, ["lib/b.py"]);
}
