//! The order in which rows take effect.

use inorder_stm::drive::Worker;
use inorder_stm::stream::{Pull, Request};
use inorder_stm::{Job, State};
use inorder_workloads::replay::Replay;
use inorder_workloads::trace::Trace;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::tried::{Tried, averaged, piped, tried};
use crate::support::{csv, options_of, replay_with, run_traces, sequential};

fn transfers(settings: &str, times: &[impl std::fmt::Display]) -> Tried {
    let trace = csv("date,from,to,amount", times, |time| format!("{time},a,b,0"));
    tried(&format!("ledger {settings}"), trace)
}

/// The rows' numbers, in the order in which they took effect.
fn turns(settings: &str, times: &[impl std::fmt::Display]) -> Vec<usize> {
    let read = transfers(settings, times);
    let number = |line: &String| line.split(',').next().unwrap().parse().unwrap();
    read.lines.iter().map(number).collect()
}

#[test]
fn a_file_is_sorted_and_one_that_runs_newest_first_is_taken_backwards() {
    for buffer in ["", "reorder_buffer=2"] {
        assert_eq!(turns(buffer, &[5, 5, 5]), [1, 2, 3]);
        assert_eq!(turns(buffer, &[50, 1, 1, 3]), [2, 3, 4, 1]);
        assert_eq!(turns(buffer, &[9, 5, 5, 5]), [4, 3, 2, 1]);
        let mostly_falling = [90, 80, 81, 70, 70, 60, 50];
        assert_eq!(turns(buffer, &mostly_falling), [7, 6, 5, 4, 2, 3, 1]);
    }
    for as_they_stand in ["order=file", ":time=none"] {
        assert_eq!(turns(as_they_stand, &["9", "x", "5"]), [1, 2, 3]);
    }
    for columns in ["timestamp,datetime\n2,1", "date,hour\n2024-01-01,3"] {
        let trace = format!("from,to,amount,{}", columns.replace('\n', "\na,b,0,"));
        tried("ledger order=file", trace).gives(&["1,true,0,0"]);
    }
    tried("moving-average :value=time", "time\n5\n1\n").gives(&["1,,5", "2,,3"]);
    averaged("value,created_time\n1,1700000001\n1,1700000000\n").refuses("time=created_time");
    averaged("value,at\n1,\n1,2024-01-02\n1,2024-01-01\n").refuses("time=at");
    for name in ["time", "ts"] {
        let objects = [5, 1, 9].map(|time| format!("{{\"{name}\":{time},\"value\":{time}}}\n"));
        let trace = format!("{{\"by\":1}}\n{}", objects.concat());
        tried("moving-average skip=true", trace).notes("were sorted", &["3,,1", "2,,3", "4,,5"]);
    }
    let trace = "when,from,to,amount\n2024-03-02,a,b,0\n2024-03-01,b,c,0\n";
    let (unnamed, [first, second]) = (tried("ledger", trace), ["1,true,0,0", "2,true,0,0"]);
    let sorted = unnamed.with("--map time=when");
    sorted.notes("newest first", &[second, first]);
    unnamed.with("--map time=none").gives(&[first, second]);
}

#[test]
fn ties_are_refused_where_the_direction_is_unclear() {
    for (times, down, up) in [
        (&[2, 2, 2, 1][..], &[4, 1, 2, 3][..], &[4, 3, 2, 1][..]),
        (
            &[3, 2, 1, 1, 9, 8, 7],
            &[3, 4, 2, 1, 7, 6, 5],
            &[4, 3, 2, 1, 7, 6, 5],
        ),
        (&[2, 2, 1, 2, 1], &[3, 5, 1, 2, 4], &[5, 3, 4, 2, 1]),
    ] {
        transfers("", times).refuses("--order newest-first");
        assert_eq!(turns("order=time", times), down);
        assert_eq!(turns("order=newest-first", times), up);
    }
    assert_eq!(turns("", &[2, 2, 1]), [3, 2, 1]);
    assert_eq!(turns("", &[3, 2, 1, 9, 8, 7]), [3, 2, 1, 6, 5, 4]);
    assert_eq!(turns("order=newest-first", &[1, 1, 2]), [2, 1, 3]);
}

