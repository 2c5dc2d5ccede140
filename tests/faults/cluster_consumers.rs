//! Odd names, families, limits and the consumers' commands on a Cluster.

use crate::probes::NEVER;
use crate::support::{Cluster, Outcome, Site, wait_for, wait_until};

const NAMES: [&str; 8] =
    ["plain", "two words", "it's \"quoted\"", "{tag}", "a{open", "日本語", "مثال:١", "'); return 1 --"];

fn cli(site: &Site, words: &[&str]) -> serde_json::Value {
    let outcome = Outcome::of(site.command(words).arg("--json"));
    assert_eq!(outcome.code, 0, "{words:?}: {outcome:?}");
    serde_json::from_str(&outcome.stdout).unwrap()
}

#[test]
fn a_list_refills_or_is_refused_by_name_at_load() {
    let cluster = Cluster::start();
    let bucket = |(i, key)| format!("[buckets.b{i}]\nkey = {key:?}\nmax = 3\nevery = '50ms'\n");
    let good = ["a", "b{x}", "c{x}", "{a}", "d{open"];
    let site =
        Site::with_redis(&cluster.setting(), &good.into_iter().enumerate().map(bucket).collect::<String>());
    let daemon = site.run();
    for list in good {
        for _ in 0..2 {
            cluster.owner(list).wait_for_len(list, 3);
            cluster.owner(list).drain(list);
        }
    }
    assert_eq!(daemon.count_in_log("CROSSSLOT"), 0);

    for bad in ["c{}d", "a}b"] {
        let refused = Site::with_redis(&cluster.setting(), &bucket((0, bad)));
        for outcome in ["check", "run"].map(|line| refused.cli(line)) {
            assert!(outcome.code == 78 && outcome.stderr.contains(bad), "{outcome:?}");
            assert!(outcome.stderr.contains("Cluster slot"), "{outcome:?}");
        }
    }
}

#[test]
fn a_family_follows_its_set_and_its_members_can_be_settled_and_backed_off() {
    let cluster = Cluster::start();
    let config = format!("[buckets.crawl]\nmax = 10\n{NEVER}\nmembers_set = 'hosts'");
    let site = Site::with_redis(&cluster.setting(), &config);
    let daemon = site.run();
    let set = |words: &[&str]| cluster.owner("hosts").try_run::<()>(words).unwrap();
    set(&[&["SADD", "hosts", "no}tag"], &NAMES[..]].concat());
    daemon.wait_for_log("cannot serve 1 member: the member \"no}tag\"");

    for member in NAMES {
        let list = &format!("crawl:{member}");
        let node = cluster.owner(list);
        node.wait_for_len(list, 10);
        wait_until("take", || cluster.call("take", &[list], &["4"]) == Ok(1));
        assert_eq!(cluster.call("take", &[list], &["7"]), Ok(0));
        wait_until("adjust", || cluster.call("adjust", &[list], &["2"]) == Ok(1));
        assert_eq!(cluster.call("adjust", &[list], &["-3"]), Ok(1));
        assert_eq!(cli(&site, &["take", list])["remaining"], 4);
        wait_until("backoff", || cluster.call("backoff", &[list], &["600000"]) == Ok(1));
        assert_eq!(node.len(list), 0);
        let row = cli(&site, &["status", list])["buckets"][0].take();
        assert!(row["list"] == **list && row["state"] == "backed_off" && row["level"] == 4, "{row}");
    }
    assert_eq!(site.json("resume crawl")["level"], 4 * NAMES.len());

    // The set is followed to another primary, and lists that share a tag are taken from together.
    let from = cluster.nodes.iter().position(|node| node.port == cluster.owner("hosts").port).unwrap();
    cluster.begin_move("hosts", from, (from + 1) % 3);
    cluster.end_move("hosts", from, (from + 1) % 3);
    set(&["SADD", "hosts", "{tag} too"]);
    set(&["SREM", "hosts", "plain"]);
    let pair = ["crawl:{tag}", "crawl:{tag} too"];
    cluster.owner(pair[1]).wait_for_len(pair[1], 10);
    cluster.owner(pair[0]).wait_for_len(pair[0], 4);
    assert_eq!(cluster.call("take", &pair, &["5", "1"]), Ok(0));
    assert_eq!(cluster.call("take", &pair, &["4", "1"]), Ok(1));
    assert_eq!(pair.map(|list| cluster.owner(list).len(list)), [0, 9]);
    wait_until("the removed member's expiry", || {
        cluster.owner("crawl:plain").run::<i64>("PTTL refilld:bucket:{crawl:plain}") > 0
    });
}

