//! The built-in graphs against plain implementations, which work on the text of their traces.

use std::collections::BTreeMap;
use std::io::Cursor;

use inorder_stm::Calibration;
use inorder_stm::params::Params;
use inorder_workloads::graphs::{BoundGraph, GraphWorkload, applications};
use inorder_workloads::replay::{ReplayError, Replayed};
use inorder_workloads::trace::{Reading, Trace};
use inorder_workloads::{Plan, Workload};
use rand::SeedableRng;

use crate::support::{below_header, run_traces, sequential};

type Rows = Vec<Vec<String>>;

fn rows(text: &[u8]) -> Rows {
    let cells = |line: &String| line.split(',').map(str::to_owned).collect();
    below_header(text).iter().map(cells).collect()
}

/// A number in thousandths.
fn units(cell: &str) -> i64 {
    (cell.parse::<f64>().unwrap() * 1000.0).round() as i64
}

fn bind(name: &str, settings: &[(&str, &str)], events: usize) -> (BoundGraph, Vec<Vec<u8>>) {
    let application = *applications().iter().find(|it| it.name() == name).unwrap();
    let mut params = Params::new(application.params());
    settings
        .iter()
        .for_each(|(name, value)| params.set(name, value).unwrap());
    let graph = BoundGraph::new(application, &params).unwrap();
    let mut texts = graph.input_headers();
    let mut generator = application.generator(graph.dataflow(), &params).unwrap();
    let mut rng = SeedableRng::seed_from_u64(1);
    (0..events).for_each(|number| graph.write_event(&generator(number, &mut rng), &mut texts));
    (graph, texts)
}

fn replay(
    graph: &BoundGraph,
    traces: Vec<Trace>,
    out: &mut (dyn std::io::Write + Send),
) -> Result<Replayed, ReplayError> {
    run_traces(&graph.replay([])?, traces, out, &mut sequential)
}

fn traces(texts: &[Vec<u8>]) -> Vec<Trace> {
    let trace = |text: &Vec<u8>| Trace::from_stream("trace", Cursor::new(text.clone()));
    texts.iter().map(trace).collect()
}

/// The rows of each input, and those of the output.
fn run(name: &str, settings: &[(&str, &str)], events: usize) -> (Vec<Rows>, Rows) {
    let (graph, texts) = bind(name, settings, events);
    let mut out = Vec::new();
    let total = replay(&graph, traces(&texts), &mut out).unwrap();
    assert_eq!((total.events, total.late), (events as u64, 0));
    (texts.iter().map(|text| rows(text)).collect(), rows(&out))
}

fn numbers(rows: &Rows, columns: [usize; 3]) -> Vec<[i64; 3]> {
    rows.iter()
        .map(|row| columns.map(|column| units(&row[column])))
        .collect()
}

#[test]
fn q5_finds_the_auctions_with_most_bids() {
    let (inputs, outputs) = run("nexmark-q5", &[("event_rate", "10")], 3000);
    let mut windows = BTreeMap::<i64, BTreeMap<i64, i64>>::new();
    for bid in inputs[0].iter().filter(|row| row[1] == "bid") {
        for later in 1..=5 {
            let end = (units(&bid[0]) / 2000 + later) * 2000;
            let counts = windows.entry(end).or_default();
            *counts.entry(units(&bid[3])).or_default() += 1;
        }
    }
    let expected = windows.iter().flat_map(|(&end, counts)| {
        let most = counts.values().max();
        let leaders = counts.iter().filter(move |(_, bids)| Some(*bids) == most);
        leaders.map(move |(&auction, &bids)| [end, auction, 1000 * bids])
    });
    assert_eq!(numbers(&outputs, [1, 2, 3]), Vec::from_iter(expected));
    let kinds = ["person", "auction", "bid"]
        .map(|kind| inputs[0].iter().filter(|row| row[1] == kind).count());
    assert_eq!(kinds, [60, 180, 2760]);
    assert!(outputs.len() >= 150);
}

#[test]
fn q8_finds_who_registers_and_sells_in_one_window() {
    let (inputs, outputs) = run("nexmark-q8", &[("event_rate", "130")], 20_000);
    let of_kind = |kind: &'static str| {
        let rows = inputs[0].iter().filter(move |row| row[1] == kind);
        rows.map(|row| (units(&row[0]) / 10_000 * 10_000, units(&row[2])))
    };
    let auctions = Vec::from_iter(of_kind("auction"));
    let expected = of_kind("person").filter_map(|person| {
        let count = auctions.iter().filter(|&&it| it == person).count();
        (count > 0).then_some([person.0, person.1, 1000 * count as i64])
    });
    assert_eq!(numbers(&outputs, [1, 2, 3]), Vec::from_iter(expected));
    assert!(outputs.len() > 20);
}

