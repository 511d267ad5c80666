use std::{fs, path::Path};

use fumehood::{ApproveAll, Error, SessionOptions};
use tempfile::TempDir;

use super::{refusal, sandbox};
use crate::{
    support::{Rig, assert_has},
    wasm::assert_prints,
};

const METADATA: &str = "Metadata-Version: 2.1\nName: Fine-Dice\nVersion: 1.4.2\n\
                        Requires-Dist: absent; extra == \"more\"\n";

fn installed() -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    let dice = "import random, time\nLOADED = time.time_ns()\nfair, loaded = random.Random(), random.Random(7)\n";
    for (name, text) in [
        ("dice/__init__.py", dice),
        ("dice/sides.txt", "6"),
        ("dice/python2.py", "print 'never compiles'"),
        ("fine_dice-1.4.2.dist-info/METADATA", METADATA),
        (
            "bin/roll",
            "#!/opt/elsewhere/python3.11\nimport dice\nprint('rolled')\n",
        ),
        ("more.pth", "nested\n"),
        ("nested/inner.py", "NAME = 'inner'"),
    ] {
        write(directory.path(), name, text);
    }
    directory
}

fn write(directory: &Path, name: &str, text: &str) {
    let path = directory.join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

#[tokio::test]
async fn packages_come_with_bytecode_data_metadata_and_commands() {
    let (directory, outside) = (installed(), tempfile::tempdir().unwrap());
    write(outside.path(), "secret", "the host's");
    std::os::unix::fs::symlink(outside.path().join("secret"), directory.path().join("link"))
        .unwrap();
    let mut sandbox = sandbox(|it| it.packages(directory.path()).helper("aid", "import dice"));
    let code = r#"
        import aid, dice, inner, os, subprocess
        from importlib import metadata, resources
        site = os.path.dirname(dice.__path__[0])
        print(os.path.exists(dice.__cached__), resources.read_text(dice, "sides.txt"), metadata.version("fine-dice"))
        print(os.path.exists(f"{site}/link"), len(os.listdir("/usr")) == len(set(os.listdir("/usr"))))
        print({"os.py", "site-packages"} <= set(os.listdir(os.path.dirname(site))))
        subprocess.run("roll")
        "#;
    assert_prints(
        &sandbox.python(code).await,
        "True 6 1.4.2\nFalse True\nTrue\nrolled\n",
    );
    assert_has(sandbox.session.describe().await.unwrap(), "fine_dice 1.4.2");
    assert_has(
        &sandbox.rig.recorded("intent", "runtime")[0],
        " packages:sha256:",
    );
}

#[tokio::test]
async fn a_preloaded_module_is_loaded_once_but_shares_no_state() {
    let directory = installed();
    let mut sandbox = sandbox(|it| it.packages(directory.path()).preload(["dice"]));
    let code = r#"
        import sys
        assert "dice" not in sys.modules
        import dice
        assert not hasattr(dice, "mark")
        dice.mark = 1
        print(dice.LOADED, dice.loaded.random(), dice.fair.random())
        "#;
    let (first, second) = (sandbox.python(code).await, sandbox.python(code).await);
    assert!(
        first.is_success() && second.is_success(),
        "{}",
        second.output
    );
    let [first, second] = [&first, &second].map(|it| it.stdout.rsplit_once(' ').unwrap());
    assert_eq!(first.0, second.0);
    assert_ne!(first.1, second.1);
}

#[tokio::test]
async fn the_next_dispatcher_sees_a_changed_directory() {
    let directory = installed();
    let mut runtimes = Vec::new();
    for value in ["1", "22"] {
        write(
            directory.path(),
            "dice/value.py",
            &format!("print({value})"),
        );
        let mut sandbox = sandbox(|it| it.packages(directory.path()));
        assert_prints(
            &sandbox.python("import dice.value").await,
            &format!("{value}\n"),
        );
        runtimes.extend(sandbox.rig.recorded("intent", "runtime"));
    }
    assert_ne!(runtimes[0], runtimes[1]);
}

#[cfg(feature = "shell")]
#[tokio::test]
async fn pip_install_succeeds_only_for_what_is_there() {
    let directory = installed();
    let mut sandbox = sandbox(|it| it.packages(directory.path()));
    let code = r#"
        echo 'fine_dice>=1.4  # a comment' > needs.txt
        python -m pip install -q --no-cache-dir -r needs.txt && pip3 freeze
        for wanted in Fine.Dice 'fine-dice~=1.3' 'fine-dice==1.4.*' 'fine-dice>=1.2,<1.10' \
            'fine-dice>1.4.2' 'fine-dice~=1.3.0' 'fine-dice[more]' ./fine-dice; do
            pip install "$wanted" &>/dev/null; echo -n $?
        done
        "#;
    assert_prints(&sandbox.bash(code).await, "Fine-Dice==1.4.2\n00001111");
    let outcome = crate::wasm::Sandbox::new().bash("pip install numpy").await;
    assert_eq!(outcome.exit_code, Some(1));
    assert_has(&outcome.output, "numpy is not installed");
    assert_has(&outcome.output, "Docker or Azure");
}

#[tokio::test]
async fn a_preload_that_fails_names_its_cause() {
    let mut sandbox = sandbox(|it| it.preload(["absent"]));
    let error = sandbox.session.start().await.unwrap_err();
    assert!(matches!(error, Error::Unavailable(_)), "{error:?}");
    assert_has(error, "No module named 'absent'");
}

#[test]
fn a_directory_that_is_missing_or_within_a_blocks_reach_is_refused() {
    let rig = Rig::new();
    assert_has(
        refusal(|it| it.packages(rig.path("none"))),
        "cannot read the packages directory",
    );
    assert_has(refusal(|it| it.preload(["a; b"])), "cannot name a module");
    fs::create_dir_all(rig.path("work/site")).unwrap();
    let builder = rig.real_builder(ApproveAll).packages(rig.path("work/site"));
    let dispatcher = builder.build().unwrap();
    for work in ["work", "work/site", "work/site/deeper"] {
        let refused = dispatcher.session_with(SessionOptions::new().work_dir(rig.path(work)));
        assert_has(refused.unwrap_err(), "packages directory");
    }
}