#[test]
fn the_hour_that_summer_time_repeats_is_not_sorted_unasked() {
    let night = |day: &str, hour: u8| {
        [(0, 30), (1, 0), (1, 30), (1, 0), (1, 30), (2, 0)]
            .map(|(later, minute)| format!("{day} {:02}:{minute:02}", hour + later))
    };
    for mut times in [night("2024-10-27", 1), night("2024-11-03", 0)] {
        assert_eq!(turns("order=file", &times), [1, 2, 3, 4, 5, 6]);
        assert_eq!(turns("order=time", &times), [1, 2, 4, 3, 5, 6]);
        for _ in 0..2 {
            averaged(csv("time,value", &times, |time| format!("{time},1"))).refuses("summer time");
            times.reverse();
        }
    }
    let minute = |at: usize| format!("2024-10-27 {}:{:02}", ["02", " 09"][at / 25], at % 25);
    let mut a_little_late = Vec::from_iter((0..50).map(minute));
    a_little_late.swap(3, 4);
    a_little_late.swap(33, 34);
    assert_eq!(turns("", &a_little_late)[..6], [1, 2, 3, 5, 4, 6]);
    assert_eq!(turns("", &night("2024-10-26", 1)), [1, 2, 4, 3, 5, 6]);
}

#[test]
fn every_unused_column_of_dates_is_watched() {
    for (first, second) in [("2024-01-03", "2024-01-02"), ("1700000001", "1700000000")] {
        let trace =
            format!("opened,post_time,value\n2020-01-01,{first},1\n2020-01-01,{second},3\n");
        for read in [tried, piped].map(|read| read("moving-average", &trace)) {
            let refused = read.refuses("time=post_time");
            refused.with("--map time=none").gives(&["1,,1", "2,,2"]);
        }
    }
}

#[test]
fn a_pipe_s_first_row_does_not_hide_a_column_of_instruments() {
    for first in ["", "600519"] {
        let trace = format!("time,price,size,name\n1,5,1,{first}\n2,9,1,AAPL\n");
        piped("ohlcv", trace).refuses("key=name");
    }
    let with_fees = piped("ohlcv", "time,price,size,fee\n1,5,1,\n2,9,1,1e3\n");
    assert_eq!(with_fees.lines.len(), 1);
}

/// The quick look at a file's times must miss no step back, whatever their spelling.
#[test]
fn one_misplaced_row_is_found_in_every_spelling() {
    fn instant(ms: i64) -> jiff::Timestamp {
        jiff::Timestamp::from_millisecond(ms).unwrap()
    }
    let spellings: [fn(i64) -> String; 6] = [
        |ms| ms.to_string(),
        |ms| (ms as f64 / 1e3).to_string(),
        |ms| format!("{:e}", ms as f64 / 1e3),
        |ms| instant(ms).to_string(),
        |ms| instant(ms).strftime("%d %b %Y %T%.f").to_string(),
        |ms| {
            let offset = jiff::tz::offset((ms % 3 - 1) as i8);
            instant(ms).display_with_offset(offset).to_string()
        },
    ];
    for mut rng in (0..40).map(Xoshiro256PlusPlus::seed_from_u64) {
        let mut times = Vec::from_iter(
            (0..12).map(|_| rng.random_range(-30..150) * [7, 500, 1000].choose(&mut rng).unwrap()),
        );
        times.sort_unstable();
        times.dedup();
        let at = rng.random_range(1..times.len());
        times.swap(at - 1, at);
        let mut expected = Vec::from_iter(1..=times.len());
        expected.swap(at - 1, at);
        for spell in spellings {
            let cells = Vec::from_iter(times.iter().map(|&ms| spell(ms)));
            assert_eq!(turns("", &cells), expected, "{cells:?}");
        }
    }
}

