//! The directory of compiled code, when something is wrong with it.

use std::{
    fs::{self, File, Permissions},
    os::unix::fs::{FileExt, PermissionsExt},
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::SystemTime,
};

use fumehood::{AlertKind, ApproveAll, backend::wasm::Wasm};
use serde_json::Value;

use super::assert_prints;
use crate::support::{Rig, assert_has, assert_passed, child, child_dir, python};

fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

/// A copy of the tests' own cache, which spares each test the compilation.
async fn copy_of_cache(to: &Path) {
    fs::create_dir(to).unwrap();
    for entry in fs::read_dir(Wasm::new().prepare().await.unwrap()).unwrap() {
        let entry = entry.unwrap();
        // Another process may be writing, and then removing, a partial file.
        let _ = fs::copy(entry.path(), to.join(entry.file_name()));
    }
}

fn manifests(cache: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(cache).unwrap().map(|it| it.unwrap().path());
    paths
        .filter(|it| it.extension().is_some_and(|it| it == "json"))
        .collect()
}

/// The files that manifests name at a JSON pointer.
fn files_at(cache: &Path, pointer: &str) -> Vec<PathBuf> {
    let named = |manifest| {
        let text = fs::read_to_string(manifest).unwrap();
        let json: Value = serde_json::from_str(text.split_once('\n')?.1).ok()?;
        Some(cache.join(json.pointer(pointer)?.as_str()?))
    };
    let files: Vec<_> = manifests(cache).into_iter().filter_map(named).collect();
    assert!(!files.is_empty());
    files
}

/// Runs a block from this cache, and returns whether anything had to be compiled.
async fn runs_after_compiling(rig: &Rig, cache: &Path) -> bool {
    let compiled = Arc::new(AtomicBool::new(false));
    let flag = compiled.clone();
    let wasm = Wasm::new()
        .cache_dir(cache)
        .on_progress(move |_| flag.store(true, Relaxed));
    let dispatcher = rig.real_builder(ApproveAll).backend(wasm).build().unwrap();
    let outcome = dispatcher
        .session()
        .run(python("import csv; print(1)"))
        .await;
    assert_prints(&outcome.unwrap(), "1\n");
    compiled.load(Relaxed)
}

/// A process loads a directory once, so each start needs the cache under a new name.
fn renamed(cache: PathBuf) -> PathBuf {
    let new = cache.with_added_extension("next");
    fs::rename(cache, &new).unwrap();
    new
}

#[tokio::test]
async fn g14_damaged_or_loosely_kept_code_is_never_run_and_is_made_again() {
    let rig = Rig::new();
    let mut cache = rig.path("cache");
    copy_of_cache(&cache).await;
    assert!(!runs_after_compiling(&rig, &cache).await);

    type Damage = fn(&Path);
    let cases: [(&str, Damage); 3] = [
        ("/manifest/code/python", |path| {
            let file = File::options().write(true).open(path).unwrap();
            file.write_all_at(b"damage", 1 << 20).unwrap();
        }),
        ("/manifest/image", |path| fs::write(path, "").unwrap()),
        ("/manifest/code/python", |path| set_mode(path, 0o666)),
    ];
    for (pointer, damage) in cases {
        cache = renamed(cache);
        files_at(&cache, pointer)
            .iter()
            .for_each(|path| damage(path));
        assert!(runs_after_compiling(&rig, &cache).await, "{pointer}");
    }
    assert!(!runs_after_compiling(&rig, &renamed(cache)).await);
}

#[tokio::test]
async fn g16_old_versions_and_partial_files_are_removed_and_nothing_else() {
    let rig = Rig::new();
    let cache = rig.path("cache");
    copy_of_cache(&cache).await;
    for manifest in manifests(&cache) {
        fs::remove_file(manifest).unwrap();
    }
    let write_old = |name: &str, text: &str, second| {
        fs::write(cache.join(name), text).unwrap();
        let time = SystemTime::UNIX_EPOCH + std::time::Duration::from_secs(second);
        File::open(cache.join(name))
            .unwrap()
            .set_modified(time)
            .unwrap();
    };
    let version = |n: u64| [format!("{n:016}-{n:016}.json"), format!("{n:032}-{n:08}")];
    for n in 1..=3 {
        let [manifest, code] = version(n);
        write_old(&manifest, &code, n);
        write_old(&code, "", n);
    }
    write_old(".partial123", "", 0);
    write_old("notes.json", "", 0);

    assert!(runs_after_compiling(&rig, &cache).await);
    let exists = |name: &str| cache.join(name).exists();
    let kept = [1, 2, 3].map(|n| version(n).map(|name| exists(&name)));
    assert_eq!(kept, [[false; 2], [true; 2], [true; 2]]);
    assert!(!exists(".partial123") && exists("notes.json"));
}

#[tokio::test]
async fn g4_a_cache_that_others_could_write_is_refused() {
    let rig = Rig::new();
    fs::create_dir(rig.path("cache")).unwrap();
    set_mode(&rig.path("cache"), 0o777);
    let wasm = Wasm::new().cache_dir(rig.path("cache"));
    let dispatcher = rig.real_builder(ApproveAll).backend(wasm).build().unwrap();
    let error = dispatcher
        .session()
        .run(python("print(1)"))
        .await
        .unwrap_err();
    assert_has(error, "another user could write the directory");
    assert_eq!(rig.alerts(), [AlertKind::BackendUnavailable]);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_read_only_cache_is_used_if_it_is_whole_and_otherwise_says_what_to_do() {
    let Some(dir) = child_dir() else {
        let dir = tempfile::tempdir().unwrap();
        let caches = ["whole", "empty"].map(|name| dir.path().join(name));
        copy_of_cache(&caches[0]).await;
        fs::create_dir(&caches[1]).unwrap();
        caches.iter().for_each(|cache| set_mode(cache, 0o555));
        set_mode(dir.path(), 0o777);
        assert_passed(child(dir.path()).spawn().unwrap());
        return set_mode(&caches[0], 0o755);
    };
    if rustix::process::geteuid().is_root() {
        rustix::thread::set_thread_uid(rustix::process::Uid::from_raw(65534)).unwrap();
    }
    assert!(!runs_after_compiling(&Rig::new(), &dir.join("whole")).await);
    let error = Wasm::new().cache_dir(dir.join("empty")).prepare().await;
    assert_has(error.unwrap_err(), "fumehood prepare --dir");
}
