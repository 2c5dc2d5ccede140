//! Everything that knows Redis: keys, scripts, connections and topologies.

pub mod client;
pub mod connect;
mod definition;
mod error;
pub mod inspect;
pub mod keys;
pub mod library;
pub mod members;
pub mod presence;
pub mod script;
pub mod topology;
pub mod visit;

pub use definition::Definition;
pub use error::{Error, Remedy};
