//! The operator's helper modules as files, for a backend whose Python is native.

use crate::backend::Extensions;

/// The variables in which `launch.sh` finds the two directories.
pub(crate) const HELPERS_VARIABLE: &str = "FUMEHOOD_HELPERS";
pub(crate) const PACKAGES_VARIABLE: &str = "FUMEHOOD_PACKAGES";

/// The name and text of each file in the helpers' directory.
pub(crate) fn files(extensions: &Extensions) -> impl Iterator<Item = (String, &str)> {
    let finder = ("sitecustomize", include_str!("sitecustomize.py"));
    (extensions.helpers().chain([finder])).map(|(name, text)| (format!("{name}.py"), text))
}

/// A command that writes the files in `directory`, then runs any words that are added to it.
#[cfg(any(feature = "docker", feature = "azure"))]
pub(crate) fn installer(extensions: &Extensions, directory: &str) -> Vec<String> {
    /// Half of Linux's limit on one argument.
    const PIECE_BYTES: usize = 64 << 10;

    let start = ["/bin/sh", "-c", include_str!("helpers.sh"), "sh", directory];
    let mut argv = Vec::from(start.map(str::to_owned));
    for (name, mut text) in files(extensions) {
        loop {
            let (piece, rest) = text.split_at(text.floor_char_boundary(PIECE_BYTES));
            argv.extend([name.clone(), piece.to_owned()]);
            text = rest;
            if text.is_empty() {
                break;
            }
        }
    }
    argv.push("--".into());
    argv
}
