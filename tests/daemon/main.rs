//! The real binary against a real Redis: refills, calendars, reloads, commands and functions.

#[path = "../support/mod.rs"]
mod support;

mod calendars;
mod commands;
mod families;
mod functions;
mod lifecycle;
mod refills;
mod reload;
mod top;
