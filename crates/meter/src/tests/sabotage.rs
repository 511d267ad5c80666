//! The verifier must reject what a faulty rewriter might make.

use std::convert::Infallible;

use wasm_encoder::{
    BlockType, Catch, CodeSection, InstructionSink, Module, reencode, reencode::Reencode,
};
use wasmparser::{FunctionBody, Operator, Operator::*, Parser};

use super::{Body, SIGNATURE, program};
use crate::{Flaw, OUT_OF_FUEL, prepare, verify::verify};

const EMPTY: BlockType = BlockType::Empty;
/// In the rewritten test programs.
const COUNTER: u32 = 0;
const COPY: u32 = 2;

type Edit<'a> = &'a dyn Fn(&mut Vec<Operator>);

/// Edits each function.
struct Saboteur<'a>(Edit<'a>);

impl Reencode for Saboteur<'_> {
    type Error = Infallible;

    fn parse_function_body(
        &mut self,
        code: &mut CodeSection,
        body: FunctionBody,
    ) -> Result<(), reencode::Error> {
        let mut function = self.new_function_with_parsed_locals(&body)?;
        let mut operators = body
            .get_operators_reader()?
            .into_iter()
            .collect::<Result<_, _>>()?;
        self.0(&mut operators);
        for operator in operators {
            function.instruction(&self.instruction(operator)?);
        }
        code.function(&function);
        Ok(())
    }
}

/// The first body starts with a `nop`, so that an edit is made to it alone.
#[track_caller]
fn flaw(bodies: &[Body], edit: Edit) -> Flaw {
    let marked = |code: &mut InstructionSink| bodies[0](code.nop());
    let bodies = [&[&marked as Body], &bodies[1..]].concat();
    flaw_in_any(&bodies, &|code| {
        if code[0] == Nop {
            edit(code);
        }
    })
}

#[track_caller]
fn flaw_in_any(bodies: &[Body], edit: Edit) -> Flaw {
    let (code, mut module) = (prepare(&program(bodies)).unwrap().code, Module::new());
    (Saboteur(edit).parse_core_module(&mut module, Parser::new(0), &code)).unwrap();
    verify(&module.finish()).expect_err("the sabotage went unnoticed")
}

fn find(code: &[Operator], wanted: &Operator) -> usize {
    code.iter().position(|it| it == wanted).unwrap()
}

fn remove_a_check(code: &mut Vec<Operator>) {
    let at = find(code, &I64LtS);
    code.drain(at - 2..at + 6);
}

/// Leaves a load in its place, since an outdated copy would be a flaw of its own.
fn remove_a_charge(code: &mut Vec<Operator>) {
    let at = find(code, &I64Sub);
    let load = [
        GlobalGet {
            global_index: COUNTER,
        },
        LocalSet { local_index: COPY },
    ];
    code.splice(at - 2..at + 3, load);
}

fn spin(code: &mut InstructionSink) {
    code.loop_(EMPTY).br(0).end();
}

#[test]
fn g10_a_loop_without_its_check_or_its_charge_is_rejected() {
    let loops: [Body; 6] = [
        &spin,
        &|code| _ = code.loop_(EMPTY).local_get(0).br_if(0).end(),
        &|code| _ = code.loop_(EMPTY).local_get(0).br_table([1, 0], 1).end(),
        &|code| {
            _ = code
                .loop_(EMPTY)
                .local_get(0)
                .if_(EMPTY)
                .return_()
                .else_()
                .br(1)
                .end()
                .end()
        },
        &|code| {
            _ = code
                .loop_(EMPTY)
                .try_table(EMPTY, [Catch::All { label: 0 }])
                .local_get(0)
                .call(2)
                .end()
                .end()
        },
        &|code| {
            code.loop_(EMPTY)
                .try_table(EMPTY, [Catch::All { label: 0 }])
                .try_table(EMPTY, []);
            code.local_get(0).call(2).end().end().end();
        },
    ];
    for body in loops {
        for edit in [&remove_a_check as Edit, &remove_a_charge] {
            assert!(matches!(
                flaw(&[body, &|_| {}], edit),
                Flaw::UncheckedLoop(1)
            ));
        }
    }
}

