//! An operator's own program for blocks to run, as a WASI preview 1 module.

use std::{fmt, fs::File, io::Read, path::Path, sync::Arc};

use super::ExtensionError;
use crate::digest::sha256;

const MAX_BYTES: u64 = 256 << 20;
/// The start of a core module. A component has another version.
const HEADER: &[u8] = b"\0asm\x01\0\0\0";

#[derive(Clone)]
pub(crate) struct Command {
    pub name: String,
    pub wasm: Arc<[u8]>,
    pub sha256: String,
}

impl Command {
    pub fn read(name: &str, path: &Path) -> Result<Self, ExtensionError> {
        let refuse = |why: String| ExtensionError::Command {
            name: name.to_owned(),
            path: path.to_owned(),
            why,
        };
        let is_plain = name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "+-._".contains(c));
        if !is_plain || !name.starts_with(|c: char| c.is_ascii_alphanumeric()) || name.len() > 64 {
            return Err(refuse("its name must be up to 64 ASCII letters, digits and the signs + - . _, and start with no sign".into()));
        }
        let mut wasm = Vec::new();
        let read =
            File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut wasm));
        if read.map_err(|error| refuse(error.to_string()))? as u64 > MAX_BYTES {
            return Err(refuse("it is larger than the limit of 256 MiB".into()));
        }
        if !wasm.starts_with(HEADER) {
            return Err(refuse(
                "it is not a WebAssembly module; build it for WASI preview 1, as wasm32-wasip1"
                    .into(),
            ));
        }
        Ok(Self {
            name: name.to_owned(),
            sha256: sha256(&wasm),
            wasm: wasm.into(),
        })
    }
}

impl fmt::Debug for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:sha256:{}", self.name, self.sha256)
    }
}
