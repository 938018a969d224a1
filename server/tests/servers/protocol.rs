use std::io::Read;
use std::net::Shutdown;
use std::time::{Duration, SystemTime};

use crate::support::{eventually, on_each};

#[test]
fn files_of_every_size_arrive_whole_from_disk_and_from_the_cache() {
    on_each(&[("cache_age", "1h")], |site| {
        let mut client = site.connect();
        for length in [0, 1, 8192, 1 << 20, (1 << 20) + 1, 6 << 20] {
            let bytes = site.file(&length.to_string(), length);
            for _ in 0..2 {
                let answer = client.ask(&format!("/{length}?query")).answer();
                assert!(answer.status == 200 && answer.body == bytes, "{length}");
            }
        }
        let counts = site.server.counts();
        assert_eq!((counts.hits, counts.misses), (4, 8));
    });
}

#[test]
fn head_has_the_headers_of_get_and_no_body() {
    on_each(&[], |site| {
        site.file("large", 2 << 20);
        let mut client = site.connect();
        for target in ["/a.txt", "/large", "/missing", "/_work", "/a%20dir"] {
            let head = client
                .send(format!("HEAD {target} HTTP/1.1\r\nHost: test\r\n\r\n"))
                .head();
            let get = client.ask(target).answer();
            let undated = |head: &str| {
                head.lines()
                    .filter(|line| !line.starts_with("Date"))
                    .collect::<String>()
            };
            assert_eq!(undated(&head.head), undated(&get.head));
        }
        assert_eq!(site.server.counts().worked, 2);
    });
}

#[test]
fn a_folder_is_served_by_its_index() {
    on_each(&[], |site| {
        assert_eq!(site.get("//a%20dir").header("Location"), Some("./a%20dir/"));
        let index = site.get("http://test/a%20dir/");
        assert_eq!(
            (index.header("Content-Type"), &index.body[..]),
            (Some("text/html"), &b"index"[..])
        );
        assert_eq!([site.get("/").status, site.get("/a.txt/").status], [404; 2]);
    });
}

#[test]
fn requests_may_come_together_in_drips_or_with_the_end_of_input() {
    on_each(&[], |site| {
        let request = |target| format!("GET {target} HTTP/1.1\r\nHost: test\r\n\r\n");
        let mut client = site.connect();
        for byte in request("/a.txt").bytes() {
            client.send([byte]);
            std::thread::sleep(Duration::from_micros(200));
        }
        assert_eq!(client.answer().body, b"alpha");
        client.send(
            [request("/a.txt"), request("/missing")]
                .concat()
                .repeat(200),
        );
        client.0.get_ref().shutdown(Shutdown::Write).unwrap();
        for _ in 0..200 {
            assert_eq!([client.answer().status, client.answer().status], [200, 404]);
        }
        assert_eq!(client.rest(), 0);
    });
}

#[test]
fn a_connection_stays_open_only_if_the_client_wants() {
    on_each(&[], |site| {
        for last in [
            "HTTP/1.0\r\n",
            "HTTP/1.1\r\nhost: test\r\nconnection: TE, Close\r\n",
        ] {
            let mut client = site.connect();
            client
                .send("GET /a.txt HTTP/1.0\r\nConnection: Keep-Alive\r\n\r\n")
                .answer();
            let answer = client.send(format!("GET /a.txt {last}\r\n")).answer();
            assert_eq!(
                (answer.header("Connection"), client.rest()),
                (Some("close"), 0)
            );
        }
    });
}

