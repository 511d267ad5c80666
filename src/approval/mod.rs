//! The question to an approver, its answer, and the gate that turns a yes into the right to run once.

mod approver;
mod changes;
#[cfg(feature = "mcp")]
pub(crate) mod desk;
pub(crate) mod gate;
mod highlight;
mod request;
pub(crate) mod terminal;

pub use approver::{
    ApproveAll, Approver, ApproverError, Decider, DeciderKind, Decision, approve_with,
    approve_with_async,
};
#[cfg(feature = "cli")]
pub(crate) use changes::render_changes;
pub use gate::Approved;
pub use request::Request;
pub use terminal::TerminalApprover;