#[test]
fn q11_counts_the_bids_of_each_session() {
    let (inputs, outputs) = run("nexmark-q11", &[("event_rate", "10")], 3000);
    let bids = inputs[0].iter().filter(|row| row[1] == "bid");
    let mut bids = Vec::from_iter(bids.map(|bid| (units(&bid[2]), units(&bid[0]))));
    bids.sort();
    let sessions = bids.chunk_by(|a, b| a.0 == b.0 && b.1 - a.1 <= 10_000);
    let summary = |run: &[(i64, i64)]| {
        let (person, last) = run[run.len() - 1];
        [last + 10_000, person, 1000 * run.len() as i64]
    };
    let mut expected = Vec::from_iter(sessions.map(summary));
    expected.sort();
    assert!(numbers(&outputs, [2, 3, 4]) == expected && expected.len() > 100);
}

/// The outputs without their header and their `event`, or the error.
fn of_files(
    name: &str,
    settings: &[(&str, &str)],
    reading: &[(&str, &str)],
    files: &[&str],
) -> String {
    let (graph, mut stated, mut out) = (bind(name, settings, 0).0, Reading::default(), Vec::new());
    (reading.iter()).for_each(|(name, value)| stated.set(name, value).unwrap());
    let replay = graph.replay(vec![stated; files.len()]).unwrap();
    let trace = |text: &&str| Trace::from_bytes("t", text.as_bytes());
    let traces = files.iter().map(trace).collect();
    let ran = run_traces(&replay, traces, &mut out, &mut sequential);
    let cells = |row: &Vec<String>| {
        Vec::from_iter(row[1..].iter().filter(|cell| !cell.is_empty()).cloned()).join(",")
    };
    ran.map_or_else(
        |error| error.to_string(),
        |_| Vec::from_iter(rows(&out).iter().map(cells)).join(" "),
    )
}

#[test]
fn numbers_and_times_are_exact_and_one_instrument_needs_no_symbol() {
    let trades =
        "time,price,size\n1700000000.0001,0.000003,100.25\n1700000000.0002,0.00000291,200\n";
    let quotes = "time,bid,ask\n1700000000.0002,0.000001,0.00000292\n1700000000.0005,7,8\n";
    let settings = [("window", "500us"), ("slide", "500us"), ("drop", "0.03")];
    assert_eq!(
        of_files("trading", &settings, &[], &[trades, quotes]),
        "alerts,1700000000.0005,0.00000291,0.000003,0.00000292 audits,1700000000.0005,300.25,1,0"
    );
    let named = "time,symbol,bid,ask\n1700000000,A,1,2\n";
    let refusal = of_files("trading", &[], &[], &[trades, named]);
    assert!(refusal.contains("only one has a column for `symbol`"));
    let deeds = "time,kind,person,auction\n1700000001,person,18446744073709551615,\n1700000002,person,18446744073709551615,\n1700000003,auction,18446744073709551615,1\n";
    let sellers = of_files("nexmark-q8", &[], &[], &[deeds]);
    assert_eq!(sellers, "1700000000,18446744073709551615,1");
}

#[test]
fn a_late_row_stops_the_replay_or_misses_only_what_has_closed() {
    let bids = "time,kind,person,auction\n1700000001,bid,1,8\n1700000003,person,2,\n1700000001.5,bid,1,8\n";
    let run = |reading: &[_]| of_files("nexmark-q5", &[("window", "4s")], reading, &[bids]);
    assert_eq!(run(&[]), "1700000002,8,2 1700000004,8,2");
    assert!(run(&[("order", "file")]).contains("row 3 comes too late for `counts`"));
    let dropping = run(&[("order", "file"), ("late", "drop")]);
    assert_eq!(dropping, "1700000002,8,1 1700000004,8,2");
}

#[test]
fn events_of_different_keys_are_independent_between_the_ends_of_windows() {
    let trading = GraphWorkload::new(applications()[0]);
    let mut plan = Plan::new(&trading, 2000);
    plan.params.set("keys", "10000").unwrap();
    plan.params.set("work", "1us").unwrap();
    plan.calibration = Some(Calibration::from_steps_per_us(100.0));
    let audit = trading.generate(&plan).unwrap().audited(&mut sequential);
    assert_eq!(audit.unwrap().speedup_bound(16), 16.0);
}

