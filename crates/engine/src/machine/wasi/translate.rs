//! From Linux's numbers and structures to WASI's, and back.

use fumehood_kernel::{
    Errno,
    abi::{
        file::{AtFlags, FileStatus, OpenFlags, UTIME_NOW, UTIME_OMIT},
        mode,
        time::Timespec,
    },
};
use wasmtime_wasi::p1::types::{
    self, Error, Fdflags, Filestat, Filetype, Fstflags, Lookupflags, Oflags, Rights,
};

const NANOSECONDS: u64 = 1_000_000_000;

pub fn error(errno: Errno) -> Error {
    use types::Errno as Wasi;
    Error::from(match errno {
        Errno::ACCES => Wasi::Acces,
        Errno::AGAIN => Wasi::Again,
        Errno::BADF => Wasi::Badf,
        Errno::BUSY => Wasi::Busy,
        Errno::CONNRESET => Wasi::Connreset,
        Errno::DQUOT => Wasi::Dquot,
        Errno::EXIST => Wasi::Exist,
        Errno::FAULT => Wasi::Fault,
        Errno::FBIG => Wasi::Fbig,
        Errno::INTR => Wasi::Intr,
        Errno::INVAL => Wasi::Inval,
        Errno::ISDIR => Wasi::Isdir,
        Errno::LOOP => Wasi::Loop,
        Errno::MFILE => Wasi::Mfile,
        Errno::MLINK => Wasi::Mlink,
        Errno::NAMETOOLONG => Wasi::Nametoolong,
        Errno::NFILE | Errno::HOST_NFILE => Wasi::Nfile,
        Errno::NOENT => Wasi::Noent,
        Errno::NOMEM => Wasi::Nomem,
        Errno::NOSPC => Wasi::Nospc,
        Errno::NOSYS => Wasi::Nosys,
        Errno::NOTDIR => Wasi::Notdir,
        Errno::NOTEMPTY => Wasi::Notempty,
        Errno::NXIO => Wasi::Nxio,
        Errno::OPNOTSUPP => Wasi::Notsup,
        Errno::PERM => Wasi::Perm,
        Errno::PIPE => Wasi::Pipe,
        Errno::ROFS => Wasi::Rofs,
        Errno::SPIPE => Wasi::Spipe,
        Errno::XDEV => Wasi::Xdev,
        _ => Wasi::Io,
    })
}

pub fn file_type(file_mode: u32) -> Filetype {
    match file_mode & mode::TYPE {
        mode::FILE => Filetype::RegularFile,
        mode::DIRECTORY => Filetype::Directory,
        mode::LINK => Filetype::SymbolicLink,
        mode::DEVICE => Filetype::CharacterDevice,
        mode::SOCKET => Filetype::SocketStream,
        _ => Filetype::Unknown,
    }
}

pub fn timestamp(time: Timespec) -> u64 {
    let seconds = u64::try_from(time.seconds).unwrap_or(0);
    (seconds.saturating_mul(NANOSECONDS)).saturating_add(time.nanoseconds.cast_unsigned())
}

pub fn timespec(nanoseconds: u64) -> Timespec {
    Timespec {
        seconds: (nanoseconds / NANOSECONDS).cast_signed(),
        nanoseconds: (nanoseconds % NANOSECONDS).cast_signed(),
    }
}

pub fn file_status(status: &FileStatus) -> Filestat {
    Filestat {
        dev: status.device,
        ino: status.inode,
        filetype: file_type(status.mode),
        nlink: status.links.into(),
        size: status.size,
        atim: timestamp(status.accessed),
        mtim: timestamp(status.modified),
        ctim: timestamp(status.changed),
    }
}

/// What `utimensat` takes.
pub fn times(accessed: u64, modified: u64, flags: Fstflags) -> [Timespec; 2] {
    let special = |nanoseconds| Timespec {
        seconds: 0,
        nanoseconds,
    };
    let time = |given, is_given, is_now| match () {
        () if flags.contains(is_now) => special(UTIME_NOW),
        () if flags.contains(is_given) => timespec(given),
        () => special(UTIME_OMIT),
    };
    [
        time(accessed, Fstflags::ATIM, Fstflags::ATIM_NOW),
        time(modified, Fstflags::MTIM, Fstflags::MTIM_NOW),
    ]
}

pub fn lookup(flags: Lookupflags) -> u64 {
    let mut at = AtFlags::empty();
    at.set(
        AtFlags::SYMLINK_NOFOLLOW,
        !flags.contains(Lookupflags::SYMLINK_FOLLOW),
    );
    at.bits().into()
}

pub fn status_flags(flags: Fdflags) -> OpenFlags {
    let mut open = OpenFlags::empty();
    open.set(OpenFlags::APPEND, flags.contains(Fdflags::APPEND));
    open.set(OpenFlags::NONBLOCK, flags.contains(Fdflags::NONBLOCK));
    open
}

pub fn open_flags(lookup: Lookupflags, how: Oflags, rights: Rights, status: Fdflags) -> OpenFlags {
    let mut open = status_flags(status);
    open.set(
        OpenFlags::NOFOLLOW,
        !lookup.contains(Lookupflags::SYMLINK_FOLLOW),
    );
    open.set(OpenFlags::CREAT, how.contains(Oflags::CREAT));
    open.set(OpenFlags::DIRECTORY, how.contains(Oflags::DIRECTORY));
    open.set(OpenFlags::EXCL, how.contains(Oflags::EXCL));
    open.set(OpenFlags::TRUNC, how.contains(Oflags::TRUNC));
    match (
        rights.contains(Rights::FD_READ),
        rights.contains(Rights::FD_WRITE) && !how.contains(Oflags::DIRECTORY),
    ) {
        (_, false) => open,
        (false, true) => open | OpenFlags::WRONLY,
        (true, true) => open | OpenFlags::RDWR,
    }
}

/// The kernel checks what a descriptor may do, so rights only tell its access mode.
pub fn descriptor_status(status: &FileStatus, open: OpenFlags) -> types::Fdstat {
    let (mut rights, mut fs_flags) = (Rights::all(), Fdflags::empty());
    if status.mode & mode::TYPE != mode::DIRECTORY {
        rights.set(
            Rights::FD_READ,
            open & OpenFlags::ACCMODE != OpenFlags::WRONLY,
        );
        rights.set(Rights::FD_WRITE, open.intersects(OpenFlags::ACCMODE));
    }
    fs_flags.set(Fdflags::APPEND, open.contains(OpenFlags::APPEND));
    fs_flags.set(Fdflags::NONBLOCK, open.contains(OpenFlags::NONBLOCK));
    types::Fdstat {
        fs_filetype: file_type(status.mode),
        fs_flags,
        fs_rights_base: rights,
        fs_rights_inheriting: Rights::all(),
    }
}
