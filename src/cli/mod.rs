//! The commands, and their exit codes.

mod admin;
mod args;
mod check;
mod doctor;
mod exec;
mod limit;
mod local;
mod output;
mod signals;
mod snapshot;
mod status;
mod take;
mod top;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser};

use self::args::{Args, Command, Generated, Named};
use self::output::say;
use crate::config::{self, Endpoint, Problems, Source};
use crate::daemon;
use crate::protocol::admin::Operation;
use crate::redis;
use crate::rule::NEVER;
use crate::service::{Failure, Service};
use crate::telemetry::logs;

/// The name of the systemd credential that holds Redis's password.
const CREDENTIAL: &str = "redis-password";

pub fn main() -> ExitCode {
    let result = match Args::try_parse() {
        Ok(args) => run(args),
        Err(usage) if usage.use_stderr() => usage.exit(),
        Err(help) => {
            output::note(help.print());
            Ok(())
        }
    };
    logs::flush();
    output::written().and(result).map_or_else(|error| report(&error), |()| ExitCode::SUCCESS)
}

fn run(args: Args) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(execute(args));
    // A large config that is still being read must not delay the exit.
    runtime.shutdown_background();
    result
}

async fn execute(Args { config, command }: Args) -> Result<()> {
    let source = source(config)?;
    // It is never freed, since with a large config that would only delay the exit.
    let service = || config::load(&source).0.map(|config| &*Box::leak(Box::new(Service::new(config))));
    let operate =
        async |Named { name, json }, operation| admin::run(service()?, &name, operation, json).await;
    match command {
        Command::Run { local, log_format } => {
            logs::start(log_format)?;
            if local { local::run(source).await } else { daemon::run(source, |_| ()).await }
        }
        Command::Check { quiet: true, .. } => Ok(config::load(&source).0.map(drop)?),
        Command::Check { json, .. } => check::run(&config::load(&source).0?, &source.path, json),
        Command::Doctor { json } => doctor::run(service()?, json).await,
        Command::Status { name, json } => status::run(service()?, name.as_deref(), json).await,
        Command::Top => top::run(service()?).await,
        Command::Take { name, n, wait, json } => {
            take::run(service()?, &name, n, wait.map(|wait| wait.unwrap_or(NEVER)), json).await
        }
        Command::Exec { name, n, wait, command } => {
            exec::run(service()?, &name, n, wait.unwrap_or(NEVER), &command).await
        }
        Command::Add { target, n } => operate(target, Operation::Add(n)).await,
        Command::Reset(target) => operate(target, admin::RESET).await,
        Command::Spend { target, n } => operate(target, Operation::Spend(n)).await,
        Command::Pause { target, duration } => {
            operate(target, Operation::Pause(duration.unwrap_or(NEVER))).await
        }
        Command::Resume(target) => operate(target, Operation::Resume).await,
        Command::Generate(Generated::Schema) => output::json(&config::json_schema()),
        Command::Generate(Generated::Man { folder }) => {
            Ok(clap_mangen::generate_to(Args::command(), folder)?)
        }
        Command::Generate(Generated::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Args::command(), "refilld", &mut script);
            say(String::from_utf8_lossy(&script).trim_end());
            Ok(())
        }
    }
}

fn source(path: PathBuf) -> Result<Source, Problems> {
    let url = |variable| {
        let url = std::env::var_os(variable).filter(|url| !url.is_empty());
        let endpoint = url.map(|url| Endpoint::parse(&url.to_string_lossy())).transpose();
        endpoint.map_err(|why| Problems::in_variable(variable, &why))
    };
    let credential =
        std::env::var_os("CREDENTIALS_DIRECTORY").map(|folder| PathBuf::from(folder).join(CREDENTIAL));
    Ok(Source {
        path,
        endpoint: url("REFILLD_REDIS_URL")?,
        credential: credential.filter(|path| path.exists()),
        local: url(local::URL_VARIABLE)?,
    })
}

fn report(error: &anyhow::Error) -> ExitCode {
    let outage = error.downcast_ref().is_some_and(redis::Error::is_outage);
    let (code, lead) = match error.downcast_ref() {
        Some(Failure::Refused) => return 1.into(),
        Some(Failure::Usage(_)) => (2, "refilld: "),
        Some(&Failure::Exit(code)) => return code.into(),
        None if error.is::<Problems>() => (78, ""),
        None if outage => (69, "refilld: Redis is not available: "),
        None => (70, "refilld: "),
    };
    output::complain(format_args!("{lead}{error:#}"));
    code.into()
}
