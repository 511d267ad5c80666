//! The crates depend on each other in one direction, their tests' dependencies included.

use std::collections::BTreeSet;

use serde::Deserialize;

/// Each may use only those after it.
const LAYERS: [&str; 10] = [
    "fumehood-fuzz",
    "fumehood-python",
    "fumehood",
    "fumehood-engine",
    "fumehood-meter",
    "fumehood-kernel",
    "fumehood-network",
    "fumehood-audit",
    "fumehood-workspace",
    "fumehood-types",
];

#[derive(Deserialize)]
struct Lock {
    package: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    /// Our own crates have none.
    source: Option<String>,
    /// Each is a name, which a version may follow.
    #[serde(default)]
    dependencies: Vec<String>,
}

impl Lock {
    fn load() -> Self {
        toml::from_str(include_str!("../../Cargo.lock")).unwrap()
    }

    /// All that building or testing a crate can compile.
    fn used_by<'a>(&'a self, name: &'a str) -> BTreeSet<&'a str> {
        let (mut found, mut unread) = (BTreeSet::new(), vec![name]);
        while let Some(name) = unread.pop() {
            let versions = self.package.iter().filter(|it| it.name == name);
            let entries = versions.flat_map(|it| &it.dependencies);
            let names = entries.filter_map(|it| it.split(' ').next());
            unread.extend(names.filter(|name| found.insert(*name)));
        }
        found
    }
}

#[test]
fn no_crate_uses_one_above_it() {
    let lock = Lock::load();
    for Package { name, .. } in lock.package.iter().filter(|it| it.source.is_none()) {
        let place = LAYERS.iter().position(|layer| layer == name);
        let place = place.unwrap_or_else(|| panic!("give `{name}` a place in LAYERS"));
        let used = lock.used_by(name);
        for above in &LAYERS[..=place] {
            assert!(!used.contains(above), "{name} uses {above}");
        }
    }
}

#[test]
fn the_kernel_builds_and_tests_without_wasmtime_or_the_audit_log() {
    let lock = Lock::load();
    let (kernel, whole) = (lock.used_by("fumehood-kernel"), lock.used_by("fumehood"));
    assert!(kernel.contains("cap-primitives"));
    for other in ["wasmtime", "cranelift-codegen", "fumehood-audit"] {
        assert!(whole.contains(other) && !kernel.contains(other), "{other}");
    }
}
