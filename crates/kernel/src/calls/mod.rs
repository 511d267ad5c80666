//! System calls. [`table`] names them all; each handler decodes its arguments and calls whoever owns the state.

mod argument;
mod attributes;
mod caller;
mod children;
mod control;
mod epoll;
mod exec;
mod host;
mod locks;
mod mappings;
mod messages;
mod names;
mod open;
mod poll;
mod signals;
mod sockets;
mod system;
pub mod table;
mod threads;
mod time;
mod transfer;

pub use self::{
    caller::{Caller, Stop},
    exec::start,
    table::{answer, number},
};
