//! A config file in a folder of its own, and the real binary run on it.

use std::ops::{Deref, DerefMut};
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tempfile::TempDir;

use super::{Process, Redis, Signal, wait_until};

pub struct Site {
    pub folder: Arc<TempDir>,
    /// The `[redis]` table, which follows every config that is written.
    redis: String,
}

#[derive(Debug)]
pub struct Outcome {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

/// It keeps its site's folder in being.
pub struct Daemon(pub Process, Arc<TempDir>);

impl Site {
    pub fn new(redis: &Redis, config: &str) -> Self {
        Self::with_redis(&format!("url = {:?}", redis.url()), config)
    }

    /// `redis` holds the keys of the `[redis]` table.
    pub fn with_redis(redis: &str, config: &str) -> Self {
        let site = Self { folder: TempDir::new().unwrap().into(), redis: format!("\n[redis]\n{redis}\n") };
        site.write(config);
        site
    }

    /// With no `[redis]` table added; only for commands that do not connect, or a config that has its own.
    pub fn verbatim(config: impl AsRef<[u8]>) -> Self {
        let site = Self { folder: TempDir::new().unwrap().into(), redis: String::new() };
        std::fs::write(site.path(), config).unwrap();
        site
    }

    pub fn path(&self) -> PathBuf {
        self.folder.path().join("refilld.toml")
    }

    pub fn text(&self, config: &str) -> String {
        format!("{config}{}", self.redis)
    }

    pub fn write(&self, config: &str) {
        std::fs::write(self.path(), self.text(config)).unwrap();
    }

    /// Writes another file in the site's folder.
    pub fn add(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, contents).unwrap();
        path
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_refilld"));
        for inherited in [
            "REFILLD_REDIS_URL",
            "REFILLD_LOCAL_URL",
            "REFILLD_LOG",
            "REFILLD_LOG_FORMAT",
            "NOTIFY_SOCKET",
            "CREDENTIALS_DIRECTORY",
        ] {
            command.env_remove(inherited);
        }
        command.env("REFILLD_CONFIG", self.path()).args(arguments);
        command
    }

    /// Runs a command to its end; its words are parted by spaces.
    pub fn cli(&self, line: &str) -> Outcome {
        Outcome::of(&mut self.command(&line.split(' ').collect::<Vec<_>>()))
    }

    /// Runs a command that must succeed, with `--json`.
    #[track_caller]
    pub fn json(&self, line: &str) -> serde_json::Value {
        let outcome = self.cli(&format!("{line} --json"));
        assert_eq!(outcome.code, 0, "{outcome:?}");
        serde_json::from_str(&outcome.stdout).unwrap()
    }

    /// One bucket's entry in `status --json`.
    #[track_caller]
    pub fn status(&self, name: &str) -> serde_json::Value {
        self.json(&format!("status {name}"))["buckets"][0].take()
    }

    pub fn spawn(&self, command: &mut Command) -> Daemon {
        static STARTED: AtomicUsize = AtomicUsize::new(0);
        let log = self.folder.path().join(format!("daemon-{}.log", STARTED.fetch_add(1, Ordering::Relaxed)));
        Daemon(Process::spawn(command, log), self.folder.clone())
    }

    /// Starts a daemon, and does not wait for it.
    pub fn start(&self) -> Daemon {
        self.spawn(&mut self.command(&["run"]))
    }

    /// Starts a daemon, and waits until Redis has answered it.
    pub fn run(&self) -> Daemon {
        let daemon = self.start();
        daemon.wait_for_log("connected to Redis");
        daemon
    }

    /// Writes a config, and waits until the daemon has read it on SIGHUP.
    pub fn reload(&self, daemon: &Daemon, config: &str) {
        let before = daemon.count_in_log("reload");
        self.write(config);
        daemon.signal(Signal::HUP);
        wait_until("the reload", || daemon.count_in_log("reload") > before);
    }
}

impl Outcome {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into();
        Self {
            code: output.status.code().unwrap_or(-1),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }
}

impl Daemon {
    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        wait_until(&format!("{text:?} in the log"), || self.log().contains(text));
    }

    pub fn count_in_log(&self, text: &str) -> usize {
        self.log().matches(text).count()
    }

    /// Sends SIGTERM, and checks that the daemon ends cleanly.
    #[track_caller]
    pub fn stop(mut self) {
        self.signal(Signal::TERM);
        assert_eq!(self.wait().code(), Some(0));
    }

    /// A line of `/proc/<pid>/status`, such as `VmRSS`, in KiB.
    pub fn memory(&self, field: &str) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        status
            .lines()
            .find(|line| line.starts_with(field))
            .unwrap()
            .split_whitespace()
            .nth(1)
            .unwrap()
            .parse()
            .unwrap()
    }
}

impl Deref for Daemon {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.0
    }
}

impl DerefMut for Daemon {
    fn deref_mut(&mut self) -> &mut Process {
        &mut self.0
    }
}
