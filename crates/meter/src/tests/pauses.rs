//! Each way in which a program can run on must reach a pause.

use wasm_encoder::{BlockType, Catch, InstructionSink, RefType, ValType};

use super::{
    Body, SIGNATURE,
    host::{End, Guest},
    program,
};
use crate::FUEL_FOR_GROWTH;

const EMPTY: BlockType = BlockType::Empty;

fn run(bodies: &[Body], argument: i32) -> (End, i64) {
    let mut guest = Guest::metered(&program(bodies)).unwrap();
    guest.call("main", &[argument.into()])
}

#[track_caller]
fn assert_pauses(bodies: &[Body], argument: i32) {
    let (end, _) = run(bodies, argument);
    assert!(matches!(end, End::KeptPausing), "{end:?}");
}

#[track_caller]
fn burnt(bodies: &[Body], argument: i32) -> i64 {
    let (end, burnt) = run(bodies, argument);
    assert!(matches!(end, End::Returned(_)), "{end:?}");
    burnt
}

/// Calls twice with the argument less one, unless it is 0.
fn branch_out(code: &mut InstructionSink, call: impl Fn(&mut InstructionSink)) {
    code.local_get(0).if_(EMPTY);
    for _ in 0..2 {
        call(code.local_get(0).i32_const(1).i32_sub());
    }
    code.end();
}

#[test]
fn g10_loops_pause_with_or_without_calls_in_them() {
    assert_pauses(&[&|code| _ = code.loop_(EMPTY).br(0).end()], 0);
    assert_pauses(
        &[&|code| _ = code.loop_(EMPTY).loop_(EMPTY).br(1).end().end()],
        0,
    );
    assert_pauses(
        &[&|code| _ = code.loop_(EMPTY).local_get(0).br_table([1], 0).end()],
        1,
    );
    assert_pauses(
        &[
            &|code| _ = code.loop_(EMPTY).i32_const(0).call(2).br(0).end(),
            &|_| {},
        ],
        0,
    );
}

#[test]
fn g10_recursion_pauses_whether_direct_mutual_or_indirect() {
    let to =
        |callee| move |code: &mut InstructionSink| branch_out(code, |code| _ = code.call(callee));
    assert_pauses(&[&to(1)], 60);
    assert_pauses(&[&to(2), &to(1)], 60);
    assert_pauses(
        &[&|code| {
            branch_out(code, |code| {
                _ = code.i32_const(0).call_indirect(0, SIGNATURE)
            })
        }],
        60,
    );
}

#[test]
fn g10_a_tree_of_calls_with_no_cycle_pauses() {
    let levels: Vec<_> = (2..=60)
        .map(|next| move |code: &mut InstructionSink| branch_out(code, |code| _ = code.call(next)))
        .collect();
    let mut bodies: Vec<_> = levels.iter().map(|it| it as Body).collect();
    bodies.push(&|_| {});
    assert_pauses(&bodies, 60);
}

#[test]
fn g10_a_loop_that_goes_round_by_catching_pauses() {
    let around = |inside: Body<'static>| {
        move |code: &mut InstructionSink| {
            inside(
                code.loop_(EMPTY)
                    .try_table(EMPTY, [Catch::All { label: 0 }]),
            );
            code.end().end();
        }
    };
    assert_pauses(&[&around(&|code| _ = code.throw(0))], 0);
    assert_pauses(
        &[&around(&|code| _ = code.i32_const(0).call(2)), &|code| {
            _ = code.throw(0)
        }],
        0,
    );
}

#[test]
fn g10_recursion_that_only_ever_ends_by_throwing_pauses() {
    let thrower = |code: &mut InstructionSink| {
        code.local_get(0).if_(EMPTY);
        code.block(EMPTY)
            .try_table(EMPTY, [Catch::All { label: 0 }]);
        code.local_get(0).i32_const(1).i32_sub().call(1).end().end();
        code.block(BlockType::Result(ValType::Ref(RefType::EXNREF)));
        code.try_table(EMPTY, [Catch::AllRef { label: 0 }]);
        code.local_get(0).i32_const(1).i32_sub().call(1).end();
        code.unreachable().end().throw_ref();
        code.end().throw(0);
    };
    assert_pauses(&[&thrower], 60);
}

fn count_down(code: &mut InstructionSink, inside: Body) {
    inside(code.loop_(EMPTY));
    code.local_get(0)
        .i32_const(1)
        .i32_sub()
        .local_tee(0)
        .br_if(0)
        .end();
}

#[test]
fn a_loop_is_charged_its_instructions_and_those_of_the_loops_that_it_calls() {
    let plain = |code: &mut InstructionSink| count_down(code, &|_| {});
    assert_eq!(burnt(&[&plain], 1000), 1000 * 6);
    let calling =
        |code: &mut InstructionSink| count_down(code, &|code| _ = code.i32_const(10).call(2));
    assert_eq!(burnt(&[&calling, &plain], 100), 100 * (8 + 10 * 6));
}

#[test]
fn the_hosts_work_for_a_throw_a_fill_or_a_growth_is_charged() {
    let catching = |code: &mut InstructionSink| {
        code.block(EMPTY)
            .try_table(EMPTY, [Catch::All { label: 0 }]);
        code.throw(0).end().end();
    };
    assert_eq!(burnt(&[&catching], 0), 1000);
    let filling =
        |code: &mut InstructionSink| _ = code.i32_const(0).i32_const(0).local_get(0).memory_fill(0);
    assert_eq!(burnt(&[&filling], 80_000), 10_000);
    let growing = |code: &mut InstructionSink| _ = code.i32_const(1).memory_grow(0).drop();
    assert_eq!(burnt(&[&growing], 0), FUEL_FOR_GROWTH.cast_signed());
}

#[test]
fn a_long_fill_pauses_before_it_is_done() {
    let filling = |code: &mut InstructionSink| {
        _ = code
            .i32_const(0)
            .i32_const(7)
            .i32_const(1 << 20)
            .memory_fill(0)
    };
    let mut guest = Guest::metered(&program(&[&filling])).unwrap();
    guest.turns = 1;
    assert!(matches!(
        guest.call("main", &[0.into()]),
        (End::KeptPausing, _)
    ));
    let memory = guest.memory.data(&guest.store);
    assert_eq!(memory.iter().filter(|&&byte| byte == 7).count(), 256 << 10);
}

#[test]
fn a_chain_of_calls_as_long_as_the_program_does_not_exhaust_the_hosts_stack() {
    let links: Vec<_> = (2..=30_000)
        .map(|next| move |code: &mut InstructionSink| _ = code.local_get(0).call(next))
        .collect();
    let mut bodies: Vec<_> = links.iter().map(|it| it as Body).collect();
    bodies.push(&|_| {});
    crate::prepare(&program(&bodies)).unwrap();
}
