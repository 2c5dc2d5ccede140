//! One run: three daemons, their consumers, random faults, and then the count.

use std::sync::mpsc::{Receiver, channel};

use fastrand::Rng;
use redis::{Connection, PushInfo, PushKind, Value};
use refilld::scheduler::{Edits, Event};

use crate::consumers::{Habit, LEASE, Log, SLOTS, Worker};
use crate::daemons::{Daemon, Message};
use crate::support::query;
use crate::timed::{self, START, Timed};

const FAULTS: usize = 14;
/// Lists on which a consumer is always blocked in BRPOP.
const WAITED_ON: [&str; 3] = ["mail", "gap", "steady"];

/// The configs of a rolling edit. The first is the most generous.
fn config(version: usize) -> String {
    let (mail, burst, vendor) = [(14, 9, 50), (10, 5, 50), (14, 7, 40)][version];
    format!(
        "buckets.mail = {{ rate = '{mail}/s' }}
        buckets.gap = {{ rate = '1/s' }}
        buckets.polled = {{ rate = '30/2s' }}
        buckets.steady = {{ rate = '10/s', max = {}, initial = 0 }}
        buckets.burst = {{ every = '200ms', refill = 2, max = {burst} }}
        buckets.vendor = {{ rate = '40/s', max = 10, quota = [{{ limit = {vendor}, within = '3s' }}, {{ limit = 60, resets = '*/5 * * * * *' }}] }}
        buckets.requests = {{ rate = '8/s', concurrent = {SLOTS}, lease = '{LEASE}ms' }}
        buckets.words = {{ quota = {{ limit = 300, within = '2s' }} }}",
        2_000 + version
    )
}

pub struct World<'a> {
    timed: &'a Timed,
    random: Rng,
    versions: Vec<Edits>,
    daemons: Vec<Daemon>,
    /// Their requests may still be on the way.
    crashed: Vec<Daemon>,
    workers: Vec<Worker>,
    log: Log,
    winds_down: bool,
    /// The waiters of `WAITED_ON` are away.
    waiters_rest: bool,
    was_wiped: bool,
    tracking: (Connection, Receiver<PushInfo>),
}

impl<'a> World<'a> {
    pub fn new(timed: &'a Timed, seed: u64) -> Self {
        timed.redis.run::<()>("FLUSHALL");
        timed.set(START);
        let client = redis::Client::open(format!("{}?protocol=resp3", timed.redis.url())).unwrap();
        let (mut connection, (sender, pushes)) = (client.get_connection().unwrap(), channel());
        connection.set_push_sender(sender);
        query::<()>(&mut connection, &["CLIENT", "TRACKING", "ON"]).unwrap();
        let polls =
            [Habit::Poll("mail", 1, 400), Habit::Poll("polled", 3, 60), Habit::Poll("burst", 20, 1_500)];
        let others = [Habit::Settle("vendor", Vec::new()), Habit::Poll("words", 10, 900)];
        let habits = polls.into_iter().chain(others).chain((0..6).map(|_| Habit::Tickets(None)));
        let mut world = Self {
            timed,
            random: Rng::with_seed(seed),
            versions: (0..3).map(|version| timed::edits(&timed::config(&config(version)))).collect(),
            daemons: Vec::new(),
            crashed: Vec::new(),
            workers: habits.map(Worker::new).collect(),
            log: Log::default(),
            winds_down: false,
            waiters_rest: false,
            was_wiped: false,
            tracking: (connection, pushes),
        };
        world.daemons = (0..3).map(|_| world.start(0)).collect();
        world
    }

    pub fn run(mut self) -> Result<(), String> {
        self.pass(500);
        let born = self.timed.record("steady").ok_or("too few: no record")?.state.birth;
        for _ in 0..FAULTS {
            self.fault();
            let rest = self.random.i64(0..1_500);
            self.pass(rest);
        }
        let calm = self.timed.now() + 3_000;
        self.pass(3_000 + 6_000);
        self.check_bounds()?;
        self.check_delivery(born, calm)?;
        (self.winds_down, self.waiters_rest) = (true, true);
        self.pass(23_000);
        self.check_bounds()?;
        self.check_tickets()
    }

    fn start(&mut self, version: usize) -> Daemon {
        Daemon::start(self.timed, &config(version), self.versions[version].clone(), &mut self.random)
    }

