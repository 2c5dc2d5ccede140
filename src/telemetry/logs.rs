//! Where log lines go, and in what form.

use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;

use anyhow::{Context, Result};
use tracing_journald::{Priority, PriorityMappings};
use tracing_subscriber::prelude::*;
use tracing_subscriber::{EnvFilter, fmt};

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// `journal` under systemd, and `text` elsewhere
    Auto,
    Text,
    Json,
    /// Straight to journald, with priorities
    Journal,
}

pub fn start(format: Format) -> Result<()> {
    let text = || fmt::layer().with_writer(io::stderr).with_target(false).log_internal_errors(false);
    let layer = match format {
        Format::Auto if stderr_is_journal() => {
            return start(Format::Journal).or_else(|_| start(Format::Text));
        }
        Format::Auto | Format::Text => {
            text().with_ansi(io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none()).boxed()
        }
        Format::Json => text().json().flatten_event(true).boxed(),
        Format::Journal => {
            let priorities = PriorityMappings {
                info: Priority::Informational,
                debug: Priority::Debug,
                ..PriorityMappings::new()
            };
            let journal = tracing_journald::layer().context("cannot reach journald")?;
            journal.with_priority_mappings(priorities).with_field_prefix(None).boxed()
        }
    };
    let filter =
        EnvFilter::builder().with_default_directive(tracing::Level::INFO.into()).with_env_var("REFILLD_LOG");
    Ok(tracing_subscriber::registry().with(layer.with_filter(filter.from_env_lossy())).try_init()?)
}

/// A child process inherits the variable, so systemd.exec(5) asks for this comparison.
fn stderr_is_journal() -> bool {
    let stderr = io::stderr().as_fd().try_clone_to_owned().and_then(|fd| std::fs::File::from(fd).metadata());
    stderr.is_ok_and(|meta| {
        std::env::var("JOURNAL_STREAM").is_ok_and(|stream| stream == format!("{}:{}", meta.dev(), meta.ino()))
    })
}
