//! Sockets.

constants! { u16: AF_UNSPEC = 0, AF_UNIX = 1, AF_INET = 2, AF_INET6 = 10 }

constants! { u32:
    SOCK_STREAM = 1, SOCK_DGRAM = 2, SOCK_RAW = 3, SOCK_TYPE_MASK = 0xf, SHUT_RD = 0, SHUT_WR = 1, SHUT_RDWR = 2,
    SOL_SOCKET = 1, IPPROTO_IP = 0, IPPROTO_TCP = 6, IPPROTO_UDP = 17, IPPROTO_IPV6 = 41,
    SO_REUSEADDR = 2, SO_TYPE = 3, SO_ERROR = 4, SO_DONTROUTE = 5, SO_BROADCAST = 6, SO_SNDBUF = 7, SO_RCVBUF = 8,
    SO_KEEPALIVE = 9, SO_OOBINLINE = 10, SO_PRIORITY = 12, SO_LINGER = 13, SO_REUSEPORT = 15, SO_RCVTIMEO = 20,
    SO_SNDTIMEO = 21, SO_ACCEPTCONN = 30, SO_PROTOCOL = 38, SO_DOMAIN = 39,
    IP_TOS = 1, IP_TTL = 2, IP_MULTICAST_TTL = 33, IP_MULTICAST_LOOP = 34,
    IPV6_UNICAST_HOPS = 16, IPV6_MULTICAST_HOPS = 18, IPV6_V6ONLY = 26, IPV6_TCLASS = 67,
    TCP_NODELAY = 1, TCP_MAXSEG = 2, TCP_CORK = 3, TCP_KEEPIDLE = 4, TCP_KEEPINTVL = 5, TCP_KEEPCNT = 6,
    TCP_DEFER_ACCEPT = 9, TCP_QUICKACK = 12, TCP_USER_TIMEOUT = 18, TCP_FASTOPEN = 23, TCP_NOTSENT_LOWAT = 25,
}

constants! { usize: SOMAXCONN = 4096, UNIX_PATH_MAX = 108, SOCKADDR_MAX = 128 }

flags! {
    struct MessageFlags: u32 {
        OOB = 0x1, PEEK = 0x2, TRUNC = 0x20, DONTWAIT = 0x40, WAITALL = 0x100, ERRQUEUE = 0x2000, NOSIGNAL = 0x4000,
    }
}

structures! {
    /// `sockaddr_in`. The port's high byte comes first.
    struct Ipv4Address { family: u16, port: [u8; 2], host: [u8; 4], padding: [u8; 8] }

    /// `sockaddr_in6`, less the scope at its end, which a caller may leave out.
    struct Ipv6Address { family: u16, port: [u8; 2], flow: u32, host: [u8; 16] }

    struct MessageHeader {
        name: u64, name_length: u32, padding: u32, buffers: u64, buffer_count: u64, control: u64, control_length: u64,
        flags: u32, more_padding: u32,
    }
}
