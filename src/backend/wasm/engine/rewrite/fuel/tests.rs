//! Each way in which a program can run on must reach a pause.

use wasm_encoder::{
    ElementSection, Elements, EntityType, ExportSection, FunctionSection, GlobalSection,
    ImportSection, RefType, TableSection, TableType, TypeSection,
};
use wasmtime::{Caller, Instance, Store, Val, bail};

use super::*;
use crate::backend::wasm::engine::config;

/// Function `n` has the `n`th body, counting from 1, and takes a number. The table has function 1.
fn program(bodies: &[&dyn Fn(&mut InstructionSink)]) -> Vec<u8> {
    let (mut types, mut functions, mut code) = (
        TypeSection::new(),
        FunctionSection::new(),
        CodeSection::new(),
    );
    types.ty().function([ValType::I32; 7], [ValType::I64]);
    types.ty().function([ValType::I32], []);
    for body in bodies {
        let mut function = Function::new([]);
        body(&mut function.instructions());
        function.instructions().end();
        functions.function(1);
        code.function(&function);
    }
    let table = TableType {
        element_type: RefType::FUNCREF,
        table64: false,
        minimum: 1,
        maximum: None,
        shared: false,
    };
    let mut module = Module::new();
    module
        .section(&types)
        .section(ImportSection::new().import("fumehood", "syscall", EntityType::Function(0)))
        .section(&functions)
        .section(TableSection::new().table(table))
        .section(&GlobalSection::new())
        .section(ExportSection::new().export("main", ExportKind::Func, 1))
        .section(ElementSection::new().active(
            None,
            &ConstExpr::i32_const(0),
            Elements::Functions([1].into_iter().collect()),
        ))
        .section(&code);
    module.finish()
}

/// The fuel burnt by the end, or `None` if the program paused, having burnt a million.
fn burnt(bodies: &[&dyn Fn(&mut InstructionSink)], argument: i32) -> Result<Option<i64>> {
    const FUEL: i64 = 1_000_000;
    let mut store = Store::new(&config::engine()?, false);
    let module = wasmtime::Module::new(store.engine(), metered(&program(bodies))?)?;
    let stop = |mut caller: Caller<bool>,
                number: u32,
                _: u32,
                _: u32,
                _: u32,
                _: u32,
                _: u32,
                _: u32|
     -> Result<i64> {
        *caller.data_mut() = number == sys::END_TURN;
        bail!("paused")
    };
    let syscall = wasmtime::Func::wrap(&mut store, stop);
    let instance = Instance::new(&mut store, &module, &[syscall.into()])?;
    let gauge = instance.get_global(&mut store, GAUGE).unwrap();
    gauge.set(&mut store, Val::I64(FUEL))?;
    match instance
        .get_typed_func::<i32, ()>(&mut store, "main")?
        .call(&mut store, argument)
    {
        Err(_) if *store.data() => Ok(None),
        result => result.map(|()| Some(FUEL - gauge.get(&mut store).unwrap_i64())),
    }
}

/// Calls twice with the argument less one, unless it is 0.
fn branch_out(code: &mut InstructionSink, call: impl Fn(&mut InstructionSink)) {
    code.local_get(0).if_(BlockType::Empty);
    for _ in 0..2 {
        call(code.local_get(0).i32_const(1).i32_sub());
    }
    code.end();
}

#[test]
fn g10_loops_pause_with_or_without_calls_in_them() -> Result<()> {
    let empty = BlockType::Empty;
    assert_eq!(
        burnt(&[&|code| _ = code.loop_(empty).br(0).end()], 0)?,
        None
    );
    let nested = |code: &mut InstructionSink| _ = code.loop_(empty).loop_(empty).br(1).end().end();
    assert_eq!(burnt(&[&nested], 0)?, None);
    let calling =
        |code: &mut InstructionSink| _ = code.loop_(empty).i32_const(0).call(2).br(0).end();
    assert_eq!(burnt(&[&calling, &|_| {}], 0)?, None);
    Ok(())
}

#[test]
fn g10_recursion_pauses_whether_direct_mutual_or_indirect() -> Result<()> {
    let to =
        |callee| move |code: &mut InstructionSink| branch_out(code, |code| _ = code.call(callee));
    assert_eq!(burnt(&[&to(1)], 60)?, None);
    assert_eq!(burnt(&[&to(2), &to(1)], 60)?, None);
    let indirect = |code: &mut InstructionSink| {
        branch_out(code, |code| _ = code.i32_const(0).call_indirect(0, 1))
    };
    assert_eq!(burnt(&[&indirect], 60)?, None);
    Ok(())
}

#[test]
fn g10_a_tree_of_calls_with_no_cycle_pauses() -> Result<()> {
    let levels: Vec<_> = (2..=60)
        .map(|next| move |code: &mut InstructionSink| branch_out(code, |code| _ = code.call(next)))
        .collect();
    let mut bodies: Vec<_> = levels
        .iter()
        .map(|it| it as &dyn Fn(&mut InstructionSink))
        .collect();
    bodies.push(&|_| {});
    assert_eq!(burnt(&bodies, 60)?, None);
    Ok(())
}

#[test]
fn g10_a_tail_call_is_refused_since_it_would_pass_no_check() {
    let error = burnt(&[&|code| _ = code.local_get(0).return_call(1)], 0).unwrap_err();
    assert!(format!("{error:?}").contains("tail call"), "{error:?}");
}

#[test]
fn a_loop_is_charged_its_instructions_and_those_of_the_loops_that_it_calls() -> Result<()> {
    let count_down = |code: &mut InstructionSink, inside: &dyn Fn(&mut InstructionSink)| {
        inside(code.loop_(BlockType::Empty));
        code.local_get(0)
            .i32_const(1)
            .i32_sub()
            .local_tee(0)
            .br_if(0)
            .end();
    };
    let plain = |code: &mut InstructionSink| count_down(code, &|_| {});
    assert_eq!(burnt(&[&plain], 100)?, Some(100 * 6));
    let calling =
        |code: &mut InstructionSink| count_down(code, &|code| _ = code.i32_const(10).call(2));
    assert_eq!(burnt(&[&calling, &plain], 100)?, Some(100 * (8 + 10 * 6)));
    Ok(())
}
