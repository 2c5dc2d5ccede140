//! `add`, `reset`, `spend`, `pause` and `resume`.

use anyhow::{Context, Result, bail};
use futures_util::stream::{self, StreamExt};
use serde_json::json;

use super::limit;
use super::output::{self, Time};
use crate::protocol::admin::Operation;
use crate::rule::NEVER;
use crate::service::admin::Outcome;
use crate::service::{Failure, List, Service, Target};
use crate::text::{counted, duration, grouped, printable};

/// How many of a family's members are worked on at once.
const AT_ONCE: usize = 32;

pub const RESET: Operation = Operation::Add(NEVER);

pub async fn run(service: &Service, name: &str, operation: Operation, json: bool) -> Result<()> {
    let mut what = printable(name).into_owned();
    let lists = match service.resolve(name).await? {
        Target::List(list) => vec![list],
        Target::Family(family) => {
            let lists = service.members(family).await?.lists;
            what = format!("{what} ({})", counted(lists.len(), "member"));
            lists
        }
        Target::Limit(terms) if operation == RESET => bail!(limit::needs_a_subject(terms)),
        Target::Subject(terms, subject) if operation == RESET => {
            return limit::reset(service, terms, &subject, json).await;
        }
        Target::Limit(_) | Target::Subject(..) => {
            bail!(Failure::Usage("a limit's subject has only `take`, `status` and `reset`".into()))
        }
    };
    if matches!(operation, Operation::Spend(_))
        && lists.iter().any(|list| list.bucket.plan.all_quotas().next().is_none())
    {
        bail!(Failure::Usage(format!(
            "{what} has no quota or strict rate, so there is nothing to count that in"
        )));
    }

    let Outcome { added, level, resumes } = operate_all(service, &lists, operation).await?;
    let report = json!({ "name": name, "added": added, "level": level, "paused": resumes.is_some(), "resumes": Time(resumes.unwrap_or(NEVER)) });
    let held =
        if resumes.is_some() { " It is paused or backed off; `refilld resume` ends that." } else { "" };
    output::either(json, &report, || match operation {
        RESET => format!("Reset {what} to {}.{held}", grouped(level)),
        Operation::Add(_) => {
            format!("Added {} to {what}, which now has {}.{held}", grouped(added), grouped(level))
        }
        Operation::Spend(tokens) => format!("Counted {} in the quotas of {what}.", grouped(tokens)),
        Operation::Pause(NEVER) => format!("Paused {what} until it is resumed."),
        Operation::Pause(length) => format!("Paused {what} for {}.", duration(length)),
        Operation::Resume => format!("Resumed {what} with {}.", counted(level.max(0) as usize, "token")),
    })
}

/// One member's fault keeps the operation from no other.
async fn operate_all(service: &Service, lists: &[List], operation: Operation) -> Result<Outcome> {
    let operate = async |list: &List| {
        service.operate(list, operation).await.with_context(|| printable(&list.name()).into_owned())
    };
    let outcomes: Vec<_> = stream::iter(lists).map(operate).buffer_unordered(AT_ONCE).collect().await;
    outcomes.into_iter().try_fold(Outcome::default(), |sum, outcome| {
        let Outcome { added, level, resumes } = outcome?;
        Ok(Outcome { added: sum.added + added, level: sum.level + level, resumes: sum.resumes.max(resumes) })
    })
}
