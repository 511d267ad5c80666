//! Turns `fumehood run`'s file, standard input or `-c` into blocks, and reads what `--stdin` names.

use std::{
    fmt::Display,
    fs::File,
    io::{self, IsTerminal, Read},
    path::Path,
};

use super::args::RunArgs;
use crate::{Block, Error, Input, Language, Reply, text::decode};

#[derive(Debug, thiserror::Error)]
enum ReadError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it is larger than the limit of 2 MiB")]
    TooLarge,
    #[error(transparent)]
    NotText(#[from] Error),
}

impl RunArgs {
    /// `fumehood run -- FILE` names the file, since nothing before it says what to run.
    pub(super) fn take_file_from_arguments(&mut self) {
        if self.file.is_none() && self.code.is_none() && !self.args.is_empty() {
            self.file = Some(self.args.remove(0).into());
        }
    }

    fn has_code_on_stdin(&self) -> bool {
        self.code.is_none() && self.file.as_ref().is_none_or(|it| it == "-")
    }
}

/// What `--stdin` names.
pub(super) fn read_stdin(args: &RunArgs) -> Result<Option<Vec<u8>>, Error> {
    let Some(path) = &args.stdin else {
        return Ok(None);
    };
    let refuse = |why: &dyn Display| {
        Error::Input(format!(
            "cannot use {} as standard input: {why}",
            path.display()
        ))
    };
    let source: Box<dyn Read> = match path.to_str() {
        Some("-") if args.has_code_on_stdin() => {
            return Err(refuse(&"the code comes from there; give a file or -c"));
        }
        Some("-") => Box::new(io::stdin()),
        _ => Box::new(File::open(path).map_err(|error| refuse(&error))?),
    };
    let mut bytes = Vec::new();
    (source
        .take(Input::MAX_STDIN_BYTES as u64 + 1)
        .read_to_end(&mut bytes))
    .map_err(|error| refuse(&error))?;
    if bytes.len() > Input::MAX_STDIN_BYTES {
        return Err(refuse(&"it is larger than the limit of 64 MiB"));
    }
    Ok(Some(bytes))
}

/// Whether something was piped in that nothing reads. It is not passed on unasked, since a pipe that was merely
/// inherited may never end.
pub(super) fn has_unread_stdin(args: &RunArgs) -> impl Fn() -> bool + use<> {
    let is_unused = args.stdin.is_none() && !args.has_code_on_stdin() && !io::stdin().is_terminal();
    move || is_unused && rustix::io::ioctl_fionread(io::stdin()).is_ok_and(|waiting| waiting > 0)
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