    fn fault(&mut self) {
        let (now, version) = (self.timed.now(), self.random.usize(..3));
        let length = if self.random.bool() { self.random.i64(20..500) } else { self.random.i64(500..2_500) };
        let victims: Vec<_> = (0..3).filter(|_| self.random.u8(..3) > 0).collect();
        let kind = self.random.u8(..10);
        for i in victims {
            let daemon = &mut self.daemons[i];
            match kind {
                0 => self.restart(i, version, length),
                1 => {
                    daemon.tell(now, Event::Stop);
                    self.pass(200);
                    self.restart(i, version, length);
                }
                // Long ones make the others suspect a daemon that then goes on as if nothing had happened.
                2 | 3 => daemon.stalled_until = now + length,
                4 => daemon.requests_held_until = now + length,
                5 => daemon.replies_held_until = now + length,
                6 => daemon.disconnect(now),
                7 => {
                    daemon.tell(now, Event::Loaded(config(version)));
                    daemon.tell(now, Event::Edited(self.versions[version].clone()));
                }
                _ => {}
            }
        }
        match kind {
            8 => self.remove_for(length),
            9 => self.wipe(),
            _ => {}
        }
    }

    fn restart(&mut self, i: usize, version: usize, down: i64) {
        let mut next = self.start(version);
        next.stalled_until = self.timed.now() + down;
        let mut old = std::mem::replace(&mut self.daemons[i], next);
        old.has_stopped = true;
        self.crashed.push(old);
    }

    fn remove_for(&mut self, length: i64) {
        let is_chosen = |list: &str| ["mail", "burst", "vendor"].contains(&list);
        let back: Edits = self.versions[0].iter().filter(|(list, _)| is_chosen(list)).cloned().collect();
        for edits in [back.iter().map(|(list, _)| (list.clone(), None)).collect(), back] {
            self.daemons
                .iter_mut()
                .for_each(|daemon| daemon.tell(self.timed.now(), Event::Edited(Edits::clone(&edits))));
            self.pass(length);
        }
    }

    /// Every take has been seen first, so that the promises hold with no exception.
    fn wipe(&mut self) {
        self.pass(3_500);
        let resting: Vec<_> =
            self.workers.iter_mut().map(|worker| std::mem::replace(&mut worker.acts_at, i64::MAX)).collect();
        self.waiters_rest = true;
        self.pass(1_600);
        self.timed.redis.run::<()>("FLUSHALL");
        self.was_wiped = true;
        self.after_write();
        self.pass(1_500);
        self.workers
            .iter_mut()
            .zip(resting)
            .for_each(|(worker, acts_at)| worker.acts_at = worker.acts_at.min(acts_at));
        self.waiters_rest = false;
    }

    fn pass(&mut self, length: i64) {
        let end = self.timed.now() + length;
        for _ in 0..1_000_000 {
            let daemons = self.daemons.iter().chain(&self.crashed).map(Daemon::next_time);
            let next = daemons.chain(self.workers.iter().map(|worker| worker.acts_at)).min().unwrap();
            let now = next.clamp(self.timed.now(), end);
            self.timed.set(now);
            if next > end {
                return;
            }
            if let Some(worker) = self.workers.iter_mut().find(|worker| worker.acts_at <= now) {
                worker.act(self.timed, &mut self.log, self.winds_down, &mut self.random);
                self.after_write();
            }
            for i in 0..self.daemons.len() + self.crashed.len() {
                let mut random = self.random.fork();
                if self.daemon(i).next_time() <= now {
                    self.daemon(i).run(now, &mut random);
                }
                while let Some((message, connected)) = self.daemon(i).arrival(now) {
                    self.deliver(i, message, connected);
                }
            }
        }
        panic!("a scheduler spins at {}", self.timed.now());
    }

    fn daemon(&mut self, i: usize) -> &mut Daemon {
        self.daemons.iter_mut().chain(&mut self.crashed).nth(i).unwrap()
    }

    fn deliver(&mut self, i: usize, message: Message, connected: bool) {
        let now = self.timed.now();
        match message {
            Message::Requests(sent, requests) => {
                let replies = requests
                    .iter()
                    .map(|request| (self.timed.request(request), self.after_write()).0)
                    .collect();
                connected.then(|| self.daemon(i).reply(now, sent, replies));
            }
            Message::Watches(watches) => {
                for watch in watches.into_iter().filter(|_| connected) {
                    let length: i64 = query(&mut self.tracking.0, &["LLEN", &watch.list]).unwrap();
                    self.daemon(i).watched.insert(watch.list.to_string());
                    if watch.known.is_some_and(|known| {
                        !self
                            .timed
                            .record(&watch.list)
                            .is_some_and(|record| record.is_untouched(known, length))
                    }) {
                        self.daemon(i).touched(now, Some(&watch.list));
                    }
                }
            }
        }
    }

