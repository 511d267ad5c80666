//! The operator's directory of packages, as files for the image.

use std::{
    io,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::Path,
};

use fumehood_engine::{Error, Packages, ProgressCallback, Runtime, SITE_PACKAGES};
use fumehood_kernel::{ImageBuilder, abi::mode};
use fumehood_types::digest::sha256_of_parts;
use sha2::{Digest, Sha256};

use crate::extension::{
    Extensions,
    packages::{Listing, script_body},
};

/// Holds the hash of the packages' files, for the record.
pub const DIGEST_PATH: &[u8] = b"/usr/share/fumehood/packages-sha256";

/// `base` with the packages and the preloaded imports of `extensions`, from the cache in `cache_dir`.
pub fn add(
    base: &Runtime,
    cache_dir: &Path,
    extensions: &Extensions,
    progress: Option<&ProgressCallback>,
) -> Result<Runtime, Error> {
    let directory = extensions.packages().unwrap_or(Path::new(""));
    let listing = extensions.packages().map(Listing::of).transpose();
    let listing = listing.map_err(|error| Error::Packages(directory.into(), error))?;
    let read = listing.as_ref().map(|listing| move || files(listing));
    let packages = Packages {
        directory,
        // This file's source decides what the layer holds.
        stamp: &sha256_of_parts(&[
            include_str!("packages.rs"),
            listing.as_ref().map_or("", |it| &it.stamp),
        ]),
        files: read.as_ref().map(|read| read as _),
        preload: &extensions.preload,
    };
    base.with_packages(cache_dir, &packages, progress)
}

fn files(listing: &Listing) -> io::Result<ImageBuilder> {
    let (mut layer, mut digest) = (ImageBuilder::layer(), Sha256::new());
    for entry in &listing.entries {
        let (name, metadata) = (entry.path.as_os_str().as_bytes(), &entry.metadata);
        // Native code cannot be loaded, and bytecode is made afresh.
        if metadata.is_file() && (name.ends_with(b".so") || name.ends_with(b".pyc")) {
            continue;
        }
        let content = listing.content(entry)?;
        for part in [name, &content] {
            digest.update((part.len() as u64).to_le_bytes());
            digest.update(part);
        }
        if let Some((command, body)) = name.strip_prefix(b"bin/").zip(script_body(&content)) {
            let script = [b"#!/usr/bin/python3", body].concat();
            layer.add(
                &[b"/usr/local/bin/", command].concat(),
                mode::FILE | 0o555,
                script,
            );
            continue;
        }
        let mode = match metadata.mode() & mode::TYPE {
            mode::LINK => mode::LINK | 0o777,
            mode::DIRECTORY => mode::DIRECTORY | 0o755,
            _ => mode::FILE | 0o644,
        };
        layer.add(
            &[SITE_PACKAGES.as_bytes(), b"/", name].concat(),
            mode,
            content,
        );
    }
    let digest = hex::encode(digest.finalize());
    layer.add(DIGEST_PATH, mode::FILE | 0o644, digest.into());
    Ok(layer)
}
