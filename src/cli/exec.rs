//! `refilld exec`: runs a command under a ticket.

use std::ffi::OsString;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use anyhow::{Result, bail};
use futures_util::StreamExt;
use rustix::process::{Pid, Signal, kill_process};
use signal_hook::consts::{SIGINT, SIGQUIT};
use tokio::process::{Child, Command};
use tokio::time::sleep;

use super::output::complain;
use super::signals::{self, Signals};
use crate::rule::{MINUTE, Millis, to_duration};
use crate::service::take::Ticket;
use crate::service::{Failure, Service, Target};

pub async fn run(
    service: &Service,
    name: &str,
    amount: i64,
    wait: Millis,
    command: &[OsString],
) -> Result<()> {
    let list = match service.resolve(name).await? {
        Target::List(list) => list,
        Target::Family(_) => bail!(Failure::needs_a_member(name)),
        _ => bail!(Failure::Usage(format!("{name:?} is a limit, and `exec` needs a bucket"))),
    };
    let Some((program, arguments)) = command.split_first() else {
        bail!(Failure::Usage("give a command after `--`".into()))
    };
    let (ticket, mut signals) = (service.ticket(&list, amount), signals::listen()?);
    if !signals::acquire(&ticket, wait, &mut signals).await? {
        complain("refilld: the wait ran out, and the command was not run");
        bail!(Failure::Exit(75));
    }
    let mut child = match Command::new(program).args(arguments).spawn() {
        Ok(child) => child,
        Err(error) => {
            complain(format_args!("refilld: cannot run {program:?}: {error}"));
            ticket.abandon().await?;
            bail!(Failure::Exit(if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 }));
        }
    };

    let lease = list.bucket.plan.slots.map_or(MINUTE, |slots| slots.lease);
    let status = tokio::select! {
        status = supervise(&mut child, &mut signals) => status,
        never = renew(&ticket, lease) => match never {},
    };
    // The command has run, so its status matters more than a slot that its lease will free.
    if let Err(error) = ticket.release().await {
        complain(format_args!("refilld: cannot release the ticket: {error:#}"));
    }
    let status = status?;
    match status.code().map(|code| code as u8).or(status.signal().map(signals::exit_code_of)) {
        Some(code @ 1..) => bail!(Failure::Exit(code)),
        _ => Ok(()),
    }
}

async fn supervise(child: &mut Child, signals: &mut Signals) -> io::Result<ExitStatus> {
    loop {
        let pid = child.id().and_then(|id| Pid::from_raw(id.cast_signed()));
        tokio::select! {
            status = child.wait() => return status,
            Some(info) = signals.next() => {
                // The terminal sends Ctrl-C and Ctrl-\ to the command too. A signal from `kill` has a code of 0 or less.
                let signal = info.si_signo;
                let is_from_keyboard = matches!(signal, SIGINT | SIGQUIT) && info.si_code > 0;
                if let Some((pid, signal)) = pid.zip(Signal::from_named_raw(signal)).filter(|_| !is_from_keyboard) {
                    // It fails only if the command has just ended.
                    let _ = kill_process(pid, signal);
                }
            }
        }
    }
}

async fn renew(ticket: &Ticket<'_>, lease: Millis) -> std::convert::Infallible {
    let mut held = true;
    loop {
        sleep(to_duration(if held { lease / 3 } else { (lease / 10).min(1_000) })).await;
        let renewed = ticket.ask().await;
        match (std::mem::replace(&mut held, matches!(renewed, Ok(true))), renewed) {
            (true, Ok(false)) => {
                complain("refilld: the lease ran out, so the command runs on without its slot")
            }
            (true, Err(error)) => {
                complain(format_args!("refilld: cannot renew the lease, and will keep trying: {error:#}"))
            }
            _ => {}
        }
    }
}
