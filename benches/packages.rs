//! A new session whose block uses a preloaded sympy, beside native Python that only imports it:
//! `PACKAGES=DIR cargo bench --bench packages`, after `fumehood packages add sympy --to DIR`.
//! `PYTHON` names an interpreter that has sympy, with bytecode.

use std::{env, process::Command, time::Instant};

use fumehood::{ApproveAll, Block, Dispatcher, Language};

const ROUNDS: usize = 15;
const BLOCK: &str = "import sympy; print(sympy.expand((sympy.Symbol('x') + 1) ** 2))";

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let Some(packages) = env::var_os("PACKAGES") else {
        println!("SKIPPED: set PACKAGES to a directory that has sympy");
        return Ok(());
    };
    let python = env::var("PYTHON").unwrap_or_else(|_| "python3".into());
    let directory = tempfile::tempdir()?;
    let dispatcher = Dispatcher::builder(ApproveAll)
        .audit_log(directory.path().join("audit.jsonl"))
        .packages(packages)
        .preload(["sympy"])
        .build()?;
    dispatcher.session().start().await?;

    let (mut ours, mut native) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        let started = Instant::now();
        let mut session = dispatcher.session();
        let outcome = session.run(Block::new(Language::Python, BLOCK)).await?;
        session.close().await?;
        ours.push(started.elapsed());
        assert_eq!(outcome.output, "x**2 + 2*x + 1\n");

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
        "medians of {ROUNDS}: fumehood {ours:.1?}, native {native:.1?}; {ratio:.1} times as fast"
    );
    Ok(())
}
