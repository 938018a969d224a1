//! Passwords, tokens and TLS.

use std::process::Command;

use super::server_is_at_least;
use super::site::Site;
use crate::recovery::{BARS, prepared};
use crate::sandbox::{Printed, Sandbox};

crate::tests![
    passwords_and_tls_are_used,
    a_server_that_shakes_hands_first_is_reached,
    a_secret_in_a_url_is_neither_printed_nor_passed_as_an_argument,
];

pub const CHAIN: &str = "events.csv --operator chain --set length=2";

/// A folder with a trace for the graph `chain`, and its sequential output.
pub fn chain() -> (Sandbox, String) {
    let sandbox = Sandbox::new();
    sandbox.run("graph sample chain --events 300", 0);
    let expected = sandbox.run(&format!("replay {CHAIN}"), 0).out;
    (sandbox, expected)
}

fn certified() -> (Sandbox, String) {
    let prepared = prepared(500);
    let certify = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem -subj /CN=test \
        -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE";
    let mut openssl = Command::new("openssl");
    openssl.current_dir(prepared.0.path(""));
    Printed::by(openssl.args(certify.split_whitespace()), 0);
    prepared
}

/// With an hour's patience, a retry would hang the test.
fn passwords_and_tls_are_used() {
    let flags = "--user ada --pass s3/cret --tls --tlscert cert.pem --tlskey key.pem";
    let mut site = Site::with(certified(), 1, flags);
    site.at += " --patience 1h";
    let feed = site.line(&format!("feed in.csv {BARS} --tlsca cert.pem"));
    site.sandbox.refuses(&feed, "authorization");
    site.at = site.at.replace("nats://", "nats://ada:s3%2Fcret@");
    let untrusted = site.run("read", 2).says("cannot connect");
    assert!(!untrusted.err.contains("cret"));
    let mut by_flags = site.sandbox.command(&format!("{feed} --user ada"));
    Printed::by(by_flags.env("NATS_PASSWORD", "s3/cret"), 0);
    site.work_and_read("--tlsca cert.pem");
}

fn a_server_that_shakes_hands_first_is_reached() {
    if server_is_at_least([2, 10, 4]) {
        let config = "tls { cert_file: cert.pem, key_file: key.pem, handshake_first: true }";
        let site = Site::configured(certified(), config).fed("--tlsca cert.pem");
        site.work_and_read("--tlsca cert.pem");
    }
}

fn a_secret_in_a_url_is_neither_printed_nor_passed_as_an_argument() {
    for (flags, login, variable) in [
        ("--user ada --pass s3cret", "ada:s3cret", "NATS_PASSWORD"),
        ("--auth s3cret", "s3cret", "NATS_TOKEN"),
    ] {
        let mut site = Site::with(chain(), 1, flags).of_graph();
        site.at = site.at.replace("nats://", &format!("nats://{login}@"));
        let script = site.run(&format!("up {CHAIN} --print"), 0).out;
        assert!(!script.contains("s3cret"), "{script}");
        assert!(script.contains(variable), "{script}");

        let live = CHAIN.replace("events.csv", "-");
        let mut up = site.start("up", &format!("up {live} --standbys 0"));
        up.pipe(site.sandbox.read("events.csv").as_bytes());
        site.hear("up", "first primary");
        let children = std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", up.0.id()));
        let arguments = |child| std::fs::read_to_string(format!("/proc/{child}/cmdline")).unwrap();
        let all = String::from_iter(children.unwrap().split_whitespace().map(arguments));
        assert!(all.contains("--job") && !all.contains("s3cret"), "{all}");
        drop(up.0.stdin.take());
        assert_eq!(up.status(), Some(0));
        assert!(site.printed("up") == site.expected);
    }
}
