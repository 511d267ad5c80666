//! Terminals.

constants! { u32:
    TCGETS = 0x5401, TCSETS = 0x5402, TCSETSW = 0x5403, TCSETSF = 0x5404, TCSBRK = 0x5409, TCXONC = 0x540a,
    TCFLSH = 0x540b, TIOCSCTTY = 0x540e, TIOCGPGRP = 0x540f, TIOCSPGRP = 0x5410, TIOCOUTQ = 0x5411,
    TIOCGWINSZ = 0x5413, TIOCSWINSZ = 0x5414, TIOCNOTTY = 0x5422, TIOCGSID = 0x5429, TIOCGPTN = 0x8004_5430,
    TIOCSPTLCK = 0x4004_5431,
    TCIFLUSH = 0, TCOFLUSH = 1, TCIOFLUSH = 2, TCOOFF = 0, TCOON = 1, TCIOFF = 2, TCION = 3,
    B38400 = 0o17, CS8 = 0o60, CREAD = 0o200,
}

constants! { usize:
    VINTR = 0, VQUIT = 1, VERASE = 2, VKILL = 3, VEOF = 4, VTIME = 5, VMIN = 6, VSTART = 8, VSTOP = 9, VSUSP = 10,
    VEOL = 11, VREPRINT = 12, VDISCARD = 13, VWERASE = 14, VLNEXT = 15, VEOL2 = 16,
}

flags! {
    struct InputModes: u32 {
        ISTRIP = 0o40, INLCR = 0o100, IGNCR = 0o200, ICRNL = 0o400, IXON = 0o2000, IXANY = 0o4000, IUTF8 = 0o40_000,
    }

    struct OutputModes: u32 { OPOST = 0o1, ONLCR = 0o4, OCRNL = 0o10 }

    struct LocalModes: u32 {
        ISIG = 0o1, ICANON = 0o2, ECHO = 0o10, ECHOE = 0o20, ECHOK = 0o40, ECHONL = 0o100, NOFLSH = 0o200,
        ECHOCTL = 0o1000, ECHOKE = 0o4000, IEXTEN = 0o100_000,
    }
}

structures! {
    /// The kernel's `termios`, which is the start of the C library's.
    struct Termios { input: u32, output: u32, control: u32, local: u32, discipline: u8, characters: [u8; 19] }

    struct WindowSize { rows: u16, columns: u16, width: u16, height: u16 }
}
