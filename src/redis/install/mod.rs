//! Keeps the consumers' functions and scripts on a server, and the terms of limits.

mod functions;
mod scripts;
mod terms;

use std::collections::HashSet;
use std::time::{Duration, Instant};

use tracing::warn;

use self::functions::Functions;
use self::terms::Terms;
use super::connect::Connection;
use super::{Error, Remedy};
use crate::protocol::library::{Library, Store};

/// A longer gap between calls means an outage, or another daemon's turn. Anything may have changed.
const LONGEST_GAP: Duration = Duration::from_secs(5);
/// How often everything is gone through again where that is the only way to see a change.
const REVIEW: Duration = Duration::from_secs(30);

/// One for each primary. It outlives the connections to it.
#[derive(Default)]
pub struct Installer {
    functions: Functions,
    installed: Option<Installed>,
    turn: usize,
    /// The steps that are failing, so that each is logged once.
    failing: HashSet<&'static str>,
}

struct Installed {
    digest: String,
    publish: bool,
    terms: Terms,
    at: Instant,
    checked: Instant,
}

#[derive(Clone, Copy)]
enum Check {
    Functions,
    Scripts,
    Terms,
    Shas,
}

impl Installer {
    /// Installs whatever is missing. `publish` is for the primary that serves the hash of scripts.
    ///
    /// While nothing is missing, a call sends one command: the parts take turns to be checked.
    /// Only an outage is an error. Any other failure is logged, and holds up no refill.
    pub async fn install(
        &mut self,
        library: &Library,
        connection: &Connection,
        publish: bool,
    ) -> Result<(), Error> {
        // It is put back only on success, so after a call that is cut short, the next installs everything.
        let installed = self.installed.take().filter(|installed| {
            let is_settled = self.failing.is_empty() && installed.terms.store() == Store::Hash;
            (installed.digest == library.digest && installed.publish == publish)
                && installed.checked.elapsed() < LONGEST_GAP
                && (is_settled || installed.at.elapsed() < REVIEW)
        });
        if let Some(installed) = installed
            && self.check_one(&installed, library, connection).await?
        {
            self.installed = Some(Installed { checked: Instant::now(), ..installed });
            return Ok(());
        }

        // A command's terms are in place before a consumer can learn of it.
        let terms = Terms::locate(library, connection).await?;
        let stored = terms.install(library, connection).await;
        self.note("store the terms of limits", stored)?;
        let loaded = self.functions.install(library, connection, terms.former_digest()).await;
        self.note("install the functions", loaded)?;
        let scripts = library.scripts(terms.store());
        self.note("load the consumers' scripts", scripts::load(&scripts, connection).await)?;
        if publish {
            self.note("publish the scripts' SHAs", scripts::publish(library, &scripts, connection).await)?;
        }
        let now = Instant::now();
        self.installed =
            Some(Installed { digest: library.digest.clone(), publish, terms, at: now, checked: now });
        Ok(())
    }

    /// Whether the part whose turn it is needs nothing. Mending one part is a reason to look at all.
    async fn check_one(
        &mut self,
        installed: &Installed,
        library: &Library,
        connection: &Connection,
    ) -> Result<bool, Error> {
        // The terms are checked by a script, which goes missing when the others do.
        let has_terms = installed.terms.store() == Store::Hash && !library.fields.is_empty();
        let checks = [
            self.functions.is_due().then_some(Check::Functions),
            Some(if has_terms { Check::Terms } else { Check::Scripts }),
            installed.publish.then_some(Check::Shas),
        ];
        self.turn = self.turn.wrapping_add(1);
        let checks: Vec<_> = checks.into_iter().flatten().collect();
        let scripts = || library.scripts(installed.terms.store());
        let is_whole = match checks[self.turn % checks.len()] {
            Check::Functions => self.functions.is_settled(library, connection).await,
            Check::Scripts => {
                scripts::missing(&scripts(), connection).await.map(|missing| missing.is_empty())
            }
            Check::Terms => installed.terms.is_stored(library, connection).await,
            Check::Shas => scripts::is_published(library, &scripts(), connection).await,
        };
        match is_whole {
            Err(error) if error.is_outage() => Err(error),
            // What this user may not do is tried again at the next review.
            Err(error) => Ok(!self.failing.is_empty() && error.remedy() != Remedy::LoadScript),
            Ok(is_whole) => Ok(is_whole),
        }
    }

    fn note(&mut self, step: &'static str, result: Result<(), Error>) -> Result<(), Error> {
        match result {
            Ok(()) => _ = self.failing.remove(step),
            Err(error) if error.is_outage() || error.is_out_of_memory() => return Err(error),
            Err(error) if error.remedy() == Remedy::Reroute || !self.failing.insert(step) => {}
            Err(error) => warn!("cannot {step}: {error}"),
        }
        Ok(())
    }
}
