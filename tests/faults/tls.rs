//! TLS, with a CA and certificates made here.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use crate::commands;
use crate::probes::NEVER;
use crate::support::{Redis, Site, free_port};

const FILES: &str = "ca_file = 'ca.pem'\ncert_file = 'cert.pem'\nkey_file = 'key.pem'";

struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    fn new(name: &str) -> Self {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, name);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    /// Writes the files that [`FILES`] names.
    fn equip(&self, folder: &std::path::Path, host: &str) {
        let key = KeyPair::generate().unwrap();
        let cert = CertificateParams::new([host.into()]).unwrap().signed_by(&key, &self.0).unwrap();
        for (name, pem) in
            [("ca.pem", self.0.pem()), ("cert.pem", cert.pem()), ("key.pem", key.serialize_pem())]
        {
            std::fs::write(folder.join(name), pem).unwrap();
        }
    }

    /// The test itself uses the server's plain port. The URL is that of the other.
    fn server(&self, host: &str, more: &str) -> (Redis, String) {
        let port = free_port();
        let arguments = format!(
            "--tls-port {port} --tls-ca-cert-file ca.pem --tls-cert-file cert.pem --tls-key-file key.pem {more}"
        );
        let mut redis = Redis::stopped(&arguments.split_whitespace().collect::<Vec<_>>());
        self.equip(redis.folder(), host);
        redis.launch();
        (redis, format!("rediss://127.0.0.1:{port}"))
    }
}

#[test]
fn every_command_with_a_client_certificate() {
    let authority = Authority::new("ours");
    let (_redis, url) = authority.server("127.0.0.1", "");
    let site = Site::with_redis(&format!("url = {url:?}\n{FILES}"), &commands::config());
    authority.equip(site.folder.path(), "client");
    let _daemon = site.run();
    commands::tour(&site);
}

#[test]
fn a_cluster_node_that_is_discovered_is_reached_with_the_same_certificates() {
    let authority = Authority::new("ours");
    let more = "--cluster-enabled yes --tls-cluster yes --cluster-announce-ip 127.0.0.1";
    let (redis, url) = authority.server("127.0.0.1", more);
    redis::cmd("CLUSTER").arg("ADDSLOTS").arg(Vec::from_iter(0..16_384)).exec(&mut redis.connect()).unwrap();
    let site =
        Site::with_redis(&format!("cluster = [{url:?}]\n{FILES}"), &format!("[buckets.a]\nmax = 4\n{NEVER}"));
    authority.equip(site.folder.path(), "client");
    let _daemon = site.start();
    redis.wait_for_len("a", 4);
    assert_eq!(site.json("take a")["remaining"], 3);
}

#[test]
fn a_server_that_cannot_be_trusted_is_refused() {
    let (ours, theirs) = (Authority::new("ours"), Authority::new("theirs"));
    let cases = [
        (&ours, "127.0.0.1", None),
        (&theirs, "127.0.0.1", Some("UnknownIssuer")),
        (&ours, "other.example", Some("not valid for name")),
    ];
    for (signer, host, cause) in cases {
        let (_redis, url) = signer.server(host, "--tls-auth-clients no");
        let site = Site::with_redis(&format!("url = {url:?}\nca_file = 'ca.pem'"), &commands::config());
        ours.equip(site.folder.path(), "client");
        let outcome = site.cli("status");
        assert_eq!(outcome.code, if cause.is_some() { 69 } else { 0 }, "{outcome:?}");
        assert!(outcome.stderr.contains(cause.unwrap_or_default()), "{outcome:?}");
    }
}

#[test]
fn a_certificate_that_is_mended_needs_no_reload() {
    let authority = Authority::new("ours");
    let (redis, url) = authority.server("127.0.0.1", "");
    let site =
        Site::with_redis(&format!("url = {url:?}\n{FILES}"), &format!("[buckets.a]\nmax = 4\n{NEVER}"));
    Authority::new("theirs").equip(site.folder.path(), "client");
    site.add("ca.pem", authority.0.pem());
    let daemon = site.start();
    daemon.wait_for_log("waiting for Redis");
    assert_eq!((site.cli("status").code, redis.len("a")), (69, 0));
    authority.equip(site.folder.path(), "client");
    redis.wait_for_len("a", 4);
}
