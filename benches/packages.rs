//! A new session whose block uses a preloaded sympy, beside native Python that only imports it:
//! `PACKAGES=DIR cargo bench --bench packages`, after `fumehood packages add sympy --to DIR`.
//! `PYTHON` names an interpreter that has sympy, with bytecode.

use std::{env, process::Command, time::Instant};

use fumehood::{ApproveAll, Block, Dispatcher, Language};

const ROUNDS: usize = 15;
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

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let Some(packages) = env::var_os("PACKAGES") else {
        println!("SKIPPED: set PACKAGES to a directory that has sympy");
        return Ok(());
    };
    let python = env::var("PYTHON").unwrap_or_else(|_| "python3".into());
    let directory = tempfile::tempdir()?;
    for (preload, (expression, value)) in CASES {
        let dispatcher = Dispatcher::builder(ApproveAll)
            .audit_log(directory.path().join("audit.jsonl"))
            .packages(&packages)
            .preload(preload.split(','))
            .build()?;
        dispatcher.session().start().await?;

        let (mut ours, mut native) = (Vec::new(), Vec::new());
        for _ in 0..ROUNDS {
            let started = Instant::now();
            let mut session = dispatcher.session();
            let code = format!("import sympy; print({expression})");
            let outcome = session.run(Block::new(Language::Python, code)).await?;
            session.close().await?;
            ours.push(started.elapsed());
            assert_eq!(outcome.output, value);

            let started = Instant::now();
            let status = Command::new(&python)
                .args(["-c", "import sympy"])
                .status()?;
            native.push(started.elapsed());
            assert!(status.success());
        }
        let [ours, native] = [ours, native].map(|mut times| {
            times.sort();
            times[ROUNDS / 2]
        });
        let ratio = native.div_duration_f64(ours);
        println!(
            "{expression}, with {preload}: {ours:.1?}, native {native:.1?}; {ratio:.1} times as fast"
        );
    }
    Ok(())
}
