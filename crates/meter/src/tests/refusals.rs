//! What the rewriter takes, and what it does with the memory.

use wasm_encoder::{BlockType, HeapType, InstructionSink, MemArg};

use super::{Body, PLAIN, Program, SIGNATURE, host::Guest, program};
use crate::{Error, FUEL_EXPORT, prepare};

#[test]
fn g10_an_operator_that_is_not_listed_is_refused_by_name() {
    let word = MemArg {
        offset: 0,
        align: 2,
        memory_index: 0,
    };
    let cases: [(&str, Body); 14] = [
        ("ReturnCall", &|code| _ = code.local_get(0).return_call(1)),
        ("ReturnCallIndirect", &|code| {
            _ = code
                .local_get(0)
                .i32_const(0)
                .return_call_indirect(0, SIGNATURE)
        }),
        ("CallRef", &|code| {
            _ = code.local_get(0).ref_func(1).call_ref(SIGNATURE)
        }),
        ("BrOnNull", &|code| {
            _ = code.ref_func(1).br_on_null(0).drop()
        }),
        ("TableSet", &|code| {
            _ = code.i32_const(0).ref_func(1).table_set(0)
        }),
        ("TableGrow", &|code| {
            _ = code
                .ref_null(HeapType::FUNC)
                .i32_const(1)
                .table_grow(0)
                .drop()
        }),
        ("TableFill", &|code| _ = code.unreachable().table_fill(0)),
        ("TableCopy", &|code| _ = code.unreachable().table_copy(0, 0)),
        ("TableInit", &|code| _ = code.unreachable().table_init(0, 0)),
        ("ElemDrop", &|code| _ = code.elem_drop(0)),
        ("MemoryInit", &|code| {
            _ = code.unreachable().memory_init(0, 0)
        }),
        ("MemoryAtomicWait32", &|code| {
            _ = code.unreachable().memory_atomic_wait32(word).drop()
        }),
        ("F32x4RelaxedMadd", &|code| {
            _ = code.unreachable().f32x4_relaxed_madd().drop()
        }),
        ("RefI31", &|code| _ = code.i32_const(0).ref_i31().drop()),
    ];
    for (expected, body) in cases {
        let error = prepare(&program(&[body])).unwrap_err();
        assert!(
            matches!(error, Error::Operator { name, .. } if name == expected),
            "{expected}: {error:?}"
        );
    }
    let legacy = |code: &mut InstructionSink| _ = code.try_(BlockType::Empty).catch_all().end();
    assert!(matches!(
        prepare(&program(&[&legacy])),
        Err(Error::Operator { .. } | Error::Invalid(_))
    ));
}

#[test]
fn g10_a_program_cannot_name_what_the_rewriter_will_add() {
    let cases: [Body; 3] = [
        &|code| _ = code.i64_const(i64::MAX).global_set(0),
        &|code| _ = code.i64_const(i64::MAX).local_set(2),
        &|code| _ = code.call(4),
    ];
    for body in cases {
        assert!(matches!(prepare(&program(&[body])), Err(Error::Invalid(_))));
    }
}

#[test]
fn a_program_with_another_interface_is_refused() {
    let error = |program: Program| prepare(&program.encode()).unwrap_err();
    assert!(
        matches!(error(Program { import: ("other", 0), ..PLAIN }), Error::Import(name) if name == "fumehood.other")
    );
    assert!(matches!(
        error(Program {
            import: ("syscall", SIGNATURE),
            ..PLAIN
        }),
        Error::NoSystemCall
    ));
    assert!(matches!(
        error(Program {
            memory_export: "heap",
            ..PLAIN
        }),
        Error::NoMemory
    ));
    assert!(matches!(
        error(Program {
            memory_export: FUEL_EXPORT,
            ..PLAIN
        }),
        Error::ReservedExport
    ));
    assert!(matches!(
        error(Program {
            has_start: true,
            ..PLAIN
        }),
        Error::StartFunction
    ));
    for address in [None, Some((1 << 20) - 1), Some(-1)] {
        let data = &[(Some(0), &b"a"[..]), (address, b"bc")];
        assert!(matches!(
            error(Program { data, ..PLAIN }),
            Error::DataSegment(1)
        ));
    }
    let whole = PLAIN.encode();
    for bytes in [&b""[..], b"#!/bin/sh\n", &whole[..whole.len() - 1]] {
        assert!(matches!(prepare(bytes), Err(Error::Invalid(_))));
    }
}

#[test]
fn the_data_is_laid_out_in_order_and_leaves_the_code() {
    let data = &[(Some(4), &b"abcd"[..]), (Some(1), b"x"), (Some(5), b"Y")];
    let prepared = prepare(&Program { data, ..PLAIN }.encode()).unwrap();
    assert_eq!(prepared.memory, b"\0x\0\0aYcd");
    assert_eq!(prepared.initial_bytes, 1 << 20);
    let guest = Guest::unmetered(&prepared.code).unwrap();
    let memory = guest.memory.ty(&guest.store);
    assert_eq!((memory.minimum(), memory.maximum()), (0, None));
}
