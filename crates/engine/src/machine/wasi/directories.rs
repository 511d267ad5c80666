//! The directories that a command starts with, and the reading of one.

use fumehood_kernel::{
    Charge, Errno,
    abi::{
        file::{AT_FDCWD, DirentHeader, OpenFlags, PATH_MAX, SEEK_SET},
        mode,
    },
    number,
};
use zerocopy::FromBytes;

use super::{Wasi, line::Frame, translate};

pub const FIRST_PREOPENED: u32 = 3;
const MAX_PREOPENED: usize = 48;
const PART_BYTES: usize = 32 << 10;

pub struct Entry {
    name: Vec<u8>,
    inode: u64,
    mode: u32,
}

/// A directory as it was when a command began to read it. WASI goes back to an entry by its number.
pub struct Listing {
    entries: Vec<Entry>,
    _charge: Charge,
}

impl Listing {
    /// As many bytes of WASI's records as fit in `room`, from the entry `first` on. The last may be cut.
    pub fn records(&self, first: u64, room: usize) -> Vec<u8> {
        let mut bytes = Vec::new();
        for (index, entry) in self.entries.iter().enumerate().skip(first as usize) {
            if bytes.len() >= room {
                break;
            }
            bytes.extend((index as u64 + 1).to_le_bytes());
            bytes.extend(entry.inode.to_le_bytes());
            bytes.extend((entry.name.len() as u32).to_le_bytes());
            bytes.extend([translate::file_type(entry.mode).into(), 0, 0, 0]);
            bytes.extend(&entry.name);
        }
        bytes.truncate(room);
        bytes
    }
}

impl Wasi {
    pub(super) async fn list(&self, fd: u64) -> Result<Listing, Errno> {
        let (mut frame, mut entries, mut charge, mut bytes) =
            (Frame::new(), Vec::new(), self.budget.charge(), 0);
        let buffer = frame.reserve(PART_BYTES);
        (self
            .line
            .call(number::LSEEK, &mut frame, &[fd, 0, SEEK_SET.into()]))
        .await?;
        while let length @ 1.. = (self.line.call(
            number::GETDENTS64,
            &mut frame,
            &[fd, buffer, PART_BYTES as u64],
        ))
        .await?
        {
            // Our entries take about twice the room of the kernel's.
            bytes += 2 * length;
            if !charge.raise_to(bytes) {
                return Err(Errno::NOMEM);
            }
            let mut rest = frame.bytes(buffer, length);
            while let Ok((header, after)) = DirentHeader::read_from_prefix(rest) {
                entries.push(Entry {
                    name: after
                        .split(|&byte| byte == 0)
                        .next()
                        .unwrap_or_default()
                        .to_vec(),
                    inode: header.inode,
                    mode: u32::from(header.kind) << 12,
                });
                rest = rest.get(header.length.into()..).ok_or(Errno::IO)?;
            }
        }
        Ok(Listing {
            entries,
            _charge: charge,
        })
    }

    async fn open_directory(&self, path: &[u8]) -> Result<u64, Errno> {
        let mut frame = Frame::new();
        let flags = (OpenFlags::PATH | OpenFlags::DIRECTORY).bits().into();
        let args = [AT_FDCWD.into(), frame.put_path(path)?, flags];
        self.line.call(number::OPENAT, &mut frame, &args).await
    }

    async fn exists(&self, path: &[u8]) -> Result<bool, Errno> {
        let mut frame = Frame::new();
        let args = [AT_FDCWD.into(), frame.put_path(path)?, 0];
        Ok(self
            .line
            .call(number::FACCESSAT, &mut frame, &args)
            .await
            .is_ok())
    }

    /// WASI has no current directory, and its C library takes `tmp/x` and `/tmp/x` for one path. So a command gets `.`
    /// and each directory of the root. Where both have a name, the current directory's wins, unless an argument or the
    /// current directory's own path starts with the root's.
    pub(super) async fn preopen(&mut self) -> Result<(), Errno> {
        let mut frame = Frame::new();
        let current = frame.reserve(PATH_MAX);
        let length = self
            .line
            .call(number::GETCWD, &mut frame, &[current, PATH_MAX as u64])
            .await?;
        let current = frame.bytes(current, length).to_vec();
        let root = self.open_directory(b"/").await?;
        let listing = self.list(root).await;
        self.line.call(number::CLOSE, &mut frame, &[root]).await?;

        let mut paths = vec![b".".to_vec()];
        for Entry { name, mode, .. } in listing?.entries.iter().take(MAX_PREOPENED) {
            let path = [b"/", &name[..]].concat();
            let is_below = |text: &Vec<u8>| {
                text.strip_prefix(&*path)
                    .is_some_and(|it| matches!(it, [b'/' | 0, ..]))
            };
            let is_named = self
                .arguments
                .iter()
                .skip(1)
                .chain([&current])
                .any(is_below);
            if matches!(*mode, mode::DIRECTORY | mode::LINK)
                && !name.starts_with(b".")
                && (is_named || !self.exists(name).await?)
            {
                paths.push(path);
            }
        }
        for path in paths {
            let Ok(opened) = self.open_directory(&path).await else {
                continue;
            };
            let wanted = u64::from(FIRST_PREOPENED) + self.preopened.len() as u64;
            if opened != wanted {
                self.line
                    .call(number::DUP3, &mut frame, &[opened, wanted, 0])
                    .await?;
                self.line.call(number::CLOSE, &mut frame, &[opened]).await?;
            }
            self.preopened.push(path);
        }
        Ok(())
    }
}
