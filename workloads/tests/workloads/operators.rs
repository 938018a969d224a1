//! Each replay operator against a model that keeps all history and looks through it every time.

use std::collections::{BTreeMap, HashMap};

use inorder_stm::drive::{Transaction, Worker};
use inorder_stm::{AbortCause, Error, Job, Report, State};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::support::{assert_refused, csv, lines, replay_with, simulated};

#[derive(Clone, Copy)]
struct Row {
    event: usize,
    key: u8,
    to: u8,
    time: i64,
    price: i64,
    size: i64,
}

/// Times cross 0, repeat and step back.
fn rows(seed: u64) -> Vec<Row> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    let row = |event| Row {
        event,
        key: rng.random_range(0..4),
        to: rng.random_range(0..4),
        time: event as i64 - 20 + rng.random_range(-4..=4),
        price: rng.random_range(88..=100),
        size: rng.random_range(0..=60),
    };
    (1..=400).map(row).collect()
}

/// Speculates on seven events at a time, each blind to the others, then commits or redoes them.
fn all_at_once(job: &Job<'_>, state: &mut State) -> Result<Report, Error> {
    let (mut chunk, mut outputs, mut worker) = (job.chunk(), job.outputs(), Worker::default());
    while chunk.fill(7) {
        let attempts = Vec::from_iter((0..chunk.len()).map(|at| {
            let (mut transaction, mut tentative) = (Transaction::default(), job.outputs());
            let into = (&mut transaction, &mut tentative);
            chunk.speculate(at..at + 1, state, None, &mut worker, into);
            (transaction, tentative)
        }));
        for (at, (transaction, mut tentative)) in attempts.into_iter().enumerate() {
            if transaction.commit(0, state, &mut worker).is_ok() {
                tentative.move_front(transaction.outputs(0), &mut outputs);
            } else {
                worker.report.count_abort(AbortCause::StaleRead, 1);
                chunk.run(at..at + 1, state, &mut worker, &mut outputs)?;
            }
        }
        job.deliver(&chunk, &mut outputs, Ok(()))?;
    }
    job.finish(state).map(|()| worker.report)
}

/// Compares in order of time, in file order and with `reorder`, both sequentially and under speculation. The model
/// gives the lines, and how many rows were late for it.
fn assert_follows(line: &str, model: impl Fn(&[Row]) -> (Vec<String>, u64)) {
    let mut aborts = 0;
    for seed in 0..4 {
        let rows = rows(seed);
        let trace = csv("key,to,time,price,size", &rows, |row| {
            let Row { key, to, time, .. } = row;
            format!("{key},{to},{time},{},{}", row.price, row.size)
        });
        let behind = |row: &Row| {
            let times = rows[..row.event].iter().map(|earlier| earlier.time);
            times.max().unwrap() - row.time
        };
        let mut sorted = Vec::from_iter(rows.iter().copied().filter(|row| behind(row) <= 3));
        sorted.sort_by_key(|row| row.time);
        assert!(sorted.len() < rows.len());
        let mut all = rows.clone();
        all.sort_by_key(|row| row.time);
        for (reorder, used) in [
            ("", &all),
            ("reorder_buffer=30", &all),
            ("order=file late=drop", &rows),
            ("reorder=3s", &sorted),
        ] {
            let (line, (expected, late)) = (format!("{line} {reorder}"), model(used));
            assert!(expected.len() > 10);
            assert_eq!(lines(&line, &trace), expected, "{line}");
            let (actual, replayed) = replay_with(&line, &trace, &mut all_at_once);
            let replayed = replayed.unwrap();
            assert_eq!(actual, expected, "{line}");
            assert_eq!(replayed.late, late + (rows.len() - used.len()) as u64);
            let out_of_order = rows.iter().filter(|row| behind(row) > 0).count();
            assert_eq!(replayed.out_of_order, out_of_order as u64);
            aborts += replayed.report.aborts;
        }
    }
    assert!(aborts > 0);
}

