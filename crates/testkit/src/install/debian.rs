//! Debian packages, downloaded and unpacked without touching the system's own state.

use std::env::consts::ARCH;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use super::{Programs, on_path, once};
use crate::process::run;

/// Unpacks `packages` with whatever they need that the system lacks. `bin` is where their programs are,
/// such as `usr/sbin`.
pub fn debian(packages: &[&str], bin: &str) -> Result<Programs> {
    let root = once(&format!("debian-{}", packages[0]), |root| {
        let state = root.join("apt");
        download(packages, &state)?;
        unpack(&state.join("archives"), root)?;
        Ok(fs::remove_dir_all(state)?)
    })?;
    let libraries = ["usr/lib", "lib"].map(|dir| root.join(format!("{dir}/{ARCH}-linux-gnu")));
    Ok(Programs { bin: root.join(bin), libraries: libraries.into() })
}

fn download(packages: &[&str], state: &Path) -> Result<()> {
    let apt_get =
        on_path("apt-get").context("apt-get is not on PATH; run the tests on Debian or a derivative")?;
    fs::create_dir_all(state.join("lists/partial"))?;
    fs::create_dir_all(state.join("archives/partial"))?;
    let config = state.join("apt.conf");
    // The system's hooks would act on the system's caches.
    let settings = format!(
        r#"Dir::State::lists "{state}/lists";
        Dir::Cache "{state}";
        Debug::NoLocking "true";
        Acquire::Retries "3";
        #clear APT::Update;
        #clear DPkg;
        "#,
        state = state.display()
    );
    fs::write(&config, settings)?;
    let apt = |args: &[&str]| run(Command::new(&apt_get).arg("--config-file").arg(&config).args(args));
    apt(&["update"])?;
    apt(&[&["install", "--yes", "--download-only", "--reinstall", "--no-install-recommends"], packages]
        .concat())?;
    Ok(())
}

fn unpack(archives: &Path, root: &Path) -> Result<()> {
    for entry in fs::read_dir(archives)? {
        let entry = entry?;
        let name = entry.file_name().display().to_string();
        // A C library works only with its own loader, and programs name the system's.
        if name.ends_with(".deb") && !name.starts_with("libc6_") {
            run(Command::new("dpkg-deb").arg("--extract").arg(entry.path()).arg(root))?;
        }
    }
    Ok(())
}
