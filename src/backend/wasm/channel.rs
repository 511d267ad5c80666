//! A guest's calls of the host: to display a result, and to use the operator's tools.
//!
//! The guest's sides are `runtimes/python/src/native.c` and `_fumehood/tools.py`.

use std::{
    collections::BTreeMap,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use fumehood_engine::Bell;
use fumehood_kernel::{Address, Channel, Errno, Pid, Request, Response};
use fumehood_types::artifact::ArtifactCollector;
use parking_lot::Mutex;

use crate::extension::{ToolLine, ToolRequest};

/// (media type, data, length)
const DISPLAY: u64 = 1012;
/// (0, request, length): a ticket.
const START_TOOL: u64 = 1020;
/// (ticket): the length of the reply.
const WAIT_FOR_TOOL: u64 = 1021;
/// (ticket, buffer, size): copies what there is of the reply, and gives the ticket up.
const TAKE_REPLY: u64 = 1022;

const MAX_MEDIA_TYPE: usize = 64;
/// Bounds what the host holds, and runs at once, for one block. Further calls wait their turn.
const MAX_IN_PROGRESS: usize = 32;

/// Shared, so that a thread which outlives its block cannot take another block's reply for its own.
static NEXT_TICKET: AtomicU64 = AtomicU64::new(0);

/// One block's channel.
pub struct HostCalls {
    /// Only a notebook's block has one, or any block if a pack can draw charts.
    artifacts: Option<Arc<Mutex<ArtifactCollector>>>,
    tools: Option<ToolLine>,
    bell: Arc<Bell>,
    tickets: BTreeMap<u64, Ticket>,
}

struct Ticket {
    /// Who is to take the reply, if anyone still is.
    owner: Option<Pid>,
    reply: Arc<OnceLock<String>>,
}

impl HostCalls {
    pub fn new(
        artifacts: Option<Arc<Mutex<ArtifactCollector>>>,
        tools: Option<ToolLine>,
        bell: Arc<Bell>,
    ) -> Self {
        let tickets = BTreeMap::new();
        Self {
            artifacts,
            tools,
            bell,
            tickets,
        }
    }

    fn answer(
        &mut self,
        Request {
            pid,
            call,
            mut memory,
            ..
        }: Request<'_>,
    ) -> Result<Response, Errno> {
        let [first, address, length, ..] = call.args;
        let (address, length) = (Address::new(address), length as usize);
        Ok(match call.number {
            DISPLAY => {
                let artifacts = self.artifacts.as_ref().ok_or(Errno::NOSYS)?;
                let media_type = memory.string(Address::new(first), MAX_MEDIA_TYPE)?;
                artifacts
                    .lock()
                    .add(&media_type, memory.bytes(address, length)?);
                Response::Done(0)
            }
            START_TOOL => {
                let length = self
                    .tools
                    .as_ref()
                    .ok_or(Errno::NOSYS)?
                    .max_bytes
                    .min(length);
                self.start_tool(pid, memory.bytes(address, length)?)?
            }
            WAIT_FOR_TOOL => match self.ticket(pid, first)?.reply.get() {
                Some(reply) => Response::Done(reply.len() as u64),
                None => Response::Wait,
            },
            TAKE_REPLY => {
                let ticket = self.ticket(pid, first)?;
                ticket.owner = None;
                let reply = ticket.reply.get().map_or(&[][..], String::as_bytes);
                memory.put(address, &reply[..reply.len().min(length)])?;
                self.let_others_start();
                Response::Done(0)
            }
            _ => return Err(Errno::NOSYS),
        })
    }

    fn start_tool(&mut self, pid: Pid, text: &[u8]) -> Result<Response, Errno> {
        let line = self.tools.as_ref().ok_or(Errno::NOSYS)?;
        // A call that was given up still counts until the host has finished with it.
        (self.tickets).retain(|_, ticket| ticket.reply.get().is_none() || ticket.owner.is_some());
        if self.tickets.len() >= MAX_IN_PROGRESS {
            return Ok(Response::Wait);
        }
        let reply = Arc::<OnceLock<String>>::default();
        let (slot, bell) = (reply.clone(), self.bell.clone());
        let request = ToolRequest {
            text: text.to_vec(),
            reply: Box::new(move |reply| {
                slot.get_or_init(|| reply);
                bell.answer();
            }),
        };
        self.bell.expect_answer();
        line.requests.send(request).map_err(|_| Errno::NOSYS)?;
        // The guest keeps it in an `int`.
        let number = NEXT_TICKET.fetch_add(1, Relaxed) % (1 << 30);
        self.tickets.insert(
            number,
            Ticket {
                owner: Some(pid),
                reply,
            },
        );
        Ok(Response::Done(number))
    }

    fn let_others_start(&self) {
        if self.tickets.len() >= MAX_IN_PROGRESS {
            self.bell.ring();
        }
    }

    fn ticket(&mut self, pid: Pid, number: u64) -> Result<&mut Ticket, Errno> {
        let ticket = self.tickets.get_mut(&number);
        ticket
            .filter(|it| it.owner == Some(pid))
            .ok_or(Errno::INVAL)
    }
}

impl Channel for HostCalls {
    fn call(&mut self, request: Request<'_>) -> Response {
        self.answer(request).unwrap_or_else(Response::Error)
    }

    fn process_ended(&mut self, pid: Pid) {
        for ticket in self.tickets.values_mut() {
            ticket.owner.take_if(|owner| *owner == pid);
        }
        self.let_others_start();
    }
}
