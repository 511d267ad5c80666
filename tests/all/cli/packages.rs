//! `fumehood packages add` with the machine's pip, on an index that the test makes.

use std::{fs, process::Command};

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::{BINARY, Ran, User};
use crate::{packs::data_pack, support::assert_has};

fn user() -> User {
    let user = User::new(&[]);
    let mut make = user.program("python3");
    let made = make.args(["-c", include_str!("make_wheels.py")]).status();
    assert!(made.unwrap().success());
    user
}

fn adding(user: &User, name: &str) -> Command {
    let mut command = user.program(BINARY);
    command.args(["packages", "add", "--to", "site", "--", name]);
    command
        .env("PIP_NO_INDEX", "1")
        .env("PIP_FIND_LINKS", user.path("index"));
    command
}

fn add(user: &User, name: &str) -> Ran {
    adding(user, name).output().unwrap().into()
}

fn record(user: &User) -> Value {
    serde_json::from_slice(&fs::read(user.path("site/fumehood-packages.json")).unwrap()).unwrap()
}

#[test]
fn added_packages_are_recorded_kept_and_usable() {
    let user = user();
    for name in ["base==1.0", "top"] {
        let added = add(&user, name);
        assert_eq!(added.code, 0, "{added:?}");
    }
    let wheel = user.path("index/base-1.0-py3-none-any.whl");
    let digest = Sha256::digest(fs::read(&wheel).unwrap());
    let digest: String = digest.iter().map(|byte| format!("{byte:02x}")).collect();
    assert_eq!(record(&user)["packages"][0]["sha256"], digest);

    user.write("aid.py", "import base, top");
    let code = "import aid, subprocess\naid.base.main()\nsubprocess.run('top')";
    let flags = [
        "--packages",
        "site",
        "--preload",
        "base",
        "--helper",
        "aid.py",
    ];
    let ran = user.run(&[&["--yes", "-c", code][..], &flags].concat());
    ran.assert(0, "base 1.0\ntop 1.0\n");

    let original = fs::read(&wheel).unwrap();
    fs::write(&wheel, [b"other", &original[..]].concat()).unwrap();
    assert_has(add(&user, "top").stderr, "now has the SHA-256");
    assert_eq!(add(&user, "base>1").code, 0);
    assert!(!user.path("site/base-1.0.dist-info").exists());
    assert_eq!(record(&user)["packages"][0]["version"], "2.0");
    assert!(!user.path("ran").exists());
}

#[test]
fn what_is_not_a_pure_wheel_is_refused_unrun_and_changes_nothing() {
    let user = user();
    assert_eq!(add(&user, "base").code, 0);
    user.write("site/top.py", "the operator's own");
    let before = record(&user);
    for (name, cause) in [
        ("native", "--backend docker"),
        ("source", "no pure-Python wheel of `source`"),
        ("indirect", "nothing may be built"),
        ("index/source-1.0.zip", "is not a package's name"),
        ("source-1.0.zip", "is not a package's name"),
        ("--no-binary=:all:", "is not a package's name"),
        ("top", "is in the way"),
    ] {
        let refused = add(&user, name);
        assert_eq!(refused.code, 2, "{refused:?}");
        assert_has(refused.stderr, cause);
    }
    assert!(!user.path("ran").exists());
    assert_eq!(record(&user), before);
    assert_eq!(
        fs::read(user.path("site/top.py")).unwrap(),
        b"the operator's own"
    );
}

#[test]
fn a_wheel_whose_native_part_is_optional_is_taken() {
    let user = user();
    for name in ["framework", "base"] {
        let added = add(&user, name);
        assert_eq!(added.code, 0, "{added:?}");
    }
    let wheel = "markupsafe-2.0-cp313-cp313-manylinux2014_x86_64.whl";
    assert_eq!(record(&user)["packages"][2]["wheel"], wheel);
    let code = "import markupsafe; markupsafe.main()";
    let ran = user.run(&["--yes", "--packages", "site", "-c", code]);
    ran.assert(0, "markupsafe 2.0\n");
}

#[test]
fn what_a_pack_supplies_counts_as_met() {
    let user = user();
    assert_has(add(&user, "plotter").stderr, "`scripts/packs data`");
    let Some(packs) = data_pack() else { return };
    let added = adding(&user, "plotter")
        .env("FUMEHOOD_PACKS", &packs)
        .output();
    let stdout = Ran::from(added.unwrap()).stdout;
    let names: Vec<_> = stdout
        .lines()
        .filter_map(|it| it.split(' ').next())
        .collect();
    assert_eq!(names, ["base", "plotter"]);
    let code = "import numpy, plotter; plotter.main()";
    let mut run = user.run_command(&["--yes", "--packages", "site", "-c", code]);
    Ran::from(run.env("FUMEHOOD_PACKS", packs).output().unwrap()).assert(0, "plotter 1.0\n");
}
