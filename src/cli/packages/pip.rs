//! Has the machine's pip, with its own configuration, unpack pure-Python wheels into a directory.

use std::{fs, io, path::Path, process::Command};

use serde_json::Value;

use super::{AddError, record::Package};
use crate::{
    backend::wasm::{Component, Wasm},
    text::shorten,
};

const OPTIONS: &str = "install --quiet --no-input --disable-pip-version-check --no-compile --no-user \
    --only-binary :all: --platform any --implementation py --abi none";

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

/// Installs `requirements` in `target`, but for what is `supplied`, and holds to the versions of `kept`. `scratch` is for
/// pip's other files.
pub(super) fn install(
    requirements: &[String],
    supplied: &[Component],
    kept: &[&Package],
    target: &Path,
    scratch: &Path,
) -> Result<Vec<Package>, AddError> {
    let (constraints, report) = (scratch.join("constraints"), scratch.join("report"));
    let pins = kept
        .iter()
        .map(|it| format!("{}=={}\n", it.name, it.version));
    fs::write(&constraints, pins.collect::<String>())?;
    fs::create_dir(target)?;
    let installed = scratch.join("installed");
    write_records(supplied, &installed)?;
    let components = Wasm::components()?;
    let python = components.into_iter().find(|it| it.name == "cpython");
    let version = python.map(|it| it.version).unwrap_or_default();
    let ran = Command::new("python3")
        .args(["-c", include_str!("run_pip.py"), &version])
        .arg(installed)
        .args(OPTIONS.split_whitespace())
        .args(["--python-version", &version])
        .args(["--constraint".as_ref(), constraints.as_os_str()])
        .args(["--report".as_ref(), report.as_os_str()])
        .args(["--target".as_ref(), target.as_os_str()])
        .args(requirements)
        .env("PIP_REQUIRE_VIRTUALENV", "0")
        .output()
        .map_err(AddError::NoPython)?;
    if !ran.status.success() {
        return Err(explain(&String::from_utf8_lossy(&ran.stderr)));
    }
    let report: Value = serde_json::from_slice(&fs::read(report)?)?;
    let installed = report["install"].as_array().into_iter().flatten();
    let packages: Option<_> = installed.map(package).collect();
    packages.ok_or(AddError::NoDigests)
}

/// Writes what makes pip take these packages for installed.
fn write_records(packages: &[Component], directory: &Path) -> io::Result<()> {
    for Component { name, version, .. } in packages {
        let record = directory.join(format!("{}-{version}.dist-info", name.replace('-', "_")));
        fs::create_dir_all(&record)?;
        let metadata = format!("Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n");
        fs::write(record.join("METADATA"), metadata)?;
    }
    Ok(())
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
    let missing =
        (stderr.lines()).find_map(|line| line.split_once("No matching distribution found for "));
    let said = shorten(stderr.trim(), 2000).into_owned();
    match missing {
        Some((_, name)) => AddError::NoWheel {
            name: name.to_owned(),
            said,
        },
        None if stderr.contains("No module named 'pip'") => AddError::NoPip,
        None => AddError::Pip { said },
    }
}
