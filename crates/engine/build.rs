//! Passes the target's name on, for wasmtime's settings.

fn main() -> Result<(), std::env::VarError> {
    println!("cargo::rerun-if-changed=build.rs");
    println!(
        "cargo::rustc-env=FUMEHOOD_TARGET={}",
        std::env::var("TARGET")?
    );
    Ok(())
}
