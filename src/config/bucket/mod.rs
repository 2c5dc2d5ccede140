//! Checks a bucket's keys against each other, and makes its plan.

mod checker;
mod lists;
mod plan;
mod quotas;
mod table;

pub(super) use checker::{BucketChecker, Shared};
pub(super) use table::BucketTable;
