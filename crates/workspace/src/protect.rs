//! Keeps what a block must not change out of the directory that it can write.

use std::path::{Component, Path, PathBuf};

use fumehood_types::Error;

/// Refuses `path`, described as `what`, if it lies in `work_dir` or is reached through it: a block could
/// replace a link on the way as easily as the file. Neither needs to exist yet.
pub fn refuse_inside(work_dir: &Path, what: &str, path: &Path) -> Result<(), Error> {
    let work = resolve(work_dir);
    let absolute = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    // A step that ends in a name looks that name up in its parent, whereas `..` is not a block's to change.
    let mut lookups = absolute
        .ancestors()
        .filter(|step| step.file_name().is_some())
        .filter_map(Path::parent);
    if resolve(path).starts_with(&work) || lookups.any(|dir| resolve(dir).starts_with(&work)) {
        return Err(Error::Config(format!(
            "{what} {} is inside the work directory {}, where a block could change it; move one of them",
            path.display(),
            work_dir.display()
        )));
    }
    Ok(())
}

/// The real path of `path`, as far as it exists, followed by the rest.
fn resolve(path: &Path) -> PathBuf {
    let absolute = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let mut resolved = PathBuf::new();
    for component in absolute.components() {
        if component == Component::ParentDir {
            resolved.pop();
            continue;
        }
        resolved.push(component);
        if let Ok(real) = resolved.canonicalize() {
            resolved = real;
        } else if let Ok(target) = resolved.read_link() {
            // A link whose target is yet to be made.
            resolved.pop();
            resolved.push(target);
        }
    }
    resolved
}
