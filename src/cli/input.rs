//! Turns `fumehood run`'s file, standard input or `-c` into blocks.

use std::{
    fs::File,
    io::{self, IsTerminal, Read},
    path::Path,
};

use super::args::RunArgs;
use crate::{Block, Error, Language, Reply, text::decode};

pub(super) fn read(args: &RunArgs) -> Result<Reply, Error> {
    let language = args.lang.as_deref().map(str::parse).transpose()?;
    let (text, language) = match (&args.code, args.file.as_deref()) {
        (Some(code), _) => (
            decode(code.as_bytes())?,
            language.or(Some(Language::Python)),
        ),
        (None, Some(path)) if path != "-" => {
            let text = read_text(File::open(path), &path.display().to_string())?;
            (text, language.or_else(|| script_language(path)))
        }
        (None, None) if io::stdin().is_terminal() => {
            let why = "nothing to run: give a file, - for standard input, or -c CODE";
            return Err(Error::Input(why.into()));
        }
        (None, _) => (read_text(Ok(io::stdin()), "standard input")?, language),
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

fn read_text(source: io::Result<impl Read>, name: &str) -> Result<String, Error> {
    let unreadable = |why: String| Error::Input(format!("cannot read {name}: {why}"));
    let mut bytes = Vec::new();
    let limit = Reply::MAX_BYTES as u64;
    source
        .and_then(|source| source.take(limit + 1).read_to_end(&mut bytes))
        .map_err(|error| unreadable(error.to_string()))?;
    if bytes.len() > Reply::MAX_BYTES {
        return Err(unreadable("it is larger than the limit of 2 MiB".into()));
    }
    decode(&bytes).map_err(|error| unreadable(error.to_string()))
}
