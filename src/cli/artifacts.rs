//! Saves what blocks display, for a person who has asked for no JSON.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

use crate::Artifact;

/// Writes a new file in `directory`, or in the temporary one, and returns its path.
pub(super) fn save(artifact: &Artifact, directory: Option<&Path>) -> io::Result<PathBuf> {
    let suffix = format!(".{}", artifact.extension());
    let directory = directory.map_or_else(std::env::temp_dir, Path::to_owned);
    std::fs::create_dir_all(&directory)?;
    let mut file = tempfile::Builder::new()
        .prefix("displayed-")
        .suffix(&suffix)
        .tempfile_in(directory)?;
    file.write_all(&artifact.data)?;
    Ok(file.keep()?.1)
}
