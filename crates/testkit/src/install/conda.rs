//! Packages from conda-forge.

use std::process::Command;

use anyhow::{Context, Result};

use super::{Programs, cache, on_path, once};
use crate::process::run;

/// Installs one package, such as `postgresql=18`, in an environment of its own.
pub fn conda(package: &str) -> Result<Programs> {
    let prefix = once(&format!("conda-{}", package.replace('=', "-")), |prefix| {
        let micromamba = on_path("micromamba").context(
            "micromamba is not on PATH; install it (one static file, no root needed) and run the tests again",
        )?;
        run(Command::new(micromamba)
            .args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", package])
            .arg("--prefix")
            .arg(prefix)
            .arg("--root-prefix")
            .arg(cache()?.join("micromamba")))?;
        Ok(())
    })?;
    Ok(Programs { bin: prefix.join("bin"), libraries: Vec::new() })
}
