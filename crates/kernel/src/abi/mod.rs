//! The constants and structures that guests and the kernel share, with no logic. They are those of Linux's generic
//! 64-bit interface, which RISC-V uses, and a few of our own from `runtimes/shim/include/fumehood.h`.

#![allow(
    missing_docs,
    reason = "the names are Linux's, and its manual describes them"
)]

macro_rules! constants {
    ($kind:ty: $($name:ident = $value:expr),* $(,)?) => { $(pub const $name: $kind = $value;)* };
}

/// Structures that are copied to and from a guest's memory. None may have padding that is not a field.
macro_rules! structures {
    ($($(#[$meta:meta])* struct $name:ident { $($field:ident: $kind:ty),* $(,)? })*) => { $(
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, Default, zerocopy::FromBytes, zerocopy::Immutable, zerocopy::IntoBytes)]
        #[repr(C)]
        pub struct $name { $(pub $field: $kind),* }
    )* };
}

macro_rules! flags {
    ($($(#[$meta:meta])* struct $name:ident: $kind:ty { $($flag:ident = $value:expr),* $(,)? })*) => { $(
        bitflags::bitflags! {
            $(#[$meta])*
            #[derive(Clone, Copy, Debug, PartialEq, Eq)]
            pub struct $name: $kind { $(const $flag = $value;)* }
        }
    )* };
}

mod errno;
pub mod file;
pub mod mode;
pub mod poll;
pub mod process;
pub mod signal;
pub mod socket;
pub mod terminal;
pub mod time;

pub use self::errno::Errno;
