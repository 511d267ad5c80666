//! Compiled code that was installed with fumehood, and spares a new cache the first compilation.

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::OnceLock,
};

use super::{Cache, LOCK};

static SEED: OnceLock<PathBuf> = OnceLock::new();

/// Names a prepared cache. It must be as safe from others as the program's own code is.
pub fn seed_caches_from(directory: PathBuf) {
    let _ = SEED.set(directory);
}

impl Cache {
    /// Copies the seed's files, which are then checked like any others. Needs the lock.
    pub(super) fn sow(&self) {
        if let Some(Err(error)) = SEED.get().map(|seed| self.copy_from(seed)) {
            tracing::warn!(%error, "cannot use the compiled code that came with fumehood");
        }
    }

    fn copy_from(&self, seed: &Path) -> io::Result<()> {
        let names =
            fs::read_dir(seed)?.map(|it| Ok(it?.file_name().to_string_lossy().into_owned()));
        let names = names.collect::<io::Result<Vec<_>>>()?;
        // The end of a manifest's name stands for the engine, and with that for the kind of processor.
        let engine = self.manifest_name.rsplit('-').next();
        if !names.iter().any(|name| name.rsplit('-').next() == engine) {
            return Ok(());
        }
        for name in names
            .iter()
            .filter(|name| *name != LOCK && !self.is_whole(name))
        {
            self.write(name, &fs::read(seed.join(name))?)?;
        }
        self.prune();
        Ok(())
    }
}