#[test]
fn g10_a_check_that_a_branch_can_pass_by_is_rejected() {
    let early = |code: &mut Vec<Operator>| {
        let at = find(code, &I64LtS) - 2;
        code.splice(
            at..at,
            [LocalGet { local_index: 0 }, BrIf { relative_depth: 0 }],
        );
    };
    assert!(matches!(flaw(&[&spin], &early), Flaw::UncheckedLoop(1)));
}

#[test]
fn g10_a_call_a_throw_or_bulk_work_without_its_meter_is_rejected() {
    let long = |code: &mut InstructionSink| (0..1001).for_each(|_| _ = code.i32_const(0).drop());
    for edit in [&remove_a_check as Edit, &remove_a_charge] {
        let of = |body: Body| flaw(&[body, &long], edit);
        assert!(matches!(
            of(&|code| _ = code.local_get(0).call(1)),
            Flaw::UncheckedRecursion(1)
        ));
        assert!(matches!(
            of(&|code| _ = code.local_get(0).call(2)),
            Flaw::UncheckedLongCall(1)
        ));
        let cases: [(&str, Body); 4] = [
            ("indirect call", &|code| {
                _ = code.local_get(0).i32_const(0).call_indirect(0, SIGNATURE)
            }),
            ("throw", &|code| _ = code.throw(0)),
            ("throw", &|code| _ = code.unreachable().throw_ref()),
            ("growth of memory", &|code| {
                _ = code.local_get(0).memory_grow(0).drop()
            }),
        ];
        for (expected, body) in cases {
            assert!(matches!(of(body), Flaw::Unmetered(1, name) if name == expected));
        }
    }
    let fill = |code: &mut InstructionSink| {
        _ = code
            .i32_const(0)
            .i32_const(0)
            .i32_const(4096)
            .memory_fill(0)
    };
    let length = |to: Operator<'static>| {
        move |code: &mut Vec<Operator>| {
            let at = find(code, &I32Const { value: 4096 });
            code[at] = to.clone();
        }
    };
    let (unknown, huge) = (
        length(LocalGet { local_index: 0 }),
        length(I32Const { value: -1 }),
    );
    for edit in [&remove_a_check as Edit, &unknown, &huge] {
        assert!(matches!(
            flaw(&[&fill], edit),
            Flaw::Unmetered(1, "copy or fill")
        ));
    }
}

#[test]
fn g10_a_cycle_or_a_tree_of_unchecked_calls_is_rejected() {
    let calls = |callee, times| {
        move |code: &mut InstructionSink| {
            (0..times).for_each(|_| _ = code.local_get(0).call(callee))
        }
    };
    let retarget = |from, to| {
        move |code: &mut Vec<Operator>| {
            for call in code.iter_mut().filter(|it| {
                **it == Call {
                    function_index: from,
                }
            }) {
                *call = Call { function_index: to };
            }
        }
    };
    let cycle = flaw_in_any(&[&calls(2, 1), &calls(3, 1), &|_| {}], &retarget(3, 1));
    assert!(matches!(cycle, Flaw::UncheckedRecursion(_)));
    let tree = flaw_in_any(
        &[&calls(2, 1), &calls(5, 30), &calls(4, 30), &|_| {}, &|_| {}],
        &retarget(5, 3),
    );
    assert!(matches!(tree, Flaw::UncheckedLongCall(1)));
}

