//! Signals.

constants! { u8:
    HUP = 1, INT = 2, QUIT = 3, ILL = 4, ABRT = 6, BUS = 7, FPE = 8, KILL = 9, SEGV = 11, PIPE = 13, ALRM = 14,
    TERM = 15, CHLD = 17, CONT = 18, STOP = 19, TSTP = 20, TTIN = 21, TTOU = 22, URG = 23, WINCH = 28, LAST = 64,
}

constants! { u64: SIG_DFL = 0, SIG_IGN = 1, SA_NOCLDWAIT = 2, SA_NODEFER = 0x4000_0000, SA_RESETHAND = 0x8000_0000 }

constants! { u32:
    SIG_BLOCK = 0, SIG_UNBLOCK = 1, SIG_SETMASK = 2, SS_DISABLE = 2,
    CLD_EXITED = 1, CLD_KILLED = 2, CLD_STOPPED = 5, CLD_CONTINUED = 6,
}

structures! {
    struct SigAction { handler: u64, flags: u64, mask: u64 }

    /// The start of a `siginfo_t`, which is all of it that the kernel fills in.
    struct SigInfo { signal: u32, errno: u32, code: u32, padding: u32, pid: u32, user: u32, status: u32 }

    struct SignalStack { base: u64, flags: u32, padding: u32, size: u64 }

    /// Our own: a handler for the shim to run, and the mask to restore afterwards.
    struct Delivery { signal: u32, sender: u32, handler: u64, flags: u64, old_mask: u64 }
}
