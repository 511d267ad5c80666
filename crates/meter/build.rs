//! Hashes this crate's sources, so that code which another version of it prepared is never taken from a cache.

use std::{fs, io, path::Path};

use sha2::{Digest, Sha256};

fn add(path: &Path, hash: &mut Sha256) -> io::Result<()> {
    if path.is_file() {
        let content = fs::read(path)?;
        hash.update(format!("{} {}\n", path.display(), content.len()));
        hash.update(content);
    } else if !path.ends_with("tests") {
        let entries = fs::read_dir(path)?.map(|entry| Ok(entry?.path()));
        let mut entries = entries.collect::<io::Result<Vec<_>>>()?;
        entries.sort();
        entries.iter().try_for_each(|entry| add(entry, hash))?;
    }
    Ok(())
}

fn main() -> io::Result<()> {
    let mut hash = Sha256::new();
    add(Path::new("src"), &mut hash)?;
    let digest = hex::encode(hash.finalize());
    println!("cargo::rerun-if-changed=src");
    println!("cargo::rustc-env=FUMEHOOD_METER_DIGEST={digest}");
    Ok(())
}
