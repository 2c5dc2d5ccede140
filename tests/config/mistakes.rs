//! Each mistake gets exit 78 and a message with its line and its remedy.

use crate::support::{Outcome, Site};

#[track_caller]
fn refusal(site: &Site) -> String {
    let outcome = site.cli("check");
    assert_eq!((outcome.code, outcome.stdout.as_str()), (78, ""), "{outcome:?}");
    outcome.stderr.replace(&format!("{}/", site.folder.path().display()), "")
}

/// The lines of a config, parted by `|`, and the start of the only message.
const MISTAKES: &[(&str, &str)] = &[
    ("", ": there is nothing to serve"),
    ("[buckets.a]|rate = '1/s", ":2: this is not valid TOML"),
    ("[bucket.a]|rate = '1/s'", ":1: unknown key \"bucket\"; did you mean \"buckets\"?"),
    ("[[buckets]]|rate = '1/s'", ":1: \"buckets\" must be a table"),
    ("[buckets.a]|rate = '1/s'|timezon = 'UTC'", ":3: unknown key \"timezon\"; did you mean \"timezone\"?"),
    ("[buckets.a]|rate = '1/s'|RATE = '2/s'", ":2: `rate` is given twice"),
    ("[buckets.a]|max = 5", ":1: a bucket needs exactly one of"),
    ("[buckets.a]|max = 5|rate = '1/s'|every = '1s'", ":1: a bucket needs exactly one of"),
    ("[buckets.a]|every = '1s'", ":1: this bucket needs `max`"),
    ("[buckets.a]|max = 0|every = '1s'", ":2: `max` must be from 1 to 10,000,000"),
    ("[buckets.a]|max = 10_000_001|every = '1s'", ":2: `max` must be from 1"),
    ("[buckets.a]|max = -1|every = '1s'", ":2: `max` must be a whole number"),
    ("[buckets.a]|max = 1.5|every = '1s'", ":2: `max` must be a whole number"),
    ("[buckets.a]|max = 5|every = 1", ":3: `every` must be a duration with a unit"),
    ("[buckets.a]|max = 5|every = '60'", ":3: `every` cannot be \"60\": it needs a unit"),
    ("[buckets.a]|max = 5|every = '0s'", ":3: `every` cannot be \"0s\": it must be at least 1 ms"),
    ("[buckets.a]|max = 5|every = '1M'", ":3: `every` cannot be \"1M\": `M` could be a minute or a month"),
    ("[buckets.a]|max = 5|every = '1s'|refill = 0", ":4: `refill` must be from 1"),
    ("[buckets.a]|max = 5|every = '1s'|refill = 6", ":4: `refill` is more than `max`"),
    ("[buckets.a]|max = 5|every = '1s'|initial = 6", ":4: `initial` is more than `max`"),
    ("[buckets.a]|rate = '0/s'", ":2: `rate` cannot be \"0/s\": it must be more than 0"),
    ("[buckets.a]|rate = '1/s'|refill = 1", ":3: `refill` goes with `every` or `cron`"),
    ("[buckets.a]|rate = '5000/s'|max = 9", ":3: `max` is too small to sustain this rate; write at least 10"),
    (
        "[buckets.a]|max = 1|cron = '0 0 30 2 *'",
        ":3: `cron` cannot be \"0 0 30 2 *\": no date ever matches it",
    ),
    (
        "[buckets.a]|max = 1|cron = '0 0 9 ? * 2'",
        ":3: `cron` cannot be \"0 0 9 ? * 2\": with `?` this may be Quartz's",
    ),
    (
        "[limits.a]|quota = { limit = 5, resets = '0 0 9 ? * 2' }",
        ":2: `resets` cannot be \"0 0 9 ? * 2\": with `?` this may be Quartz's",
    ),
    ("[buckets.a]|max = 1|cron = '9 o clock'", ":3: `cron` cannot be \"9 o clock\""),
    (
        "[buckets.a]|rate = '1/s'|timezone = 'Europe/Berln'",
        ":3: `timezone` cannot be \"Europe/Berln\": no zone has that name",
    ),
    ("[buckets.a]|rate = '1/s'|quota = { limit = 5 }", ":3: a quota needs either"),
    ("[buckets.a]|rate = '1/s'|quota = { limit = 0, resets = 'day' }", ":3: a quota needs a `limit`"),
    (
        "[buckets.a]|rate = '1/s'|quota = { limit = 5, resets = '24h' }",
        ":3: `resets` cannot be \"24h\": write minute",
    ),
    (
        "[buckets.a]|rate = '1/s'|[buckets.b]|rate = '1/s'|key = 'a'",
        ":3: the bucket at refilld.toml:1 also fills \"a\"",
    ),
    ("[buckets.a]|max = 1|every = '1d'|timezone = 'Asia/Tokyo'", ":4: `every` keeps to UTC"),
    (
        "buckets.a.rate = '1/s'|buckets.b = { rate = '1/s', members_set = 'a' }",
        ":2: `members_set` names the list",
    ),
    (
        "[buckets.a]|rate = '1/s'|[buckets.a.example]",
        ":3: unknown key \"example\"; a name with a dot needs quotes",
    ),
    ("[buckets.'a:b']|rate = '1/s'", ":1: a bucket's name cannot have a `:`"),
    (
        "[buckets.a]|rate = '1/s'|key = 'refilld:alive'",
        ":3: the list \"refilld:alive\" is among refilld's own keys",
    ),
    ("[buckets.a]|rate = '1/s'|members = ['x', 'x']", ":3: the member \"x\" is listed twice"),
    (
        "buckets.a = { rate = '1/s', members = 'x' }|buckets.b = { rate = '1/s', key = 'a:x', members_set = 's' }",
        ":2: the bucket at",
    ),
    ("[limits.per-user]|rates = '1/s'", ":1: a limit cannot be named \"per-user\""),
    ("[limits.a]|rates = []", ":2: give from 1 to 8 rates"),
    ("[limits.a]|rates = [{ rate = '1/s', burst = 0 }]", ":2: `burst` must be from 1"),
    ("[limits.a]|block = '1m'", ":1: a limit needs `rates` or a `quota`"),
    ("[limits.a]|rates = '1/s'|plans.pro = {}", ":3: a plan needs `rates` or a `quota`"),
    ("[limits.a]|rates = '1/s'|plans.'a b'.rates = '2/s'", ":3: a plan cannot be named \"a b\""),
    (
        "[limits.a]|rates = ['unlimited', '1/s']",
        ":2: `rates` cannot be \"unlimited\": give from 1 to 8 rates, or",
    ),
    ("[limits.a]|rates = '5/m, 9 per 60s'", ":2: two rates have the same period"),
    ("[limits.a]|rates = { rate = '0/s', burst = 1 }", ":2: a rate of 0 never refills a `burst`"),
    ("[limits.a]|rates = '1/s'|shadow = 1", ":3: `shadow` must be true or false"),
    ("[limits.a]|rates = '1/m'|quota = { limit = 5, within = '60s' }", ":3: a rate or another quota covers"),
    (
        "[limits.a]|quota = { limit = 5, resets = 'montly' }",
        ":2: `resets` cannot be \"montly\": write minute",
    ),
    (
        "[limits.a]|quota = { limit = 5, resets = '*/5 * * * *' }",
        ":2: `resets` cannot be \"*/5 * * * *\": a limit's cron expression can reset at most 4 times a day",
    ),
    (
        "[limits.a]|rates = '1/s'|plans.pro.rates = '2/s'|overrides.x = 'por'",
        ":4: an override cannot be \"por\": the limit has no plan of that name; did you mean \"pro\"?",
    ),
    ("[limits.a]|rates = '1/s'|overrides.x = '5/M'", ":3: an override cannot be \"5/M\": `M` could be"),
    (
        "[buckets.a]|rate = '100 per day, 10 per hour'",
        ":2: `rate` cannot be \"100 per day, 10 per hour\": that is several",
    ),
    ("buckets.a.rate = '1/s'|limits.a.rates = '1/s'", ":2: the name \"a\" is already used at refilld.toml:1"),
    ("buckets.a.rate = '1/s'|redis.url = 'localhost:6379'", ":2: `url` is not a Redis URL"),
    ("buckets.a.rate = '1/s'|redis.ca_file = 'ca.pem'", ":2: certificates need TLS"),
    (
        "buckets.'c{}d'.rate = '1/s'|redis.cluster = 'redis://a'",
        ":1: the list \"c{}d\" cannot share a Cluster slot",
    ),
    ("buckets.a.rate = '1/s'|metrics.listen = ':9713'", ":2: `[metrics]` needs an IP address and a port"),
];

