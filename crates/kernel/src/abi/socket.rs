//! Sockets.

constants! { u32:
    AF_UNIX = 1, AF_INET = 2, AF_INET6 = 10, SOCK_STREAM = 1, SOCK_TYPE_MASK = 0xf, SHUT_RD = 0, SHUT_WR = 1,
    SOL_SOCKET = 1, SO_TYPE = 3, SO_SNDBUF = 7, SO_RCVBUF = 8, SO_DOMAIN = 39,
}

flags! {
    struct MessageFlags: u32 { OOB = 0x1, PEEK = 0x2, DONTWAIT = 0x40, NOSIGNAL = 0x4000 }
}

structures! {
    struct MessageHeader {
        name: u64, name_length: u32, padding: u32, buffers: u64, buffer_count: u64, control: u64, control_length: u64,
        flags: u32, more_padding: u32,
    }
}