/// For each row, its key's rows up to it, with each time raised to the latest before it.
fn histories(rows: &[Row]) -> impl Iterator<Item = (Row, Vec<Row>)> {
    let mut all = HashMap::<u8, Vec<Row>>::new();
    rows.iter().copied().map(move |mut row| {
        let history = all.entry(row.key).or_default();
        row.time = row
            .time
            .max(history.last().map_or(i64::MIN, |last| last.time));
        history.push(row);
        (row, history.clone())
    })
}

#[test]
fn ledger_follows_its_model() {
    assert_follows("ledger initial=50 :from=key :amount=size", |rows| {
        let mut held = [50; 4];
        let line = |row: &Row| {
            let (from, to) = (usize::from(row.key), usize::from(row.to));
            let accepted = held[from] >= row.size;
            held[from] -= row.size * i64::from(accepted);
            held[to] += row.size * i64::from(accepted);
            format!("{},{accepted},{},{}", row.event, held[from], held[to])
        };
        (rows.iter().map(line).collect(), 0)
    });
}

#[test]
fn visits_follows_its_model() {
    assert_follows("visits gap=5s", |rows| {
        let line = |(row, history): (Row, Vec<Row>)| {
            let visits = Vec::from_iter(history.chunk_by(|a, b| b.time - a.time <= 5));
            let hits = visits[visits.len() - 1].len();
            format!("{},{},{},{hits}", row.event, row.key, visits.len())
        };
        (histories(rows).map(line).collect(), 0)
    });
}

#[test]
fn moving_average_follows_its_model() {
    for (window, most, span) in [("3", 3, i64::MAX), ("12s", usize::MAX, 12)] {
        let line = |(row, history): (Row, Vec<Row>)| {
            let latest = history.iter().rev().take(most);
            let window = Vec::from_iter(latest.filter(|old| row.time - old.time < span));
            let sum: f64 = window.iter().map(|old| old.price as f64).sum();
            format!("{},{},{}", row.event, row.key, sum / window.len() as f64)
        };
        let settings = format!("moving-average window={window} :value=price");
        assert_follows(&settings, |rows| (histories(rows).map(line).collect(), 0));
    }
}

#[test]
fn price_drop_follows_its_model() {
    assert_follows("price-drop window=15s drop=0.07", |rows| {
        let mut emptied = [0; 4];
        let line = |(row, history): (Row, Vec<Row>)| {
            let emptied = &mut emptied[usize::from(row.key)];
            let earlier = history[*emptied..history.len() - 1].iter();
            let recent = earlier.filter(|old| row.time - old.time < 15);
            let peak = recent.map(|old| old.price).max();
            let peak = peak.filter(|peak| row.price * 100 <= peak * 93)?;
            *emptied = history.len();
            Some(format!("{},{},{},{peak}", row.event, row.key, row.price))
        };
        (histories(rows).filter_map(line).collect(), 0)
    });
}

#[test]
fn ohlcv_follows_its_model() {
    assert_follows("ohlcv window=10s", |rows| {
        let (mut bars, mut late) = (BTreeMap::<_, Vec<Row>>::new(), 0);
        for (at, row) in rows.iter().enumerate() {
            let start = row.time.div_euclid(10) * 10;
            match rows[..at].iter().any(|earlier| earlier.time >= start + 10) {
                true => late += 1,
                false => bars.entry((start, row.key)).or_default().push(*row),
            }
        }
        let line = |((start, key), trades): ((i64, u8), Vec<Row>)| {
            let prices = Vec::from_iter(trades.iter().map(|trade| trade.price));
            let (open, close) = (prices[0], prices[prices.len() - 1]);
            let [high, low] = [prices.iter().max(), prices.iter().min()].map(Option::unwrap);
            let volume: i64 = trades.iter().map(|trade| trade.size).sum();
            let start = jiff::Timestamp::from_second(start).unwrap();
            format!("{key},{start},{open},{high},{low},{close},{volume}")
        };
        (bars.into_iter().map(line).collect(), late)
    });
}

