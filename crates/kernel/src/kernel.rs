//! The kernel as its scheduler sees it. It joins the three owners of state: processes, descriptors and the file tree.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use fumehood_types::{Limits, OutputSink};
use fumehood_workspace::Copies;

use crate::{
    Call, Channel, CopyError, Effect, Errno, Image, LiveProcess, Memory, MemoryBudget, PathRules,
    Pid, Reply, Script, StartError, Status, Tid, Volumes,
    abi::signal,
    calls::{self, Caller, Stop},
    descriptors::{Copier, Descriptors},
    files::{Context, Output},
    processes::Processes,
    services::Services,
    tree::Tree,
};

const HOST_OUT_OF_DESCRIPTORS: &str = "The host is out of file descriptors, so a file could not be opened. \
    The operator can raise its limit (ulimit -n) or run fewer sessions at once.";

/// What a kernel is given for its life.
pub struct Setup {
    /// The read-only files.
    pub image: Arc<Image>,
    /// The session's writable directories. Without them nothing can be written.
    pub volumes: Option<Arc<Volumes>>,
    /// The names that executable files may give, in the order in which [`Effect::Start`] counts them.
    pub programs: Arc<[String]>,
    /// The limits on processes, descriptors, disk and memory.
    pub limits: Limits,
    /// The memory that the kernel's buffers share with the guests.
    pub memory: Arc<MemoryBudget>,
    /// Where guests may write, and which paths are violations.
    pub paths: Arc<PathRules>,
}

/// What a kernel is given for one block.
pub struct Block {
    /// Where standard output and error go, those of processes from earlier blocks included.
    pub output: Arc<dyn OutputSink>,
    /// Who answers [`crate::CHANNEL_CALLS`].
    pub channel: Option<Box<dyn Channel>>,
    /// Who carries connections to a network.
    pub outside: Option<Arc<dyn crate::Outside>>,
    /// The block's code, unless that is a file in the work directory, and its input.
    pub scripts: Vec<Script>,
}

/// What a block leaves to tell.
#[derive(Debug)]
pub struct Report {
    /// Paths in the work directory that it created or changed, sorted.
    pub files: Vec<String>,
    /// Those that it deleted, sorted.
    pub deleted: Vec<String>,
    /// Whether there were more of either than a result may list.
    pub files_truncated: bool,
    /// Its attempts to reach outside the sandbox, each as a sentence.
    pub violations: Vec<String>,
    /// Sentences about the limits that it met.
    pub advice: Vec<String>,
}

/// A session's Linux. It may serve one block or many; its processes run only while a scheduler makes their calls.
///
/// Dropping it closes every file, and gives back the memory and the disk space that those held.
pub struct Kernel {
    pub(crate) processes: Processes,
    pub(crate) descriptors: Descriptors,
    pub(crate) tree: Tree,
    pub(crate) services: Arc<Services>,
    programs: Arc<[String]>,
    channel: Option<Box<dyn Channel>>,
}

impl Kernel {
    /// A kernel with no process.
    pub fn new(setup: Setup) -> Self {
        Self::booted_at(Instant::now(), setup)
    }

    fn booted_at(booted: Instant, setup: Setup) -> Self {
        let mut services = Services::new(setup.limits, setup.memory);
        services.booted = booted;
        let services = Arc::new(services);
        Self {
            processes: Processes::new(services.clone()),
            descriptors: Descriptors::new(services.clone()),
            tree: Tree::new(setup.image, setup.volumes, setup.paths, &services),
            services,
            programs: setup.programs,
            channel: None,
        }
    }

    /// A kernel for a forked session, with a copy of one process, its threads and its open files.
    ///
    /// The volumes in `setup` come from [`Volumes::copy`], with the same `copies`.
    pub fn copy(&self, pid: Pid, setup: Setup, copies: &Copies) -> Result<Self, CopyError> {
        let volumes = setup.volumes.clone();
        let mut copy = Self::booted_at(self.services.booted, setup);
        copy.services.continue_ids_of(&self.services);
        copy.processes.copy_from(&self.processes, pid)?;
        let mut copier = Copier::new(&copy.services, volumes.as_ref(), copies);
        (copy.descriptors).copy_from(&self.descriptors, pid, &mut copier)?;
        for effect in
            (copy.descriptors.mappings).copy_from(&self.descriptors.mappings, pid, &mut copier)?
        {
            copy.processes.push_effect(effect);
        }
        Ok(copy)
    }

