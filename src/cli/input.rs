//! Turns `fumehood run`'s file, standard input or `-c` into blocks.

use std::{
    fmt::Display,
    fs::File,
    io::{self, IsTerminal, Read},
    path::Path,
};

use super::args::RunArgs;
use crate::{Block, Error, Language, Reply, text::decode};

#[derive(Debug, thiserror::Error)]
enum ReadError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it is larger than the limit of 2 MiB")]
    TooLarge,
    #[error(transparent)]
    NotText(#[from] Error),
}

pub(super) fn read(args: &RunArgs) -> Result<Reply, Error> {
    let language = args.lang.as_deref().map(str::parse).transpose()?;
    let (text, language) = match (&args.code, args.file.as_deref()) {
        (Some(code), _) => (
            decode(code.as_bytes())?,
            language.or(Some(Language::Python)),
        ),
        (None, Some(path)) if path != "-" => {
            let text = read_text(File::open(path)).map_err(unreadable(path.display()))?;
            (text, language.or_else(|| script_language(path)))
        }
        (None, None) if io::stdin().is_terminal() => {
            let why = "nothing to run: give a file, - for standard input, or -c CODE";
            return Err(Error::Input(why.into()));
        }
        (None, _) => {
            let text = read_text(Ok(io::stdin()));
            (text.map_err(unreadable("standard input"))?, language)
        }
    };
    match language {
        Some(language) => Ok(Reply {
            blocks: vec![Block::new(language, text)],
            notes: Vec::new(),
        }),
        None => Reply::parse(&text),
    }
}

fn script_language(path: &Path) -> Option<Language> {
    path.extension()?.to_str()?.parse().ok()
}

fn read_text(source: io::Result<impl Read>) -> Result<String, ReadError> {
    let mut bytes = Vec::new();
    (source?.take(Reply::MAX_BYTES as u64 + 1)).read_to_end(&mut bytes)?;
    if bytes.len() > Reply::MAX_BYTES {
        return Err(ReadError::TooLarge);
    }
    Ok(decode(&bytes)?)
}

fn unreadable(name: impl Display) -> impl FnOnce(ReadError) -> Error {
    move |error| Error::Input(format!("cannot read {name}: {error}"))
}
