//! `fumehood-packages.json`: what was asked for, and exactly what was installed.

use std::{fs, io, path::Path};

use serde::{Deserialize, Serialize};

use super::error::{AddError, RecordError};

pub(super) const FILE: &str = "fumehood-packages.json";
const VERSION: u32 = 1;

#[derive(Deserialize, Serialize)]
pub(super) struct Record {
    version: u32,
    pub requested: Vec<String>,
    pub packages: Vec<Package>,
    /// The names at the top of the directory that came from the wheels, and that the next `add` replaces.
    pub entries: Vec<String>,
}

#[derive(Deserialize, Serialize)]
pub(super) struct Package {
    pub name: String,
    pub version: String,
    pub wheel: String,
    pub sha256: String,
}

impl Record {
    pub fn new(requested: Vec<String>, packages: Vec<Package>, entries: Vec<String>) -> Self {
        Self {
            version: VERSION,
            requested,
            packages,
            entries,
        }
    }

    /// An empty record if `directory` has none.
    pub fn read(directory: &Path) -> Result<Self, AddError> {
        let path = directory.join(FILE);
        let source = match fs::read(&path).map(|text| serde_json::from_slice::<Self>(&text)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return Ok(Self::new(Vec::new(), Vec::new(), Vec::new()));
            }
            Err(error) => error.into(),
            Ok(Err(error)) => error.into(),
            Ok(Ok(record)) if record.version != VERSION => RecordError::Version,
            Ok(Ok(record)) => return Ok(record),
        };
        Err(AddError::Record { path, source })
    }
}
