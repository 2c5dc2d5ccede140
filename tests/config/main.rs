//! The config reader, through `refilld check`.

#[path = "../support/mod.rs"]
mod support;

mod docs;
mod mistakes;
mod spellings;
