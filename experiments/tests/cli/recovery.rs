//! `replay --state-dir`, under real crashes. `INORDER_KILLS=100` sets how many.

use std::fmt::Write;
use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use inorder::rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::nats::site::{Process, eventually};
use crate::sandbox::{Printed, Sandbox};

crate::tests![
    a_replay_that_is_killed_again_and_again_ends_as_if_it_never_was,
    a_torn_tail_is_dropped,
    an_earlier_output_is_kept_until_the_job_succeeds,
    what_is_not_this_jobs_is_refused_and_left_alone,
    a_command_that_cannot_be_resumed_is_refused,
    a_full_disk_stops_the_run_and_loses_nothing,
    an_output_that_is_a_link_to_a_file_of_the_job_is_refused,
    following_the_advice_to_start_afresh_loses_no_file,
    a_folder_that_another_host_holds_is_refused,
    success_keeps_the_copy_of_a_file_that_was_named_by_mistake,
    a_file_that_changes_during_the_run_fails_it,
    a_parent_folder_that_cannot_be_listed_is_no_obstacle,
];

pub const BARS: &str = "--operator ohlcv --set window=5s --reorder 3s --skip-bad-rows";
const DURABLY: &str = "--executor passive --state-dir state --output out.csv";
const LOG: &str = "state/inorder-state.log";

/// Trades that are a little out of order, with some too late and some unreadable.
pub fn trades(rows: u64) -> String {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(rows);
    let mut text = "time,price,size,key\n".to_owned();
    for row in 0..rows {
        let lag = match row % 97 {
            0 => 20,
            _ => rng.random_range(0..3),
        };
        let time = 100 + row / 50 - lag;
        let price = match row % 1001 {
            1000 => "n/a".into(),
            _ => rng.random_range(1..999).to_string(),
        };
        writeln!(text, "{time},{price},1,k{}", rng.random_range(0..40)).unwrap();
    }
    text
}

/// A folder with a trace, and its sequential output.
pub fn prepared(rows: u64) -> (Sandbox, String) {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", &trades(rows));
    let line = format!("replay in.csv {BARS} --executor sequential");
    let expected = sandbox.run(&line, 0).out;
    (sandbox, expected)
}

pub fn wanted_kills(usual: u32) -> u32 {
    std::env::var("INORDER_KILLS").map_or(usual, |kills| kills.parse().unwrap())
}

fn line() -> String {
    format!("replay in.csv {BARS} {DURABLY} --set checkpoint_interval=1ms")
}

#[track_caller]
fn finishes(sandbox: &Sandbox, expected: &str) {
    sandbox.run(&line(), 0);
    assert!(sandbox.read("out.csv") == expected);
}

/// A limit on the size of files fails a write just as a full disk does.
#[track_caller]
fn run_out_of_room(sandbox: &Sandbox, blocks: u32, line: &str) -> Printed {
    let limits = format!("trap '' XFSZ; ulimit -f {blocks}");
    Printed::by(&mut sandbox.limited(&limits, line), 1)
}

fn a_replay_that_is_killed_again_and_again_ends_as_if_it_never_was() {
    let wanted = wanted_kills(8);
    let (sandbox, expected) = prepared(60_000);
    let start = Instant::now();
    sandbox.run(&line(), 0);
    let (mut whole, mut rng) = (start.elapsed(), Xoshiro256PlusPlus::seed_from_u64(0));
    let (mut kills, mut resumptions, mut jobs) = (0, 0, 0);
    while kills < wanted || resumptions < wanted / 4 {
        fs::remove_dir_all(sandbox.path("state")).unwrap();
        fs::remove_file(sandbox.path("out.csv")).unwrap();
        let mut longest = whole / 2;
        loop {
            let mut command = sandbox.command(&line());
            let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
            std::thread::sleep(rng.random_range(Duration::ZERO..longest));
            child.kill().unwrap();
            let ended = child.wait_with_output().unwrap();
            let said = String::from_utf8(ended.stderr).unwrap();
            resumptions += u32::from(said.contains("resuming after"));
            let so_far = fs::read_to_string(sandbox.path("out.csv")).unwrap_or_default();
            assert!(expected.starts_with(&so_far), "a wrong output was visible");
            if let Some(status) = ended.status.code() {
                assert!(status == 0 && so_far == expected, "status {status}: {said}");
                break;
            }
            (kills, longest) = (kills + 1, longest.mul_f64(1.2));
        }
        (jobs, whole) = (jobs + 1, whole.mul_f64(0.95));
    }
    // Running a finished job again changes nothing.
    finishes(&sandbox, &expected);
    if wanted > 8 {
        println!("{kills} kills in {jobs} jobs; {resumptions} runs resumed from a checkpoint");
    }
}

