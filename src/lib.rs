//! Runs the code blocks that language models write: sandboxed, approved and recorded.

pub mod backend;
mod block;
mod limits;
mod workspace;

pub use block::{Block, Language};
pub use limits::Limits;
pub use workspace::Workspace;
