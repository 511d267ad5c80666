//! A new session that runs `print(1)` and closes, with gate, audit and fuel, beside starting native
//! Python: `cargo bench --bench startup`. `PYTHON` names another interpreter than `python3`.

use std::{
    process::Command,
    time::{Duration, Instant},
};

use fumehood::{ApproveAll, Block, Dispatcher, Language};

const ROUNDS: usize = 20;
const SESSIONS_PER_ROUND: usize = 200;
const NATIVE_RUNS_PER_ROUND: usize = 10;

fn output_of(program: &str, arguments: &[&str]) -> String {
    let output = Command::new(program)
        .args(arguments)
        .output()
        .expect("cannot run Python");
    String::from_utf8_lossy(&output.stdout).into_owned()
}

/// Prints a row, and returns the median.
fn summarise(name: &str, times: &mut [Duration]) -> Duration {
    times.sort();
    let [median, p99] = [50, 99].map(|percent| times[(times.len() - 1) * percent / 100]);
    println!(
        "{name:<40} median {median:>9.1?}   p99 {p99:>9.1?}   {} runs",
        times.len()
    );
    median
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    // A version manager's shim would add its own start to Python's.
    let python = std::env::var("PYTHON").unwrap_or_else(|_| "python3".into());
    let python = output_of(
        &python,
        &["-c", "import sys; print(sys.executable, end='')"],
    );
    let directory = tempfile::tempdir()?;
    let dispatcher = Dispatcher::builder(ApproveAll)
        .audit_log(directory.path().join("audit.jsonl"))
        .build()?;
    dispatcher.session().start().await?;

    let (mut ours, mut native) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        for _ in 0..SESSIONS_PER_ROUND {
            let started = Instant::now();
            let mut session = dispatcher.session();
            let outcome = session
                .run(Block::new(Language::Python, "print(1)"))
                .await?;
            session.close().await?;
            ours.push(started.elapsed());
            assert_eq!(outcome.output, "1\n");
        }
        for _ in 0..NATIVE_RUNS_PER_ROUND {
            let started = Instant::now();
            let output = output_of(&python, &["-I", "-S", "-c", "print(1)"]);
            native.push(started.elapsed());
            assert_eq!(output, "1\n");
        }
    }
    let ours = summarise("fumehood: session, print(1), close", &mut ours);
    let native = summarise(
        &format!("{} -I -S", output_of(&python, &["-V"]).trim()),
        &mut native,
    );
    println!(
        "fumehood is {:.1} times as fast",
        native.div_duration_f64(ours)
    );
    Ok(())
}
