//! The rewriter and the verifier on programs from wasm-smith, with fixed seeds.

use std::collections::BTreeMap;

use wasmtime::{Trap, Val};

use super::host::{End, Guest};
use crate::{fuzz, generate};

fn choices(seed: u64) -> Vec<u8> {
    let mut state = seed.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let next = || {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
        (state >> 32) as u8
    };
    std::iter::repeat_with(next).take(16 << 10).collect()
}

/// References cannot be compared between stores, beyond whether they are null.
fn bits(value: &Val) -> u128 {
    match *value {
        Val::I32(bits) => bits.cast_unsigned().into(),
        Val::I64(bits) => bits.cast_unsigned().into(),
        Val::F32(bits) => bits.into(),
        Val::F64(bits) => bits.into(),
        Val::V128(bits) => bits.as_u128(),
        reference => reference.ref_().unwrap().is_null().into(),
    }
}

fn globals(guest: &mut Guest) -> Vec<u128> {
    let exports = guest.instance.exports(&mut guest.store);
    let globals: Vec<_> = (exports.filter(|export| export.name() != crate::FUEL_EXPORT))
        .filter_map(|export| export.into_global())
        .collect();
    globals
        .iter()
        .map(|global| bits(&global.get(&mut guest.store)))
        .collect()
}

/// The name of each exported function, with arguments for it.
fn calls(guest: &mut Guest) -> Vec<(String, Vec<Val>)> {
    let functions: Vec<_> = (guest.instance.exports(&mut guest.store))
        .filter_map(|export| Some((export.name().to_owned(), export.into_func()?)))
        .collect();
    let argument = |ty: wasmtime::ValType| match ty {
        wasmtime::ValType::I32 => Val::I32(3),
        other => Val::default_for_ty(&other).unwrap(),
    };
    let with_arguments = |(name, function): (_, wasmtime::Func)| {
        (
            name,
            function.ty(&guest.store).params().map(argument).collect(),
        )
    };
    functions.into_iter().map(with_arguments).collect()
}

#[test]
fn g10_the_verifier_accepts_every_generated_program_once_it_is_rewritten() {
    (0..1000).for_each(|seed| fuzz(&choices(seed)));
}

#[test]
fn g10_generated_programs_pause_in_time_and_give_the_results_that_they_give_unmetered() {
    let mut seen = BTreeMap::<_, u32>::new();
    for seed in 0..300 {
        let program = generate::program(&choices(seed)).unwrap();
        // An element segment may be out of bounds.
        let Ok(mut plain) = Guest::unmetered(&program) else {
            continue;
        };
        let mut metered = Guest::metered(&program).unwrap();
        let mut are_in_step = true;
        for (name, arguments) in calls(&mut plain) {
            let (expected, _) = plain.call(&name, &arguments);
            let (end, _) = metered.call(&name, &arguments);
            let kind = match (&expected, &end) {
                (_, End::Trapped(Trap::OutOfFuel)) => panic!("seed {seed}: {name} did not pause"),
                (End::Trapped(Trap::OutOfFuel), End::KeptPausing) => "endless",
                _ if !are_in_step => continue,
                // Frames differ in size, and a copy that is out of bounds may have been begun.
                (
                    End::Trapped(Trap::StackOverflow | Trap::MemoryOutOfBounds | Trap::OutOfFuel),
                    _,
                )
                | (_, End::Trapped(Trap::StackOverflow) | End::KeptPausing) => "cut short",
                (End::Returned(a), End::Returned(b))
                    if a.iter().map(bits).eq(b.iter().map(bits)) =>
                {
                    "returned"
                }
                (End::Trapped(a), End::Trapped(b)) if a == b => "trapped",
                (End::Threw, End::Threw) => "threw",
                _ => panic!("seed {seed}: {name} gave {end:?}, not {expected:?}"),
            };
            *seen.entry(kind).or_default() += 1;
            are_in_step &= !matches!(kind, "endless" | "cut short");
            if are_in_step {
                assert_eq!(globals(&mut metered), globals(&mut plain), "seed {seed}");
                assert!(
                    metered.memory.data(&metered.store) == plain.memory.data(&plain.store),
                    "seed {seed}"
                );
            }
        }
    }
    println!("{seen:?}");
    for kind in ["endless", "returned", "trapped", "threw"] {
        assert!(
            seen.get(kind) >= Some(&10),
            "too few calls were {kind}: {seen:?}"
        );
    }
}
