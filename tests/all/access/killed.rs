//! A host that is killed in the middle of a commit.

use std::fs;

use fumehood::{ApproveAll, Dispatcher, SessionOptions};

use super::{rig_with, tree, write};
use crate::support::{child, child_dir, python};

const FILES: usize = 300;
const EDITS: &str = "
import os, shutil
for name in os.listdir('kept'): open(f'kept/{name}', 'w').write('new' * 1000)
shutil.move('gone', 'added')
";

#[tokio::test]
async fn g17_a_killed_commit_leaves_whole_files_and_the_next_session_undoes_it() {
    if let Some(dir) = child_dir() {
        let dispatcher = Dispatcher::builder(ApproveAll)
            .audit_log(dir.join("audit.jsonl"))
            .build()
            .unwrap();
        let options = SessionOptions::new()
            .work_dir(dir.join("work"))
            .review(true);
        let mut session = dispatcher.session_with(options).unwrap();
        assert!(session.run(python(EDITS)).await.unwrap().is_success());
        assert!(session.commit().await.unwrap().is_success());
        return;
    }
    let (old, new) = ("old".repeat(1000), "new".repeat(1000));
    // A kill may come too late, so each sign of progress is tried until one is in time.
    let signs: [fn(&std::path::Path) -> bool; 3] = [
        |work| !work.join("gone/99").exists(),
        |work| work.join("added").exists(),
        |work| fs::read(work.join("kept/0")).unwrap().starts_with(b"new"),
    ];
    for has_begun in signs {
        let was_undone = (0..50).any(|_| {
            let rig = rig_with(&[]);
            let work = rig.path("work");
            for number in 0..FILES {
                write(&work.join(format!("kept/{number}")), &old);
                write(&work.join(format!("gone/{number}")), &old);
            }
            let before = tree(&work);
            let mut host = child(rig.dir.path()).spawn().unwrap();
            while !has_begun(&work) {
                assert!(
                    host.try_wait().unwrap().is_none() || has_begun(&work),
                    "no commit began"
                );
                std::thread::sleep(std::time::Duration::from_micros(200));
            }
            host.kill().unwrap();
            host.wait().unwrap();
            let kept = tree(&work.join("kept"));
            assert_eq!(kept.len(), FILES);
            assert!(kept.values().all(|(_, text)| *text == old || *text == new));

            let dispatcher = rig.real_builder(ApproveAll).build().unwrap();
            dispatcher
                .session_with(SessionOptions::new().work_dir(&work))
                .unwrap();
            let was_undone = !rig.records("commit_undone").is_empty();
            if was_undone {
                assert!(tree(&work) == before);
            } else {
                assert!(
                    tree(&work.join("kept"))
                        .values()
                        .all(|(_, text)| *text == new)
                );
                assert_eq!(tree(&work).len(), before.len());
                assert_eq!(tree(&work.join("added")).len(), FILES);
            }
            was_undone
        });
        assert!(was_undone, "no kill came in the middle of the commit");
    }
}
