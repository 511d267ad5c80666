//! The sizes of the structures are those of Linux's generic 64-bit interface.

use std::mem::offset_of;

use crate::abi::{file::*, poll::*, process::*, signal::*, time::*};

#[test]
fn structures_have_linuxs_sizes_and_offsets() {
    assert_eq!(size_of::<FileStatus>(), 128);
    assert_eq!(offset_of!(FileStatus, size), 48);
    assert_eq!(offset_of!(FileStatus, accessed), 72);
    assert_eq!(size_of::<Statx>(), 256);
    assert_eq!(offset_of!(Statx, accessed), 64);
    assert_eq!(size_of::<Statfs>(), 120);
    assert_eq!(size_of::<Flock>(), 32);
    assert_eq!(size_of::<DirentHeader>(), 19);
    assert_eq!(size_of::<PollFd>(), 8);
    assert_eq!(size_of::<Rusage>(), 144);
    assert_eq!(size_of::<Sysinfo>(), 112);
    assert_eq!(size_of::<Utsname>(), 390);
    assert_eq!(size_of::<SigAction>(), 24);
    assert_eq!(offset_of!(SigInfo, pid), 16);
    assert_eq!(size_of::<SignalStack>(), 24);
    assert_eq!(size_of::<Itimerval>(), 32);
}
