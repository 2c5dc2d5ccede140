//! The real binary against a real Redis: refills, calendars, reloads, commands and functions.

#[path = "../support/mod.rs"]
mod support;
