//! From registers to a handler's arguments, and from its result to a register.

use crate::{
    Pointer,
    abi::{
        file::{AtFlags, OpenFlags},
        process::WaitOptions,
        socket::MessageFlags,
    },
};

pub trait Argument {
    fn decode(register: u64) -> Self;
}

/// As on Linux, a 32-bit argument is the low half of its register, whatever the high half holds.
macro_rules! integers {
    ($($kind:ty),*) => { $(impl Argument for $kind {
        fn decode(register: u64) -> Self {
            register as Self
        }
    })* };
}

macro_rules! flags {
    ($($kind:ty),*) => { $(impl Argument for $kind {
        fn decode(register: u64) -> Self {
            Self::from_bits_retain(u32::decode(register))
        }
    })* };
}

integers!(u32, i32, u64, i64);
flags!(AtFlags, MessageFlags, OpenFlags, WaitOptions);

impl Argument for usize {
    fn decode(register: u64) -> Self {
        register.try_into().unwrap_or(Self::MAX)
    }
}

impl<T> Argument for Pointer<T> {
    fn decode(register: u64) -> Self {
        Self::new(register)
    }
}

pub trait Returned {
    fn encode(self) -> u64;
}

impl Returned for () {
    fn encode(self) -> u64 {
        0
    }
}

macro_rules! results {
    ($($kind:ty),*) => { $(impl Returned for $kind {
        fn encode(self) -> u64 {
            self as u64
        }
    })* };
}

results!(u32, u64, usize);
