//! The `fumehood` command.

use std::process::ExitCode;

fn main() -> ExitCode {
    fumehood::cli::main(std::env::args_os()).into()
}