#[test]
fn each_mistake_has_one_message() {
    for (config, start) in MISTAKES {
        let message = refusal(&Site::verbatim(config.replace('|', "\n")));
        assert!(
            message.starts_with(&format!("refilld.toml{start}")) && message.lines().count() == 1,
            "{config}\n{message}"
        );
    }
}

#[test]
fn the_hint_for_a_monthly_rate_works_in_a_limit() {
    let message = refusal(&Site::verbatim("[limits.a]\nrates = '1000/month'"));
    let hint = message.rsplit('`').nth(1).unwrap();
    assert_eq!(
        Site::verbatim(format!("[limits.a]\n{hint}")).json("check")["limits"][0]["most"]["day"],
        2_000
    );
}

#[test]
fn all_mistakes_are_reported_in_one_go() {
    let site = Site::verbatim(
        "include = ['more.toml', 'gone.toml']\n[buckets.z]\nmax = 0\nevery = 5\n[buckets.a]\nrate = 'x'\nkye = 'b'",
    );
    site.add("more.toml", "[redis]\n[buckets.z]\nrate = '1/s'");
    let message = refusal(&site);
    let places: Vec<_> = message.lines().map(|line| line.split(": ").next().unwrap()).collect();
    let expected = [
        "gone.toml",
        "more.toml:1",
        "more.toml:2",
        "refilld.toml:3",
        "refilld.toml:4",
        "refilld.toml:6",
        "refilld.toml:7",
    ];
    assert_eq!(places, expected, "{message}");
}

