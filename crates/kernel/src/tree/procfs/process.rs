//! The files in `/proc` that describe a process, or one of its threads.

use crate::{
    Status, Tid,
    abi::{process::USER, signal, time::ticks},
    files::Context,
    mappings::PAGE,
    processes::Process,
};

pub type Writer = fn(&Context, &Process, Tid) -> Vec<u8>;

pub const FILES: [(&str, Writer); 6] = [
    ("cmdline", command_line),
    ("comm", |_, process, _| [&process.name[..], b"\n"].concat()),
    // Programs read this to find their shared libraries, and a guest has none.
    ("maps", |_, _, _| Vec::new()),
    ("stat", summary),
    ("statm", memory),
    ("status", status),
];

fn command_line(_: &Context, process: &Process, _: Tid) -> Vec<u8> {
    match process.status {
        None => process.command_line.to_vec(),
        Some(_) => Vec::new(),
    }
}

/// A letter and a word.
fn state(context: &Context, process: &Process, tid: Tid) -> (char, &'static str) {
    match process.status {
        Some(_) => ('Z', "zombie"),
        None if process.stopped => ('T', "stopped"),
        None if context.processes.is_waiting(tid) => ('S', "sleeping"),
        None => ('R', "running"),
    }
}

fn resident(process: &Process) -> u64 {
    if process.status.is_none() {
        process.resident
    } else {
        0
    }
}

fn thread_count(context: &Context, process: &Process) -> usize {
    context.processes.threads_of(process.pid).count().max(1)
}

/// The 52 fields that proc_pid_stat(5) numbers. Those that mean nothing here are 0.
fn summary(context: &Context, process: &Process, tid: Tid) -> Vec<u8> {
    let born = process
        .born
        .saturating_duration_since(context.services.booted);
    let exit_status = match process.status {
        Some(Status::Exited(code)) => u64::from(code) << 8,
        Some(Status::Signalled(signal)) => signal.into(),
        None => 0,
    };
    let known: [(usize, i128); _] = [
        (4, process.parent.into()),
        (5, process.group.into()),
        (6, process.session.into()),
        (8, -1),
        (14, ticks(process.cpu).into()),
        (16, ticks(process.children_cpu).into()),
        (18, (20 + process.nice).into()),
        (19, process.nice.into()),
        (20, thread_count(context, process) as i128),
        (22, ticks(born).into()),
        (23, resident(process).into()),
        (24, (resident(process) / PAGE).into()),
        (25, u64::MAX.into()),
        (38, signal::CHLD.into()),
        (52, exit_status.into()),
    ];
    let value = |field| known.iter().find(|it| it.0 == field).map_or(0, |it| it.1);
    let numbers: String = (4..=52).map(|field| format!(" {}", value(field))).collect();
    let (letter, _) = state(context, process, tid);
    [
        format!("{tid} (").as_bytes(),
        &process.name,
        format!(") {letter}{numbers}\n").as_bytes(),
    ]
    .concat()
}

fn memory(_: &Context, process: &Process, _: Tid) -> Vec<u8> {
    let pages = resident(process) / PAGE;
    format!("{pages} {pages} 0 0 0 {pages} 0\n").into()
}

fn status(context: &Context, process: &Process, tid: Tid) -> Vec<u8> {
    let ((letter, word), kib) = (state(context, process, tid), resident(process) / 1024);
    let (users, size) = (
        format!("{USER}\t{USER}\t{USER}\t{USER}"),
        format!("{kib:>8} kB"),
    );
    let lines = [
        // A line break in the name would pass for another line.
        ("Name", process.name.escape_ascii().to_string()),
        ("Umask", format!("{:04o}", process.umask)),
        ("State", format!("{letter} ({word})")),
        ("Tgid", process.pid.to_string()),
        ("Pid", tid.to_string()),
        ("PPid", process.parent.to_string()),
        ("TracerPid", "0".into()),
        ("Uid", users.clone()),
        ("Gid", users),
        ("Groups", format!("{USER} ")),
        ("VmSize", size.clone()),
        ("VmRSS", size),
        ("Threads", thread_count(context, process).to_string()),
        ("ShdPnd", format!("{:016x}", process.signals.pending)),
        ("Cpus_allowed_list", "0".into()),
    ];
    lines
        .map(|(name, value)| format!("{name}:\t{value}\n"))
        .concat()
        .into()
}
