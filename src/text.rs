//! Text from outside: decoding it, and keeping it from acting on a terminal or hiding from a reader.

pub(crate) use fumehood_types::text::{Cleaner, is_hidden, quote, shorten, unix_newlines};
pub use fumehood_types::text::{clean, decode, visible, wrap_untrusted};
