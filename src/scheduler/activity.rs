//! What the scheduler needs only of a bucket that is in use. Most members of a large family are not.

use std::ops::{Deref, DerefMut};
use std::sync::LazyLock;

use crate::rule::{Millis, Usage};

#[derive(Default)]
pub struct Activity {
    /// Booked up to the entry's record.
    pub usage: Usage,
    pub saved_at: Millis,
    /// When the entry's record was last seen.
    pub seen_at: Millis,
    /// The cursor after the commits that are under way.
    pub sent_cursor: Millis,
    pub empty_share: f32,
    /// Since when demand has taken every token, and the total at that time.
    pub drained_since: Option<(Millis, i64)>,
}

static NONE: LazyLock<Activity> = LazyLock::new(Activity::default);

/// It takes no memory until it is written to.
#[derive(Default)]
pub struct LazyActivity(Option<Box<Activity>>);

impl LazyActivity {
    pub fn interrupt_demand(&mut self) {
        self.0.iter_mut().for_each(|activity| activity.drained_since = None);
    }

    /// Frees it, unless quotas or the share of empty time need it.
    pub fn free_if_idle(&mut self) {
        self.0.take_if(|activity| activity.usage.ledgers.is_empty() && activity.empty_percent() == 0);
    }
}

impl Activity {
    pub fn empty_percent(&self) -> u8 {
        (self.empty_share * 100.0).round() as u8
    }
}

impl Deref for LazyActivity {
    type Target = Activity;

    fn deref(&self) -> &Activity {
        self.0.as_deref().unwrap_or(&NONE)
    }
}

impl DerefMut for LazyActivity {
    fn deref_mut(&mut self) -> &mut Activity {
        self.0.get_or_insert_default()
    }
}
