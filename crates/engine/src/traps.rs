//! Keeps a guest's trap from reaching the host's signal handlers.
//!
//! wasmtime catches traps with a handler that it installs once. A host may replace that later with one that ends the
//! process, as Python's `faulthandler` does both when it is enabled and when it is disabled. So while guests run, a
//! stand-in takes the place of any such handler. It gives a guest's fault to wasmtime, and any other to the host.
#![expect(unsafe_code)]

use std::{
    cell::Cell,
    ffi::{c_int, c_void},
    mem, ptr,
    sync::atomic::{AtomicI32, AtomicUsize, Ordering::SeqCst},
};

use libc::{SIG_DFL, sigaction, siginfo_t};
use parking_lot::Mutex;

type Handler = unsafe extern "C" fn(c_int, *mut siginfo_t, *mut c_void);

const SIGNALS: &[c_int] = &[
    libc::SIGSEGV,
    libc::SIGILL,
    #[cfg(target_arch = "x86_64")]
    libc::SIGFPE,
];

static WASMTIMES_HANDLER: AtomicUsize = AtomicUsize::new(SIG_DFL);
/// How many threads are running guests, and the host's actions for which the stand-in is in place.
static SHIELDED: Mutex<(usize, [Option<sigaction>; SIGNALS.len()])> =
    Mutex::new((0, [None; SIGNALS.len()]));
/// The handler and the flags of those actions again, for the stand-in, which cannot take a lock.
static DISPLACED: [(AtomicUsize, AtomicI32); SIGNALS.len()] =
    [const { (AtomicUsize::new(SIG_DFL), AtomicI32::new(0)) }; SIGNALS.len()];

thread_local!(static RUNS_GUESTS: Cell<bool> = const { Cell::new(false) });

/// Call this just after making the first engine.
pub fn remember_wasmtimes_handler() {
    let action = exchange(libc::SIGILL, None);
    if action.sa_flags & libc::SA_SIGINFO != 0 {
        WASMTIMES_HANDLER.store(action.sa_sigaction, SeqCst);
    }
}

/// While this lives, a fault on its thread goes to wasmtime.
pub struct Shield(());

impl Shield {
    pub fn raise() -> Self {
        RUNS_GUESTS.set(true);
        let (wasmtimes, mut shielded) = (WASMTIMES_HANDLER.load(SeqCst), SHIELDED.lock());
        shielded.0 += 1;
        for (index, &signal) in SIGNALS.iter().enumerate().filter(|_| wasmtimes != SIG_DFL) {
            let hosts = exchange(signal, None);
            if ![wasmtimes, stand_in_address()].contains(&hosts.sa_sigaction) {
                DISPLACED[index].0.store(hosts.sa_sigaction, SeqCst);
                DISPLACED[index].1.store(hosts.sa_flags, SeqCst);
                let flags = libc::SA_SIGINFO | libc::SA_NODEFER | libc::SA_ONSTACK;
                shielded.1[index] =
                    Some(exchange(signal, Some(&action(stand_in_address(), flags))));
            }
        }
        Self(())
    }
}

impl Drop for Shield {
    fn drop(&mut self) {
        RUNS_GUESTS.set(false);
        let mut shielded = SHIELDED.lock();
        shielded.0 -= 1;
        if shielded.0 > 0 {
            return;
        }
        for (displaced, &signal) in shielded.1.iter_mut().zip(SIGNALS) {
            if let Some(hosts) = displaced.take()
                && exchange(signal, None).sa_sigaction == stand_in_address()
            {
                exchange(signal, Some(&hosts));
            }
        }
    }
}

fn stand_in_address() -> usize {
    (stand_in as *const ()).expose_provenance()
}

unsafe extern "C" fn stand_in(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    if RUNS_GUESTS.get() {
        let wasmtimes = ptr::with_exposed_provenance::<()>(WASMTIMES_HANDLER.load(SeqCst));
        // SAFETY: the system gave this address as that of a handler with `SA_SIGINFO`, and these are its arguments.
        return unsafe { mem::transmute::<*const (), Handler>(wasmtimes)(signal, info, context) };
    }
    let Some(index) = SIGNALS.iter().position(|&it| it == signal) else {
        return;
    };
    // Only once, in case the host's handler passes the signal back.
    let (handler, flags) = &DISPLACED[index];
    exchange(
        signal,
        Some(&action(handler.swap(SIG_DFL, SeqCst), flags.load(SeqCst))),
    );
    // A fault happens again when this returns, but a signal that was sent does not.
    // SAFETY: the system passes a valid `info`, and `raise` may be called in a handler.
    unsafe {
        if (*info).si_code <= 0 {
            libc::raise(signal);
        }
    }
}

fn action(handler: usize, flags: c_int) -> sigaction {
    // SAFETY: all zeros are the default action with an empty mask.
    let mut action: sigaction = unsafe { mem::zeroed() };
    (action.sa_sigaction, action.sa_flags) = (handler, flags);
    action
}

/// A signal's action, which `new` then replaces.
fn exchange(signal: c_int, new: Option<&sigaction>) -> sigaction {
    let mut old = action(SIG_DFL, 0);
    // SAFETY: both pointers are valid, and `new` holds the stand-in or a handler that the host itself had installed.
    unsafe { sigaction(signal, new.map_or(ptr::null(), ptr::from_ref), &raw mut old) };
    old
}
