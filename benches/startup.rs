//! A new session that runs `print(1)` and closes, with approval, audit and fuel, beside starting native
//! Python: `cargo bench --bench startup`. `PYTHON` names another interpreter than `python3`.

mod support;

use criterion::Criterion;
use support::{Bench, native_python, output_of};

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    let bench = Bench::new(|builder| builder);
    criterion.bench_function("fumehood: session, print(1), close", |timer| {
        timer.iter(|| assert_eq!(bench.run_in_new_session("print(1)"), "1\n"));
    });
    let python = native_python();
    criterion.bench_function("native: python -I -S", |timer| {
        timer.iter(|| assert_eq!(output_of(&python, &["-I", "-S", "-c", "print(1)"]), "1\n"));
    });
    criterion.final_summary();
}
