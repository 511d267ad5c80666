//! Review mode, mounts and globs: what blocks can see and change of the host's files.

mod killed;
mod model;
mod mounts;
mod patterns;
mod review;

use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use fumehood::{ApproveAll, Approver, SessionOptions};

use crate::{support::Rig, wasm::Sandbox};

/// A rig whose directory `work` has these files.
fn rig_with(files: &[(&str, &str)]) -> Rig {
    let rig = Rig::new();
    fs::create_dir(rig.path("work")).unwrap();
    for (name, text) in files {
        write(&rig.path("work").join(name), text);
    }
    rig
}

fn write(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

fn open(rig: Rig, approver: impl Approver + 'static, options: SessionOptions) -> Sandbox {
    let dispatcher = rig.real_builder(approver).build().unwrap();
    let session = dispatcher
        .session_with(options.work_dir(rig.path("work")))
        .unwrap();
    Sandbox { rig, session }
}

fn in_review(files: &[(&str, &str)]) -> Sandbox {
    open(
        rig_with(files),
        ApproveAll,
        SessionOptions::new().review(true),
    )
}

/// Why a session cannot be opened so.
fn refusal(rig: &Rig, options: SessionOptions) -> String {
    let dispatcher = rig.real_builder(ApproveAll).build().unwrap();
    dispatcher.session_with(options).unwrap_err().to_string()
}

/// The mode and the content or target of all that is below a directory.
fn tree(top: &Path) -> BTreeMap<PathBuf, (u32, String)> {
    let (mut found, mut waiting) = (BTreeMap::new(), vec![top.to_owned()]);
    while let Some(directory) = waiting.pop() {
        for entry in fs::read_dir(directory).unwrap() {
            let path = entry.unwrap().path();
            let metadata = path.symlink_metadata().unwrap();
            let content = if metadata.is_dir() {
                waiting.push(path.clone());
                String::new()
            } else if metadata.is_symlink() {
                path.read_link().unwrap().display().to_string()
            } else {
                fs::read(&path).unwrap().escape_ascii().to_string()
            };
            let name = path.strip_prefix(top).unwrap().to_owned();
            found.insert(name, (metadata.permissions().mode(), content));
        }
    }
    found
}

impl Sandbox {
    fn on_host(&self, name: &str) -> PathBuf {
        self.rig.path("work").join(name)
    }

    fn host_text(&self, name: &str) -> String {
        fs::read_to_string(self.on_host(name)).unwrap()
    }

    fn host_tree(&self) -> BTreeMap<PathBuf, (u32, String)> {
        tree(&self.rig.path("work"))
    }

    /// Each change as its kind and its path.
    async fn changed(&mut self) -> Vec<String> {
        let changes = self.session.changes().await.unwrap();
        changes
            .iter()
            .map(|it| format!("{} {}", it.kind, it.path))
            .collect()
    }

    async fn succeed(&mut self, code: &str) {
        let outcome = self.python(code).await;
        assert!(outcome.is_success(), "{}", outcome.output);
    }
}
