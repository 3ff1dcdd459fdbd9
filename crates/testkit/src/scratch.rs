//! Temporary folders that are removed even when no destructor runs.

use std::ops::Deref;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

/// Its input closes when the test process ends. The pause lets the folder's server die first.
const SWEEPER: &str = r#"read -r _; sleep 1; rm -rf -- "$0""#;

/// A temporary folder, removed on drop or else just after the test process has ended.
pub struct Scratch {
    dir: TempDir,
    sweeper: Child,
}

impl Scratch {
    pub fn new(purpose: &str) -> Self {
        let dir = TempDir::with_prefix(format!("sendoff-{purpose}-")).expect("create a temporary folder");
        let sweeper = Command::new("sh")
            .args(["-c", SWEEPER])
            .arg(dir.path())
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .expect("run sh");
        Self { dir, sweeper }
    }
}

impl Deref for Scratch {
    type Target = Path;

    fn deref(&self) -> &Path {
        self.dir.path()
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = self.sweeper.kill();
        let _ = self.sweeper.wait();
    }
}
