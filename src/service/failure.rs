//! Failures that are the caller's to mend.

use crate::redis::Error;

/// A failure that has an exit code of its own.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// The command has already said so.
    #[error("no tokens")]
    Refused,
    #[error("{0}")]
    Usage(String),
    /// The command has said what there is to say.
    #[error("exit status {0}")]
    Exit(u8),
}

/// Asking for more than can ever be granted is the caller's mistake, and not Redis's.
pub(super) fn of_call(error: Error) -> anyhow::Error {
    match error {
        Error::Refused { message, .. } if message.contains("can never be granted") => {
            Failure::Usage(message).into()
        }
        error => error.into(),
    }
}

impl Failure {
    pub fn needs_a_member(family: &str) -> Self {
        Self::Usage(format!("{family:?} is a family; name a member, as in {family}:<member>"))
    }
}
