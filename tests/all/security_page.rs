//! The security page and the list of components say only what is so.

use std::{fs, path::Path, process::Command};

use fumehood::backend::wasm::Wasm;
use serde_json::Value;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn all_text_in(directory: &Path) -> String {
    let paths = fs::read_dir(directory)
        .unwrap()
        .map(|it| it.unwrap().path());
    let text = |path: &Path| match path.is_dir() {
        true => all_text_in(path),
        false => fs::read_to_string(path).unwrap_or_default(),
    };
    paths.map(|path| text(&path)).collect()
}

#[test]
fn every_guarantee_names_tests_that_exist() {
    let root = Path::new(ROOT);
    let page = fs::read_to_string(root.join("docs/security.md")).unwrap();
    let code = ["tests/all", "src", "crates"]
        .map(|it| all_text_in(&root.join(it)))
        .concat();
    for number in 1..=18 {
        let row = page
            .lines()
            .find(|it| it.starts_with(&format!("| G{number} |")))
            .unwrap();
        let tests: Vec<_> = row
            .rsplit(" | ")
            .next()
            .unwrap()
            .split('`')
            .skip(1)
            .step_by(2)
            .collect();
        assert!(!tests.is_empty(), "G{number} has no test");
        for name in tests {
            assert!(
                code.contains(&format!("fn {name}(")),
                "there is no test {name}"
            );
        }
    }
}

#[test]
fn g14_every_guest_component_is_pinned_and_listed_with_its_licence() {
    let output = Command::new(Path::new(ROOT).join("scripts/sbom"))
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    let sbom: Value = serde_json::from_slice(&output.stdout).unwrap();
    let listed = |name: &str, version: Option<&str>| {
        let mut all = sbom["components"].as_array().unwrap().iter();
        all.rfind(|it| {
            it["name"] == name
                && it["scope"] == "required"
                && version.is_none_or(|version| it["version"] == version)
        })
        .expect(name)
    };
    assert_eq!(
        listed("wasmtime", None)["hashes"][0]["content"]
            .as_str()
            .unwrap()
            .len(),
        64
    );
    let embedded = Wasm::components().unwrap();
    assert!(embedded.iter().any(|it| it.name == "cpython"));
    for component in embedded {
        let entry = listed(&component.name, Some(&component.version));
        assert_eq!(entry["licenses"][0]["expression"], component.license);
        assert_eq!(entry["hashes"][0]["content"], component.sha256[0]);
    }
}
