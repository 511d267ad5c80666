//! Waiting for descriptors.

constants! { u32:
    EPOLL_CTL_ADD = 1, EPOLL_CTL_DEL = 2, EPOLL_CTL_MOD = 3, EPOLLONESHOT = 1 << 30, EPOLLET = 1 << 31,
    EFD_SEMAPHORE = 1,
}

flags! {
    /// `poll` and `epoll` use the same bits.
    struct PollEvents: u16 {
        IN = 0x1, PRI = 0x2, OUT = 0x4, ERR = 0x8, HUP = 0x10, NVAL = 0x20, RDNORM = 0x40, WRNORM = 0x100,
        RDHUP = 0x2000,
    }
}

structures! {
    struct PollFd { fd: i32, wanted: u16, happened: u16 }

    /// The last argument of `pselect6`.
    struct SelectMask { mask: u64, size: u64 }

    struct EpollEvent { events: u32, padding: u32, data: u64 }
}