    /// Starts a block, and catches up with what the host has done to open files since the last.
    pub fn begin_block(&mut self, block: Block) {
        self.services.take_findings();
        self.services.memory.begin_block();
        self.services.set_output(Some(block.output));
        self.channel = block.channel;
        *self.services.outside.lock() = block.outside;
        self.processes.begin_block();
        self.tree.begin_block(block.scripts, &self.descriptors);
        self.descriptors.mappings.begin_block();
        self.services.wake();
    }

    /// Lets go of what the block was given, and tells what it did. No process ends.
    pub fn end_block(&mut self) -> Report {
        (self.descriptors.mappings).end_block(&|open| self.tree.note_write(open));
        self.services.set_output(None);
        self.channel = None;
        if self.services.outside.lock().take().is_some() {
            let sockets = self.descriptors.open_files().filter_map(|it| it.kind());
            sockets.for_each(crate::files::socket::Socket::hang_up_on_host);
        }
        let findings = self.services.take_findings();
        let touched = self.tree.end_block();
        Report {
            files: touched.changed,
            deleted: touched.deleted,
            files_truncated: touched.is_cut,
            violations: findings.violations,
            advice: findings.advice,
        }
    }

    /// Starts a process in `directory`, which is a real path, with the block's input and output.
    pub fn start(
        &mut self,
        directory: &[u8],
        command: Vec<Vec<u8>>,
        environment: Vec<Vec<u8>>,
    ) -> Result<Pid, StartError> {
        let pid = self.processes.start().map_err(StartError::Process)?;
        self.descriptors.add_table(pid);
        (self.processes.get_mut(pid).map_err(StartError::Process)?).directory = directory.to_vec();
        let started = calls::start(&mut self.caller(pid, pid, &mut []), command, environment);
        started.inspect_err(|_| self.forget(pid)).map(|()| pid)
    }

    /// Makes, or makes again, a call for the thread `tid`, whose process has this `memory`.
    pub fn call(&mut self, tid: Tid, memory: &mut [u8], call: Call) -> Reply {
        let Some((pid, acting)) = self.processes.acting_as(tid) else {
            return Reply::Gone;
        };
        let answer = calls::answer(&mut self.caller(pid, acting, memory), call);
        self.settle();
        if let Ok(thread) = self.processes.thread_mut(acting) {
            thread.call.is_waiting = matches!(answer, Err(Stop::Wait(_)));
        }
        let reply = match answer {
            Ok(value) => value.cast_signed() << 1,
            Err(Stop::Error(Errno::HOST_NFILE)) => {
                self.services.advise(HOST_OUT_OF_DESCRIPTORS.into());
                Errno::NFILE.reply()
            }
            Err(Stop::Error(errno)) => errno.reply(),
            Err(Stop::Wait(until)) => return Reply::Wait(until),
            Err(Stop::Again) => return Reply::Again,
            Err(Stop::Gone) => return Reply::Gone,
        };
        self.processes.finish_call(acting);
        // The call may have ended its own process, as a write to a closed pipe does.
        if !self.processes.has_thread(tid) {
            return Reply::Gone;
        }
        Reply::Done(reply | i64::from(self.handler_is_due(tid)))
    }

    pub(crate) fn caller<'a>(&'a mut self, pid: Pid, tid: Tid, memory: &'a mut [u8]) -> Caller<'a> {
        Caller {
            pid,
            tid,
            memory: Memory::new(memory),
            processes: &mut self.processes,
            descriptors: &mut self.descriptors,
            tree: &self.tree,
            services: &self.services,
            programs: &self.programs,
            channel: &mut self.channel,
        }
    }

    /// Closes the files of processes that have ended. Closing a file can end further processes, by a signal.
    fn settle(&mut self) {
        let mut ended = Vec::new();
        loop {
            if let Some(pid) = self.processes.take_ended() {
                ended.push(pid);
                self.descriptors.remove_table(pid);
                if let Some(channel) = &mut self.channel {
                    channel.process_ended(pid);
                }
            } else if let Some((pid, closed)) = self.descriptors.take_closed() {
                closed.file.closed(&mut Context {
                    pid,
                    processes: &mut self.processes,
                    descriptors: &self.descriptors,
                    services: &self.services,
                });
            } else {
                break;
            }
        }
        // Last, because a deleted file that is now closed needs nothing written back.
        ended.into_iter().for_each(|pid| self.end_mappings(pid));
    }

