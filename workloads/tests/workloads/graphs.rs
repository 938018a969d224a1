//! The built-in graphs against plain implementations, which work on the text of their traces.

use std::collections::BTreeMap;
use std::io::Cursor;

use inorder_stm::params::Params;
use inorder_workloads::graphs::{BoundGraph, applications};
use inorder_workloads::replay::{ReplayError, Replayed};
use inorder_workloads::trace::Trace;
use rand::SeedableRng;

type Rows = Vec<Vec<String>>;

fn rows(text: &[u8]) -> Rows {
    let cells = |line: &str| line.split(',').map(str::to_owned).collect();
    std::str::from_utf8(text)
        .unwrap()
        .lines()
        .skip(1)
        .map(cells)
        .collect()
}

/// A decimal without its point.
fn units(cell: &str) -> i64 {
    cell.replace('.', "").parse().unwrap()
}

fn bind(name: &str, settings: &[(&str, &str)], events: usize) -> (BoundGraph, Vec<Vec<u8>>) {
    let application = applications()
        .into_iter()
        .find(|graph| graph.name() == name)
        .unwrap();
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
    let replay = graph.replay([])?;
    (replay.open_all(traces)?).run(out, &mut replay.schema().state(), &mut |job, state| {
        job.run(state)
    })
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
            *windows
                .entry(end)
                .or_default()
                .entry(units(&bid[3]))
                .or_default() += 1;
        }
    }
    let expected = windows.iter().flat_map(|(&end, counts)| {
        let leaders = counts
            .iter()
            .filter(|(_, bids)| Some(*bids) == counts.values().max());
        leaders.map(move |(&auction, &bids)| [end, auction, bids])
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
        let count = auctions
            .iter()
            .filter(|auction| **auction == person)
            .count();
        (count > 0).then_some([person.0, person.1, count as i64])
    });
    assert_eq!(numbers(&outputs, [1, 2, 3]), Vec::from_iter(expected));
    assert!(outputs.len() > 20);
}

#[test]
fn trading_raises_the_alerts_and_writes_the_audits_of_a_plain_monitor() {
    let (inputs, outputs) = run("trading", &[("keys", "40"), ("drop", "0.005")], 4000);
    let trades = Vec::from_iter(inputs[0].iter().filter(|trade| units(&trade[3]) >= 100));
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
        // The first trade at or after its end closes it, before any quote of that time.
        let closed = trades
            .iter()
            .map(|trade| units(&trade[0]))
            .find(|&time| time >= end);
        let earlier = Vec::from_iter(
            inputs[1]
                .iter()
                .filter(|quote| closed.is_none_or(|closed| units(&quote[0]) < closed)),
        );
        let now = earlier
            .last()
            .map_or(end, |quote| units(&quote[0]).max(end));
        let quote = earlier
            .iter()
            .rfind(|quote| quote[1] == symbol && now - units(&quote[0]) <= 60_000);
        let peak = within.iter().map(|trade| units(&trade[2])).max().unwrap();
        let last = units(&within[within.len() - 1][2]);
        if last as f64 <= peak as f64 * 0.995
            && quiet_until
                .get(symbol)
                .is_none_or(|&until| until <= end - 60_000)
        {
            quiet_until.insert(symbol, end);
            alerts.push((
                symbol,
                [end, last, peak, quote.map_or(0, |quote| units(&quote[3]))],
            ));
        }
        let counts = audited.entry(symbol).or_default();
        counts.0 += 1;
        counts.1 +=
            i64::from(quote.is_none_or(|quote| last < units(&quote[2]) || last > units(&quote[3])));
        audits.push((
            symbol,
            [
                end,
                within.iter().map(|trade| units(&trade[3])).sum(),
                counts.0,
                counts.1,
            ],
        ));
    }
    let found = |name: &str, first: usize| {
        let rows = outputs.iter().filter(|row| row[1] == name);
        let number = |cell: &String| if cell.is_empty() { 0 } else { units(cell) };
        Vec::from_iter(rows.map(|row| {
            (
                &*row[first + 1],
                [0, 2, 3, 4].map(|at| number(&row[first + at])),
            )
        }))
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
    texts[1].extend(b"40,S1,-3,4\n");
    let mut out = Vec::new();
    let failure = replay(&graph, traces(&texts), &mut out).unwrap_err();
    assert!(
        matches!(&failure, ReplayError::Trace(fault) if fault.to_string().contains("is not from 0")),
        "{failure}"
    );
    assert!(rows(&out).len() > 50 && out.len() < whole.len() && whole.starts_with(&out));
}

#[test]
fn a_silent_pipe_does_not_stall_the_other_input() {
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
    writer
        .write_all(b"time,symbol,bid,ask\n0,S1,1,2\n0,S2,1,2\n")
        .unwrap();
    let traces = [
        traces(&texts).remove(0),
        Trace::from_stream("quotes", reader),
    ];
    let replayed = replay(&graph, traces.into(), &mut Closing(Some(writer), 0)).unwrap();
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
        assert!(
            outputs([trades, quotes.as_bytes()])
                .unwrap_err()
                .contains(remedy)
        );
    }
}