#[test]
fn bad_requests_get_their_status_and_the_connection_ends() {
    let get = |more: &str| format!("GET /a.txt HTTP/1.1\r\nHost: test\r\n{more}\r\n");
    let cases = [
        ("\x16\x03\x01 not HTTP".to_owned(), 400),
        ("GET /a.txt HTTP/2.7\r\n\r\n".to_owned(), 400),
        ("GET /a.txt HTTP/1.1\r\n\r\n".to_owned(), 400),
        (get("Host: other\r\n"), 400),
        (get("Content-Length: 0\r\nContent-Length: 5\r\n"), 400),
        (get("Content-Length: 4, 5\r\n"), 400),
        (
            get("Content-Length: 4\r\nContent-Length: 5\r\n").replace("GET", "POST"),
            400,
        ),
        (get("Content-Length: 5\r\nContent-Length: 05\r\n"), 413),
        (
            get("Content-Length: 0\r\nTransfer-Encoding: chunked\r\n"),
            400,
        ),
        (get("Transfer-Encoding:\r\n"), 400),
        (get("Transfer-Encoding: rot13\r\n"), 400),
        (get("Transfer-Encoding: gzip\r\n"), 400),
        (get("Transfer-Encoding: rot13, chunked\r\n"), 400),
        (get("Transfer-Encoding: chunked, gzip\r\n"), 400),
        (get(&"Transfer-Encoding: chunked\r\n".repeat(2)), 400),
        (
            get("Transfer-Encoding: chunked\r\n").replace("1.1", "1.0"),
            400,
        ),
        (get("Transfer-Encoding: gzip, Chunked\r\n"), 413),
        (get("Content-Length: -1\r\n"), 400),
        (get("").replace("GET", "DELETE"), 405),
        (
            get("Content-Length: 300000\r\n") + &"x".repeat(300_000),
            413,
        ),
        (get("Transfer-Encoding: chunked\r\n") + &get(""), 413),
        (get("").replace("a.txt", &"a".repeat(100_000)), 414),
        (get(&format!("Cookie: {}\r\n", "c".repeat(100_000))), 431),
        (get(&"A: b\r\n".repeat(200)), 431),
    ];
    on_each(&[], |site| {
        for (request, status) in &cases {
            let mut client = site.connect();
            assert_eq!(
                client.send(request).answer().status,
                *status,
                "{request:.60}"
            );
            assert_eq!(client.rest(), 0);
        }
        let large = get(&format!("Cookie: {}\r\n", "c".repeat(30_000)));
        assert_eq!(site.connect().send(large).answer().body, b"alpha");
    });
}

#[test]
fn a_host_is_a_name_or_an_address_and_perhaps_a_port() {
    let good = [
        "a.example",
        "a_b-c:8080",
        "a:",
        "",
        "127.0.0.1:80",
        "[::1]",
        "[::1]:80",
        "caf%C3%A9",
    ];
    let bad = [
        "a b", "a/b", "a, b", "me@a", "a:b", "a:+80", "a:65536", "a:1:2", ":80", "::1", "[::1",
        "[a]", "[::1]x", "a%2", "café", "<a>",
    ];
    on_each(&[], |site| {
        for (hosts, status) in [(&good[..], 200), (&bad[..], 400)] {
            for host in hosts {
                let request = format!("GET /a.txt HTTP/1.1\r\nHost: {host}\r\n\r\n");
                assert_eq!(
                    site.connect().send(request).answer().status,
                    status,
                    "{host}"
                );
            }
        }
        for target in ["http://me@test/a.txt", "http:///a.txt"] {
            assert_eq!(site.get(target).status, 400, "{target}");
        }
    });
}

#[test]
fn no_file_was_modified_after_its_answer() {
    on_each(&[("cache_age", "1h")], |site| {
        let file = std::fs::File::options()
            .write(true)
            .open(site.root.join("a.txt"));
        file.unwrap()
            .set_modified(SystemTime::now() + Duration::from_secs(86_400))
            .unwrap();
        for _ in ["from the disk", "from the cache"] {
            let answer = site.get("/a.txt");
            let [modified, date] = ["Last-Modified", "Date"]
                .map(|name| httpdate::parse_http_date(answer.header(name).unwrap()).unwrap());
            assert!(modified <= date);
        }
    });
}

#[test]
fn preconditions_decide_in_their_order_and_leave_the_connection_in_step() {
    let long_ago = "Sun, 06 Nov 1994 08:49:37 GMT";
    on_each(&[("cache_age", "1h")], |site| {
        site.file("large", (1 << 20) + 1);
        let mut client = site.connect();
        let mut head = |target: &str, lines: &str| {
            let head = (client.send(format!(
                "GET {target} HTTP/1.1\r\nHost: test\r\n{lines}\r\n\r\n"
            )))
            .head();
            let length = head
                .header("Content-Length")
                .map_or(0, |length| length.parse().unwrap());
            client.0.read_exact(&mut vec![0; length]).unwrap();
            head
        };
        for target in ["/a.txt", "/large"] {
            let first = head(target, "If-None-Match: *");
            assert_eq!((first.status, first.header("Content-Length")), (304, None));
            let [tag, date] = ["ETag", "Last-Modified"].map(|name| first.header(name).unwrap());
            for (lines, status) in [
                (format!("If-None-Match: {tag}"), 304),
                (
                    format!("If-None-Match: \"a,b\"\r\nif-none-match: \"c\", W/{tag}"),
                    304,
                ),
                (
                    format!("If-None-Match: \"old\"\r\nIf-Modified-Since: {date}"),
                    200,
                ),
                (format!("If-Modified-Since: {date}"), 304),
                (format!("If-Modified-Since: {long_ago}"), 200),
                ("If-Modified-Since: tomorrow".to_owned(), 200),
                (
                    format!("If-Match: {tag}\r\nIf-Unmodified-Since: {long_ago}"),
                    200,
                ),
                (format!("If-Match: W/{tag}\r\nIf-None-Match: *"), 412),
                (format!("If-Unmodified-Since: {long_ago}"), 412),
                (format!("If-Unmodified-Since: {date}"), 200),
                ("Accept: */*".to_owned(), 200),
            ] {
                assert_eq!(head(target, &lines).status, status, "{target} {lines}");
            }
            site.file(&target[1..], 3);
            let changed = format!("Cache-Control: no-cache\r\nIf-None-Match: {tag}");
            assert_eq!(head(target, &changed).status, 200);
        }
        assert_eq!(head("/missing", "If-None-Match: *").status, 404);
        assert_eq!(head("/_work", "If-Match: \"any\"").status, 412);
    });
}

