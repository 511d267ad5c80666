//! The overlay against a plain directory: the same calls must have the same results, and leave the same files.

use std::{collections::BTreeSet, os::unix::fs::symlink, path::PathBuf};

use fumehood::{ApproveAll, SessionOptions};
use proptest::{collection::vec, prelude::*, sample::select};

use super::{open, rig_with};
use crate::{support::seeded, wasm::Sandbox};

const FILES: &[(&str, &str)] = &[
    ("a/a/a", "1\n"),
    ("a/b", "2\n"),
    ("b", "3\n"),
    ("d/a", "4\n"),
];

/// `attempt` prints what came of a call, and `show` all that there is.
const PRELUDE: &str = "
import os, shutil
def attempt(call):
    try: print(call())
    except OSError as error: print(error.errno)
def put(path, mode, text):
    with open(path, mode) as file: file.write(text)
def show(top='.'):
    for entry in sorted(os.scandir(top), key=lambda it: it.name):
        is_dir, status = entry.is_dir(follow_symlinks=False), os.lstat(entry)
        content = '' if is_dir else os.readlink(entry) if entry.is_symlink() else open(entry).read()
        print(entry.path, oct(status.st_mode), repr(content))
        if is_dir: show(entry.path)
";

/// `P` and `Q` stand for paths.
const CALLS: &[&str] = &[
    "put(P, 'w', Q)",
    "put(P, 'a', Q)",
    "put(P, 'x', Q)",
    "put(P, 'r+', Q)",
    "open(P).read()",
    "os.truncate(P, 1)",
    "os.remove(P)",
    "os.mkdir(P)",
    "os.mkdir(P)",
    "os.rmdir(P)",
    "shutil.rmtree(P)",
    "os.rename(P, Q)",
    "os.rename(P, Q)",
    "os.rename(P, Q)",
    "os.symlink(Q, P)",
    "os.chmod(P, 0o750)",
    "sorted(os.listdir(P))",
    "os.path.getsize(P) if os.path.isfile(P) else os.path.lexists(P)",
];

fn path() -> impl Strategy<Value = String> {
    let depth = select(&[1, 1, 1, 2, 2, 3][..]);
    depth
        .prop_flat_map(|depth| vec(select(&["a", "a", "b", "c", "d"][..]), depth))
        .prop_map(|names| format!("'{}'", names.join("/")))
}

fn block() -> impl Strategy<Value = String> {
    let call = (select(CALLS), path(), path()).prop_map(|(call, p, q)| {
        format!(
            "attempt(lambda: {})\n",
            call.replace('P', &p).replace('Q', &q)
        )
    });
    vec(call, 1..20).prop_map(|calls| calls.concat() + "show()")
}

fn sandbox(review: bool) -> Sandbox {
    let rig = rig_with(FILES);
    symlink("../d", rig.path("work/a/d")).unwrap();
    open(rig, ApproveAll, SessionOptions::new().review(review))
}

/// Each block comes with whether a commit follows it.
async fn compare(blocks: Vec<(String, bool)>) {
    let (mut plain, mut overlaid) = (sandbox(false), sandbox(true));
    let (mut committed, last) = (overlaid.host_tree(), blocks.len() - 1);
    for (index, (calls, commits)) in blocks.into_iter().enumerate() {
        let code = format!("{PRELUDE}{calls}");
        let (expected, got) = (plain.python(&code).await, overlaid.python(&code).await);
        assert!(expected.is_success(), "{}", expected.output);
        assert_eq!(got.output, expected.output);
        assert_eq!((got.files, got.deleted), (expected.files, expected.deleted));
        assert_eq!(overlaid.host_tree(), committed);
        if commits || index == last {
            let (commit, now) = (overlaid.session.commit().await.unwrap(), plain.host_tree());
            assert!(commit.is_success(), "{commit:?}");
            assert_eq!(overlaid.host_tree(), now);
            let named: BTreeSet<_> = commit
                .changes
                .iter()
                .map(|it| PathBuf::from(&it.path))
                .collect();
            let differs = |path: &PathBuf| now.get(path) != committed.get(path);
            assert!(named.iter().all(differs), "{named:?}");
            // A directory goes without saying if a change below it is named.
            for path in now.keys().chain(committed.keys()).filter(|it| differs(it)) {
                assert!(
                    named.iter().any(|it| it.starts_with(path)),
                    "{path:?} is not in {named:?}"
                );
            }
            committed = now;
        }
    }
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn g17_an_overlay_behaves_as_a_plain_directory_and_commits_to_the_same(blocks in vec((block(), any::<bool>()), 1..4)) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(compare(blocks));
    }
}
