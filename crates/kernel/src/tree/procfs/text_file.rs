//! An open file in `/proc`. Its text is made anew by each read from its start, so a program can keep it open and rewind.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{machine, process};
use crate::{
    Charge, CopyError, Errno, Pid, Tid,
    descriptors::Copier,
    files::{Context, File},
    services::Services,
    tree::Stat,
};

/// What a file describes, and the function that writes its text.
#[derive(Clone, Copy)]
pub enum Subject {
    Machine(machine::Writer),
    Thread(Pid, Tid, process::Writer),
}

pub struct TextFile {
    subject: Subject,
    stat: Stat,
    text: Mutex<(Vec<u8>, Charge)>,
}

impl TextFile {
    pub fn new(subject: Subject, stat: Stat, services: &Arc<Services>) -> Self {
        let text = Mutex::new((Vec::new(), services.memory.charge()));
        Self {
            subject,
            stat,
            text,
        }
    }
}

impl File for TextFile {
    fn stat(&self) -> Result<Stat, Errno> {
        Ok(self.stat)
    }

    fn copy(&self, copier: &mut Copier) -> Result<Box<dyn File>, CopyError> {
        Ok(Box::new(Self::new(
            self.subject,
            self.stat,
            copier.services,
        )))
    }

    fn read(&self, context: &mut Context, into: &mut [u8], offset: u64) -> Result<usize, Errno> {
        let (text, charge) = &mut *self.text.lock();
        if offset == 0 || text.is_empty() {
            let new = match self.subject {
                Subject::Machine(write) => write(context).into(),
                Subject::Thread(pid, tid, write) => {
                    write(context, context.processes.get(pid)?, tid)
                }
            };
            if !charge.raise_to(new.len() as u64) {
                return Err(Errno::NOMEM);
            }
            *text = new;
        }
        let rest = text
            .get(usize::try_from(offset).unwrap_or(usize::MAX)..)
            .unwrap_or_default();
        let count = rest.len().min(into.len());
        into[..count].copy_from_slice(&rest[..count]);
        Ok(count)
    }
}