#[test]
fn a_wrong_plan_hides_no_clash() {
    let message = refusal(&Site::verbatim("buckets.a.rate = 5\nbuckets.b = { rate = 5, key = 'a' }"));
    assert!(message.lines().count() == 3 && message.contains("also fills"), "{message}");
}

#[test]
fn no_message_shows_a_password() {
    let configs = [
        "redis.url = 'redis://:hunter2@host",
        "redis.url = redis://:hunter2@host",
        "redis.url = 'http://:hunter2@host'",
        "redis.url = 'redis://user:12/hunter2@host'",
        "redis.url = 'redis://:hunter2@host?protocol=hunter2'",
        "redis = 'redis://:hunter2@host'",
        "redis.password = 'hunter2'",
        "redis.database = 'hunter2'",
        "redis.'redis://:hunter2@host' = 1",
        "buckets.a = { rate = 'redis://:hunter2@host', cron = 'redis://:hunter2@host' }",
    ];
    for config in configs {
        let message = refusal(&Site::verbatim(config));
        assert!(
            message.starts_with("refilld.toml:1:") && !message.to_lowercase().contains("hunter2"),
            "{message}"
        );
    }
    let site = Site::verbatim("buckets.a.rate = '1/s'");
    assert!(!site.cli("check -c redis://:hunter2@host").stderr.contains("hunter2"));
    let outcome = Outcome::of(site.command(&["check"]).env("REFILLD_REDIS_URL", "rdis://:hunter2@host"));
    assert!(outcome.code == 78 && !outcome.stderr.contains("hunter2"), "{outcome:?}");
}

#[test]
fn the_stated_limits_are_refused() {
    assert!(refusal(&Site::verbatim(vec![b'#'; (64 << 20) + 1])).contains("limit of 64 MiB"));
    let members: Vec<_> = (0..=1_000_000).map(|i| format!("'{i}'")).collect();
    let config = format!("buckets.a = {{ rate = '1/s', members = [{}] }}", members.join(","));
    assert!(refusal(&Site::verbatim(config)).contains("at most 1,000,000 buckets"));
}

#[test]
fn a_file_in_another_encoding_is_named_as_such() {
    assert!(
        refusal(&Site::verbatim(b"buckets.a.rate = '1/s'\n# caf\xe9"))
            .starts_with("refilld.toml:2: this line is not UTF-8")
    );
}

#[test]
fn pasted_lookalikes_are_named() {
    assert!(refusal(&Site::verbatim("[buckets.a]\nrate =\u{a0}'1/s'")).contains("non-breaking space"));
    assert!(refusal(&Site::verbatim("[buckets.a]\nrate = “1/s”")).contains("curly quotes"));
}
