//! What must hold of the whole reader on any bytes. `scripts/fuzz.sh` uses this too.

use std::time::Duration;

use inorder_stm::drive::Worker;
use inorder_stm::{Error, Job, Report, State};
use inorder_workloads::replay::{Options, Replay, ReplayError, operators, parse_delimiter};
use inorder_workloads::trace::{TimeUnit, Trace};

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
    let operator = operators()
        .into_iter()
        .find(|operator| operator.name() == name)
        .unwrap();
    let on = |bit: u8| switches >> bit & 1 == 1;
    let mut options = Options::new(&operator);
    options.map = Vec::from_iter(
        map.iter()
            .map(|&(field, column)| (field.into(), column.into())),
    );
    options.delimiter =
        parse_delimiter(["", "", "space", "tab"][usize::from(reading / 8 % 4)]).ok();
    options.skip_bad_rows = on(0);
    options.has_header = !on(1);
    options.quotes = !on(2);
    options.decimal_comma = on(3);
    options.reorder = on(4).then_some(Duration::from_secs(5));
    options.time_unit = if on(5) {
        TimeUnit::Millis
    } else {
        TimeUnit::Seconds
    };
    options.time_format = on(6).then(|| if on(7) { "%m-%d %H:%M" } else { "%Y%m%d" }.to_owned());
    Replay::new(&operator, options).unwrap()
}

/// The outputs, and the counts and notices or else the error, when rows are read `run` at a time.
pub fn outcome(replay: &Replay, trace: Trace, run: usize) -> (Vec<u8>, Result<String, String>) {
    let mut in_runs = |job: &Job<'_>, state: &mut State| -> Result<Report, Error> {
        let mut chunk = job.chunk();
        let mut outputs = job.outputs();
        let mut worker = Worker::default();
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
            assert!(
                unused == 0 || unused == read.late,
                "every row is accounted for"
            );
            assert!(read.late <= read.out_of_order);
            assert!(read.skipped + read.late == 0 || !read.notices.is_empty());
            Ok(format!(
                "{:?}",
                (
                    read.rows,
                    read.skipped,
                    read.late,
                    read.out_of_order,
                    read.notices
                )
            ))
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
