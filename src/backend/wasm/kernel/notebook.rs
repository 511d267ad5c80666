//! What the kernel does for an interpreter that outlives its block. The guest's side is
//! `runtimes/python/src/notebook.c`.

use std::{collections::BTreeMap, io, mem::take};

use super::{
    Answer, Caller, Kernel, Pid, Status, Stop, Tid,
    abi::{Errno, signal},
    fs::Volumes,
    io::Files,
    memory::MemoryBudget,
    process::{FIRST_PID, Process, Thread},
};
use crate::{artifact::ArtifactCollector, workspace::Copies};

const MAX_MEDIA_TYPE: usize = 64;

/// One block of a stateful session.
pub struct Cell {
    path: Vec<u8>,
    pub artifacts: ArtifactCollector,
    /// Set when the interpreter has finished the block.
    pub ended: Option<Ended>,
}

#[derive(Clone, Copy)]
pub struct Ended {
    pub code: u8,
    /// Where the interpreter is to be entered for the next block.
    pub entry: u32,
}

/// The interpreter's process and all that it has open, between two blocks.
pub struct KeptProcess {
    processes: BTreeMap<Pid, Process>,
    threads: BTreeMap<Tid, Thread>,
    files: Files,
    last_pid: Pid,
}

impl Cell {
    pub fn new(path: Vec<u8>, artifacts: ArtifactCollector) -> Self {
        Self {
            path,
            artifacts,
            ended: None,
        }
    }
}

impl KeptProcess {
    /// The same process in a forked session, with that session's files open. `volumes` are the original's and its own.
    pub fn copy(
        &self,
        copies: &Copies,
        volumes: [&Volumes; 2],
        memory: &MemoryBudget,
    ) -> io::Result<Self> {
        Ok(Self {
            processes: self.processes.clone(),
            threads: self.threads.clone(),
            files: self.files.copy(copies, volumes, memory)?,
            last_pid: self.last_pid,
        })
    }
}

impl Kernel {
    /// Only the interpreter's own first thread has a cell.
    fn cell_of(&mut self, who: &Caller) -> Result<&mut Cell, Errno> {
        self.cell
            .as_mut()
            .filter(|_| who.tid == FIRST_PID)
            .ok_or(Errno::NOSYS)
    }

    pub(super) fn block_path(
        &mut self,
        who: &mut Caller,
        buffer: u32,
        size: u32,
    ) -> Result<u32, Errno> {
        let path = &self.cell_of(who)?.path;
        who.memory
            .put(buffer, &path[..path.len().min(size as usize)])?;
        Ok(size.min(path.len() as u32))
    }

    pub(super) fn end_block(&mut self, who: &Caller, code: u32, entry: u32) -> Answer {
        self.cell_of(who)?.ended = Some(Ended {
            code: code as u8,
            entry,
        });
        Err(Stop::Wait(None))
    }

    pub(super) fn display(
        &mut self,
        who: &mut Caller,
        media_type: u32,
        data: u32,
        length: u32,
    ) -> Result<u32, Errno> {
        let artifacts = &mut self.cell.as_mut().ok_or(Errno::NOSYS)?.artifacts;
        let media_type = who.memory.string(media_type, MAX_MEDIA_TYPE)?;
        artifacts.add(&media_type, who.memory.bytes(data, length as usize)?);
        Ok(0)
    }

    /// Ends every process but the interpreter. Returns whether there was one.
    pub fn end_others(&mut self) -> bool {
        let others = self
            .processes
            .keys()
            .copied()
            .filter(|&pid| pid != FIRST_PID);
        let alive: Vec<_> = others.filter(|&pid| self.status(pid).is_none()).collect();
        for &pid in &alive {
            self.end(pid, Status::Signalled(signal::KILL));
        }
        !alive.is_empty()
    }

    /// As Ctrl-C, but the interpreter need not wait for its children to heed it.
    pub fn interrupt(&mut self) {
        self.raise(FIRST_PID, signal::INT, 0);
        self.end_others();
    }

    /// Takes the interpreter out of this block's kernel. No signal or alarm of the block goes with it.
    pub fn keep_process(&mut self) -> KeptProcess {
        if let Ok(process) = self.process(FIRST_PID) {
            process.signals = process.signals.inherited();
        }
        KeptProcess {
            processes: take(&mut self.processes),
            threads: take(&mut self.threads),
            files: take(&mut self.files),
            last_pid: self.last_pid,
        }
    }

    /// Puts a kept interpreter in a kernel that has no process yet.
    pub fn adopt(&mut self, kept: KeptProcess) -> Pid {
        (self.processes, self.threads) = (kept.processes, kept.threads);
        (self.files, self.last_pid) = (kept.files, kept.last_pid);
        self.refresh_open_files();
        FIRST_PID
    }
}
