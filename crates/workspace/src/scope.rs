//! What blocks may see and change of the host's files: globs over the work directory, and further directories.

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use cap_std::{ambient_authority, fs::Dir};
use fumehood_types::text::quote;
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use rustix::io::Errno;

/// Why a glob or a mount cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum ScopeError {
    #[error("the glob {} {why}", quote(.glob))]
    Pointless { glob: String, why: &'static str },
    #[error("the glob {} leads through the link {}, so give the path that the link leads to", quote(.glob), quote(.link))]
    ThroughLink { glob: String, link: String },
    #[error("{0}")]
    Glob(#[from] ignore::Error),
    #[error("cannot mount {}: {source}", path.display())]
    Mount { path: PathBuf, source: io::Error },
}

/// A directory of the host's that blocks see at a path of its own.
#[derive(Debug)]
pub struct Mounted {
    /// Its real path.
    pub host: PathBuf,
    pub guest: PathBuf,
    pub is_writable: bool,
    pub dir: Arc<Dir>,
}

impl Mounted {
    pub fn open(host: &Path, guest: &Path, is_writable: bool) -> Result<Self, ScopeError> {
        let open = || {
            let host = host.canonicalize()?;
            Ok(Self {
                dir: Arc::new(Dir::open_ambient_dir(&host, ambient_authority())?),
                guest: guest.components().collect(),
                host,
                is_writable,
            })
        };
        let path = host.to_owned();
        open().map_err(|source| ScopeError::Mount { path, source })
    }
}

/// The operator's rules for one session and its forks. Paths are relative to the work directory, and hold no link.
#[derive(Debug, Default)]
pub struct Scope {
    hidden: Option<Globs>,
    read_only: Option<Globs>,
    /// The directories on the way to what is read-only.
    on_the_way: Option<Globs>,
    pub mounts: Vec<Mounted>,
}

impl Scope {
    pub fn new(
        hidden: &[String],
        read_only: &[String],
        mounts: Vec<Mounted>,
        work_dir: Option<&Path>,
    ) -> Result<Self, ScopeError> {
        for glob in hidden.iter().chain(read_only) {
            let is_link = |above: &&str| work_dir.is_some_and(|it| it.join(above).is_symlink());
            if let Some(link) = directories_of(glob).find(is_link) {
                let (glob, link) = (glob.clone(), link.to_owned());
                return Err(ScopeError::ThroughLink { glob, link });
            }
        }
        let on_the_way = read_only.iter().flat_map(|it| directories_of(it));
        Ok(Self {
            hidden: Globs::new(hidden)?,
            read_only: Globs::new(read_only)?,
            on_the_way: Globs::new(&Vec::from_iter(on_the_way.map(|it| format!("/{it}"))))?,
            mounts,
        })
    }

    pub fn has_globs(&self) -> bool {
        self.hidden.is_some() || self.read_only.is_some()
    }

    pub fn hides(&self, path: &Path, is_dir: bool) -> bool {
        (self.hidden.as_ref()).is_some_and(|globs| globs.cover(path, is_dir))
    }

    /// A link can stand for a directory, and so could put a file of the block's at a read-only path.
    pub fn check_link(&self, path: &Path) -> io::Result<()> {
        let folded = fold(&path.to_string_lossy());
        if (self.on_the_way.as_ref()).is_some_and(|it| it.folded.matched(folded, true).is_ignore())
        {
            return Err(Errno::ROFS.into());
        }
        self.check_change(path, true)
    }

    /// Fails as the guest should if it may not make, change or remove `path`.
    pub fn check_change(&self, path: &Path, is_dir: bool) -> io::Result<()> {
        match &self.read_only {
            _ if self.hides(path, is_dir) => Err(Errno::ACCESS.into()),
            Some(globs) if globs.cover(path, is_dir) => Err(Errno::ROFS.into()),
            _ => Ok(()),
        }
    }
}

/// Lines in gitignore's syntax. A disk may take two spellings for one name, so they hold in any case of letters.
#[derive(Debug)]
struct Globs {
    exact: Gitignore,
    folded: Gitignore,
}

/// The directories that a glob names above its last name, such as `a` and `a/b` for `/a/b/c`.
fn directories_of(glob: &str) -> impl Iterator<Item = &str> {
    let path = if glob.starts_with('!') {
        ""
    } else {
        glob.trim_matches('/')
    };
    let above = path.match_indices('/').map(|(end, _)| &path[..end]);
    above.filter(|it| !it.ends_with("**"))
}

fn fold(text: &str) -> String {
    text.to_uppercase().to_lowercase()
}

/// Why a line would protect nothing, although it seems to.
fn flaw_in(glob: &str) -> Option<&'static str> {
    let mut names = glob.trim_start_matches('!').split('/');
    if glob.trim().is_empty() || glob.contains(['\n', '\r']) {
        Some("must be one line, and not empty")
    } else if glob.starts_with('#') {
        Some("is a comment in gitignore's syntax; write \\# for the sign itself")
    } else if names.any(|name| name == "." || name == "..") {
        Some(
            "can match nothing, since it holds . or ..; start with / for the top of the work directory",
        )
    } else {
        None
    }
}

impl Globs {
    fn new(lines: &[String]) -> Result<Option<Self>, ScopeError> {
        if lines.is_empty() {
            return Ok(None);
        }
        let [mut exact, mut folded] = ["."; 2].map(GitignoreBuilder::new);
        for glob in lines {
            if let Some(why) = flaw_in(glob) {
                let glob = glob.clone();
                return Err(ScopeError::Pointless { glob, why });
            }
            exact.allow_unclosed_class(false).add_line(None, glob)?;
            folded.add_line(None, &fold(glob))?;
        }
        let (exact, folded) = (exact.build()?, folded.build()?);
        Ok(Some(Self { exact, folded }))
    }

    /// As in git, nothing below a directory that matches can be excepted.
    fn cover(&self, path: &Path, is_dir: bool) -> bool {
        let any_step = |globs: &Gitignore, path: &Path| {
            let steps = path.ancestors().take_while(|it| *it != Path::new(""));
            (steps.enumerate()).any(|(up, step)| globs.matched(step, is_dir || up > 0).is_ignore())
        };
        any_step(&self.exact, path)
            || any_step(&self.folded, Path::new(&fold(&path.to_string_lossy())))
    }
}
