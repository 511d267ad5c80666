//! Paths in the guest's tree. Here they are absolute and have no link, `.` or `..` in them.

/// The work directory.
pub const WORKSPACE: &[u8] = b"/workspace";
/// The guest user's home directory.
pub const HOME: &str = "/home/user";

/// The two places at which the work directory is mounted. Models expect their files in the second.
pub const WORK_MOUNTS: [&[u8]; 2] = [WORKSPACE, b"/mnt/data"];
/// The private directories that can be written under any rules.
pub const SCRATCH_DIRECTORIES: [&[u8]; 3] = [b"/tmp", b"/dev/shm", HOME.as_bytes()];

/// Bounds the work of one lookup, and the recursion of whoever later removes the tree.
pub const MAX_DEPTH: usize = 128;

/// What follows `directory` and a slash in `path`: empty if they are the same, `None` if it is not inside.
pub fn below<'a>(path: &'a [u8], directory: &[u8]) -> Option<&'a [u8]> {
    match path.strip_prefix(directory)? {
        [] => Some(&[]),
        [b'/', rest @ ..] => Some(rest),
        _ => None,
    }
}

/// The part of `path` that is below the work directory.
pub fn in_work_directory(path: &[u8]) -> Option<&[u8]> {
    WORK_MOUNTS.iter().find_map(|mount| below(path, mount))
}

pub fn parent_of(path: &[u8]) -> &[u8] {
    let last_slash = path.iter().rposition(|&byte| byte == b'/').unwrap_or(0);
    &path[..last_slash.max(1).min(path.len())]
}

pub fn depth_of(path: &[u8]) -> usize {
    path.iter().filter(|&&byte| byte == b'/').count()
}

pub fn joined(directory: &[u8], name: &[u8]) -> Vec<u8> {
    let directory = directory.strip_suffix(b"/").unwrap_or(directory);
    [directory, b"/", name].concat()
}

/// The names in any path, `.` and `..` included.
pub fn names(path: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> + Clone {
    path.split(|&byte| byte == b'/').filter(|it| !it.is_empty())
}

/// Where `names` would lead from `start` if none were a link.
pub fn followed<'a>(start: &[u8], names: impl Iterator<Item = &'a [u8]>) -> Vec<u8> {
    let mut path = start.to_vec();
    for name in names {
        match name {
            b"." => {}
            b".." => path.truncate(parent_of(&path).len()),
            _ if path == b"/" => path.extend(name),
            _ => path.extend(b"/".iter().chain(name)),
        }
    }
    path
}
