//! What asks a command to stop: a signal, or the end of whoever reads its output.

use std::{fs, io, thread, time::Duration};

use futures_util::{FutureExt, StreamExt, stream};
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    io::retry_on_intr,
    process::Signal,
};
use tokio::signal::unix::{SignalKind, signal};

use crate::CancellationToken;

/// What a person or a supervisor sends, and sends again when the first has not been enough.
const INSISTENT: [Signal; 3] = [Signal::INT, Signal::TERM, Signal::QUIT];
/// These too would end the process with a block unrecorded, unless it was started with them ignored, as by `nohup`.
const OTHERS: [Signal; 5] = [
    Signal::HUP,
    Signal::USR1,
    Signal::USR2,
    Signal::ALARM,
    Signal::XCPU,
];
const INTERRUPTED: i32 = 130;
/// Wrappers such as `timeout` signal both the process and its group, which is one request.
const ECHO: Duration = Duration::from_millis(500);

/// Fires `stop` when the command must end in good order.
pub(super) fn watch(stop: &CancellationToken) -> io::Result<()> {
    watch_signals(stop.clone())?;
    watch_output(stop.clone())
}

/// The first signal cancels, and an insistent one after it ends the process at once.
fn watch_signals(stop: CancellationToken) -> io::Result<()> {
    let listen = |number: Signal| signal(SignalKind::from_raw(number.as_raw()));
    // With a handler, a write past `ulimit -f` fails as on a full disk, instead of killing the process.
    drop(listen(Signal::XFSZ)?);
    let ignored = ignored_signals();
    let heeded = OTHERS
        .iter()
        .filter(|it| ignored >> (it.as_raw() - 1) & 1 == 0);
    let mut signals = stream::SelectAll::new();
    for &number in INSISTENT.iter().chain(heeded) {
        let mut listener = listen(number)?;
        let arrivals = stream::poll_fn(move |context| listener.poll_recv(context));
        signals.push(arrivals.map(move |()| number));
    }
    tokio::spawn(async move {
        if signals.next().await.is_some() {
            stop.cancel();
        }
        tokio::time::sleep(ECHO).await;
        while let Some(Some(_)) = signals.next().now_or_never() {}
        while let Some(number) = signals.next().await {
            if INSISTENT.contains(&number) {
                std::process::exit(INTERRUPTED);
            }
        }
    });
    Ok(())
}

/// A bit for each signal that the process ignores, the lowest for signal 1.
fn ignored_signals() -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok())
        .unwrap_or(0)
}

/// A failed write would not do: a block may be silent, or past the output that is streamed.
fn watch_output(stop: CancellationToken) -> io::Result<()> {
    if output_closes(Some(&Timespec::default())) {
        stop.cancel();
        return Ok(());
    }
    let watch = move || {
        if output_closes(None) {
            stop.cancel();
        }
    };
    thread::Builder::new().spawn(watch).map(drop)
}

fn output_closes(within: Option<&Timespec>) -> bool {
    let stdout = io::stdout();
    // Errors and hang-ups are reported without being asked for.
    let mut watched = [PollFd::new(&stdout, PollFlags::empty())];
    retry_on_intr(|| poll(&mut watched, within)).is_ok()
        && (watched[0].revents()).intersects(PollFlags::ERR | PollFlags::HUP)
}
