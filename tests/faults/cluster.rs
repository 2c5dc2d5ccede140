//! A Cluster, through resharding, failover and a frozen node.

use crate::commands;
use crate::probes::{METER, Meter, NEVER, Observed, pop, wait_for_refusal};
use crate::support::{Cluster, Redis, Signal, Site, wait_for_replica, wait_until};

/// A daemon with a meter, and a bucket of ten that has three left, on each primary.
struct Rig {
    observed: Observed,
    meters: [Meter; 3],
    fast: [String; 3],
    slow: [String; 3],
    cluster: Cluster,
}

impl Rig {
    fn start() -> Self {
        let cluster = Cluster::start();
        let [fast, slow] =
            ["fast", "slow"].map(|stem| [0, 1, 2].map(|primary| cluster.name_on(primary, stem)));
        let config = [0, 1, 2]
            .map(|i| format!("[buckets.{}]\n{METER}\n[buckets.{}]\nmax = 10\n{NEVER}\n", fast[i], slow[i]));
        let before = cluster.nodes[0].now();
        let observed = Observed::start(&cluster.setting(), &config.concat());
        let meters = [0, 1, 2].map(|i| Meter::start(&cluster.nodes[i], &fast[i], before));
        slow.iter().zip(&cluster.nodes).for_each(|(list, node)| pop(node, list, 7));
        slow.iter().for_each(|list| observed.wait_for_gauge("level", list, 3));
        Self { observed, meters, fast, slow, cluster }
    }

    #[track_caller]
    fn assert_all_exact(&mut self) {
        for i in 0..3 {
            self.meters[i].assert_exact(self.cluster.owner(&self.fast[i]));
            let node = self.cluster.owner(&self.slow[i]);
            wait_until("the consumers' commands", || {
                self.cluster.call("take", &[&self.slow[i]], &["0"]) == Ok(1)
            });
            node.wait_for_len(&self.slow[i], 3);
        }
    }
}

fn wait_for_promotion(replica: &Redis, key: &str) {
    wait_until("the promotion", || replica.try_run::<()>(&["TYPE", key]).is_ok());
}

#[test]
fn every_command_on_a_cluster() {
    let cluster = Cluster::start();
    let site = Site::with_redis(&cluster.setting(), &commands::config());
    let _daemon = site.run();
    commands::tour(&site);
    let holds_lists = |node: &&Redis| !node.run::<Vec<String>>("KEYS vendor:*").is_empty();
    assert!(cluster.nodes[..3].iter().filter(holds_lists).count() > 1);

    // A node that is given as a single server is refused in words.
    let mistaken = Site::new(&cluster.nodes[0], &commands::config());
    mistaken.start().wait_for_log("list it under `cluster`");
}

#[test]
fn resharding_loses_no_tick_and_holds_up_only_the_moving_slot() {
    let mut rig = Rig::start();
    let (fast, slow) = (rig.fast[0].clone(), rig.slow[0].clone());
    // The list first and then the record, the other way round, and an empty list with its record.
    let record = format!("refilld:bucket:{{{fast}}}");
    for (from, to, first) in [(0, 1, Some(&fast)), (1, 2, Some(&record)), (2, 0, None)] {
        let source = &rig.cluster.nodes[from];
        source.run::<()>("CONFIG RESETSTAT");
        rig.cluster.begin_move(&fast, from, to);
        match first {
            Some(key) => rig.cluster.move_key(key, from, to),
            None => rig.meters[0].drain(source),
        }
        wait_until("a refused commit", || {
            let errors = source.run::<String>("INFO errorstats");
            errors.contains("TRYAGAIN") || errors.contains("ASK")
        });
        (1..3).for_each(|i| rig.meters[i].assert_exact(&rig.cluster.nodes[i]));
        rig.cluster.end_move(&fast, from, to);
        rig.meters[0].assert_recovers(&rig.cluster.nodes[to], "Cluster, end of a slot's move");
    }

    // Commands follow a bucket whose keys have moved ahead of their slot, and so does a sleeping daemon.
    rig.cluster.begin_move(&slow, 0, 2);
    rig.cluster.move_keys(&slow, 0, 2);
    assert_eq!(rig.observed.site.json(&format!("take {slow} -n 2"))["remaining"], 1);
    assert_eq!(rig.observed.site.json(&format!("add {slow} 4"))["level"], 5);
    wait_for_refusal(&rig.cluster.nodes[0], "ASK");
    rig.cluster.end_move(&slow, 0, 2);
    pop(&rig.cluster.nodes[2], &slow, 2);
    rig.assert_all_exact();
    assert_eq!(rig.observed.daemon.count_in_log("cannot refill"), 0);
}

