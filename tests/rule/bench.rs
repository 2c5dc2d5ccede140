//! A workbench for one list: a real scheduler that commits when the test says, at the time that the test sets.

use std::ops::Deref;

use redis::{FromRedisValue, RedisResult};
use refilld::protocol::admin::{self, Operation};
use refilld::protocol::read::{Read, Wish};
use refilld::protocol::request::{Body, Request};
use refilld::rule::State;
use refilld::scheduler::{Action, Edits, Event, Notice, Routes, Sample, Scheduler};

pub use crate::timed::START;
use crate::timed::{self, Timed};

pub const LIST: &str = "b";

pub struct Bench(Timed);

pub struct Daemon {
    scheduler: Scheduler,
    events: Vec<Event>,
    edits: Edits,
    /// Its host's clock in µs, and Redis's time when that was last moved on.
    host: i64,
    last: Option<i64>,
    pub notices: Vec<Notice>,
}

impl Daemon {
    /// `terms` are a bucket's keys, as in an inline table.
    pub fn new(terms: &str) -> Self {
        Self::with_config(&format!("buckets.b = {{ {terms} }}"))
    }

    pub fn with_config(config: &str) -> Self {
        let id = fastrand::u32(1..);
        let scheduler = Scheduler::new(timed::config(config).redis.keys, id.to_string(), id, config.into());
        let (events, edits) = (vec![Event::Routed(Routes::Single(1))], timed::edits(&timed::config(config)));
        Self { scheduler, events, edits, host: 0, last: None, notices: Vec::new() }
    }

    pub fn edit(&mut self, terms: &str) {
        self.load(&format!("buckets.b = {{ {terms} }}"));
    }

    pub fn load(&mut self, config: &str) {
        self.events.push(Event::Loaded(config.into()));
        self.edits = timed::edits(&timed::config(config));
    }

    pub fn remove(&mut self) {
        self.edits = vec![(LIST.into(), None)];
    }
}

impl Deref for Bench {
    type Target = Timed;

    fn deref(&self) -> &Timed {
        &self.0
    }
}

impl Bench {
    pub fn new() -> Self {
        Self(Timed::new())
    }

    pub fn started(terms: &str) -> (Self, Daemon) {
        let (bench, mut daemon) = (Self::new(), Daemon::new(terms));
        bench.commit(&mut daemon);
        (bench, daemon)
    }

    pub fn set(&self, now: i64) -> &Self {
        self.0.set(now);
        self
    }

    /// Sets the clock to so many ms after `START`.
    pub fn at(&self, offset: i64) -> &Self {
        self.set(START + offset)
    }

    /// Makes the daemon look at its buckets now, and gives the length of the list.
    pub fn commit(&self, daemon: &mut Daemon) -> i64 {
        self.commit_after(daemon, || ())
    }

    /// The same, with `meanwhile` happening while each of its calls is on the way.
    pub fn commit_after(&self, daemon: &mut Daemon, meanwhile: impl FnMut()) -> i64 {
        // An edit that changes nothing makes a bucket due.
        self.run(daemon, Event::Edited(daemon.edits.clone()), meanwhile)
    }

    /// Lets the daemon do only what it has planned for now.
    pub fn wake(&self, daemon: &mut Daemon) {
        self.run(daemon, Event::Deadline, || ());
    }

    fn run(&self, daemon: &mut Daemon, event: Event, mut meanwhile: impl FnMut()) -> i64 {
        let elapsed =
            daemon.last.replace(self.now()).map(|last| self.now() - last).filter(|&elapsed| elapsed >= 0);
        daemon.host += elapsed.unwrap_or(0) * 1_000;
        let (now, mut events) = (daemon.host, std::mem::take(&mut daemon.events));
        let sample = Sample { sent: now, received: now, micros: self.now() * 1_000 };
        events.extend(elapsed.is_none().then_some(Event::Up { node: 1, can_watch: false, sample }));
        events.push(event);
        for _ in 0..1_000 {
            if events.is_empty() {
                return self.len();
            }
            for action in daemon.scheduler.handle(now, std::mem::take(&mut events)) {
                match action {
                    Action::Send { node, requests } => {
                        meanwhile();
                        let replies = requests.iter().map(|request| Ok(self.request(request))).collect();
                        events.push(Event::Replied { node, sent: now, received: now, replies });
                    }
                    Action::Notify(notice) => daemon.notices.push(notice),
                    _ => {}
                }
            }
        }
        panic!("the scheduler never comes to rest");
    }

    /// Gives the tokens added.
    pub fn operate(&self, operation: Operation) -> i64 {
        self.send::<admin::Reply>(&admin::call(&self.keys, LIST, operation)).unwrap().0
    }

    pub fn state(&self) -> State {
        self.record(LIST).unwrap().state
    }

    /// What the tightest quota has left after a commit.
    pub fn left(&self, daemon: &mut Daemon) -> i64 {
        self.commit(daemon);
        self.state().room().max(0)
    }

    /// The same, as a daemon that starts now would find it.
    pub fn left_in_stored_ledgers(&self) -> i64 {
        let read = Request::Read {
            caller: 0,
            reads: vec![Read { list: LIST.into(), wish: Wish::Look }],
            declared: true,
        };
        let Body::Read(mut answers) = self.request(&read).body else { unreachable!() };
        let found = answers.remove(0).unwrap();
        let record = found.record.as_ref().unwrap();
        let plan = refilld::protocol::definition::decode(&record.definition).unwrap();
        found.usage(&plan, self.now()).ceiling(&plan, record.state.total, self.now()).left
    }

    pub fn len(&self) -> i64 {
        self.redis.len(LIST)
    }

    pub fn drain(&self) -> i64 {
        self.redis.drain(LIST)
    }

    pub fn pop(&self, count: i64) -> i64 {
        self.0.pop(LIST, count)
    }

    /// Calls a consumer's command on the list.
    pub fn call<T: FromRedisValue>(&self, name: &str, arguments: &str) -> RedisResult<T> {
        self.0.call(name, &[LIST], arguments)
    }
}
