//! The files in `/proc` that describe the machine: one processor, and the block's memory limit as its memory.

use std::time::{Duration, SystemTime};

use crate::{
    abi::{process::SYSTEM_NAMES, time::ticks},
    files::Context,
    processes::LARGEST_PID,
};

pub type Writer = fn(&Context) -> String;

/// By their paths below `/proc`, in order.
pub const FILES: [(&str, Writer); 10] = [
    ("cpuinfo", processors),
    ("loadavg", load),
    ("meminfo", memory),
    ("stat", activity),
    ("sys/kernel/hostname", |_| format!("{}\n", SYSTEM_NAMES[1])),
    ("sys/kernel/osrelease", |_| format!("{}\n", SYSTEM_NAMES[2])),
    ("sys/kernel/ostype", |_| format!("{}\n", SYSTEM_NAMES[0])),
    ("sys/kernel/pid_max", |_| format!("{LARGEST_PID}\n")),
    ("uptime", uptime),
    ("version", version),
];

/// What a directory holds of [`FILES`] and the directories above them. The top's path is empty.
pub fn names_in(directory: &[u8]) -> Vec<String> {
    let names = FILES.iter().filter_map(|(path, _)| {
        let rest = path.strip_prefix(str::from_utf8(directory).ok()?)?;
        let rest = if directory.is_empty() {
            rest
        } else {
            rest.strip_prefix('/')?
        };
        rest.split('/').next().map(String::from)
    });
    let mut names: Vec<_> = names.collect();
    names.dedup();
    names
}

fn processors(_: &Context) -> String {
    "processor\t: 0\nmodel name\t: WebAssembly\nphysical id\t: 0\ncore id\t\t: 0\ncpu cores\t: 1\n\n".into()
}

fn version(_: &Context) -> String {
    let [system, _, release, version, ..] = SYSTEM_NAMES;
    format!("{system} version {release} ({version})\n")
}

/// How many threads are not waiting, and how many there are.
fn threads(context: &Context) -> (usize, usize) {
    let processes = &*context.processes;
    let all = || processes.iter().flat_map(|it| processes.threads_of(it.pid));
    (
        all().filter(|&tid| !processes.is_waiting(tid)).count(),
        all().count(),
    )
}

/// As in `sysinfo`, no averages are kept.
fn load(context: &Context) -> String {
    let (running, all) = threads(context);
    format!(
        "0.00 0.00 0.00 {running}/{all} {}\n",
        context.processes.last_id()
    )
}

fn memory(context: &Context) -> String {
    let total = context.services.limits.memory;
    let free = total.saturating_sub(context.services.memory.used());
    let sizes = [
        ("MemTotal", total),
        ("MemFree", free),
        ("MemAvailable", free),
    ];
    let unused = [
        "Buffers",
        "Cached",
        "SwapCached",
        "Active",
        "Inactive",
        "SwapTotal",
        "SwapFree",
        "Shmem",
        "SReclaimable",
    ];
    let lines = sizes.into_iter().chain(unused.map(|name| (name, 0)));
    lines
        .map(|(name, bytes)| format!("{:<16}{:>8} kB\n", format!("{name}:"), bytes / 1024))
        .collect()
}

fn busy_and_idle(context: &Context) -> (Duration, Duration) {
    let busy = context.processes.time_used;
    (busy, context.services.booted.elapsed().saturating_sub(busy))
}

fn uptime(context: &Context) -> String {
    let (up, (_, idle)) = (context.services.booted.elapsed(), busy_and_idle(context));
    format!("{:.2} {:.2}\n", up.as_secs_f64(), idle.as_secs_f64())
}

fn activity(context: &Context) -> String {
    let (busy, idle) = busy_and_idle(context);
    let times = format!("{} 0 0 {} 0 0 0 0 0 0", ticks(busy), ticks(idle));
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    let boot = now
        .saturating_sub(context.services.booted.elapsed())
        .as_secs();
    let (started, (running, _)) = (context.processes.started(), threads(context));
    format!(
        "cpu  {times}\ncpu0 {times}\nintr 0\nctxt 0\nbtime {boot}\nprocesses {started}\nprocs_running {running}\nprocs_blocked 0\n"
    )
}
