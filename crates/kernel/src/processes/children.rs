//! What a parent learns by waiting for its children.

use std::time::Duration;

use super::{Pid, Process, Processes, Status};
use crate::{
    Errno,
    abi::{process::WaitOptions, signal},
};

/// The children that a parent asks about.
#[derive(Clone, Copy)]
pub enum Children {
    All,
    One(Pid),
    InGroup(Pid),
}

/// Something that has happened to a child.
pub struct ChildEvent {
    pub pid: Pid,
    /// One of the `CLD_` codes.
    pub code: u32,
    /// The exit code or the signal.
    pub status: u8,
    /// Its time and that of its own children.
    pub cpu: Duration,
}

fn event_of(child: &Process, options: WaitOptions) -> Option<ChildEvent> {
    let (option, code, status) = match (child.status, child.unreported) {
        (Some(Status::Exited(code)), _) => (WaitOptions::EXITED, signal::CLD_EXITED, code),
        (Some(Status::Signalled(number)), _) => (WaitOptions::EXITED, signal::CLD_KILLED, number),
        (None, Some(signal::CONT)) => (WaitOptions::CONTINUED, signal::CLD_CONTINUED, signal::CONT),
        (None, Some(number)) => (WaitOptions::STOPPED, signal::CLD_STOPPED, number),
        (None, None) => return None,
    };
    options.contains(option).then(|| ChildEvent {
        pid: child.pid,
        code,
        status,
        cpu: child.cpu + child.children_cpu,
    })
}

impl Processes {
    /// The first event of the kinds in `options`. Fails if there is no such child.
    pub fn child_event(
        &self,
        parent: Pid,
        which: Children,
        options: WaitOptions,
    ) -> Result<Option<ChildEvent>, Errno> {
        let is_chosen = |child: &&Process| match which {
            Children::All => true,
            Children::One(pid) => child.pid == pid,
            Children::InGroup(group) => child.group == group,
        };
        let children = self.iter().filter(|child| child.parent == parent);
        let mut chosen = children.filter(is_chosen).peekable();
        chosen.peek().ok_or(Errno::CHILD)?;
        Ok(chosen.find_map(|child| event_of(child, options)))
    }

    /// Notes that the parent knows of an event. A dead child is then gone.
    pub fn collect(&mut self, event: &ChildEvent) -> Result<(), Errno> {
        let child = self.get_mut(event.pid)?;
        child.unreported = None;
        if child.status.is_some() {
            let parent = child.parent;
            self.table.remove(&event.pid);
            self.get_mut(parent)?.children_cpu += event.cpu;
        }
        Ok(())
    }
}
