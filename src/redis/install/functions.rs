//! Loads the function library, unless a daemon of another database has.

use std::time::{Duration, Instant};

use redis::{FromRedisValue, Value};
use tracing::{error, info};

use crate::protocol::library::Library;
use crate::redis::connect::Connection;
use crate::redis::{Error, Remedy};

/// How long to leave a server alone that has refused the library.
const RETRY_AFTER_REFUSAL: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct Functions {
    refused: Option<(Instant, Error)>,
    /// The digest of the library that this daemon last had on the server.
    loaded: Option<String>,
    /// Another database has the same prefix. Each library that is loaded must know that from its first call.
    is_shared: bool,
    state: LibraryState,
}

/// See `version` in `lua/limit/store/library.lua`.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
enum LibraryState {
    Current,
    #[default]
    Replace,
    /// The library is that of a live daemon of another database.
    Taken,
}

impl Functions {
    pub fn is_due(&self) -> bool {
        self.refused.as_ref().is_none_or(|(at, _)| at.elapsed() >= RETRY_AFTER_REFUSAL)
    }

    /// Whether all is as [`Functions::install`] left it.
    pub async fn is_settled(&mut self, library: &Library, connection: &Connection) -> Result<bool, Error> {
        if self.refused.is_some() {
            return match self.install(library, connection, None).await {
                Err(error) if error.is_outage() => Err(error),
                _ => Ok(self.refused.is_some()),
            };
        }
        // Another library may be that of a newer daemon of this database, which only `install` can tell.
        let former = (self.state != LibraryState::Taken).then_some("*");
        Ok(self.read_state(library, connection, former).await? == self.state)
    }

    /// `former` is the digest of the last library that came from this database.
    pub async fn install(
        &mut self,
        library: &Library,
        connection: &Connection,
        former: Option<&str>,
    ) -> Result<(), Error> {
        let error = match &self.refused {
            Some((_, error)) if !self.is_due() => error.clone(),
            _ => match self.load(library, connection, former).await {
                Ok(()) => {
                    self.refused = None;
                    return Ok(());
                }
                Err(error) if error.is_outage() || error.is_out_of_memory() => return Err(error),
                Err(error) => {
                    if self.refused.replace((Instant::now(), error.clone())).is_none() && is_lacking(&error) {
                        info!(
                            "this Redis has no functions; consumers can call the same commands with EVALSHA"
                        );
                    }
                    error
                }
            },
        };
        if is_lacking(&error) { Ok(()) } else { Err(error) }
    }

    async fn load(
        &mut self,
        library: &Library,
        connection: &Connection,
        former: Option<&str>,
    ) -> Result<(), Error> {
        let mut state = self.read_state(library, connection, former).await?;
        if state == LibraryState::Replace {
            let source = library.functions(self.is_shared);
            connection.query::<()>(redis::cmd("FUNCTION").arg("LOAD").arg("REPLACE").arg(source)).await?;
            state = self.read_state(library, connection, former).await?;
        }
        if state == LibraryState::Current {
            self.loaded = Some(library.digest.clone());
        } else if state == LibraryState::Taken && self.state != LibraryState::Taken {
            error!(
                "not installing the functions: a daemon of another database has the prefix {:?}, and all \
                databases share their functions; give each config its own `prefix`",
                library.keys.prefix()
            );
        }
        self.state = state;
        Ok(())
    }

    async fn read_state(
        &mut self,
        library: &Library,
        connection: &Connection,
        former: Option<&str>,
    ) -> Result<LibraryState, Error> {
        let mut call = redis::cmd("FCALL");
        call.arg(format!("{}_version", library.keys.prefix())).arg(0).arg(&library.digest);
        let reply = match connection.query::<Value>(call.arg(&self.loaded).arg(former)).await {
            Ok(reply) => <(String, bool)>::from_redis_value(reply).ok(),
            // Taking a forbidden FCALL for "no library" would load the library again at every call.
            Err(error) if error.is_outage() || error.remedy() == Remedy::Isolate => return Err(error),
            Err(_) => None,
        };
        // With no library, or one of an earlier refilld, there is no such reply.
        let (state, is_shared) = reply.unwrap_or_default();
        self.is_shared |= is_shared;
        Ok(match state.as_str() {
            "current" => LibraryState::Current,
            "taken" => LibraryState::Taken,
            _ => LibraryState::Replace,
        })
    }
}

fn is_lacking(error: &Error) -> bool {
    error.to_string().contains("unknown command")
}
