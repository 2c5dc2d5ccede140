//! What the checks of a bucket share.

use std::collections::HashSet;
use std::hash::Hash;
use std::sync::Arc;

use crate::config::calendar::NO_DATE;
use crate::config::problem::quoted;
use crate::config::read::{At, Reader};
use crate::config::redis::settings::RedisSettings;
use crate::rule::{Calendar, NEVER, Plan};

/// Equal plans and calendars are shared, which saves memory and searches.
#[derive(Default)]
pub struct Shared {
    pub(super) plans: HashSet<Arc<Plan>>,
    calendars: HashSet<Arc<Calendar>>,
}

pub struct BucketChecker<'a, 'p> {
    pub reader: &'a mut Reader<'p>,
    pub shared: &'a mut Shared,
    pub redis: &'a RedisSettings,
}

impl BucketChecker<'_, '_> {
    /// `parsed` is what the text of `key` was read as.
    pub(super) fn calendar(
        &mut self,
        key: &str,
        text: &At<String>,
        parsed: Result<Calendar, String>,
    ) -> Option<Arc<Calendar>> {
        let why = match parsed.map(|calendar| intern(&mut self.shared.calendars, calendar)) {
            // Without a year field, a calendar that fires once fires for ever.
            Ok(calendar) if calendar.next(0) < NEVER => return Some(calendar),
            Ok(_) => NO_DATE.into(),
            Err(why) => why,
        };
        self.reader.wrong(text.at, format!("`{key}` cannot be {}: {why}", quoted(&text.value)))
    }
}

pub(super) fn intern<T: Eq + Hash>(set: &mut HashSet<Arc<T>>, value: T) -> Arc<T> {
    set.get(&value).cloned().unwrap_or_else(|| {
        let value = Arc::new(value);
        set.insert(value.clone());
        value
    })
}
