//! Path resolution against a model that keeps each link as the guest wrote it.

use std::collections::BTreeMap;

use proptest::{collection::vec, prelude::*, sample::select};

use super::guest::{CWD, Guest};
use crate::{
    abi::{file::AT_FDCWD, mode},
    calls::table::number::MKNODAT,
    fuzzing::Rig,
    tree::Intent,
};

type Path = Vec<String>;

/// The directories of the image that the steps can reach.
const TOPS: [&str; 2] = ["workspace", "tmp"];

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
        let is_fixed = |place: &Path| TOPS.iter().any(|top| place == &[*top]) || place.is_empty();
        self.find(path, false).filter(|place| !is_fixed(place))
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
    let start = select(&["", "", "", "", "/workspace/", "/tmp/", "/", "./././"][..]);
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

fn take(step: &Step, guest: &mut Guest, model: &mut Model) {
    let (real, expected) = match step {
        Step::Make(name, entry) => {
            let real = match entry {
                Entry::Directory => guest.make_directory(name),
                Entry::Link(target) => guest.make_link(name, target),
                Entry::File => {
                    let args = [CWD, guest.put(name.as_str()), (mode::FILE | 0o644).into()];
                    guest.call(MKNODAT, &args).map(drop)
                }
            };
            (real, model.make(name, entry))
        }
        Step::Rename(from, to) => (guest.rename(from, to), model.rename(from, to)),
        Step::Unlink(name) => (guest.unlink(name), model.unlink(name)),
        Step::Look(path) => {
            let caller = guest.rig.kernel.caller(guest.tid, guest.tid, &mut []);
            let node = (caller.tree).resolve(
                &caller.view(),
                AT_FDCWD,
                path.as_bytes(),
                true,
                Intent::Look,
            );
            let real = node.ok().map(|node| String::from_utf8(node.path).unwrap());
            let expected = model.find(path, true);
            return assert_eq!(
                real,
                expected.map(|it| format!("/{}", it.join("/"))),
                "{step:?}"
            );
        }
    };
    assert_eq!(real.ok(), expected, "{step:?}");
}

#[test]
fn g9_paths_resolve_as_in_a_model_and_no_link_comes_to_lead_out() {
    let result = super::seeded(400).run(&vec(step(), 0..80), |steps| {
        let tops = TOPS.map(|name| (vec![name.to_owned()], Entry::Directory));
        let (mut guest, mut model) = (Guest::new(Rig::new()), Model(tops.into()));
        for step in &steps {
            take(step, &mut guest, &mut model);
        }
        for (place, entry) in &model.0 {
            let read = guest.read_link(&format!("/{}", place.join("/")));
            prop_assert_eq!(
                read.ok().map(Entry::Link),
                Some(entry.clone()).filter(|it| matches!(it, Entry::Link(_)))
            );
        }
        guest.rig.check();
        Ok(())
    });
    result.unwrap();
}
