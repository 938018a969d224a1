mod any_trace;
mod cells;
mod columns;
mod order;
mod rows;
mod tried;

use std::io::{self, Read, Write};

use inorder_workloads::trace::Trace;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::support::{assert_refused, csv, lines, replay_with, sequential, simulated, speculating};

const LEDGER: &str = "ledger initial=10";
const CLEAN: &str = "from,to,amount\nzoé,bob,7\nbob,zoé,20\n";
const EXPECTED: [&str; 2] = ["1,true,3,17", "2,false,17,3"];
/// `CLEAN`, compressed with xz.
const XZ: &[u8] = b"\xfd7zXZ\x00\x00\x04\xe6\xd6\xb4F\x02\x00!\x01\x16\x00\x00\x00t/\xe5\xa3\x01\x00%from,to,amount\x0azo\xc3\xa9,bob,7\x0abob,zo\xc3\xa9,20\x0a\x00\x00\x00\xf7\xf4\x11?\x94\x80\xb3\x96\x00\x01>&\xab+N\xb3\x1f\xb6\xf3}\x01\x00\x00\x00\x00\x04YZ";

fn gzipped(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

fn bzipped(text: &str) -> Vec<u8> {
    let mut encoder = bzip2::write::BzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

fn zstd(text: &str) -> Vec<u8> {
    ruzstd::encoding::compress_to_vec(text.as_bytes(), ruzstd::encoding::CompressionLevel::Fastest)
}

fn zipped(names: &[&str]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(io::Cursor::new(Vec::new()));
    for name in names {
        let options = zip::write::SimpleFileOptions::default();
        archive.start_file(name, options).unwrap();
        archive.write_all(CLEAN.as_bytes()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

#[test]
fn a_trace_reads_alike_however_it_was_saved() {
    let texts = [
        CLEAN.to_owned(),
        CLEAN.replace(',', ";"),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', "|"),
        CLEAN.replace(',', " , "),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace('\n', "\n\n,,\n"),
        CLEAN.replace('\n', ",,\n"),
        CLEAN.replacen('é', "e\u{301}", 1),
        CLEAN.trim_end().to_owned(),
        format!("\u{feff}{CLEAN}"),
        CLEAN.replace(',', "  "),
        CLEAN.replace("\nbob", "\n\u{feff}From,To,Amount\nbob"),
        CLEAN.replace("zoé,20", "\u{a0}zoé\u{200b},$20.00"),
        format!("# {CLEAN}"),
        format!("# amount,to,from\n{CLEAN}"),
        format!("#Version: 1.0\n#Fields: from to amount\n{}#Date: 1", CLEAN[15..].replace(',', "\t")),
        "[\n {\"from\": \"zoé\",\n \"to\": \"bob\", \"amount\": 7}, {\"from\":\"bob\",\"to\":\"zoé\",\"amount\":20}]".to_owned(),
        r#"[["Sender","Receiver","amount"],["zoé","bob",7],["bob","zoé","20"]]"#.to_owned(),
        format!("Payments, March\n\n{CLEAN}"),
        format!("sep=;\n{}", CLEAN.replace(',', ";")),
        "\" Amount\",note,TO,From\n7.0,\"a,\n\"\"b\"\"\",bob,\"zoé\"\n2e1,5\" disk,zoé,bob\n".to_owned(),
        "{\"from\":\"zo\\u00e9\",\"to\":\"bob\",\"amount\":7,\"x\":[{}]}\n\n{\"amount\":\"20\",\"to\":\"zoé\",\"from\":\"bob\"}".to_owned(),
    ];
    let marked = format!("\u{feff}{CLEAN}");
    let [start, rest] = [&CLEAN[..26], &CLEAN.replace("zoé,bob,7\n", "")].map(gzipped);
    let skippable = b"\x50\x2a\x4d\x18\x01\0\0\0x".to_vec();
    let encoded = [
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        gzipped(CLEAN),
        [gzipped(&CLEAN[..15]), gzipped(&CLEAN[15..])].concat(),
        [bzipped(&CLEAN[..15]), bzipped(&CLEAN[15..])].concat(),
        XZ.to_vec(),
        [start, vec![0; 700], rest, vec![0; 3]].concat(),
        [skippable, zstd(&CLEAN[..20]), zstd(&CLEAN[20..])].concat(),
        zipped(&["data/t.csv", "__MACOSX/._t.csv"]),
    ];
    for bytes in texts.map(String::into_bytes).into_iter().chain(encoded) {
        let shown = String::from_utf8_lossy(&bytes);
        assert_eq!(lines(LEDGER, &bytes), EXPECTED, "{shown}");
        assert_eq!(tried::piped(LEDGER, &bytes).lines, EXPECTED, "{shown}");
    }
    let headless = format!("{LEDGER} header=false :from=1 :to=2 :amount=3");
    assert_eq!(lines(&headless, &CLEAN[15..]), EXPECTED);
    assert!(lines(LEDGER, &CLEAN[..15]).is_empty());
}

#[test]
fn a_fault_is_named_with_its_place() {
    for (rows, cause) in [
        (
            &b"a,b,1\n\na,b,x\n"[..],
            "line 4, column 3 (amount): \"x\" is not a number",
        ),
        (b"a,b\n", "line 2, column 3 (amount): the cell is empty"),
        (b"a,b,-1\n", "is negative"),
        (b"a,b,1.5\n", "--set scale"),
        (b"zo\xe9,b,1\n", "column 1 (from)"),
        (b"a,\"b,1\nc,d,2\n", "line 2: a quote opens"),
    ] {
        assert_refused(LEDGER, [b"from,to,amount\n", rows].concat(), cause);
    }
    for (settings, trace, cause) in [
        ("", "", "is empty"),
        ("", "from,to,amounts\n", "did you mean --map amount=amounts"),
        ("", "from,to,to,amount\n", "columns 2 and 3"),
        ("", "[{\"from\":1}]", "element 1, column to"),
        ("", "{\"from\":1,\"to\":2}", "no such member"),
        (":from=1 :to=2 :amount=3", "a,b,1\n", "--no-header"),
        (":amount=9", CLEAN, "only 3"),
        (":amount=0", CLEAN, "number from 1"),
        (":payer=from", CLEAN, "no field `payer`"),
        (":to=1 :to=2", CLEAN, "twice"),
        ("header=false", CLEAN, "--map from=NUMBER"),
        ("reorder=1s", CLEAN, "no column is named \"time\""),
    ] {
        assert_refused(&format!("{LEDGER} {settings}"), trace, cause);
    }
    let cause = "no column is named \"sensor\"";
    assert_refused("moving-average :key=sensor", "value\n1\n", cause);
    for compressed in [gzipped(CLEAN), bzipped(CLEAN), XZ.to_vec(), zstd(CLEAN)] {
        for length in [30, compressed.len() - 1] {
            assert_refused(LEDGER, &compressed[..length], "cannot be read");
        }
    }
    let mut flipped = zstd(CLEAN);
    *flipped.last_mut().unwrap() ^= 1;
    assert_refused(LEDGER, flipped, "checksum");
    let long = "x".repeat(17 << 20);
    let cause = "line 4: the row is longer";
    assert_refused(LEDGER, format!("{CLEAN}{long}"), cause);
    assert_refused(LEDGER, format!("[{{\"a\":\"{long}\"}}]"), "limit of 16 MiB");
    // A frame that asks for a window of 2 GiB.
    assert_refused(LEDGER, b"\x28\xb5\x2f\xfd\0\xa8\x01\0\0", "window");
}

#[test]
fn other_formats_are_named() {
    let mut tar = vec![0; 512];
    tar[257..262].copy_from_slice(b"ustar");
    for (bytes, cause) in [
        (&b"[1,2]\n[3,4]\n"[..], "a JSON array a line"),
        (b"{\n \"a\": 1\n}", "`jq -c . < "),
        (&zipped(&["a.csv", "b.csv"]), "2 files, \"a.csv b.csv\""),
        (&zipped(&["[Content_Types].xml", "xl/a"]), "a workbook"),
        (b"SQLite format 3\0\n", "SQLite"),
        (b"a\0,\0b\0\n\0", "iconv -f UTF-16LE"),
        (b"\x01\x02\0\0\x03", "is not text"),
        (&tar, "tar -xOf -"),
    ] {
        for line in ["visits", "visits header=false skip=true :key=1 :time=2"] {
            assert_refused(line, bytes, cause);
        }
    }
    assert_refused("visits", "<?xml version=\"1.0\"?>\n<a/>", "is XML");
    assert_eq!(lines("visits", "PAR1,key,time\nx,a,1\n"), ["1,a,1,1"]);
    let bracketed = lines("visits header=false :key=1 :time=2", "[7],1\n");
    assert_eq!(bracketed, ["1,[7],1,1"]);
}

#[test]
fn a_bad_row_stops_the_run_after_all_before_it_or_is_skipped() {
    let trace = csv("key,time", 1..=350, |row| match row % 100 {
        0 => "a,never".to_owned(),
        _ => format!("a,{row}"),
    });
    for line in ["visits", "visits reorder=0"] {
        for execute in [sequential, speculating] {
            let (before, ended) = simulated(|| replay_with(line, &trace, &mut { execute }));
            assert_eq!(before.len(), 99);
            let fault = ended.unwrap_err().to_string();
            assert!(fault.contains("line 101, column 2 (time)"));

            let (all, ended) =
                simulated(|| replay_with(&format!("{line} skip=true"), &trace, &mut { execute }));
            let replayed = ended.unwrap();
            assert_eq!((all[99].as_str(), all.len()), ("101,a,1,100", 347));
            let counts = (replayed.rows, replayed.events, replayed.skipped);
            assert_eq!(counts, (350, 347, 3));
            assert!(replayed.notices[0].message.to_string().contains("line 101"));
        }
    }
}

#[test]
fn nothing_depends_on_where_reads_end_or_on_how_rows_fall_into_runs() {
    struct Drip(io::Cursor<Vec<u8>>);
    impl Read for Drip {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            (&mut self.0).take(1).read(buffer)
        }
    }
    let starts = [
        "key,time\n",
        "\u{feff}Title\r\nkey,time,note\r\n",
        "",
        "{\"key\":1,\"time\":2}\n",
    ];
    let rows = [
        "a,1\n",
        "b,9\r\n",
        "c,20,x,y\n",
        "\n",
        "d,\n",
        "time,key\n",
        "Total,30\n",
        "A,12\n",
        "#a,3\n",
        "e,5,\"x\nf,6,y\"\n",
        "\"",
        "{\"Time\":7,\"key\":2}\n",
    ];
    let count = std::env::var("INORDER_SEEDS").map_or(150, |count| count.parse().unwrap());
    let mut read_to_the_end = 0;
    for mut rng in (0..count).map(Xoshiro256PlusPlus::seed_from_u64) {
        let mut text = starts[rng.random_range(0..starts.len())].to_owned();
        text.extend((0..5).map(|_| rows[rng.random_range(0..rows.len())]));
        let choices = [0b1110_0100, 0b10111].map(|mask| rng.random::<u8>() & mask);
        read_to_the_end += u64::from(any_trace::check(&[&choices, text.as_bytes()].concat()));
        let replay = any_trace::configured(choices);
        let whole = Trace::from_stream("t", io::Cursor::new(text.clone()));
        let dripping = Trace::from_stream("t", Drip(io::Cursor::new(text.clone().into())));
        let [dripping, whole] = [dripping, whole].map(|it| any_trace::outcome(&replay, it, 3));
        assert_eq!(dripping, whole, "{text:?}");
    }
    assert!(read_to_the_end > count / 10);
}
