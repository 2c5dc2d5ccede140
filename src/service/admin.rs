//! `add`, `reset`, `spend`, `pause` and `resume`. They need no daemon.

use anyhow::{Result, anyhow, bail};

use super::names::{List, Service};
use crate::protocol::admin::{self, Operation};
use crate::protocol::commit::{self, Answer, Change, Commit};
use crate::protocol::read::Found;
use crate::protocol::record::{DaemonId, NOBODY, OUT_OF_STEP, Record};
use crate::protocol::reply::Failure;
use crate::protocol::{definition, ledgers};
use crate::redis::Error;
use crate::rule::{Extras, Millis, Refill, State};

/// A record that changes between a read and its commit is read again, this many times in all.
const ATTEMPTS: usize = 3;

#[derive(Debug, Clone, Copy, Default)]
pub struct Outcome {
    pub added: i64,
    pub level: i64,
    pub resumes: Option<Millis>,
}

impl Service {
    /// The operation is sent once, whatever becomes of its reply.
    pub async fn operate(&self, list: &List, operation: Operation) -> Result<Outcome> {
        // Whatever lowers grants must work on a server that takes no refills.
        if let Err(error) = self.catch_up(list).await
            && !(operation.lowers() && error.downcast_ref().is_some_and(Error::is_out_of_memory))
        {
            return Err(error);
        }
        let (added, level, resumes, mut more) = self.send_operation(list, operation).await?;
        // One call pushes only so many tokens.
        while more {
            (.., more) = self.send_operation(list, Operation::Add(0)).await?;
        }
        Ok(Outcome { added, level, resumes: (resumes > 0).then_some(resumes) })
    }

    async fn send_operation(&self, list: &List, operation: Operation) -> Result<admin::Reply, Error> {
        let call = admin::call(&self.config.redis.keys, &list.key, operation);
        self.client.eval(&list.key, &admin::SCRIPT, &call).await
    }

    /// Credits the ticks that are due, and makes the record if there is none. If it keeps changing, a
    /// daemon is doing that already.
    pub async fn catch_up(&self, list: &List) -> Result<()> {
        for _ in 0..ATTEMPTS {
            let (found, now) = self.read_one(list).await?.map_err(|cause| anyhow!(cause))?;
            if self.commit(list, found, now).await? {
                break;
            }
        }
        Ok(())
    }

    async fn commit(&self, list: &List, found: Found, now: Millis) -> Result<bool> {
        let (owner, commit) = replacement(list, found, now);
        let call = commit::call(&self.config.redis.keys, owner, &[commit], true, now);
        let reply = self.client.eval(&list.key, &commit::SCRIPT, &call).await?;
        match commit::parse(reply, 1).map_err(|_| Error::Unexpected)?.1.and_then(|mut answers| answers.pop())
        {
            Some(Answer::Failed(Failure::Fault(cause))) => bail!(cause),
            answer => Ok(matches!(answer, Some(Answer::Done(..)))),
        }
    }
}

/// A commit under the definition in force, in the name of the record's owner.
fn replacement(list: &List, found: Found, now: Millis) -> (DaemonId, Commit) {
    let mut record = found.record.clone().unwrap_or_else(|| {
        let (state, definition) = (State::new(found.length, now), definition::encode(&list.bucket.plan));
        Record { owner: NOBODY, writes: 0, state, definition }
    });
    let plan = list.plan_in_force(&record);
    let mut usage = found.usage(&plan, now);
    let mut ceiling = usage.ceiling(&plan, record.state.total, now);
    // The owner's ledgers are fresher than the stored ones.
    if record.state.ceiling > ceiling.total {
        (ceiling.total, ceiling.opens) = (record.state.ceiling, record.state.opens);
    }
    let mut refill = Refill::new(&plan, &record.state, &ceiling, 0, now);
    if found.record.is_none() && found.length == 0 {
        refill.on_time += plan.initial;
    }
    let saves = found.is_outdated() || record.state.extras().retired > 0;
    record.state.set_extras(Extras { retired: 0, ..record.state.extras() });
    record.writes = record.writes.wrapping_add(OUT_OF_STEP);
    let commit = Commit {
        list: list.key.clone(),
        writes: record.writes,
        refill,
        ceiling: ceiling.total,
        definition: record.definition.clone(),
        notes: record.notes().under(&ceiling),
        ledgers: saves.then(|| ledgers::encode(&usage, &record.state)),
        change: Some(Change::Replace { expected: found.raw, record: record.encode() }),
    };
    (record.owner, commit)
}
