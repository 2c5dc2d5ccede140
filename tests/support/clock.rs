//! A wall clock of its own for a child process, through `clock.c`.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

static SHIM: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let (built, shim) = (folder.join(format!("clock-{}.so", std::process::id())), folder.join("clock.so"));
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support/clock.c");
    assert!(
        Command::new("cc")
            .args(["-shared", "-fPIC", "-O1", source, "-o"])
            .arg(&built)
            .status()
            .unwrap()
            .success()
    );
    std::fs::rename(built, &shim).unwrap();
    shim
});

pub struct Clock {
    file: tempfile::NamedTempFile<File>,
}

impl Clock {
    /// A clock that is ahead of the real one by `millis`.
    pub fn ahead_by(millis: i64) -> Self {
        let clock = Self { file: tempfile::NamedTempFile::new().unwrap() };
        clock.set_offset(millis);
        clock
    }

    /// Makes the clock show this time, and run on from there.
    pub fn set(&self, millis: i64) {
        self.set_offset(millis - jiff::Timestamp::now().as_millisecond());
    }

    pub fn apply(&self, command: &mut Command) {
        command.env("LD_PRELOAD", &*SHIM).env("CLOCK_OFFSET", self.file.path());
    }

    fn set_offset(&self, millis: i64) {
        self.file.as_file().write_all_at(&(millis * 1_000).to_ne_bytes(), 0).unwrap();
    }
}