#[test]
fn limits_work_on_every_primary_and_their_commands_are_put_back() {
    let cluster = Cluster::start();
    let config =
        |limit| format!("[limits.{limit}]\nrates = ['3/100d']\noverrides = {{ '日本語' = ['5/100d'] }}");
    let site = Site::with_redis(&cluster.setting(), &config("user"));
    let daemon = site.run();
    let key_on = |primary, limit| cluster.name_on(primary, &format!("refilld:limit:{limit}:"));
    let wait_for_limit = |limit: &'static str| {
        for key in [0, 1, 2].map(|primary| key_on(primary, limit)) {
            wait_until(&key, || cluster.call(&format!("allow_{limit}"), &[&key], &["0"]) == Ok(1));
        }
    };
    wait_for_limit("user");

    for subject in NAMES.into_iter().chain(["no}tag", "c{}d"]) {
        let key = format!("refilld:limit:user:{subject}");
        assert_eq!(cli(&site, &["take", &format!("user:{subject}")])["allowed"], true);
        let granted: i64 = (0..8).map(|_| cluster.call::<i64>("allow_user", &[&key], &[]).unwrap()).sum();
        assert_eq!(granted, if subject == "日本語" { 4 } else { 2 }, "{subject}");
    }
    let key = "refilld:limit:user:raced";
    let racers = std::thread::scope(|scope| {
        let race = || (0..3).filter(|_| site.cli("take user:raced").code == 0).count();
        [(); 8].map(|()| scope.spawn(race)).map(|racer| racer.join().unwrap())
    });
    assert_eq!(racers.iter().sum::<usize>(), 3);
    assert!(cluster.owner(key).run::<i64>(&format!("PTTL {key}")) > 0);

    for primary in &cluster.nodes[..3] {
        primary.run::<()>("SCRIPT FLUSH");
        if primary.has_functions() {
            primary.run::<()>("FUNCTION FLUSH");
        }
    }
    wait_for_limit("user");
    site.reload(&daemon, &config("team"));
    wait_for_limit("team");
    for key in [0, 1, 2].map(|primary| key_on(primary, "user")) {
        wait_until("the old limit to go", || cluster.call::<i64>("allow_user", &[&key], &["0"]).is_err());
    }
}

#[test]
fn a_take_on_an_empty_list_whose_slot_is_moving_says_to_try_again() {
    let cluster = Cluster::start();
    let list = cluster.name_on(0, "b");
    let site = Site::with_redis(&cluster.setting(), &format!("[buckets.{list}]\nmax = 1\n{NEVER}"));
    let _daemon = site.run();
    wait_until("the token", || cluster.call("take", &[&list], &["1"]) == Ok(1));
    let scripts = cluster.owner("refilld:scripts");
    let sha: String = wait_for("the SHA", || scripts.run("HGET refilld:scripts take"));
    wait_until("the script", || cluster.nodes[1].run::<(bool,)>(&format!("SCRIPT EXISTS {sha}")).0);
    cluster.begin_move(&list, 0, 1);
    let errors = cluster.nodes[..2].iter().flat_map(|node| {
        let mut call = redis::pipe();
        call.cmd("ASKING").ignore().cmd("EVALSHA").arg(&sha).arg(1).arg(&list).arg(1);
        call.query::<(i64,)>(&mut node.connect()).err()
    });
    let errors: Vec<_> = errors.map(|error| error.to_string()).collect();
    assert!(errors.len() == 2 && errors.iter().all(|error| !error.contains("daemon manages")), "{errors:?}");
    assert!(errors[1].to_lowercase().contains("again"), "{errors:?}");
}