fn a_torn_tail_is_dropped() {
    let (sandbox, expected) = prepared(5000);
    let damages: [fn(&mut Vec<u8>); 2] =
        [|log| log.truncate(log.len() - 7), |log| log.extend([9; 40])];
    sandbox.run(&line(), 0);
    for damage in damages {
        let mut log = fs::read(sandbox.path(LOG)).unwrap();
        damage(&mut log);
        fs::write(sandbox.path(LOG), log).unwrap();
        sandbox.write("out.csv", &format!("{expected}half a li"));
        finishes(&sandbox, &expected);
    }
}

fn what_is_not_this_jobs_is_refused_and_left_alone() {
    let (sandbox, expected) = prepared(2000);
    sandbox.run(&line(), 0);
    let refuses = |from, to, cause| sandbox.refuses(&line().replace(from, to), cause);
    let cause = "another job: window was `5s`, and is now `6s`";
    refuses("=5s", "=6s", cause);
    refuses("3s", "3s --decimal-comma", "--decimal-comma was `false`");
    refuses("3s", "4s", "another job: --reorder was `3s`");
    refuses(BARS, "--operator visits", "--operator was `ohlcv`");
    refuses("out.csv", "other.csv", "no longer starts with");

    let changed = |name, at: usize, cause| {
        let sound = fs::read(sandbox.path(name)).unwrap();
        let mut bytes = sound.clone();
        bytes[at] ^= 2;
        fs::write(sandbox.path(name), bytes).unwrap();
        sandbox.refuses(&line(), cause);
        fs::write(sandbox.path(name), sound).unwrap();
    };
    changed(LOG, 0, "not a log of inorder");
    changed(LOG, 12, "format version is 3");
    changed(LOG, 40, "corrupt at byte 16");
    changed("in.csv", 21, "another job: the input was");
    changed("out.csv", 60, "no longer starts with");

    sandbox.run(&format!("{} --threads 1", line()), 0);
    assert!(sandbox.read("out.csv") == expected);
}

fn a_command_that_cannot_be_resumed_is_refused() {
    let (sandbox, _) = prepared(10);
    let plain = format!("replay in.csv {BARS} {DURABLY}");
    let refuses = |from, to, cause| sandbox.refuses(&plain.replace(from, to), cause);
    refuses("--executor passive", "", "needs --executor passive");
    refuses("--output out.csv", "", "--output");
    refuses("in.csv", "-", "the input must be a file");
    refuses("out.csv", "-", "--output must be a file");
    let cause = "`operators` is for runs within one process";
    refuses("passive", "passive --set operators=2", cause);
    fs::create_dir(sandbox.path("state")).unwrap();
    refuses("out.csv", "in.csv", "already reads or writes");
    refuses("out.csv", LOG, "already reads or writes");
}

fn a_full_disk_stops_the_run_and_loses_nothing() {
    let (sandbox, expected) = prepared(20_000);
    let passive = format!("replay in.csv {BARS} --executor passive");
    // No decision is ever logged, so no output may turn final.
    let unlogged = run_out_of_room(&sandbox, 0, &passive).says("the log").out;
    assert!(unlogged.lines().count() <= 1);
    let partly = run_out_of_room(&sandbox, 2, &passive).says("the log").out;
    assert!(expected.starts_with(&partly) && partly != expected);
    for blocks in [0, 2, 100] {
        run_out_of_room(&sandbox, blocks, &line()).says("File too large");
        assert!(expected.starts_with(&sandbox.read("out.csv")));
    }
    finishes(&sandbox, &expected);
}

fn an_earlier_output_is_kept_until_the_job_succeeds() {
    let (sandbox, expected) = prepared(2000);
    sandbox.write("out.csv", "precious");
    sandbox.run(&line().replace(" --skip-bad-rows", ""), 2);
    assert_eq!(sandbox.read("state/replaced-output"), "precious");
    sandbox.refuses(&line(), "remove it to start afresh");
    fs::remove_dir_all(sandbox.path("state")).unwrap();
    sandbox.run(&line(), 0);
    assert!(sandbox.read("out.csv") == expected && !sandbox.path("state/replaced-output").exists());
}

fn an_output_that_is_a_link_to_a_file_of_the_job_is_refused() {
    let (sandbox, _) = prepared(200);
    sandbox.run(&line(), 0);
    let refuses =
        |link| sandbox.refuses(&line().replace("out.csv", link), "already reads or writes");
    let link = |file, link| fs::hard_link(sandbox.path(file), sandbox.path(link)).unwrap();
    for (file, name) in [("in.csv", "link0.csv"), (LOG, "link1.csv")] {
        link(file, name);
        refuses(name);
    }
    fs::remove_file(sandbox.path(LOG)).unwrap();
    refuses("link0.csv");
    let input = sandbox.read("in.csv");
    link("in.csv", "state/inorder-state.new");
    sandbox.run(&line(), 0);
    assert!(sandbox.read("in.csv") == input);
}

