//! What must hold of the whole reader on any bytes. `scripts/fuzz.sh` uses this too.

use inorder_stm::drive::Worker;
use inorder_stm::{Error, Job, Report, State};
use inorder_workloads::replay::{Options, Replay, ReplayError, operators};
use inorder_workloads::trace::Trace;

/// Ways to read a trace, as an operator and its mapping.
const READINGS: [(&str, &[(&str, &str)]); 8] = [
    ("visits", &[]),
    ("ohlcv", &[]),
    ("ledger", &[]),
    ("moving-average", &[]),
    ("visits", &[("key", "1"), ("time", "2")]),
    ("visits", &[("time", "date+time")]),
    ("moving-average", &[("value", "a.b.0"), ("key", "a.key")]),
    ("price-drop", &[("time", "1+2"), ("price", "4")]),
];

/// Two bytes choose the options.
pub fn configured([reading, switches]: [u8; 2]) -> Replay {
    let (name, map) = READINGS[usize::from(reading % 8)];
    let operator = *operators().iter().find(|it| it.name() == name).unwrap();
    let on = |bit: u8| switches >> bit & 1 == 1;
    let mut options = Options::new(&operator);
    let mapped = |&(field, column): &(&str, &str)| (field.into(), column.into());
    options.reading.map = map.iter().map(mapped).collect();
    let delimiter = ["auto", "auto", "space", "tab"][usize::from(reading / 8 % 4)];
    let format = if on(7) { "%m-%d %H:%M" } else { "%Y%m%d" };
    for (is_on, name, value) in [
        (true, "delimiter", delimiter),
        (reading & 32 > 0, "order", "file"),
        (reading & 64 > 0, "late", "drop"),
        (reading & 128 > 0, "as_written", "true"),
        (on(0), "skip_bad_rows", "true"),
        (on(1), "header", "false"),
        (on(2), "quotes", "false"),
        (on(3), "decimal_comma", "true"),
        (on(4), "reorder", "5s"),
        (on(5), "time_unit", "ms"),
        (on(6), "time_format", format),
    ] {
        if is_on {
            options.reading.set(name, value).unwrap();
        }
    }
    Replay::new(&operator, options).unwrap()
}

/// The outputs, and the counts and notices or else the error, when rows are read `run` at a time.
pub fn outcome(replay: &Replay, trace: Trace, run: usize) -> (Vec<u8>, Result<String, String>) {
    let mut in_runs = |job: &Job<'_>, state: &mut State| -> Result<Report, Error> {
        let (mut chunk, mut outputs, mut worker) = (job.chunk(), job.outputs(), Worker::default());
        while chunk.fill(run) {
            let ran = chunk.run(0..chunk.len(), state, &mut worker, &mut outputs);
            job.deliver(&chunk, &mut outputs, ran)?;
        }
        job.finish(state).map(|()| worker.report)
    };
    let mut out = Vec::new();
    let ended = (replay.open(trace))
        .and_then(|opened| opened.run(&mut out, &mut replay.schema().state(), &mut in_runs));
    let told = match ended {
        Ok(read) => {
            let unused = read.rows - read.events - read.skipped;
            assert!([0, read.late].contains(&unused), "rows are unaccounted for");
            assert!(read.late <= read.out_of_order);
            assert!(read.skipped + read.late == 0 || !read.notices.is_empty());
            let counts = [read.rows, read.skipped, read.late, read.out_of_order];
            Ok(format!("{counts:?} {:?}", read.notices))
        }
        Err(ReplayError::Trace(fault)) => Err(fault.to_string()),
        Err(other) => panic!("{other}"),
    };
    (out, told)
}

/// Nothing may depend on how rows fall into runs. Returns whether the trace was read to its end.
pub fn check(input: &[u8]) -> bool {
    let Some((&choices, text)) = input.split_first_chunk() else {
        return false;
    };
    let replay = configured(choices);
    let [singly, together] =
        [1, 1000].map(|run| outcome(&replay, Trace::from_bytes("t", text), run));
    assert_eq!(singly, together);
    singly.1.is_ok()
}
