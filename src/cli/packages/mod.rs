//! `fumehood packages add`.

mod error;
mod pip;
mod record;

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use clap::Subcommand;

use self::{
    error::AddError,
    record::{Package, Record},
};
use crate::{
    Error,
    backend::wasm::{Component, Pack, Wasm},
    extension::packages::script_body,
    text::visible,
};

#[derive(Debug, Subcommand)]
pub(super) enum PackagesCommand {
    /// Install pure-Python wheels and their dependencies, running none of their code
    Add {
        /// Packages, each with optional extras and versions: sympy 'tabulate>=0.9'
        #[arg(required = true, value_name = "NAME")]
        names: Vec<String>,
        /// The directory to fill, for --packages; it is made if it is missing
        #[arg(long, value_name = "DIR")]
        to: PathBuf,
    },
}

pub(super) async fn run(command: PackagesCommand) -> anyhow::Result<u8> {
    let PackagesCommand::Add { names, to } = command;
    let wasm = Wasm::new();
    let packs = wasm.packs().await.map_err(Error::from)?;
    let supplied: Vec<_> = packs.iter().flat_map(Pack::packages).cloned().collect();
    let is_new = !to.exists();
    let added = add(names, &supplied, &to);
    if added.is_err() && is_new {
        // This removes only an empty directory.
        let _ = fs::remove_dir(&to);
    }
    for Package {
        name,
        version,
        sha256,
        ..
    } in added.map_err(Error::from)?.packages
    {
        let line = format!("{name} {version} sha256:{sha256}");
        writeln!(io::stdout(), "{}", visible(&line))?;
    }
    Ok(0)
}

/// Old and new are resolved together and installed aside, so that a failure leaves the directory as it was.
fn add(
    requirements: Vec<String>,
    supplied: &[Component],
    directory: &Path,
) -> Result<Record, AddError> {
    let named: Result<Vec<_>, _> = requirements.iter().map(|it| pip::name_in(it)).collect();
    let named = named?;
    let unusable = |source| AddError::Directory {
        path: directory.to_owned(),
        source,
    };
    fs::create_dir_all(directory).map_err(unusable)?;
    let lock = fs::File::open(directory).map_err(unusable)?;
    lock.lock()?;
    let old = Record::read(directory)?;
    let mut requested = Vec::new();
    for requirement in &old.requested {
        if !named.contains(&pip::name_in(requirement)?) {
            requested.push(requirement.clone());
        }
    }
    requested.extend(requirements);

    let scratch = tempfile::tempdir_in(directory).map_err(unusable)?;
    let staged = scratch.path().join("new");
    let kept: Vec<_> = old
        .packages
        .iter()
        .filter(|it| !named.contains(&it.name))
        .collect();
    let mut packages = pip::install(&requested, supplied, &kept, &staged, scratch.path())?;
    packages.sort_by(|a, b| a.name.cmp(&b.name));
    refuse_changed_wheels(&old.packages, &packages)?;
    make_scripts_portable(&staged.join("bin"))?;

    let record = Record::new(requested, packages, names_in(&staged)?);
    let (ours, foreign): (Vec<_>, Vec<_>) = names_in(directory)?
        .into_iter()
        .partition(|name| old.entries.contains(name));
    if let Some(name) = foreign.iter().find(|name| record.entries.contains(name)) {
        return Err(AddError::InTheWay(directory.join(name)));
    }
    fs::write(
        staged.join(record::FILE),
        serde_json::to_string_pretty(&record)? + "\n",
    )?;
    for name in ours {
        fs::rename(
            directory.join(&name),
            scratch.path().join(format!("old-{name}")),
        )?;
    }
    // The record goes first, so that running an interrupted command again mends the directory.
    for name in [record::FILE]
        .into_iter()
        .chain(record.entries.iter().map(|it| &**it))
    {
        fs::rename(staged.join(name), directory.join(name))?;
    }
    Ok(record)
}

fn names_in(directory: &Path) -> io::Result<Vec<String>> {
    let name = |entry: fs::DirEntry| entry.file_name().to_string_lossy().into_owned();
    let names: io::Result<Vec<_>> = directory.read_dir()?.map(|it| it.map(name)).collect();
    let mut names = names?;
    names.sort();
    Ok(names)
}

fn refuse_changed_wheels(old: &[Package], new: &[Package]) -> Result<(), AddError> {
    for Package { wheel, sha256, .. } in new {
        if let Some(known) = old
            .iter()
            .find(|it| it.wheel == *wheel && it.sha256 != *sha256)
        {
            return Err(AddError::ChangedWheel {
                wheel: wheel.clone(),
                found: sha256.clone(),
                recorded: known.sha256.clone(),
            });
        }
    }
    Ok(())
}

/// pip names its own interpreter in a script, which no sandbox has.
fn make_scripts_portable(bin: &Path) -> io::Result<()> {
    for entry in bin.read_dir().into_iter().flatten() {
        let path = entry?.path();
        if path.is_file()
            && let Some(body) = script_body(&fs::read(&path)?)
        {
            fs::write(path, [b"#!/usr/bin/env python3", body].concat())?;
        }
    }
    Ok(())
}
