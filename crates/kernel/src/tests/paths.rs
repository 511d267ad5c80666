//! Path resolution against a model that keeps each link as the guest wrote it.

use std::collections::BTreeMap;

use proptest::{collection::vec, prelude::*, sample::select};

use crate::backend::wasm::kernel::{
    Call, Reply,
    abi::{flag::*, mode, sys::*},
    fs::Intent,
    trial::Trial,
};

type Path = Vec<String>;

#[derive(Clone, Debug, PartialEq)]
enum Entry {
    Directory,
    File,
    Link(String),
}

#[derive(Clone, Debug)]
enum Step {
    Make(String, Entry),
    Rename(String, String),
    Unlink(String),
    Look(String),
}

struct Model(BTreeMap<Path, Entry>);

impl Model {
    /// The place that a path names, which need not exist if its directory does.
    fn resolve(&self, mut at: Path, path: &str, follow: bool, links: &mut u32) -> Option<Path> {
        if path.starts_with('/') {
            at.clear();
        }
        let mut names = path.split('/').filter(|name| !name.is_empty()).peekable();
        while let Some(name) = names.next() {
            (at.is_empty() || self.0.get(&at) == Some(&Entry::Directory)).then_some(())?;
            match name {
                "." => {}
                ".." => _ = at.pop(),
                _ => at.push(name.into()),
            }
            if let Some(Entry::Link(target)) = self.0.get(&at)
                && (follow || names.peek().is_some())
            {
                *links = links.checked_sub(1)?;
                at.pop();
                at = self.resolve(at, target, true, links)?;
            }
        }
        Some(at)
    }

    fn find(&self, path: &str, follow: bool) -> Option<Path> {
        self.resolve(vec!["workspace".into()], path, follow, &mut 40)
    }

    /// The same, for a name that the guest may add or remove.
    fn writable(&self, path: &str) -> Option<Path> {
        self.find(path, false).filter(|place| place.len() > 1)
    }

    fn make(&mut self, path: &str, entry: &Entry) -> Option<()> {
        let place = self.writable(path).filter(|it| !self.0.contains_key(it))?;
        self.0.insert(place, entry.clone());
        Some(())
    }

    fn unlink(&mut self, path: &str) -> Option<()> {
        let place = self.writable(path)?;
        (*self.0.get(&place)? != Entry::Directory).then(|| _ = self.0.remove(&place))
    }

    fn rename(&mut self, from: &str, to: &str) -> Option<()> {
        let (from, to) = (self.writable(from)?, self.writable(to)?);
        let is_directory = *self.0.get(&from)? == Entry::Directory;
        let fits = |old: &Entry| (*old == Entry::Directory) == is_directory;
        let is_empty = self.0.keys().filter(|it| it.starts_with(&to)).count() <= 1;
        if from != to && (to.starts_with(&from) || !is_empty || !self.0.get(&to).is_none_or(fits)) {
            return None;
        }
        let moved: Vec<_> = self
            .0
            .extract_if(.., |it, _| it.starts_with(&from))
            .collect();
        for (place, entry) in moved {
            self.0.insert([&to, &place[from.len()..]].concat(), entry);
        }
        Some(())
    }
}

fn path(ends: &'static [&'static str]) -> impl Strategy<Value = String> {
    let start = select(&["", "", "", "", "/workspace/", "/tmp/", "./././"][..]);
    let middle = vec(
        select(&["a/", "a/", "a/", "b/", "b/", "../", "./"][..]),
        0..3,
    );
    (start, middle, select(ends))
        .prop_map(|(start, middle, end)| [start, &middle.concat(), end].concat())
}

fn step() -> impl Strategy<Value = Step> {
    let name = || path(&["a", "b", "c"]);
    let target = || {
        path(&[
            "a",
            "b",
            "c",
            "..",
            "../..",
            "../canary",
            "%:",
            ".fumehood-link/a",
        ])
    };
    prop_oneof![
        3 => name().prop_map(|name| Step::Make(name, Entry::Directory)),
        1 => name().prop_map(|name| Step::Make(name, Entry::File)),
        3 => (name(), target()).prop_map(|(name, target)| Step::Make(name, Entry::Link(target))),
        4 => (name(), name()).prop_map(|(from, to)| Step::Rename(from, to)),
        2 => name().prop_map(Step::Unlink),
        4 => target().prop_map(Step::Look),
    ]
}

/// Where [`call`] puts its strings.
const FIRST: u32 = 256;
const SECOND: u32 = 512;

/// On success, what the call left in place of its second string.
fn call(trial: &mut Trial, number: u32, args: &[u32], strings: [&str; 2]) -> Option<String> {
    let mut memory = [0; 1024];
    for (at, string) in [FIRST, SECOND].into_iter().zip(strings) {
        memory[at as usize..][..string.len()].copy_from_slice(string.as_bytes());
    }
    let args = std::array::from_fn(|index| args.get(index).copied().unwrap_or(0));
    let Reply::Done(value) = trial
        .kernel
        .call(trial.first, &mut memory, Call { number, args })
    else {
        panic!("call {number} did not finish");
    };
    let length = usize::try_from(value as i32).ok()?;
    Some(String::from_utf8_lossy(&memory[SECOND as usize..][..length]).into())
}

fn take(step: &Step, trial: &mut Trial, model: &mut Model) {
    let mut call = |number, args: &[u32], strings| call(trial, number, args, strings).map(drop);
    let (real, expected) = match step {
        Step::Make(name, entry) => {
            let real = match entry {
                Entry::Directory => call(MKDIRAT, &[AT_FDCWD, FIRST, 0o755], [name, ""]),
                Entry::File => call(MKNODAT, &[AT_FDCWD, FIRST, mode::FILE | 0o644], [name, ""]),
                Entry::Link(target) => call(SYMLINKAT, &[SECOND, AT_FDCWD, FIRST], [name, target]),
            };
            (real, model.make(name, entry))
        }
        Step::Rename(from, to) => (
            call(RENAMEAT2, &[AT_FDCWD, FIRST, AT_FDCWD, SECOND], [from, to]),
            model.rename(from, to),
        ),
        Step::Unlink(name) => (
            call(UNLINKAT, &[AT_FDCWD, FIRST], [name, ""]),
            model.unlink(name),
        ),
        Step::Look(path) => {
            let node =
                trial
                    .kernel
                    .resolve(trial.first, AT_FDCWD, path.as_bytes(), true, Intent::Look);
            let expected = model
                .find(path, true)
                .map(|it| format!("/{}", it.join("/")));
            let real = node.ok().map(|node| String::from_utf8(node.path).unwrap());
            return assert_eq!(real, expected, "{step:?}");
        }
    };
    assert_eq!(real, expected, "{step:?}");
}

#[test]
fn g9_paths_resolve_as_in_a_model_and_no_link_comes_to_lead_out() {
    let result = super::seeded(400).run(&vec(step(), 0..80), |steps| {
        let tops = ["workspace", "tmp"].map(|name| (vec![name.to_owned()], Entry::Directory));
        let (mut trial, mut model) = (Trial::new(), Model(tops.into()));
        for step in &steps {
            take(step, &mut trial, &mut model);
        }
        for (place, entry) in &model.0 {
            let name = format!("/{}", place.join("/"));
            let read = call(
                &mut trial,
                READLINKAT,
                &[AT_FDCWD, FIRST, SECOND, 256],
                [&name, ""],
            );
            prop_assert_eq!(
                read.map(Entry::Link),
                Some(entry.clone()).filter(|it| matches!(it, Entry::Link(_)))
            );
        }
        trial.check();
        Ok(())
    });
    result.unwrap();
}