#[test]
fn a_planned_failover_and_then_the_death_of_the_only_listed_node() {
    let mut rig = Rig::start();
    let (successor, former) = (&rig.cluster.nodes[4], &rig.cluster.nodes[1]);
    successor.run::<()>("CLUSTER FAILOVER");
    wait_for_promotion(successor, &rig.fast[1]);
    rig.meters[1].assert_recovers(successor, "Cluster, planned failover");
    wait_for_replica(former);
    let (address, nodes) = (format!(":{}@", former.port), |node: &Redis| node.run::<String>("CLUSTER NODES"));
    let demoted = |node| nodes(node).lines().any(|line| line.contains(&address) && line.contains("slave"));
    wait_until("all to hear of it", || rig.cluster.nodes.iter().all(demoted));
    rig.assert_all_exact();

    rig.cluster.nodes[0].kill();
    (1..3).for_each(|i| rig.meters[i].assert_exact(rig.cluster.owner(&rig.fast[i])));
    rig.cluster.tell_all("CONFIG SET cluster-node-timeout 1500");
    wait_for_promotion(&rig.cluster.nodes[3], &rig.fast[0]);
    rig.meters[0].assert_recovers(&rig.cluster.nodes[3], "Cluster, failover of a dead primary");
    rig.cluster.tell_all("CONFIG SET cluster-node-timeout 60000");
    rig.assert_all_exact();
}

#[test]
fn a_frozen_node_delays_only_its_own_buckets() {
    let mut rig = Rig::start();
    // In turn, so that the node in the config and the node with the heartbeat are both among them.
    for frozen in 0..3 {
        let signal = |signal| rig.cluster.nodes[frozen].process.as_ref().unwrap().signal(signal);
        let lost = format!("lost Redis at 127.0.0.1:{}", rig.cluster.nodes[frozen].port);
        let before = rig.observed.daemon.count_in_log(&lost);
        signal(Signal::STOP);
        wait_until("the loss", || rig.observed.daemon.count_in_log(&lost) > before);
        for other in (0..3).filter(|other| *other != frozen) {
            rig.meters[other].drain(&rig.cluster.nodes[other]);
            rig.meters[other].assert_exact(&rig.cluster.nodes[other]);
        }
        if frozen == 1 {
            assert_eq!(rig.observed.site.json(&format!("resume {}", rig.slow[2]))["level"], 3);
        }
        signal(Signal::CONT);
        // Commits that were under way when it froze run first, and must not pass for the recovery.
        rig.cluster.nodes[frozen].now();
        rig.meters[frozen].assert_recovers(&rig.cluster.nodes[frozen], "Cluster, frozen node thaws");
    }
    rig.assert_all_exact();

    rig.cluster.nodes[2].kill();
    let status = rig.observed.site.json("status");
    for row in status["buckets"].as_array().unwrap() {
        let on_dead_node = row["name"] == *rig.fast[2] || row["name"] == *rig.slow[2];
        assert_eq!(row["state"], if on_dead_node { "fault" } else { "ok" }, "{row}");
    }
    assert_eq!(rig.observed.site.cli(&format!("take {}", rig.slow[2])).code, 69);
}
