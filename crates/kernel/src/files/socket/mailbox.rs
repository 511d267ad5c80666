//! The datagrams that wait for one socket to receive them.

use std::{collections::VecDeque, sync::Arc};

use parking_lot::Mutex;

use super::Name;
use crate::{Charge, CopyError, Errno, descriptors::Copier, services::Services};

/// How much may wait, with each datagram's overhead. One more datagram is taken while there is any room.
const CAPACITY: usize = 1 << 20;
/// What a datagram counts for besides its bytes, so that empty ones are bounded too.
const OVERHEAD: usize = 256;

#[derive(Clone)]
pub struct Datagram {
    pub sender: Name,
    pub bytes: Vec<u8>,
}

#[derive(Default)]
pub struct Mailbox(Mutex<Contents>);

#[derive(Default)]
struct Contents {
    datagrams: VecDeque<(Datagram, Charge)>,
    size: usize,
    arrivals: u64,
    departures: u64,
}

impl Datagram {
    fn size(&self) -> usize {
        self.bytes.len() + OVERHEAD
    }
}

impl Mailbox {
    pub fn copy(self: &Arc<Self>, copier: &mut Copier) -> Result<Arc<Self>, CopyError> {
        copier.shared(self, |copier| {
            let original = self.0.lock();
            let copies = (original.datagrams.iter())
                .map(|(it, _)| Ok((it.clone(), copier.charge(it.size() as u64)?)));
            let datagrams = copies.collect::<Result<_, CopyError>>()?;
            Ok(Self(Mutex::new(Contents {
                datagrams,
                ..*original
            })))
        })
    }

    /// Fails with `EAGAIN` if it is full.
    pub fn put(&self, services: &Services, datagram: Datagram) -> Result<(), Errno> {
        if self.is_full() {
            return Err(Errno::AGAIN);
        }
        let charge = Charge::of(&services.memory, datagram.size() as u64)?;
        let mut contents = self.0.lock();
        contents.size += datagram.size();
        contents.arrivals += 1;
        contents.datagrams.push_back((datagram, charge));
        Ok(())
    }

    pub fn take(&self, only_looks: bool) -> Option<Datagram> {
        let mut contents = self.0.lock();
        if only_looks {
            return Some(contents.datagrams.front()?.0.clone());
        }
        let (datagram, _) = contents.datagrams.pop_front()?;
        contents.departures += u64::from(contents.size >= CAPACITY);
        contents.size -= datagram.size();
        let left = contents.datagrams.len();
        contents.datagrams.shrink_to(left.next_power_of_two() * 2);
        Some(datagram)
    }

    /// The length of the first datagram.
    pub fn next_length(&self) -> Option<usize> {
        Some(self.0.lock().datagrams.front()?.0.bytes.len())
    }

    pub fn is_full(&self) -> bool {
        self.0.lock().size >= CAPACITY
    }

    /// How many datagrams have arrived.
    pub fn arrivals(&self) -> u64 {
        self.0.lock().arrivals
    }

    /// How many have been taken while it was full.
    pub fn departures(&self) -> u64 {
        self.0.lock().departures
    }
}
