//! Waiting for descriptors.

flags! {
    struct PollEvents: u16 {
        IN = 0x1, PRI = 0x2, OUT = 0x4, ERR = 0x8, HUP = 0x10, NVAL = 0x20, RDNORM = 0x40, WRNORM = 0x100,
        RDHUP = 0x2000,
    }
}

structures! {
    struct PollFd { fd: i32, wanted: u16, happened: u16 }

    /// The last argument of `pselect6`.
    struct SelectMask { mask: u64, size: u64 }
}
