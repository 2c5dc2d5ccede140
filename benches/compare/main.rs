//! refilld beside its rivals, on servers of its own. Run it with `scripts/bench [SECTION]...`.

#[path = "../../tests/support/mod.rs"]
mod support;

mod chart;
mod commands;
mod hot;
mod limits;
mod measure;
mod refill;
mod report;
mod scale;
mod strain;
mod waiting;

use report::Report;

type Section = (&'static str, fn(&mut Report));

const SECTIONS: [Section; 14] = [
    ("hot", hot::tokens),
    ("peers", hot::peers),
    ("refill", refill::single),
    ("cluster", refill::cluster),
    ("waiters", waiting::waiters),
    ("arrival", waiting::arrival),
    ("limits", limits::limits),
    ("take", limits::take),
    ("scale", scale::members),
    ("fill", scale::fill),
    ("commands", commands::commands),
    ("reload", commands::reload),
    ("quota", strain::quota),
    ("overload", strain::overload),
];

fn main() {
    let wanted: Vec<_> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let names = SECTIONS.map(|(name, _)| name);
    assert!(wanted.iter().all(|name| names.contains(&name.as_str())), "the sections are {names:?}");
    let sections: Vec<_> = SECTIONS
        .iter()
        .filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|wanted| wanted == name))
        .collect();

    let mut report = Report::new(sections.len());
    for (name, section) in sections {
        report.begin(name);
        section(&mut report);
    }
    report.finish();
}
