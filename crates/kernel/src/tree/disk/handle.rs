//! Guests' share of the host's descriptors.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use rustix::process::{Resource, getrlimit};

use crate::{Errno, services::Services};

/// Descriptors of the host's that guests hold, over all kernels.
static HELD: AtomicU64 = AtomicU64::new(0);
/// A kernel's first few may come from a reserve, so that greedy ones cannot leave others with none.
const MODEST: u64 = 8;

/// The right to hold one of the host's descriptors.
pub struct HostHandle {
    pub services: Arc<Services>,
}

impl HostHandle {
    /// Guests share half of the host's descriptors, so that the host never runs out. One kernel gets half of those.
    pub fn take(services: &Arc<Services>) -> Result<Self, Errno> {
        let share = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX) / 2;
        let own = services.host_handles.fetch_add(1, Relaxed) + 1;
        let all = HELD.fetch_add(1, Relaxed) + 1;
        let handle = Self {
            services: services.clone(),
        };
        let reserve = if own > MODEST { share / 4 } else { 0 };
        if all > share - reserve || own > share / 2 {
            let advice =
                "The block has more files open than the host allows; close each when done with it.";
            services.advise(advice.into());
            return Err(Errno::NFILE);
        }
        Ok(handle)
    }
}

impl Drop for HostHandle {
    fn drop(&mut self) {
        self.services.host_handles.fetch_sub(1, Relaxed);
        HELD.fetch_sub(1, Relaxed);
    }
}
