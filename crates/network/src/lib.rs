//! The one way from a block to a network. The host resolves names, connects, speaks TLS and judges each request.
//!
//! | Module | Job |
//! |---|---|
//! | `settings`, `rule`, `address` | what the operator lists, and which addresses count as private |
//! | `policy` | those settings once checked, with what one session has used of them |
//! | `gateway` | one block's connections: their limits, their records and their end |
//! | `upstream` | the host's connection to a destination |
//! | `relay`, `http`, `proxy` | what passes over a connection |
//! | `tls`, `secret` | certificates on both sides, and the values that blocks must not see |
//!
//! This crate is a part of `fumehood`, which exports what is meant for its users.

#![forbid(unsafe_code)]

mod address;
mod gateway;
mod http;
mod policy;
mod proxy;
mod relay;
mod rule;
mod secret;
mod settings;
mod tls;
mod upstream;

pub use self::{
    gateway::{Findings, Gateway, Overseer},
    http::admitted_heads,
    policy::{Access, Policy},
    rule::{Destination, Host, Rule},
    settings::{Allowance, Network, NetworkError},
    upstream::Upstream,
};

/// Either side of a connection.
pub trait Stream: tokio::io::AsyncRead + tokio::io::AsyncWrite + Send + Unpin {}

impl<T: tokio::io::AsyncRead + tokio::io::AsyncWrite + Send + Unpin> Stream for T {}
