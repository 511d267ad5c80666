//! The routines that stand in for `memory.copy` and `memory.fill`.

use wasm_encoder::InstructionSink;

use super::{
    host::{End, Guest},
    program,
};

const STEP: usize = 256 << 10;

#[test]
fn every_length_and_overlap_gives_what_the_instruction_would() {
    for to in [0, 67, 99, 100, 101, 117, 200] {
        let with = |code: &mut InstructionSink, second| {
            _ = code.i32_const(to as i32).i32_const(second).local_get(0)
        };
        let copy = |code: &mut InstructionSink| {
            with(code, 100);
            code.memory_copy(0, 0);
        };
        let fill = |code: &mut InstructionSink| {
            with(code, 0x1ab);
            code.memory_fill(0);
        };
        let mut copier = Guest::metered(&program(&[&copy])).unwrap();
        let mut filler = Guest::metered(&program(&[&fill])).unwrap();
        for length in (0..=70).chain([STEP - 1, STEP, STEP + 1, 2 * STEP + 5]) {
            let before: Vec<_> = (0..length + 300).map(|at| (at % 251) as u8).collect();
            let (mut copied, mut filled) = (before.clone(), before.clone());
            copied.copy_within(100..100 + length, to);
            filled[to..to + length].fill(0xab);
            for (guest, expected) in [(&mut copier, copied), (&mut filler, filled)] {
                guest.memory.write(&mut guest.store, 0, &before).unwrap();
                let (end, _) = guest.call("main", &[(length as i32).into()]);
                assert!(matches!(end, End::Returned(_)), "{end:?}");
                assert!(
                    guest.memory.data(&guest.store).starts_with(&expected),
                    "{length} bytes to {to}"
                );
            }
        }
    }
}