#[test]
fn a_pipes_row_stops_the_run_only_if_its_place_gives_a_wrong_result() {
    let trace = "key,time,price,size\na,70,1,1\nb,65,2,1\na,68,3,1\nc,10,4,1\n";
    let late = piped("visits", trace).refuses("line 4: the row comes too late");
    assert_eq!(late.lines, ["1,a,1,1", "2,b,1,1"]);
    late.with("--late drop")
        .notes("1 of 4 rows came late", &["1,a,1,1", "2,b,1,1", "4,c,1,1"]);
    late.with("--order file").notes(
        "as they stand",
        &["1,a,1,1", "2,b,1,1", "3,a,1,2", "4,c,1,1"],
    );
    late.with("--order time")
        .notes("", &["4,c,1,1", "2,b,1,1", "3,a,1,1", "1,a,1,2"]);
    piped("ohlcv", trace).refuses("line 4: ");
    tried("ohlcv order=file", trace).refuses("line 5: ");
    tried("visits reorder=9s late=stop", trace)
        .refuses("line 5: ")
        .says("--reorder 1m");
}

#[test]
fn the_row_that_made_others_late_is_named() {
    let rows = [200, 10, 210, 9000, 9000, 220, 230, 9001].map(|time| format!("{time},1,1\n"));
    for line in ["ohlcv late=drop", "ohlcv reorder=1m"] {
        let late = piped(line, format!("time,price,size\n{}", rows.concat())).says("3 of 8 rows came late and were left out; the first is at line 3; line 5 moved time forward to 1970-01-01T02:30:00Z, ahead of 2 of them");
        let waited = late.with("--reorder 3h");
        assert_eq!((waited.said(), waited.lines.len()), (String::new(), 3));
    }
}

#[test]
fn the_first_rules_number_and_skip_rows_as_stored_jobs_expect() {
    for (trace, expected) in [
        (
            "time,key,value\n5,B,1\n\u{feff}\ntime,key,value\n1,b,$2\n1,b,3,0\n",
            "1,B,1\n5,b,3\n",
        ),
        ("{\"value\":1}\n{\"value\":2,\"time\":\"n/a\"}\n", "1,,1\n"),
        ("value\nx\n", ""),
    ] {
        let (operator, mut options) = options_of("moving-average skip=true").unwrap();
        options.reading = options.reading.under_first_rules().unwrap();
        let (replay, mut out) = (Replay::new(&operator, options).unwrap(), Vec::new());
        let traces = vec![Trace::from_bytes("t", trace.as_bytes())];
        run_traces(&replay, traces, &mut out, &mut sequential).unwrap();
        assert_eq!(out, format!("event,key,average\n{expected}").as_bytes());
    }
}

#[test]
fn no_row_takes_effect_after_a_refusal_that_is_found_out_of_turn() {
    for mut rng in (0..10).map(Xoshiro256PlusPlus::seed_from_u64) {
        let mut out_of_turn = |job: &Job<'_>, state: &mut State| {
            let mut chunks = [(); 3].map(|()| job.chunk());
            (chunks.iter_mut())
                .for_each(|chunk| assert_eq!(chunk.pull(Request::up_to(2)), Pull::Ready));
            let mut turns = [0, 1, 2];
            turns.shuffle(&mut rng);
            turns.iter().for_each(|&at| chunks[at].decode());
            for chunk in &chunks {
                let mut outputs = job.outputs();
                let ran = chunk.run(0..chunk.len(), state, &mut Worker::default(), &mut outputs);
                job.deliver(chunk, &mut outputs, ran)?;
            }
            job.run(state)
        };
        let trace = "key,time\na,1\nb,2\nc,3\nA,4\nd,5\ne,6\n";
        let (lines, ended) = replay_with("visits", trace, &mut out_of_turn);
        assert_eq!(lines, ["1,a,1,1", "2,b,1,1", "3,c,1,1"]);
        assert!(ended.unwrap_err().to_string().contains("line 5: the keys"));
    }
}
