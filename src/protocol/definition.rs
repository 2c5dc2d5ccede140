//! A plan as a record keeps it: a MessagePack array, of which `definition.lua` reads the start of each part.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::tz::TimeZone;
use rmpv::Value;

use crate::rule::{Calendar, DAY, Plan, Quota, Rate, Schedule, Slots, Span, WHOLE};

/// Above every count and duration that a config allows.
const LARGEST: i64 = 1_000_000_000_000;
/// Of nested values. The decoder counts several steps for each level.
pub(super) const MOST_DEPTH: usize = 16;
const MOST_CACHED: usize = 10_000;

/// Two daemons define a bucket alike if these bytes are equal. The pointer is thin, since every bucket has two.
pub type Definition = Arc<Vec<u8>>;

pub fn encode(plan: &Plan) -> Definition {
    let (kind, amount, period) = match &plan.schedule {
        Schedule::Every { interval, refill } => (1, *refill, Value::from(*interval)),
        Schedule::Rate(rate) => (2, rate.tokens(), rate.period().into()),
        Schedule::Cron { calendar, refill } => (3, *refill, calendar.name().into()),
        Schedule::Unpaced => (4, 0, 0.into()),
    };
    let quotas = plan.all_quotas().map(|quota| {
        let span = match &quota.span {
            Span::Within(window) => Value::from(*window),
            Span::Resets(calendar) => calendar.name().into(),
        };
        Value::Array(vec![quota.limit.into(), span, quota.margin.into()])
    });
    let terms = [kind, plan.max, plan.portion(), amount].map(Value::from).into_iter();
    let terms = terms.chain([
        period,
        plan.step().into(),
        plan.initial.into(),
        quotas.collect(),
        plan.window.is_some().into(),
    ]);
    let Slots { count, lease } = plan.slots.unwrap_or(Slots { count: 0, lease: 0 });
    let for_tickets = Some([count, lease, plan.reserve]).filter(|numbers| *numbers != [0; 3]);
    let mut bytes = Vec::new();
    pack_into(&mut bytes, &terms.chain(for_tickets.into_iter().flatten().map(Value::from)).collect());
    bytes.into()
}

pub fn decode(definition: &[u8]) -> Option<Plan> {
    let terms = rmpv::decode::read_value_with_max_depth(&mut &*definition, MOST_DEPTH).ok()?;
    let [kind, max, _, amount, period, _, initial, quotas, strict, for_tickets @ ..] =
        terms.as_array()?.as_slice()
    else {
        return None;
    };
    let schedule = match kind.as_i64()? {
        1 => Schedule::Every { interval: positive(period)?, refill: positive(amount)? },
        2 => Schedule::Rate(Rate::new(positive(amount)?, period.as_i64()?)?),
        3 => Schedule::Cron { calendar: calendar(period.as_str()?)?, refill: positive(amount)? },
        4 => Schedule::Unpaced,
        _ => return None,
    };
    let quota = |quota: &Value| {
        let span = match quota[1].as_str() {
            Some(name) => Span::Resets(calendar(name)?),
            None => Span::Within(positive(&quota[1])?),
        };
        Some(Quota {
            limit: positive(&quota[0])?,
            span,
            margin: number(&quota[2]).filter(|&margin| margin <= 366 * DAY)?,
        })
    };
    let mut quotas = quotas.as_array()?.iter().map(quota).collect::<Option<Vec<_>>>()?;
    let window = if strict.as_bool()? { Some(quotas.drain(..quotas.len().min(1)).next()?) } else { None };
    let (slots, reserve) = match for_tickets {
        [] => (None, 0),
        [count, lease, reserve] => (
            positive(count).zip(positive(lease)).map(|(count, lease)| Slots { count, lease }),
            number(reserve).filter(|&reserve| reserve < WHOLE)?,
        ),
        _ => return None,
    };
    Some(Plan { max: number(max)?, initial: number(initial)?, schedule, window, quotas, slots, reserve })
}

/// From the name that [`Calendar::name`] gives.
pub(super) fn calendar(name: &str) -> Option<Arc<Calendar>> {
    let (expression, zone) = name.rsplit_once(' ')?;
    Calendar::new(expression, TimeZone::get(zone).ok()?).ok().map(Arc::new)
}

pub(super) fn pack_into(bytes: &mut Vec<u8>, value: &Value) {
    // Writing to a vector cannot fail.
    let _ = rmpv::encode::write_value(bytes, value);
}

fn number(value: &Value) -> Option<i64> {
    value.as_i64().filter(|number| (0..=LARGEST).contains(number))
}

fn positive(value: &Value) -> Option<i64> {
    number(value).filter(|&number| number > 0)
}

/// Encodes and decodes each plan once, however many buckets have it.
#[derive(Default)]
pub struct Definitions {
    encoded: HashMap<Arc<Plan>, Definition>,
    decoded: HashMap<Definition, Arc<Plan>>,
}

impl Definitions {
    pub fn of(&mut self, plan: &Arc<Plan>) -> Definition {
        self.encoded.entry(plan.clone()).or_insert_with(|| encode(plan)).clone()
    }

    pub fn plan(&mut self, definition: &Definition) -> Option<Arc<Plan>> {
        if let Some(plan) = self.decoded.get(definition) {
            return Some(plan.clone());
        }
        if self.decoded.len() >= MOST_CACHED {
            self.decoded.clear();
        }
        let plan = Arc::new(decode(definition)?);
        self.decoded.insert(definition.clone(), plan.clone());
        Some(plan)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_plan_comes_back_whole() {
        let berlin = calendar("0 9 * * MON-FRI Europe/Berlin").unwrap();
        let schedules = [
            Schedule::Every { interval: 250, refill: 3 },
            Schedule::Rate(Rate::new(14, 1_000).unwrap()),
            Schedule::Cron { calendar: berlin.clone(), refill: 7 },
            Schedule::Unpaced,
        ];
        for schedule in schedules {
            let plan = Plan {
                initial: 2,
                window: Some(Quota { limit: 14, span: Span::Within(1_000), margin: 20 }),
                quotas: vec![Quota { limit: LARGEST, span: Span::Resets(berlin.clone()), margin: 0 }],
                slots: Some(Slots { count: 8, lease: 120_000 }),
                reserve: 2_500,
                ..Plan::new(9, schedule)
            };
            assert_eq!(decode(&encode(&plan)), Some(plan));
        }
    }
}
