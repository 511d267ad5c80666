//! Has the machine's pip, with its own configuration, unpack pure-Python wheels into a directory.

use std::{collections::BTreeMap, fs, path::Path, process::Command};

use serde_json::Value;

use super::{AddError, names_in, record::Package};
use crate::{
    backend::wasm::{Component, Wasm},
    text::shorten,
};

const OPTIONS: &str = "--quiet --no-input --disable-pip-version-check --only-binary :all:";
const PURE: &str = "--no-compile --no-user --platform any --implementation py --abi none";
const PURE_TAGS: &str = "py3-none-any.whl";
const NATIVE: &str = "--no-deps --implementation cp --platform manylinux2014_x86_64 --platform manylinux_2_28_x86_64";

/// These may have no pure wheel, but do the same work in Python when their native part cannot be loaded.
const OPTIONALLY_NATIVE: [&str; 9] = [
    "charset-normalizer",
    "coverage",
    "markupsafe",
    "msgpack",
    "pyyaml",
    "simplejson",
    "sqlalchemy",
    "tornado",
    "wrapt",
];

/// The name at the start of a requirement, as package indexes compare them. Anything that pip could take
/// for a file, a URL or an option is refused, since pip would build what it finds there.
pub(super) fn name_in(requirement: &str) -> Result<String, AddError> {
    let in_name = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    let name = requirement
        .split(|c| !in_name(c))
        .next()
        .unwrap_or_default();
    let is_plain = name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && (requirement.chars()).all(|c| in_name(c) || "[],<>=!~*+ ".contains(c));
    let archives = "whl zip tar gz tgz bz2 tbz xz txz lz tlz lzma";
    let extension = name.rsplit_once('.').unwrap_or_default().1.to_lowercase();
    if !is_plain || archives.split(' ').any(|it| it == extension) {
        return Err(AddError::NotAName(requirement.to_owned()));
    }
    Ok(name.to_lowercase().replace(['_', '.'], "-"))
}

/// The machine's pip, choosing for the sandbox.
pub(super) struct Pip<'a> {
    python: String,
    /// For pip's other files.
    scratch: &'a Path,
    /// The native wheels that pip is offered as pure ones: the name that it sees, and the real one.
    renamed: BTreeMap<String, String>,
}

impl<'a> Pip<'a> {
    /// What the packs have is `supplied`, and counts as installed.
    pub fn new(scratch: &'a Path, supplied: &[Component]) -> Result<Self, AddError> {
        fs::create_dir(scratch.join("offered"))?;
        fs::create_dir(scratch.join("supplied"))?;
        for Component { name, version, .. } in supplied {
            let record = format!("supplied/{}-{version}.dist-info", name.replace('-', "_"));
            fs::create_dir(scratch.join(&record))?;
            let metadata = format!("Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n");
            fs::write(scratch.join(record).join("METADATA"), metadata)?;
        }
        let components = Wasm::components()?;
        let python = components.into_iter().find(|it| it.name == "cpython");
        Ok(Self {
            python: python.map(|it| it.version).unwrap_or_default(),
            scratch,
            renamed: BTreeMap::new(),
        })
    }

    /// Installs `requirements` in `target`, holding to the versions of `kept`.
    pub fn install(
        mut self,
        requirements: &[String],
        kept: &[&Package],
        target: &Path,
    ) -> Result<Vec<Package>, AddError> {
        let constraints = self.scratch.join("constraints");
        let pins = kept.iter().map(|it| pin(it) + "\n");
        fs::write(&constraints, pins.collect::<String>())?;
        // With a target, pip would take nothing for installed.
        let chosen = loop {
            let mut choosing = self.command("install --dry-run", PURE);
            choosing.arg("--constraint").arg(&constraints);
            match self.report_of(choosing.args(requirements)) {
                Err(AddError::NoWheel { name, .. }) if self.offer_native(&name)? => {}
                other => break other?,
            }
        };
        fs::create_dir(target)?;
        if chosen.is_empty() {
            return Ok(chosen);
        }
        let mut installing = self.command("install --no-deps", PURE);
        installing.arg("--target").arg(target);
        self.report_of(installing.args(chosen.iter().map(pin)))
    }

    /// Returns whether pip now has a wheel for `requirement` that it lacked.
    fn offer_native(&mut self, requirement: &str) -> Result<bool, AddError> {
        let requirement = requirement.split(';').next().unwrap_or_default();
        if !name_in(requirement).is_ok_and(|name| OPTIONALLY_NATIVE.contains(&&*name)) {
            return Ok(false);
        }
        let fetched = tempfile::tempdir_in(self.scratch)?;
        let mut fetching = self.command("download", NATIVE);
        run(fetching.arg("--dest").arg(fetched.path()).arg(requirement))?;
        let real = names_in(fetched.path())?.concat();
        let name_and_version = real.rsplitn(4, '-').last().unwrap_or_default();
        let offered = format!("{name_and_version}-{PURE_TAGS}");
        let place = self.scratch.join("offered").join(&offered);
        fs::rename(fetched.path().join(&real), place)?;
        Ok(self.renamed.insert(offered, real).is_none())
    }

    fn command(&self, action: &str, kinds: &str) -> Command {
        let mut command = Command::new("python3");
        command
            .args(["-c", include_str!("run_pip.py"), &self.python])
            .arg(self.scratch.join("supplied"))
            .args([action, OPTIONS, kinds].join(" ").split_whitespace())
            .args(["--python-version", &self.python, "--find-links"])
            .arg(self.scratch.join("offered"))
            .env("PIP_REQUIRE_VIRTUALENV", "0");
        command
    }

    fn report_of(&self, command: &mut Command) -> Result<Vec<Package>, AddError> {
        let report = self.scratch.join("report");
        run(command.arg("--report").arg(&report))?;
        let report: Value = serde_json::from_slice(&fs::read(report)?)?;
        let installed = report["install"].as_array().into_iter().flatten();
        let packages: Option<Vec<_>> = installed.map(package).collect();
        let mut packages = packages.ok_or(AddError::NoDigests)?;
        for Package { wheel, .. } in &mut packages {
            *wheel = self.renamed.get(wheel).unwrap_or(wheel).clone();
        }
        Ok(packages)
    }
}

fn pin(package: &Package) -> String {
    format!("{}=={}", package.name, package.version)
}

fn run(command: &mut Command) -> Result<(), AddError> {
    let ran = command.output().map_err(AddError::NoPython)?;
    let explained = || explain(&String::from_utf8_lossy(&ran.stderr));
    ran.status.success().then_some(()).ok_or_else(explained)
}

/// The wheel's address is left out, since it may hold a credential.
fn package(entry: &Value) -> Option<Package> {
    let text = |pointer| Some(entry.pointer(pointer)?.as_str()?.to_owned());
    Some(Package {
        name: name_in(&text("/metadata/name")?).ok()?,
        version: text("/metadata/version")?,
        wheel: text("/download_info/url")?
            .split(['?', '#'])
            .next()?
            .rsplit('/')
            .next()?
            .to_owned(),
        sha256: text("/download_info/archive_info/hashes/sha256")?,
    })
}

fn explain(stderr: &str) -> AddError {
    let missing = (stderr.lines()).find_map(|line| {
        let (_, name) = line.split_once("No matching distribution found for ")?;
        Some(name)
    });
    let said = shorten(stderr.trim(), 2000).into_owned();
    match missing {
        Some(name) => AddError::NoWheel {
            name: name.to_owned(),
            said,
        },
        None if stderr.contains("No module named 'pip'") => AddError::NoPip,
        None => AddError::Pip { said },
    }
}
