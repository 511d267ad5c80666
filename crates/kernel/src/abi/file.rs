//! Files and descriptors.

use super::time::Timespec;

/// A file descriptor.
pub type Fd = u32;

constants! { usize: PATH_MAX = 4096, NAME_MAX = 255, IOV_MAX = 1024, PIPE_BUF = 4096 }

constants! { u32:
    AT_FDCWD = (-100_i32).cast_unsigned(),
    SEEK_SET = 0, SEEK_CUR = 1, SEEK_END = 2, SEEK_DATA = 3, SEEK_HOLE = 4,
    F_DUPFD = 0, F_GETFD = 1, F_SETFD = 2, F_GETFL = 3, F_SETFL = 4, F_GETLK = 5, F_SETLK = 6, F_SETLKW = 7,
    F_DUPFD_CLOEXEC = 1030, F_SETPIPE_SZ = 1031, F_GETPIPE_SZ = 1032, FD_CLOEXEC = 1,
    FIONREAD = 0x541b, FIONBIO = 0x5421, FIONCLEX = 0x5450, FIOCLEX = 0x5451,
    LOCK_SH = 1, LOCK_EX = 2, LOCK_NB = 4, LOCK_UN = 8,
    RENAME_NOREPLACE = 1, STATX_BASIC_STATS = 0x7ff,
}

constants! { u16: F_RDLCK = 0, F_WRLCK = 1, F_UNLCK = 2 }
constants! { i64: UTIME_NOW = 0x3fff_ffff, UTIME_OMIT = 0x3fff_fffe }
constants! { u64: TMPFS_MAGIC = 0x0102_1994 }

flags! {
    /// With neither `WRONLY` nor `RDWR`, a file is opened for reading.
    struct OpenFlags: u32 {
        WRONLY = 0o1, RDWR = 0o2, ACCMODE = 0o3, CREAT = 0o100, EXCL = 0o200, NOCTTY = 0o400, TRUNC = 0o1000,
        APPEND = 0o2000, NONBLOCK = 0o4000, DIRECTORY = 0o200_000, NOFOLLOW = 0o400_000, CLOEXEC = 0o2_000_000,
        PATH = 0o10_000_000, TMPFILE = 0o20_000_000,
    }

    struct AtFlags: u32 { SYMLINK_NOFOLLOW = 0x100, REMOVEDIR = 0x200, SYMLINK_FOLLOW = 0x400, EMPTY_PATH = 0x1000 }
}

structures! {
    struct IoVec { base: u64, length: u64 }

    /// `struct stat`.
    struct FileStatus {
        device: u64, inode: u64, mode: u32, links: u32, user: u32, group: u32, special_device: u64, padding: u64,
        size: u64, block_size: u32, more_padding: u32, blocks: u64,
        accessed: Timespec, modified: Timespec, changed: Timespec, unused: u64,
    }

    /// A `statx_timestamp` has the bytes of a `timespec` whose nanoseconds are in range.
    struct Statx {
        mask: u32, block_size: u32, attributes: u64, links: u32, user: u32, group: u32, mode: u16, padding: u16,
        inode: u64, size: u64, blocks: u64, attributes_mask: u64,
        accessed: Timespec, born: Timespec, changed: Timespec, modified: Timespec,
        special_major: u32, special_minor: u32, major: u32, minor: u32, unused: [u64; 14],
    }

    struct Statfs {
        kind: u64, block_size: u64, blocks: u64, free_blocks: u64, available_blocks: u64, files: u64, free_files: u64,
        id: u64, name_length: u64, fragment_size: u64, flags: u64, unused: [u64; 4],
    }

    struct Flock { kind: u16, whence: u16, padding: u32, start: i64, length: i64, pid: u32, more_padding: u32 }
}

/// What comes before the name in a `linux_dirent64`.
#[derive(Clone, Copy, zerocopy::FromBytes, zerocopy::Immutable, zerocopy::IntoBytes)]
#[repr(C, packed)]
pub struct DirentHeader {
    pub inode: u64,
    pub next: u64,
    pub length: u16,
    pub kind: u8,
}
