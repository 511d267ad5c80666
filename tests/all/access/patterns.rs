//! `hide` and `read_only`, with and without review.

use std::os::unix::fs::symlink;

use fumehood::{ApproveAll, SessionOptions, Status};

use super::{open, refusal, rig_with};
use crate::{
    support::assert_has,
    wasm::{Sandbox, assert_prints},
};

const FILES: &[(&str, &str)] = &[
    (".env", "SECRET"),
    ("app/.env", "SECRET"),
    ("app/main.py", "main"),
    ("conf/keys/id", "SECRET"),
    ("conf/public", "public"),
    ("a.pem", "SECRET"),
    ("ok.pem", "public"),
    ("lock/deep/poetry.lock", "locked"),
    ("tests/test_a.py", "locked"),
];

/// Prints each line of `ATTEMPTS` that raises no error.
const TRY_EACH: &str = "
import mmap, os, shutil
for line in ATTEMPTS.strip().splitlines():
    try: exec(line.strip())
    except OSError: pass
    else: print(line.strip())
";

fn sandboxes() -> [Sandbox; 2] {
    [false, true].map(|review| {
        let rig = rig_with(FILES);
        symlink(".env", rig.path("work/to-env")).unwrap();
        symlink("tests", rig.path("work/to-tests")).unwrap();
        let options = [".env", "/conf/keys/", "*.pem", "!ok.pem"]
            .into_iter()
            .fold(SessionOptions::new(), SessionOptions::hide);
        open(
            rig,
            ApproveAll,
            options
                .read_only("tests/")
                .read_only("/lock/deep/*.lock")
                .read_only("/.github/workflows/")
                .review(review),
        )
    })
}

async fn assert_all_fail(sandbox: &mut Sandbox, attempts: &str) {
    let outcome = sandbox
        .python(&format!("ATTEMPTS = '''{attempts}'''{TRY_EACH}"))
        .await;
    assert_prints(&outcome, "");
}

#[tokio::test]
async fn g17_a_hidden_path_is_absent_and_no_rename_link_or_letter_case_reveals_it() {
    for mut sandbox in sandboxes() {
        let before = sandbox.host_tree();
        let outcome = sandbox.python("
            import os
            print(*sorted(os.path.join(top, name)[2:] for top, _, names in os.walk('.') for name in names))
            print(os.listdir('conf'), os.path.lexists('.env'))
            ").await;
        assert_prints(
            &outcome,
            "app/main.py conf/public lock/deep/poetry.lock ok.pem tests/test_a.py to-env\n['public'] False\n",
        );
        assert_all_fail(
            &mut sandbox,
            "
            open('.env')
            open('/mnt/data/app/../.env')
            open('/proc/self/cwd/.env')
            open('to-env')
            os.stat('conf/keys/id')
            os.open('.env', os.O_RDONLY, dir_fd=os.open('app', os.O_RDONLY))
            os.symlink('/workspace/a.pem', '/tmp/pem'); open('/tmp/pem')
            os.link('.env', 'copy')
            os.link('to-env', 'copy', follow_symlinks=True); open('copy')
            os.rename('.env', 'copy')
            os.rename('conf', 'moved')
            os.rename('ok.pem', '.env')
            os.remove('.env')
            os.chdir('conf/keys')
            open('.env', 'w')
            open('.ENV', 'w')
            open('to-env', 'a')
            os.mkdir('conf/Keys')
            open('conf/keys', 'w')
            ",
        )
        .await;
        let _ = sandbox.python("import os; os.remove('copy')").await;
        for name in [".env", "to-env", "conf/keys/id"] {
            assert!(sandbox.session.download(name).await.is_err(), "{name}");
            assert!(sandbox.session.upload(name, "x").await.is_err(), "{name}");
        }
        assert_eq!(sandbox.session.list_files().await.unwrap().len(), 5);
        assert_eq!(
            sandbox.python("# filename: a.pem\n").await.status,
            Status::Rejected
        );
        let mut fork = sandbox.session.fork().await.unwrap();
        let search = "import pathlib; print([it for it in pathlib.Path().rglob('*') if it.is_file() and 'SECRE' + 'T' in it.read_text()])";
        assert_prints(
            &fork.run(crate::support::python(search)).await.unwrap(),
            "[]\n",
        );
        assert!(!sandbox.session.describe().await.unwrap().contains(".env"));
        assert_eq!(sandbox.host_tree(), before);
    }
}

#[tokio::test]
async fn g17_a_read_only_path_is_read_and_nothing_changes_it() {
    for mut sandbox in sandboxes() {
        let before = sandbox.host_tree();
        assert_prints(
            &sandbox
                .python("print(open('to-tests/test_a.py').read())")
                .await,
            "locked\n",
        );
        assert_all_fail(
            &mut sandbox,
            "
            open('tests/test_a.py', 'a')
            open('to-tests/test_a.py', 'r+')
            open('tests/new.py', 'w')
            os.mkdir('Tests')
            open('lock/deep/POETRY.LOCK', 'w')
            os.open('tests/test_a.py', os.O_RDONLY | os.O_TRUNC)
            os.truncate('tests/test_a.py', 0)
            os.chmod('tests/test_a.py', 0o777)
            os.fchmod(os.open('tests/test_a.py', os.O_RDONLY), 0o777)
            os.utime(os.open('tests/test_a.py', os.O_RDONLY))
            open(f'/proc/self/fd/{os.open(\"tests/test_a.py\", os.O_RDONLY)}', 'w')
            mmap.mmap(os.open('tests/test_a.py', os.O_RDONLY), 0)
            os.link('tests/test_a.py', 'alias')
            os.link('ok.pem', 'tests/alias')
            os.symlink('x', 'tests/link')
            os.symlink('app', '.GitHub')
            os.rename('to-env', '.github')
            os.remove('tests/test_a.py')
            os.rename('tests', 'moved')
            os.rename('lock', 'moved')
            os.rename('ok.pem', 'tests/test_a.py')
            shutil.rmtree('tests')
            ",
        )
        .await;
        assert!(
            sandbox
                .session
                .upload("to-tests/test_a.py", "x")
                .await
                .is_err()
        );
        assert_eq!(
            sandbox.python("# filename: tests/test_a.py\n").await.status,
            Status::Rejected
        );
        assert_eq!(sandbox.host_tree(), before);
        if sandbox.session.is_in_review() {
            assert_eq!(sandbox.changed().await, [""; 0]);
        }
        sandbox
            .succeed("open('lock/deep/notes', 'w'); open('app/main.py', 'a').write('!')")
            .await;
    }
}

#[test]
fn a_glob_that_would_protect_nothing_is_refused() {
    let rig = rig_with(&[("real/key", "")]);
    symlink("real", rig.path("work/conf")).unwrap();
    let options = SessionOptions::new()
        .work_dir(rig.path("work"))
        .hide("/conf/key");
    assert_has(refusal(&rig, options), "through the link `conf`");
    for (glob, why) in [
        ("", "not empty"),
        ("./.env", "start with /"),
        ("#a", "comment"),
        ("[a", "unclosed"),
    ] {
        assert_has(refusal(&rig, SessionOptions::new().hide(glob)), why);
    }
}