#[test]
fn trading_raises_the_alerts_and_writes_the_audits_of_a_plain_monitor() {
    let (inputs, outputs) = run("trading", &[("keys", "40"), ("drop", "0.005")], 4000);
    let trades = Vec::from_iter(inputs[0].iter().filter(|trade| units(&trade[3]) >= 100_000));
    let mut windows = BTreeMap::<(i64, &str), Vec<&Vec<String>>>::new();
    for trade in &trades {
        for later in 1..=12 {
            let end = (units(&trade[0]) / 5000 + later) * 5000;
            windows.entry((end, &trade[1])).or_default().push(trade);
        }
    }
    let mut quiet_until = BTreeMap::new();
    let mut audited = BTreeMap::<&str, (i64, i64)>::new();
    let mut alerts = Vec::new();
    let mut audits = Vec::new();
    for (&(end, symbol), within) in &windows {
        let is_its_own = |quote: &&Vec<String>| {
            quote[1] == symbol && (end - 60_000..end).contains(&units(&quote[0]))
        };
        let quote = inputs[1].iter().rfind(is_its_own);
        let peak = within.iter().map(|trade| units(&trade[2])).max().unwrap();
        let last = units(&within[within.len() - 1][2]);
        let [bid, ask] = [2, 3].map(|column| quote.map(|quote| units(&quote[column])));
        let is_quiet = quiet_until.get(symbol) > Some(&(end - 60_000));
        if last * 1000 <= peak * 995 && !is_quiet {
            quiet_until.insert(symbol, end);
            alerts.push((symbol, [end, last, peak, ask.unwrap_or(0)]));
        }
        let (count, off_quote) = audited.entry(symbol).or_default();
        *count += 1000;
        *off_quote += 1000 * i64::from(!(bid..=ask).contains(&Some(last)));
        let volume = within.iter().map(|trade| units(&trade[3])).sum();
        audits.push((symbol, [end, volume, *count, *off_quote]));
    }
    let found = |name: &str, first: usize| {
        let rows = outputs.iter().filter(|row| row[1] == name);
        let number = |cell: &String| if cell.is_empty() { 0 } else { units(cell) };
        let numbers = |row: &[String]| [0, 2, 3, 4].map(|at| number(&row[first + at]));
        Vec::from_iter(rows.map(|row| (&*row[first + 1], numbers(row))))
    };
    assert_eq!(found("alerts", 2), alerts);
    assert_eq!(found("audits", 7), audits);
    assert!(alerts.len() > 10 && audits.iter().any(|audit| audit.1[3] > 0));
}

#[test]
fn a_bad_row_of_one_input_is_named_and_ends_the_replay_without_closing_windows() {
    let (graph, mut texts) = bind("trading", &[], 400);
    let mut whole = Vec::new();
    replay(&graph, traces(&texts), &mut whole).unwrap();
    texts[1].extend(b"40,S1,low,4\n");
    let mut out = Vec::new();
    let failure = replay(&graph, traces(&texts), &mut out).unwrap_err();
    assert!(
        matches!(&failure, ReplayError::Trace(fault) if fault.to_string().contains("\"low\"")),
        "{failure}"
    );
    assert!(rows(&out).len() > 50 && out.len() < whole.len() && whole.starts_with(&out));
}

#[test]
fn a_silent_pipe_may_be_passed_over() {
    use std::io::Write;
    /// Ends the pipe once the other input has given outputs.
    struct Closing(Option<std::io::PipeWriter>, usize);
    impl Write for Closing {
        fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
            self.1 += bytes.len();
            self.0.take_if(|_| self.1 > 1000);
            Ok(bytes.len())
        }
        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }
    let (graph, texts) = bind("trading", &[], 400);
    let (reader, mut writer) = std::io::pipe().unwrap();
    let quotes = b"time,symbol,bid,ask\n0,S1,1,2\n0,S2,1,2\n";
    writer.write_all(quotes).unwrap();
    let mut traces = traces(&texts);
    traces[1] = Trace::from_stream("quotes", reader);
    let graph = graph.with_idle(Some(std::time::Duration::from_millis(100)));
    let replayed = replay(&graph, traces, &mut Closing(Some(writer), 0)).unwrap();
    assert_eq!(replayed.rows as usize, rows(&texts[0]).len() + 2);
}

#[test]
fn a_graphs_files_are_sorted_and_must_agree_with_each_other() {
    let (graph, texts) = bind("trading", &[], 400);
    let outputs = |texts: [&[u8]; 2]| {
        let mut out = Vec::new();
        let files = texts.map(|text| Trace::from_bytes("t", text));
        replay(&graph, files.into(), &mut out)
            .map(|_| out)
            .map_err(|error| error.to_string())
    };
    let mut lines = Vec::from_iter(texts[0].split_inclusive(|byte| *byte == b'\n'));
    lines[1..].reverse();
    let expected = outputs([&texts[0], &texts[1]]);
    assert_eq!(outputs([&lines.concat(), &texts[1]]), expected);
    assert!(expected.unwrap().len() > 1000);
    let trades = b"time,symbol,price,size\n2024-03-01 09:30:01,A,100,100\n";
    for (quote, remedy) in [
        ("09:30:00-05:00,A", "--time-zone"),
        ("09:30:00,a", "--keys fold"),
    ] {
        let quotes = format!("time,symbol,bid,ask\n2024-03-01T{quote},99,101\n");
        let refusal = outputs([trades, quotes.as_bytes()]).unwrap_err();
        assert!(refusal.contains(remedy));
    }
}
