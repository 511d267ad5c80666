//! How packs are found, refused and recorded.

use std::{fs, path::Path};

use fumehood::{ApproveAll, Error, Limits, SessionOptions, backend::Backend, backend::wasm::Wasm};

use super::{data_pack, sandbox};
use crate::support::{Rig, assert_has, python};

async fn refusal(directory: &Path) -> String {
    let mut sandbox = sandbox(directory.into(), SessionOptions::new());
    let error = sandbox.session.run(python("print(1)")).await.unwrap_err();
    assert!(matches!(error, Error::Unavailable(_)), "{error:?}");
    error.to_string()
}

#[tokio::test]
async fn a_missing_library_is_named_with_the_command_that_brings_it() {
    let mut sandbox = sandbox("/nonexistent".into(), SessionOptions::new());
    for (module, command) in [
        ("pandas", "`scripts/packs data`"),
        ("sklearn.svm", "`pip install 'fumehood[science]'`"),
        ("flask", "`fumehood packages add`"),
    ] {
        let outcome = sandbox.python(&format!("import {module}")).await;
        assert_has(&outcome.output, "This sandbox has no `");
        assert_has(&outcome.output, command);
    }
}

#[tokio::test]
async fn a_pack_that_is_damaged_or_for_another_build_is_refused() {
    let rig = Rig::new();
    fs::write(rig.path("data.pack"), "not an archive").unwrap();
    assert_has(refusal(rig.dir.path()).await, "cannot be read as a pack");

    let Some(packs) = data_pack() else { return };
    let good = fs::read(packs.join("data.pack")).unwrap();
    let with_other = |field: &[u8]| {
        let mut pack = good.clone();
        let place = pack.windows(field.len()).position(|it| it == field);
        pack[place.unwrap() + field.len()] = b'x';
        fs::write(rig.path("data.pack"), pack).unwrap();
    };
    with_other(br#""sha256": ""#);
    assert_has(refusal(rig.dir.path()).await, "the pack is damaged");
    with_other(br#""over": ""#);
    assert_has(refusal(rig.dir.path()).await, "run `scripts/packs data`");

    let beside_a_good_one = Wasm::new().pack_dirs([rig.dir.path(), &packs]);
    let found = beside_a_good_one.packs().await.unwrap();
    assert_eq!(found[0].path, packs.join("data.pack"));
}

#[tokio::test]
async fn g14_a_pack_is_described_and_its_hash_recorded() {
    let Some(packs) = data_pack() else { return };
    let wasm = Wasm::new().pack_dirs([&packs]);
    let mut sandbox = sandbox(packs, SessionOptions::new());
    let code = "import numpy; print('numpy', numpy.__version__, end=',')";
    let version = sandbox.python(code).await.stdout;
    assert_has(wasm.describe(&Limits::default()).await.unwrap(), &version);
    let hash = format!(" data:sha256:{}", wasm.packs().await.unwrap()[0].sha256);
    assert_has(&sandbox.rig.recorded("intent", "runtime")[0], &hash);
}

#[test]
fn no_work_directory_may_hold_the_packs() {
    let rig = Rig::new();
    fs::create_dir_all(rig.path("work/packs")).unwrap();
    let wasm = Wasm::new().pack_dirs([rig.path("work/packs")]);
    let dispatcher = rig.real_builder(ApproveAll).backend(wasm).build().unwrap();
    let refused = dispatcher.session_with(SessionOptions::new().work_dir(rig.path("work")));
    assert_has(refused.unwrap_err(), "the backend's own directory");
}
