//! The operators that a guest may use. Any other is refused, whichever ones wasmparser or the engine knows.

use wasmparser::Operator;

/// Takes a proposal and one of its operators. The first four sets are closed standards, and are taken whole.
#[rustfmt::skip]
macro_rules! is_listed {
    (mvp $any:ident) => { true };
    (sign_extension $any:ident) => { true };
    (saturating_float_to_int $any:ident) => { true };
    (simd $any:ident) => { true };
    (bulk_memory MemoryCopy) => { true };
    (bulk_memory MemoryFill) => { true };
    // Each thread has its own copy of a table, so none may change.
    (reference_types TableGet) => { true };
    (reference_types TableSize) => { true };
    (reference_types TypedSelect) => { true };
    (reference_types RefNull) => { true };
    (reference_types RefIsNull) => { true };
    (reference_types RefFunc) => { true };
    (exceptions TryTable) => { true };
    (exceptions Throw) => { true };
    (exceptions ThrowRef) => { true };
    ($proposal:ident $other:ident) => { false };
}

macro_rules! define_refused {
    ($(@$proposal:ident $name:ident $({ $($fields:tt)* })? => $visit:ident ($($arity:tt)*))*) => {
        /// The operator's name, if it is not on the list.
        pub fn refused(operator: &Operator) -> Option<&'static str> {
            match operator {
                $(Operator::$name { .. } => (!is_listed!($proposal $name)).then_some(stringify!($name)),)*
                _ => Some("of an unknown kind"),
            }
        }
    };
}

wasmparser::for_each_operator!(define_refused);
