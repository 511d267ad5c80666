//! Makes a system call on a command's behalf.

use std::{sync::Arc, time::Duration};

use fumehood_kernel::{Call, Errno, Pid, Reply};
use parking_lot::Mutex;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::machine::{
    system::{Next, Pause, System},
    thread::yield_once,
};

/// Far more than a busy host keeps a thread waiting.
const MAX_OVERRUN: Duration = Duration::from_millis(500);

/// The memory that a call sees, which holds only its arguments. WASI's structures are not Linux's, and a command's own
/// memory has no room for ours.
pub struct Frame(Vec<u8>);

impl Frame {
    pub fn new() -> Self {
        // Address 0 means no argument.
        Self(vec![0; 8])
    }

    /// The address of `length` new zeros.
    pub fn reserve(&mut self, length: usize) -> u64 {
        let address = self.0.len().next_multiple_of(8);
        self.0.resize(address + length, 0);
        address as u64
    }

    pub fn put(&mut self, value: &(impl IntoBytes + Immutable + ?Sized)) -> u64 {
        let address = self.reserve(0);
        self.0.extend_from_slice(value.as_bytes());
        address
    }

    pub fn put_path(&mut self, path: &[u8]) -> Result<u64, Errno> {
        if path.contains(&0) {
            return Err(Errno::INVAL);
        }
        Ok(self.put(&*[path, b"\0"].concat()))
    }

    pub fn bytes(&self, address: u64, length: u64) -> &[u8] {
        let rest = self.0.get(address as usize..).unwrap_or_default();
        &rest[..rest.len().min(length as usize)]
    }

    pub fn read<T: FromBytes>(&self, address: u64) -> Result<T, Errno> {
        T::read_from_bytes(self.bytes(address, size_of::<T>() as u64)).map_err(|_| Errno::FAULT)
    }
}

pub struct Line {
    pub pid: Pid,
    pub system: Arc<Mutex<System>>,
}

fn call_of(number: u64, given: &[u64]) -> Call {
    let mut args = [0; 6];
    args[..given.len()].copy_from_slice(given);
    Call { number, args }
}

fn result_of(reply: i64) -> Result<u64, Errno> {
    u64::try_from(reply >> 1).map_err(|_| Errno((reply >> 1).unsigned_abs() as u16))
}

impl Line {
    pub async fn call(&self, number: u64, frame: &mut Frame, args: &[u64]) -> Result<u64, Errno> {
        loop {
            let next =
                (self.system.lock()).call(self.pid, self.pid, &mut frame.0, call_of(number, args));
            match next {
                Next::Return(reply) => return result_of(reply),
                Next::PauseAndRetry(pause) => self.pause(pause).await,
                Next::PauseAndReturn(reply) => {
                    self.pause(Pause::Ready).await;
                    return result_of(reply);
                }
            }
        }
    }

    /// For a call that never waits.
    pub fn call_at_once(&self, number: u64, frame: &mut Frame, args: &[u64]) -> Result<u64, Errno> {
        match (self.system.lock().kernel).call(self.pid, &mut frame.0, call_of(number, args)) {
            Reply::Done(reply) => result_of(reply),
            _ => Err(Errno::AGAIN),
        }
    }

    /// A call that cannot pause burns little fuel, however much it does. So a loop of costly ones could keep the block
    /// from being stopped for minutes, and is ended instead.
    pub fn check_not_overdue(&self) -> wasmtime::Result<()> {
        let is_overdue = self.system.lock().turn.ends.elapsed() > MAX_OVERRUN;
        wasmtime::ensure!(
            !is_overdue,
            "it asked for random bytes or its arguments without a pause"
        );
        Ok(())
    }

    async fn pause(&self, pause: Pause) {
        self.system.lock().turn.pause = Some(pause);
        yield_once().await;
    }
}