fn following_the_advice_to_start_afresh_loses_no_file() {
    let (sandbox, expected) = prepared(2000);
    let failing = format!(
        "replay in.csv --operator ohlcv --reorder 3s {DURABLY} --set checkpoint_interval=1h"
    );
    sandbox.write("out.csv", "precious");
    let private = fs::Permissions::from_mode(0o600);
    fs::set_permissions(sandbox.path("out.csv"), private).unwrap();
    sandbox.run(&failing, 2);
    let [original, copy] = ["out.csv", "state/replaced-output"]
        .map(|name| fs::metadata(sandbox.path(name)).unwrap().permissions());
    assert_eq!(original, copy);
    // With no checkpoint yet, nothing shows that another output is this job's.
    sandbox.write("other.csv", "dear");
    sandbox.run(&failing.replace("out.csv", "other.csv"), 2);
    let refused = sandbox.run(&line(), 2).says("keep state/replaced-output");
    refused.says(&format!("{LOG}: it belongs to another job"));
    fs::remove_file(sandbox.path(LOG)).unwrap();
    sandbox.run(&line(), 0).says("an earlier run replaced");
    assert!(sandbox.read("out.csv") == expected);
    assert_eq!(sandbox.read("state/replaced-output"), "precious");
    assert_eq!(sandbox.read("state/replaced-output.1"), "dear");
}

/// Over NFS, only a lock on a file that is open for writing reaches this host.
fn a_folder_that_another_host_holds_is_refused() {
    let (sandbox, _) = prepared(10);
    sandbox.write("state/.inorder-lock", "");
    let held = File::create(sandbox.path("state/.inorder-lock")).unwrap();
    held.lock().unwrap();
    sandbox.refuses(&line(), "another run is using it");
    drop(held);
    sandbox.run(&line(), 0);
}

fn success_keeps_the_copy_of_a_file_that_was_named_by_mistake() {
    let (sandbox, _) = prepared(2000);
    sandbox.write("wrong.csv", "precious");
    let mistaken = line().replace("out.csv", "wrong.csv").replace("1ms", "1h");
    // It stops before its first checkpoint.
    run_out_of_room(&sandbox, 2, &mistaken);
    sandbox.run(&line(), 0);
    assert_eq!(sandbox.read("state/replaced-output"), "precious");
}

fn a_file_that_changes_during_the_run_fails_it() {
    let changes: [fn(&Sandbox); 3] = [
        |sandbox| {
            let whole = sandbox.read("in.csv");
            let end = whole.rfind("\n1200,").unwrap() as u64 + 1;
            let input = File::options().write(true).open(sandbox.path("in.csv"));
            input.unwrap().set_len(end).unwrap();
        },
        |sandbox| sandbox.write("out.csv", ""),
        |sandbox| {
            let plain = format!("replay in.csv {BARS} --output out.csv");
            sandbox.run(&plain, 2).says("another run is using it");
            sandbox.write("other.csv", "other");
            fs::rename(sandbox.path("other.csv"), sandbox.path("out.csv")).unwrap();
        },
    ];
    let (sandbox, expected) = prepared(60_000);
    for (index, change) in changes.into_iter().enumerate() {
        let messages = File::create(sandbox.path("said")).unwrap();
        let run = Process(sandbox.command(&line()).stderr(messages).spawn().unwrap());
        // It runs only in short spurts, so it cannot end before it is changed.
        let written = || fs::metadata(sandbox.path("out.csv")).map_or(0, |file| file.len());
        run.signal("STOP");
        eventually("some output", || {
            run.signal("CONT");
            run.signal("STOP");
            written() > 0
        });
        change(&sandbox);
        run.signal("CONT");
        assert_eq!(run.status(), Some(1), "{index}");
        sandbox.shows("said", "was changed or replaced");
        if index == 0 {
            sandbox.write("in.csv", &trades(60_000));
            finishes(&sandbox, &expected);
        }
        fs::remove_dir_all(sandbox.path("state")).unwrap();
        fs::remove_file(sandbox.path("out.csv")).unwrap();
    }
}

fn a_parent_folder_that_cannot_be_listed_is_no_obstacle() {
    const NOBODY: u32 = 65534;
    let (sandbox, expected) = prepared(200);
    let permit = |mode| fs::set_permissions(sandbox.path(""), fs::Permissions::from_mode(mode));
    let mut command = sandbox.command(&line());
    // Root may list anything, and the other user may be unable to reach the program where it is.
    if sandbox.path("").metadata().unwrap().uid() == 0 {
        // A copy made here could be inherited, still open, by another test's child, and then not run.
        let mut copy = Command::new("cp");
        copy.arg(command.get_program()).arg(sandbox.path("inorder"));
        assert!(copy.status().unwrap().success());
        command = Command::new(sandbox.path("inorder"));
        command.args(line().split_whitespace());
        command.current_dir(sandbox.path("")).uid(NOBODY);
    }
    permit(0o333).unwrap();
    let ended = command.output().unwrap();
    permit(0o700).unwrap();
    assert!(ended.status.success(), "{ended:?}");
    assert!(sandbox.read("out.csv") == expected);
}