#[test]
fn balances_are_exact_to_128_bits_and_to_the_scale() {
    let (most, less) = (u128::MAX, u128::MAX - 1);
    let transfers = format!("from,to,amount\na,b,2\na,b,1\nb,b,{most}\n");
    let receipts = [
        format!("1,false,{less},{less}"),
        format!("2,true,{},{most}", less - 1),
        format!("3,true,{most},{most}"),
    ];
    let line = format!("ledger initial={less}");
    assert_eq!(lines(&line, transfers), receipts);
    let transfers = "from,to,amount\na,b,0.1\na,b,0.20\n";
    let receipts = lines("ledger initial=0.3 scale=2", transfers);
    assert_eq!(receipts, ["1,true,0.20,0.40", "2,true,0.00,0.60"]);
}

#[test]
fn a_value_that_left_the_window_leaves_no_rounding_behind() {
    for (large, small) in [("1e27", "0.001"), ("1e200", "3e-40"), ("1e40", "2")] {
        let trace = format!("value\n{large}\n{small}\n{small}\n");
        let averages = lines("moving-average window=2", trace);
        assert_eq!(averages[2], format!("3,,{small}"));
    }
    let averages = lines("moving-average", "value\n0.1\n0.2\n-0.3\n");
    assert_eq!(averages, ["1,,0.1", "2,,0.15", "3,,0"]);
}

#[test]
fn prices_and_times_are_exact_at_their_edges() {
    // In floats, 0.9 × 1.1 and 0.1 + 0.2 both miss.
    let falls = "time,price\n0,1.10\n1,0.9900000000000000000001\n2,0.99\n3,0.5\n";
    assert_eq!(lines("price-drop drop=0.1", falls), ["3,,0.99,1.1"]);
    let trades = "time,price,size\n0.1,1,0.1\n0.29,2,0.2\n0.3,3,1\n";
    let bars = [
        ",1970-01-01T00:00:00Z,1,2,1,2,0.3",
        ",1970-01-01T00:00:00.3Z,3,3,3,3,1",
    ];
    assert_eq!(lines("ohlcv window=300ms", trades), bars);
}

/// The start and the volume of each bar, of one trade at each of these times.
fn bars(settings: &str, times: &[impl std::fmt::Display]) -> Vec<String> {
    let trace = csv("time,price,size", times, |time| format!("{time},1,1"));
    let bars = lines(&format!("ohlcv {settings}"), trace);
    Vec::from_iter(bars.iter().map(|bar| bar.replace(",1,1,1,1,", " ")))
}

#[test]
fn an_offset_starts_bars_at_a_local_midnight_or_on_a_monday() {
    let tokyo = [
        "2023-06-01T00:00+09:00",
        "2023-06-01T23:59+09:00",
        "2023-06-02T00:00+09:00",
    ];
    for offset in ["15h", "39h"] {
        let days = bars(&format!("window=1d offset={offset}"), &tokyo);
        assert_eq!(days, [",2023-05-31T15:00:00Z 2", ",2023-06-01T15:00:00Z 1"]);
    }
    let days = ["1969-12-31", "1970-01-04", "2023-06-04", "2023-06-05"];
    let weeks = [
        ",1969-12-29T00:00:00Z 2",
        ",2023-05-29T00:00:00Z 1",
        ",2023-06-05T00:00:00Z 1",
    ];
    assert_eq!(bars("window=7d offset=4d", &days), weeks);
}