#[test]
fn g10_a_tree_of_calls_that_are_checked_but_not_charged_is_rejected() {
    // Each function calls the next twice, and only the last is long enough to need the meter.
    let level = |next| {
        move |code: &mut InstructionSink| {
            _ = code.nop().local_get(0).call(next).local_get(0).call(next)
        }
    };
    let levels: Vec<_> = (2..=12).map(level).collect();
    let long = |code: &mut InstructionSink| (0..400).for_each(|_| _ = code.i32_const(0).drop());
    let mut bodies: Vec<_> = levels.iter().map(|it| it as Body).collect();
    bodies.push(&long);
    let uncharged = flaw_in_any(&bodies, &|code| {
        while code.contains(&Nop) && code.contains(&I64Sub) {
            remove_a_charge(code);
        }
    });
    assert!(
        matches!(uncharged, Flaw::UncheckedLongCall(_)),
        "{uncharged}"
    );
}

#[test]
fn g10_code_that_could_raise_or_read_the_fuel_is_rejected() {
    let insertions = [
        [
            I64Const { value: i64::MAX },
            GlobalSet {
                global_index: COUNTER,
            },
        ],
        [I64Const { value: i64::MAX }, LocalSet { local_index: COPY }],
        [
            GlobalGet {
                global_index: COUNTER,
            },
            Drop,
        ],
        [
            GlobalGet {
                global_index: COUNTER,
            },
            LocalSet { local_index: 1 },
        ],
    ];
    for insertion in insertions {
        let edit = |code: &mut Vec<Operator>| _ = code.splice(0..0, insertion.clone());
        assert!(matches!(flaw(&[&spin], &edit), Flaw::TouchesFuel(1)));
    }
    let replacements = [
        (I64Sub, 1, I64Const { value: 0 }),
        (I64Sub, 1, I64Const { value: -1 }),
        (I64Sub, 0, I64Add),
        (I64Sub, 2, LocalGet { local_index: 1 }),
        (I64LtS, 0, I64LtU),
        (I64LtS, 1, I64Const { value: i64::MIN }),
    ];
    for (landmark, back, replacement) in replacements {
        let edit = |code: &mut Vec<Operator>| {
            let at = find(code, &landmark) - back;
            code[at] = replacement.clone();
        };
        assert!(matches!(
            flaw(&[&spin], &edit),
            Flaw::TouchesFuel(1) | Flaw::UncheckedLoop(1)
        ));
    }
}

#[test]
fn g10_a_copy_that_would_give_back_a_callees_fuel_is_rejected() {
    let call_inside = |code: &mut Vec<Operator>| {
        let at = find(code, &Br { relative_depth: 0 });
        code.splice(
            at..at,
            [LocalGet { local_index: 0 }, Call { function_index: 2 }],
        );
    };
    assert!(matches!(
        flaw(&[&spin, &|_| {}], &call_inside),
        Flaw::StaleFuel(1)
    ));
    assert!(matches!(
        flaw(&[&spin], &|code| _ = code.drain(1..3)),
        Flaw::StaleFuel(1)
    ));
}

#[test]
fn g10_a_pause_that_does_not_ask_the_host_for_fuel_is_rejected() {
    let other_call = |code: &mut Vec<Operator>| {
        if code[0] == (I64Const { value: OUT_OF_FUEL }) {
            code[0] = I64Const { value: 172 };
        }
    };
    assert!(matches!(
        flaw_in_any(&[&spin], &other_call),
        Flaw::TouchesFuel(1)
    ));
}

#[test]
fn g10_the_verifier_refuses_tail_calls_and_changes_to_tables_by_itself() {
    let tail_call = |code: &mut Vec<Operator>| {
        _ = code.splice(
            0..0,
            [
                LocalGet { local_index: 0 },
                ReturnCall { function_index: 1 },
            ],
        )
    };
    assert!(matches!(flaw(&[&|_| {}], &tail_call), Flaw::Invalid(_)));
    let table_set =
        |code: &mut Vec<Operator>| _ = code.splice(0..0, [Unreachable, TableSet { table: 0 }]);
    assert!(matches!(
        flaw(&[&|_| {}], &table_set),
        Flaw::UnknownOperator(1)
    ));
    assert!(matches!(
        verify(&program(&[&spin])),
        Err(Flaw::Interface(_))
    ));
}
