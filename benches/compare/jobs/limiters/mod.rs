//! The limiters, as a worker sees them.

pub mod gcra;
pub mod library;
pub mod local;
pub mod refilld;
pub mod set_nx;
pub mod timer;

use anyhow::Result;

use super::request::Request;
use super::vendor::Reply;
use crate::support::Redis;

/// The workers are spread over this many processes, which share nothing but Redis.
const PROCESSES: usize = 2;
/// A tuned peer lengthens each window by this factor, as refilld does by default.
const MARGIN: f64 = 1.02;

pub trait Client: Send {
    /// Waits for a grant. Only a request with a plan is refused instead.
    fn acquire(&mut self, request: &Request) -> Result<bool>;

    fn release(&mut self, _request: &Request, _reply: &Reply) -> Result<()> {
        Ok(())
    }
}

/// Starts a limiter on a server.
pub type Limiter = Box<dyn Fn(&Redis) -> Connect + Sync>;

/// Makes the client of the worker with this number. Dropping it ends the limiter's processes.
pub type Connect = Box<dyn Fn(&Redis, usize) -> Box<dyn Client>>;
