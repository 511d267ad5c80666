//! A new session whose block uses a preloaded sympy, beside native Python that only imports it:
//! `PACKAGES=DIR cargo bench --bench packages`, after `fumehood packages add sympy --to DIR`.
//! `PYTHON` names an interpreter that has sympy, with bytecode.

mod support;

use criterion::Criterion;
use support::{Bench, native_python, output_of};

const EXPAND: (&str, &str) = (
    "sympy.expand((sympy.Symbol('x') + 1) ** 2)",
    "x**2 + 2*x + 1\n",
);
/// What is preloaded, an expression and its value. sympy imports its tensor module when it first adds symbols.
const CASES: [(&str, (&str, &str)); 3] = [
    ("sympy", ("sympy.factorint(360)", "{2: 3, 3: 2, 5: 1}\n")),
    ("sympy", EXPAND),
    ("sympy,sympy.tensor.tensor", EXPAND),
];

fn main() {
    let Some(packages) = std::env::var_os("PACKAGES") else {
        println!("SKIPPED: set PACKAGES to a directory that has sympy");
        return;
    };
    let mut criterion = Criterion::default().sample_size(15).configure_from_args();
    for (preload, (expression, value)) in CASES {
        let bench = Bench::new(|builder| builder.packages(&packages).preload(preload.split(',')));
        let code = format!("import sympy; print({expression})");
        criterion.bench_function(&format!("{expression}, with {preload}"), |timer| {
            timer.iter(|| assert_eq!(bench.run_in_new_session(&code), value));
        });
    }
    let python = native_python();
    criterion.bench_function("native: import sympy", |timer| {
        timer.iter(|| output_of(&python, &["-c", "import sympy"]));
    });
    criterion.final_summary();
}
