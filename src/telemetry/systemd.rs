//! The notify protocol. Without systemd, these do nothing.

use sd_notify::NotifyState;

pub fn ready() {
    notify(NotifyState::Ready);
}

pub fn status(line: &str) {
    notify(NotifyState::Status(line));
}

pub fn feed_watchdog() {
    notify(NotifyState::Watchdog);
}

pub fn stopping() {
    notify(NotifyState::Stopping);
}

fn notify(state: NotifyState<'_>) {
    if let Err(error) = sd_notify::notify(&[state]) {
        tracing::debug!("cannot notify systemd: {error}");
    }
}
