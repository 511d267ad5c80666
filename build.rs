//! Finds the bundle of guests to embed, building it if it is not cached.

use std::{
    env, fs,
    path::PathBuf,
    process::{Command, ExitCode, Stdio},
};

use sha2::{Digest, Sha256};

fn main() -> ExitCode {
    match embed() {
        Ok(()) => ExitCode::SUCCESS,
        Err(message) => {
            eprintln!("error: {message}");
            ExitCode::FAILURE
        }
    }
}

fn embed() -> Result<(), String> {
    println!("cargo::rerun-if-env-changed=FUMEHOOD_BUNDLE");
    let path = match env::var_os("FUMEHOOD_BUNDLE") {
        Some(path) => PathBuf::from(path),
        None => build_guests()?,
    };
    let unreadable = |error| {
        format!(
            "cannot read the bundle of guests, {}: {error}",
            path.display()
        )
    };
    let bundle = fs::read(&path).map_err(unreadable)?;
    if !bundle.starts_with(b"components.json\0") {
        return Err(format!(
            "{} is not a bundle that runtimes/build.py made",
            path.display()
        ));
    }
    let digest = hex::encode(Sha256::digest(&bundle));
    let path = path.canonicalize().map_err(unreadable)?;
    println!("cargo::rerun-if-changed={}", path.display());
    println!("cargo::rustc-env=FUMEHOOD_BUNDLE_PATH={}", path.display());
    println!("cargo::rustc-env=FUMEHOOD_BUNDLE_SHA256={digest}");
    Ok(())
}

fn build_guests() -> Result<PathBuf, String> {
    println!("cargo::rerun-if-changed=runtimes");
    let shell = env::var_os("CARGO_FEATURE_SHELL").is_some();
    let output = Command::new("python3")
        .arg("runtimes/build.py")
        .args((!shell).then_some("--no-shell"))
        .stderr(Stdio::inherit())
        .output()
        .map_err(|error| {
            format!("cannot run python3 to build the guests ({error}): run `sudo apt-get install python3 python3-pip`, or set FUMEHOOD_BUNDLE")
        })?;
    if !output.status.success() {
        return Err("the guests did not build; the reason is above".into());
    }
    Ok(String::from_utf8_lossy(&output.stdout).trim_end().into())
}
