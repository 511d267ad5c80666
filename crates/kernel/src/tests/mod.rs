//! The kernel is plain synchronous code, so its tests need no WebAssembly.

mod documentation;
mod epoll;
mod guest;
mod layout;
mod loopback;
mod paths;
mod root;
mod terminals;
mod tripwires;

use std::{cell::RefCell, collections::BTreeSet};

use proptest::{
    collection::vec,
    prelude::any,
    test_runner::{Config, RngSeed, TestRunner},
};

use crate::{calls::table::number::*, fuzzing::random_calls};

/// The same cases on every run.
fn seeded(cases: u32) -> TestRunner {
    TestRunner::new(Config {
        cases,
        rng_seed: RngSeed::Fixed(0x00f0_0d5e),
        failure_persistence: None,
        ..Config::default()
    })
}

#[test]
fn g9_g10_no_sequence_of_calls_panics_leaks_or_reaches_the_canary() {
    let succeeded = RefCell::new(BTreeSet::new());
    let result = seeded(400).run(&vec(any::<[u8; 8]>(), 0..500), |calls| {
        succeeded
            .borrow_mut()
            .extend(random_calls(calls.as_flattened()));
        Ok(())
    });
    result.unwrap();
    // Calls that only ever failed would prove little.
    for number in [
        LINKAT, RENAMEAT2, UNLINKAT, PWRITE64, GETDENTS64, EXECVE, WAITID, ACCEPT4, FLOCK, SENDTO,
        RECVFROM, EPOLL_CTL,
    ] {
        assert!(
            succeeded.borrow().contains(&number),
            "call {number} never succeeded"
        );
    }
}