    /// A process whose writes were lost has not succeeded.
    fn end_mappings(&mut self, pid: Pid) {
        let written =
            (self.descriptors.mappings).remove_all(pid, &|open| self.tree.note_write(open));
        if let (Err(_), Ok(process)) = (written, self.processes.get_mut(pid))
            && process.status == Some(Status::Exited(0))
        {
            process.status = Some(Status::Exited(1));
        }
    }

    /// The next thing that the scheduler must do.
    pub fn take_effect(&mut self) -> Option<Effect> {
        self.processes.take_effect()
    }

    /// Moves whenever something happens that a waiting call may be waiting for.
    pub fn epoch(&self) -> u64 {
        self.services.epoch()
    }

    /// Moves the epoch, for something that happened outside the kernel.
    pub fn wake(&mut self) {
        self.services.wake();
    }

    /// Fires the timers that are due, and returns when the next one is.
    pub fn run_timers(&mut self, now: Instant) -> Option<Instant> {
        let next = self.processes.run_timers(now);
        self.settle();
        next
    }

    /// How a process ended. For one that [`Kernel::start`] started, this is known until [`Kernel::forget_status`].
    pub fn status(&self, pid: Pid) -> Option<Status> {
        self.processes.get(pid).ok()?.status
    }

    /// Forgets a process that has ended, which until then counts against the limit on processes.
    pub fn forget_status(&mut self, pid: Pid) {
        if self.status(pid).is_some() {
            self.processes.forget(pid);
        }
    }

    /// The processes that have not ended, oldest first.
    pub fn live_processes(&self) -> Vec<LiveProcess> {
        self.processes.live().collect()
    }

    /// Ends a process at once.
    pub fn end(&mut self, pid: Pid, status: Status) {
        self.processes.end(pid, status);
        self.settle();
    }

    /// Sends a process one of the signals in [`signal`].
    pub fn signal(&mut self, pid: Pid, number: u8) {
        if (1..=signal::LAST).contains(&number) {
            self.processes.raise(pid, number, 0);
            self.settle();
        }
    }

    /// Drops a process's pending signals and its alarm.
    pub fn drop_signals(&mut self, pid: Pid) {
        if let Ok(process) = self.processes.get_mut(pid) {
            process.signals = process.signals.inherited();
        }
    }

    /// Takes back a new process or thread for which there turned out to be no room.
    pub fn forget(&mut self, id: Tid) {
        self.processes.forget(id);
        self.descriptors.remove_table(id);
        self.settle();
        self.end_mappings(id);
    }

    /// Whether the thread has a signal handler to run.
    pub fn handler_is_due(&self, tid: Tid) -> bool {
        self.processes.handler_is_due(tid)
    }

    /// Whether a signal has stopped the process.
    pub fn is_stopped(&self, pid: Pid) -> bool {
        self.processes.get(pid).is_ok_and(|process| process.stopped)
    }

    /// Counts time that a process spent running.
    pub fn charge(&mut self, pid: Pid, time: Duration) {
        self.processes.time_used += time;
        if let Ok(process) = self.processes.get_mut(pid) {
            process.cpu += time;
        }
    }

    /// Notes how much memory a process holds.
    pub fn set_resident(&mut self, pid: Pid, bytes: u64) {
        if let Ok(process) = self.processes.get_mut(pid) {
            process.resident = bytes;
        }
    }

    /// Tells the model, once, about a limit that its block met.
    pub fn advise(&mut self, sentence: String) {
        self.services.advise(sentence);
    }

    /// Whether the block has tried to reach outside the sandbox.
    pub fn has_violation(&self) -> bool {
        self.services.has_violation()
    }

    /// Whether any process could still write to the block's output.
    pub fn output_is_open(&self) -> bool {
        (self.descriptors.open_files()).any(|open| open.kind::<Output>().is_some())
    }
}