    /// Redis serves those who are blocked right after a command, and tells those who watch.
    fn after_write(&mut self) {
        let (now, mut pops) = (self.timed.now(), redis::pipe());
        let waited_on = WAITED_ON.iter().filter(|_| !self.waiters_rest);
        let waiting: Vec<_> = self.workers.iter_mut().filter(|worker| worker.waits_on().is_some()).collect();
        waited_on.clone().for_each(|list| _ = pops.cmd("RPOP").arg(list).arg(9_999));
        waiting.iter().for_each(|worker| _ = pops.cmd("RPOP").arg(worker.waits_on()).arg(9));
        // Pushes come before the reply to a later command.
        let popped: Vec<Value> = pops.cmd("PING").query(&mut self.tracking.0).unwrap();
        let mut counts = popped.iter().map(|tokens| tokens.as_sequence().map_or(0, <[Value]>::len) as i64);
        waited_on.zip(&mut counts).for_each(|(list, count)| _ = self.log.note(list, now, count));
        waiting
            .into_iter()
            .zip(counts)
            .filter(|(_, woken)| *woken > 0)
            .for_each(|(worker, _)| worker.acts_at = now);

        for push in self.tracking.1.try_iter().filter(|push| push.kind == PushKind::Invalidate) {
            let keys: Option<Vec<String>> = redis::from_redis_value_ref(&push.data[0]).unwrap();
            let keys = keys.map_or(vec![None], |keys| keys.into_iter().map(Some).collect());
            keys.iter().for_each(|key| {
                self.daemons.iter_mut().for_each(|daemon| daemon.touched(now, key.as_deref()))
            });
        }
    }

    fn check_bounds(&self) -> Result<(), String> {
        let calls = |list: &str| self.log.calls.get(list).ok_or(format!("too few: {list} granted nothing"));
        calls("mail")?.within("mail", 14, 1_000, 20)?;
        calls("gap")?.within("gap", 1, 1_000, 20)?;
        calls("polled")?.within("polled", 30, 2_000, 40)?;
        calls("burst")?.of_bucket("burst", 9, 2, 200)?;
        calls("vendor")?.within("vendor", 50, 3_000, 60)?;
        calls("vendor")?.per_period("vendor", 60, 5_000, 100)?;
        calls("requests")?.within("requests", 8, 1_000, 20)?;
        calls("words")?.within("words", 300, 2_000, 40)?;
        match self.log.most_holders {
            ..=SLOTS => Ok(()),
            holders => Err(format!("{holders} holders at once")),
        }
    }

    /// A classic bucket has had every tick since its birth, and strict ones deliver since the calm began.
    fn check_delivery(&self, born: i64, calm: i64) -> Result<(), String> {
        let steady = self.timed.record("steady").unwrap().state;
        let (granted, due) = (self.log.calls["steady"].total(), steady.cursor / 100 - born / 100);
        if granted != due || self.timed.now() - steady.cursor > 200 {
            return Err(format!(
                "too {}: {granted} of {due} steady tokens",
                if granted < due { "few" } else { "many" }
            ));
        }
        for (list, per_second) in [("mail", 10), ("gap", 1), ("polled", 15)] {
            let granted: i64 =
                self.log.calls[list].0.iter().filter(|(at, _)| *at > calm).map(|(_, tokens)| tokens).sum();
            if (granted + 1) * 100 < 6 * per_second * if list == "polled" { 80 } else { 95 } {
                return Err(format!("too few: {granted} of {list} in the last 6 s"));
            }
        }
        Ok(())
    }

    fn check_tickets(&self) -> Result<(), String> {
        if let Some(ticket) = self.workers.iter().find_map(Worker::waits_on) {
            return Err(format!("{ticket} has starved"));
        }
        let [requests, words] = ["requests", "words"].map(|list| self.timed.record(list).unwrap().state);
        let lines: Vec<String> = self.timed.redis.run("KEYS refilld:line:*");
        if !lines.is_empty()
            || requests.slots_in_use(self.timed.now()) + requests.extras().blocked + words.extras().blocked
                > 0
        {
            return Err(format!("something has leaked: {lines:?} {requests:?} {words:?}"));
        }
        let tickets: Vec<String> = self.timed.redis.run("KEYS refilld:[sth]*:*[0-9}]");
        if let Some(key) = tickets
            .iter()
            .find(|key| !key.contains("stops") && self.timed.redis.run::<i64>(&format!("PTTL {key}")) == -1)
        {
            return Err(format!("{key} never expires"));
        }
        // A wipe forgets the grants that were to be undone.
        let (charged, used) = (words.total - words.extras().refunded, self.log.words_charged);
        if charged != used && !self.was_wiped {
            Err(format!("{charged} words are charged for {used}"))
        } else {
            Ok(())
        }
    }
}