#[test]
#[cfg(unix)]
fn nothing_outside_the_folder_is_served() {
    use std::os::unix::fs::symlink;
    on_each(&[], |site| {
        let secret = site.root.with_file_name("secret");
        for (name, target) in [
            ("out", &*secret),
            ("up", "..".as_ref()),
            ("loop", "loop".as_ref()),
            ("in", &site.root.join("a.txt")),
        ] {
            symlink(target, site.root.join(name)).unwrap();
        }
        let made = std::process::Command::new("mkfifo")
            .arg(site.root.join("pipe"))
            .status();
        assert!(made.unwrap().success());
        let cases = [
            ("/../secret", 403),
            ("/a%20dir/../../secret", 403),
            ("/%2e%2E%2fsecret", 403),
            ("/..%5csecret", 403),
            ("/%252e%252e/secret", 404),
            ("../secret", 403),
            ("secret", 400),
            ("/a.txt%00", 400),
            ("/%c0%ae%c0%ae/secret", 400),
            (&format!("/{}", secret.display()), 404),
            (&format!("/%2f{}", secret.display()), 404),
            ("/out", 404),
            ("/up", 404),
            ("/up/secret", 404),
            ("/loop", 404),
            ("/pipe", 404),
            (&format!("/{}", "n".repeat(9000)), 404),
            ("/in", 200),
        ];
        for (target, status) in cases {
            assert_eq!(site.get(target).status, status, "{target:.60}");
        }
    });
}

#[test]
fn a_changed_file_shows_on_reload_or_once_it_is_old() {
    on_each(&[("cache_age", "1h")], |site| {
        site.get("/a.txt");
        let bytes = site.file("a.txt", 9);
        assert_eq!(site.get("/a.txt").body, b"alpha");
        let reload = "GET /a.txt HTTP/1.0\r\nCache-Control: no-cache\r\n\r\n";
        assert_eq!(site.connect().send(reload).answer().body, bytes);
        assert_eq!(site.get("/a.txt").body, bytes);
        std::fs::remove_file(site.root.join("a.txt")).unwrap();
        assert_eq!(site.connect().send(reload).answer().status, 404);
        assert_eq!(site.get("/a.txt").status, 404);
    });
    on_each(&[("cache_age", "20ms")], |site| {
        site.get("/a.txt");
        std::fs::remove_file(site.root.join("a.txt")).unwrap();
        eventually(|| site.get("/a.txt").status == 404);
    });
}

#[test]
fn a_file_that_shrinks_while_it_is_sent_ends_the_connection() {
    on_each(&[], |site| {
        let file = std::fs::File::create(site.root.join("large")).unwrap();
        file.set_len(1 << 30).unwrap();
        let mut client = site.connect();
        client.ask("/large").head();
        file.set_len(0).unwrap();
        assert!(client.rest() < 1 << 30);
    });
}

#[cfg(unix)]
#[test]
fn hidden_names_are_not_served_however_they_are_reached() {
    on_each(&[], |site| {
        for name in [
            ".env",
            ".git/config",
            ".git/index.html",
            "a dir/.key",
            ".well-known/a",
        ] {
            std::fs::create_dir_all(site.root.join(name).parent().unwrap()).unwrap();
            site.file(name, 4);
        }
        for (link, target) in [("env", ".env"), ("git", ".git"), (".link", "a.txt")] {
            std::os::unix::fs::symlink(target, site.root.join(link)).unwrap();
        }
        let hidden = "/.env /%2eenv //./.env /.git /.git/ /.git/config /a%20dir/.key /env /git/config /.link";
        for target in hidden.split(' ') {
            assert_eq!(site.get(target).status, 404, "{target}");
        }
        for target in ["/./a.txt", "/.well-known/a"] {
            assert_eq!(site.get(target).status, 200, "{target}");
        }
    });
}
