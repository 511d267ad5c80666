//! The two calls by which a resident takes a block and ends it.

use std::sync::{Arc, OnceLock};

use fumehood_kernel::{Address, Channel, Errno, Pid, Request, Response};

/// (buffer, size): the length of the path of the block's script.
const BLOCK_PATH: u64 = 1010;
/// (exit code, entry): returns when there is another block.
const END_BLOCK: u64 = 1011;

/// What the scheduler and the channel know of a block that a resident runs.
#[derive(Default)]
pub struct Handover {
    pub resident: OnceLock<Pid>,
    /// The exit code and the entry, once the resident has finished.
    pub ended: OnceLock<(u8, u64)>,
}

pub struct ResidentChannel {
    pub handover: Arc<Handover>,
    pub path: Vec<u8>,
    /// Until then, a call to end the block is still that of the last one.
    pub is_path_taken: bool,
    /// The residents whose block this is not.
    pub parked: Vec<Pid>,
    /// Gets every other call.
    pub next: Option<Box<dyn Channel>>,
}

impl Channel for ResidentChannel {
    fn call(&mut self, mut request: Request<'_>) -> Response {
        let is_its_block = self.handover.resident.get() == Some(&request.tid);
        let [first, second, ..] = request.call.args;
        match (request.call.number, &mut self.next) {
            (BLOCK_PATH, _) if is_its_block => {
                self.is_path_taken = true;
                let path = &self.path[..self.path.len().min(second as usize)];
                let put = request.memory.put(Address::new(first), path);
                put.map_or_else(Response::Error, |()| Response::Done(path.len() as u64))
            }
            (END_BLOCK, _) if is_its_block && !self.is_path_taken => Response::Done(0),
            (END_BLOCK, _) if is_its_block => {
                self.handover.ended.get_or_init(|| (first as u8, second));
                Response::Park
            }
            (END_BLOCK, _) if self.parked.contains(&request.tid) => Response::Park,
            (BLOCK_PATH | END_BLOCK, _) | (_, None) => Errno::NOSYS.into(),
            (_, Some(next)) => next.call(request),
        }
    }

    fn process_ended(&mut self, pid: Pid) {
        self.next
            .iter_mut()
            .for_each(|next| next.process_ended(pid));
    }
}
