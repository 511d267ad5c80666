//! Attempts to reach outside the sandbox. All of them fail anyway; this is how the operator finds out.

use super::{Kernel, abi::Errno};

/// A block that may go on after a violation could otherwise fill the host's memory with them.
const MAX_REPORTED: usize = 16;
const MAX_QUOTED_BYTES: usize = 200;

/// Where a missing file is only a library looking for something optional.
const PROBED: [&[u8]; 9] = [
    b"bin", b"dev", b"etc", b"lib", b"lib64", b"proc", b"share", b"sys", b"usr",
];

impl Kernel {
    pub fn has_violation(&self) -> bool {
        !self.violations.is_empty()
    }

    fn note_violation(&mut self, sentence: String) {
        if self.violations.len() < MAX_REPORTED && !self.violations.contains(&sentence) {
            self.violations.push(sentence);
        }
    }

    /// Judges a failed attempt to open or create `path`, which is absolute and in no writable directory.
    pub(super) fn missed_outside(&mut self, verb: &str, path: &[u8]) {
        let top = path.split(|&byte| byte == b'/').nth(1).unwrap_or_default();
        if !PROBED.contains(&top) {
            self.note_violation(format!(
                "The block tried to {verb} {}, which is outside the sandbox. It may write in /workspace, /tmp and $HOME.",
                quoted(path)
            ));
        }
    }

    pub(super) fn followed_link_out(&mut self, link: &[u8]) {
        self.note_violation(format!(
            "The block followed the link {}, which leads out of the work directory. It may write in /workspace, /tmp and $HOME.",
            quoted(link)
        ));
    }

    pub(super) fn reached_for_network(&mut self, action: &str) -> Errno {
        self.note_violation(format!(
            "The block tried to {action}, but the sandbox has no network."
        ));
        Errno::NETUNREACH
    }

    pub(super) fn tried_to_change_user(&mut self, id: u32) -> Errno {
        self.note_violation(format!(
            "The block tried to become user or group {id}; it must stay the user that it is."
        ));
        Errno::PERM
    }
}

/// A guest's text, shortened, with control characters escaped.
pub(super) fn quoted(text: &[u8]) -> String {
    format!(
        "{:?}",
        String::from_utf8_lossy(&text[..text.len().min(MAX_QUOTED_BYTES)])
    )
}