#[test]
fn bars_follow_the_days_of_a_zone() {
    let starts = |settings: &str, times: &[&str]| {
        let times = Vec::from_iter(times.iter().map(|time| format!("2024-{time}")));
        let bars = bars(settings, &times).join(", ");
        bars.replace(",2024-", "").replace(":00Z", "")
    };
    let spring = ["03-09 23:59", "03-10 00:00", "03-10 23:59", "03-11 00:00"];
    let autumn = [
        "11-03T00:30-04:00",
        "11-03T01:30-04:00",
        "11-03T01:30-05:00",
        "11-03T23:30-05:00",
    ];
    let in_new_york = |settings, times: [&str; 4]| {
        starts(&format!("{settings} time_zone=America/New_York"), &times)
    };
    let days = in_new_york("window=1d", spring);
    assert_eq!(days, "03-09T05:00 1, 03-10T05:00 2, 03-11T04:00 1");
    let days = in_new_york("window=1d offset=17h", spring);
    assert_eq!(days, "03-09T22:00 2, 03-10T21:00 2");
    let weeks = in_new_york("window=7d offset=4d", spring);
    assert_eq!(weeks, "03-04T05:00 3, 03-11T04:00 1");
    assert_eq!(in_new_york("window=1d", autumn), "11-03T04:00 4");
    let hours = "11-03T04:00 1, 11-03T05:00 1, 11-03T06:00 1, 11-04T04:00 1";
    assert_eq!(in_new_york("window=1h", autumn), hours);
    let hour = starts("window=1h time_zone=Asia/Kolkata", &["01-01 10:10"]);
    assert_eq!(hour, "01-01T04:30 1");
    for time in ["03-10 02:30", "11-03 01:30"] {
        let trace = format!("key,time\na,2024-{time}\n");
        assert_refused("visits time_zone=America/New_York", trace, "clocks change");
    }
}

#[test]
fn a_negative_size_is_used_only_as_the_user_says() {
    let trades = "time,price,size\n0,7,4\n1,7,-0\n2,7,-2.5\n";
    let cause = "line 4, column 3 (size): \"-2.5\" is a negative size";
    assert_refused("ohlcv", trades, cause);
    assert_refused("ohlcv", trades, "--set sizes=absolute");
    for (sizes, volume) in [("absolute", "6.5"), ("net", "1.5")] {
        let bar = format!(",1970-01-01T00:00:00Z,7,7,7,7,{volume}");
        assert_eq!(lines(&format!("ohlcv sizes={sizes}"), trades), [bar]);
    }
}

#[test]
fn at_or_below_zero_a_drop_is_still_a_fall() {
    let alerts = |prices: &[&str]| {
        let trace = csv("time,price", prices, |price| format!("0,{price}"));
        lines("price-drop drop=0.1", trace)
    };
    assert!(alerts(&["-20", "-20", "-19", "-20.8", "0", "0"]).is_empty());
    assert_eq!(alerts(&["-20", "-21.99", "-22"]), ["3,,-22,-20"]);
    assert_eq!(alerts(&["0", "-0.01"]), ["2,,-0.01,0"]);
    assert_eq!(alerts(&["3", "-37"]), ["2,,-37,3"]);
}

#[test]
fn keys_stay_text() {
    let trace = "key,time\n\"a,\"\"b\"\"\",0\n=1+1,0\n@SUM(A1),0\n-5,0\n@ada,0\n";
    let expected = [
        "1,\"a,\"\"b\"\"\",1,1",
        "2,'=1+1,1,1",
        "3,'@SUM(A1),1,1",
        "4,-5,1,1",
        "5,@ada,1,1",
    ];
    assert_eq!(lines("visits", trace), expected);
}

#[test]
fn parameters_that_make_no_sense_are_refused() {
    for (line, cause) in [
        ("ledger initial=0.5", "`scale`"),
        ("ledger initial=-1", "`initial`"),
        ("moving-average window=0", "`window`"),
        ("moving-average window=5s", "no column is named \"time\""),
        ("ohlcv window=0", "longer than 0"),
        ("price-drop drop=1.5", "from 0 to 1"),
        ("visits pace=0", "`pace`"),
    ] {
        assert_refused(line, "value\n1\n", cause);
    }
}

#[test]
fn an_events_accesses_do_not_grow_with_its_window() {
    // Falling prices are the worst case: every one stays a candidate for the peak.
    let falling = |time| format!("{time},{}", 1_000_000 - time);
    let trace = csv("time,price", 0..3000, falling);
    for operator in ["moving-average :value=price", "price-drop"] {
        let [short, long] = ["3s", "1000s"].map(|window| {
            let line = format!("{operator} window={window}");
            let (_, replayed) = simulated(|| replay_with(&line, &trace, &mut all_at_once));
            replayed.unwrap().seconds
        });
        assert!(
            long > 0.0 && long < short * 1.1,
            "{operator}: {short} and {long} virtual seconds"
        );
    }
}
