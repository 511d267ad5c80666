//! A guest's calls of host tools. To the kernel they are bytes: it passes them on, and holds each reply
//! until the guest takes it. The guest's side is `_fumehood/tools.py`.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
};

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{Answer, Caller, Kernel, Pid, abi::Errno};
use crate::extension::{ToolLine, ToolRequest};

/// Bounds what the host holds, and runs at once, for one block.
const MAX_IN_PROGRESS: usize = 32;

/// Shared, so that a thread which outlives its block cannot take another block's reply for its own.
static NEXT_TICKET: AtomicU32 = AtomicU32::new(0);

/// Replies on their way from the host's task to the block's thread.
#[derive(Default)]
struct Inbox {
    replies: Mutex<Vec<(u32, String)>>,
    bell: Notify,
}

pub struct Tools {
    line: ToolLine,
    inbox: Arc<Inbox>,
    /// Who is to take each reply, if anyone still is, and the reply once it has come.
    tickets: BTreeMap<u32, (Option<Pid>, Option<String>)>,
}

impl Kernel {
    pub(crate) fn connect_tools(&mut self, line: Option<ToolLine>) {
        self.tools = line.map(|line| Tools {
            line,
            inbox: Arc::default(),
            tickets: BTreeMap::new(),
        });
    }

    /// Resolves when there may be a reply to collect.
    pub fn tool_reply(&self) -> impl Future<Output = ()> + use<> {
        let inbox = self.tools.as_ref().map(|tools| tools.inbox.clone());
        async move {
            match inbox {
                Some(inbox) => inbox.bell.notified().await,
                None => std::future::pending().await,
            }
        }
    }

    pub fn collect_tool_replies(&mut self) {
        let Some(tools) = &mut self.tools else { return };
        let replies = std::mem::take(&mut *tools.inbox.replies.lock());
        if replies.is_empty() {
            return;
        }
        for (ticket, reply) in replies {
            tools
                .tickets
                .entry(ticket)
                .and_modify(|it| it.1 = Some(reply));
        }
        self.wake();
    }

    pub(super) fn start_tool(&mut self, who: &mut Caller, address: u32, length: u32) -> Answer {
        let tools = self.tools.as_mut().ok_or(Errno::NOSYS)?;
        // A call that was given up still counts until the host has finished with it.
        tools.tickets.retain(|_, (owner, reply)| {
            reply.is_none() || owner.is_some_and(|pid| self.processes.contains_key(&pid))
        });
        if tools.tickets.len() >= MAX_IN_PROGRESS {
            Err(Errno::AGAIN)?;
        }
        let length = tools.line.max_bytes.min(length as usize);
        let text = who.memory.bytes(address, length)?.to_vec();
        // Larger numbers would read as errors.
        let ticket = NEXT_TICKET.fetch_add(1, Relaxed) % (1 << 30);
        let inbox = tools.inbox.clone();
        let reply = Box::new(move |reply| {
            inbox.replies.lock().push((ticket, reply));
            inbox.bell.notify_one();
        });
        (tools.line.requests.send(ToolRequest { text, reply })).map_err(|_| Errno::NOSYS)?;
        tools.tickets.insert(ticket, (Some(who.pid), None));
        Ok(ticket)
    }

    fn ticket(
        &mut self,
        who: &Caller,
        ticket: u32,
    ) -> Result<&mut (Option<Pid>, Option<String>), Errno> {
        let found = self
            .tools
            .as_mut()
            .and_then(|it| it.tickets.get_mut(&ticket));
        found.filter(|it| it.0 == Some(who.pid)).ok_or(Errno::INVAL)
    }

    /// The length of the reply.
    pub(super) fn wait_for_tool(&mut self, who: &Caller, ticket: u32) -> Answer {
        match &self.ticket(who, ticket)?.1 {
            Some(reply) => Ok(reply.len() as u32),
            None => Err(self.wait(who, None, Errno::INTR)),
        }
    }

    /// Copies as much of the reply as there is and as fits, and gives the ticket up.
    pub(super) fn take_tool_reply(
        &mut self,
        who: &mut Caller,
        ticket: u32,
        address: u32,
        length: u32,
    ) -> Result<u32, Errno> {
        let (owner, reply) = self.ticket(who, ticket)?;
        *owner = None;
        let reply = reply.as_deref().unwrap_or_default().as_bytes();
        let part = &reply[..reply.len().min(length as usize)];
        who.memory.put(address, part).map(|()| 0)
    }
}
