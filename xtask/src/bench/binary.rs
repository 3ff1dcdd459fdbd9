//! The program to measure.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use testkit::process::run;

/// An absolute path, since the relay runs in a folder of its own.
pub fn find_or_build(given: Option<PathBuf>) -> Result<PathBuf> {
    let path = given.map_or_else(build, Ok)?;
    let advice = || format!("cannot run {}; give --binary the path of a sendoff, or omit it", path.display());
    let binary = path.canonicalize().with_context(advice)?;
    run(Command::new(&binary).arg("--version")).with_context(advice)?;
    Ok(binary)
}

fn build() -> Result<PathBuf> {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.args(["build", "--release", "--package", "sendoff-cli"]).current_dir(env!("CARGO_MANIFEST_DIR"));
    // Some build scripts watch these, and would run again whenever a plain `cargo build` came between.
    for (name, _) in env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            cargo.env_remove(name);
        }
    }
    ensure!(cargo.status().context("cannot run cargo")?.success(), "sendoff does not build");
    let xtask = env::current_exe()?;
    Ok(xtask.ancestors().nth(2).context("xtask is not in a target folder")?.join("release/sendoff"))
}
