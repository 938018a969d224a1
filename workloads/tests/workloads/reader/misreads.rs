//! Traces that could be read wrongly. Each is read rightly, or gets a message whose advice works.

use super::tried::{Tried, tried};

const DELIMITERS: [(&str, &str); 5] = [
    (",", ""),
    (";", ""),
    ("\t", ""),
    ("|", ""),
    ("  ", "delimiter=space"),
];

/// The start of the one-second bar of a single trade at `time`.
fn bar_at(start: &str) -> String {
    format!(",{start},1,1,1,1,1")
}

fn trade_at(settings: &str, time: &str) -> Tried {
    tried(
        &format!("ohlcv window=1s {settings}"),
        format!("time;price;size\n{time};1;1\n"),
    )
}

#[test]
fn an_unnamed_first_column_is_noticed_under_every_delimiter() {
    for (delimiter, setting) in DELIMITERS {
        let line = format!("moving-average {setting}");
        let shifted = "key,value\n7,8,30\n9,8,50\n".replace(',', delimiter);
        let followed = tried(&line, shifted)
            .warns("t:2 has more cells than the header, with \"30\"")
            .followed();
        followed.gives(&["1,8,30", "2,8,40"]);
        let unreadable = "key,value\nr1,a,30\n".replace(',', delimiter);
        tried(&line, unreadable)
            .refuses("\"a\" is not a number; the row has more cells")
            .followed()
            .gives(&["1,a,30"]);
        tried(&line, "key,value\na,1,,\n".replace(',', delimiter)).gives(&["1,a,1"]);
    }
    tried("moving-average", "value;note\n1;a\n2;a;;b\n").warns("t:3 has more cells");
    tried("moving-average header=false :value=1", "1,a\n2,000,a\n").warns("than the first row");
}

#[test]
fn a_header_with_more_names_than_its_rows_have_cells_is_noticed() {
    let line = "moving-average delimiter=space";
    tried(line, "# value other\n1 2\n")
        .warns("marks it as a comment")
        .followed()
        .gives(&["1,,1"]);
    tried("visits", "#fields\tkey\ttime\na\t5\n")
        .refuses("fewer cells")
        .followed()
        .gives(&["1,a,1,1"]);
    tried(line, "note value other\nx 1 2\n  3 4\n").warns("t:3 has fewer cells");
    tried("moving-average", "#,value,note\n1,5,\n").gives(&["1,,5"]);
}

#[test]
fn a_second_header_is_skipped_only_if_its_columns_are_in_place() {
    for (delimiter, setting) in DELIMITERS {
        let stacked = |skip, second: &str| {
            let trace = format!("key,value,other\na,1,9\n{second}\na,3,9\n");
            tried(
                &format!("moving-average skip={skip} {setting}"),
                trace.replace(',', delimiter),
            )
        };
        stacked(false, "key,value,other").refuses("line 3: the header stands here again");
        assert_eq!(
            stacked(true, "\u{feff}Key,Value")
                .warns("skipped 1 of 3")
                .lines,
            ["1,a,1", "3,a,2"]
        );
        for moved in [
            "key,other,value",
            "value,key",
            "id,key,value,other",
            "name,other,level",
        ] {
            assert_eq!(
                stacked(true, moved)
                    .refuses("line 3: ")
                    .says("a second header")
                    .lines,
                ["1,a,1"]
            );
        }
        stacked(true, "name,spare,level").warns("line 3 has only words");
        assert_eq!(stacked(true, "value,NA,NA").messages.len(), 1);
    }
    tried(
        "moving-average skip=true",
        "Value,Celsius\ntime,value\n1,20\n",
    )
    .refuses("line 2: ");
}

#[test]
fn quotes_that_swallow_rows_or_cells_are_noticed() {
    for (delimiter, setting) in DELIMITERS {
        let line = format!("visits {setting}");
        let stray = "key,time,note\na,1,x\nb,2,\"tall\nc,3,x\nd,4,6'2\"\n".replace(',', delimiter);
        let all = ["1,a,1,1", "2,b,1,1", "3,c,1,1", "4,d,1,1"];
        tried(&line, &stray)
            .warns("line 3 opens a quote")
            .followed()
            .gives(&all);
        tried(&line, stray.replace("2\"", "2"))
            .refuses("line 3: a quote opens")
            .followed()
            .gives(&all);
        for sound in [
            "key,time,note\na,1,\"two,long\nlines,here\"\n",
            "note,key,time\n\"x\ny\",a,1\n",
        ] {
            tried(&line, sound.replace(',', delimiter)).gives(&["1,a,1,1"]);
        }
    }
    let cells = "a\tb\tvalue\tc\n\"x\ty\"\t5\t7\n";
    tried("moving-average", cells)
        .warns("line 2 has quotes")
        .followed()
        .gives(&["1,,5"]);
    tried(
        "visits",
        "{\"time\":1,\"key\":\"a,\"}\n{\"time\":2,\"key\":\"b\"}",
    )
    .gives(&["1,\"a,\",1,1", "2,b,1,1"]);
}

#[test]
fn a_stray_first_line_decides_nothing_about_the_rows() {
    for stray in ["2", "sensor 4; hall B", "a\tb\tc", "[export]"] {
        let read = tried(
            "visits header=false :key=1 :time=2 skip=true",
            format!("{stray}\na,1\na,2\n"),
        );
        assert_eq!(
            (read.messages.len(), read.warns("skipped 1 of 3").lines),
            (1, vec!["2,a,1,1".into(), "3,a,1,2".into()])
        );
        let titled = tried("visits", format!("{stray}\nkey,time\na,1\n"));
        assert_eq!(titled.warns("ignored: 1").lines, ["1,a,1,1"]);
    }
    let numbered = tried("moving-average :value=2", "Readings\ntime,level\n1,5\n");
    assert_eq!(numbered.lines, ["1,,5"]);
    tried(
        "moving-average header=false :value=1 comma=true",
        "1,5\n2,5\n",
    )
    .gives(&["1,,1.5", "2,,2"]);
}

#[test]
fn a_last_row_of_totals_is_noticed() {
    for (delimiter, setting) in DELIMITERS {
        for label in ["Total", "\"Grand total:\"", "SUM", "\"Total 2023\"", "\"\""] {
            let trace =
                format!("day,value\nmon,1\ntue,2\n{label},3\n\nEnd\n").replace(',', delimiter);
            tried(&format!("moving-average skip=true {setting}"), trace)
                .warns("line 4 was read as data, but could be a total");
        }
    }
    tried("moving-average", "value,key\n1,a\n1,Total\n").warns("could be a total");
    tried("moving-average", "key,value\ntotal,1\ntotal,3\n").gives(&["1,total,1", "2,total,2"]);
    tried("moving-average", "key,value\na,1\nsummer,3\n").gives(&["1,a,1", "2,summer,3"]);
}

#[test]
fn digits_that_are_a_date_or_count_another_unit_are_noticed() {
    for (settings, time, start) in [
        ("", "20231231", "2023-12-31T00:00:00Z"),
        ("unit=ms", "20231231", "2023-12-31T00:00:00Z"),
        ("", "31122023", "2023-12-31T00:00:00Z"),
        ("", "231231", "2023-12-31T00:00:00Z"),
        ("", "2023123117", "2023-12-31T17:00:00Z"),
        ("", "202312311745", "2023-12-31T17:45:00Z"),
        ("", "20231231174501", "2023-12-31T17:45:01Z"),
        ("", "20231231174501.25", "2023-12-31T17:45:01Z"),
        ("unit=us", "20231231174501250", "2023-12-31T17:45:01Z"),
        ("", "094501", "1970-01-01T09:45:01Z"),
        ("", "94501", "1970-01-01T09:45:01Z"),
        ("", "0945", "1970-01-01T09:45:00Z"),
        ("unit=ms", "94501250", "1970-01-01T09:45:01Z"),
        ("", "20231231.0", "2023-12-31T00:00:00Z"),
        ("", "20231231.174501", "2023-12-31T17:45:01Z"),
        ("", "45291.5", "2023-12-31T12:00:00Z"),
        ("unit=ms", "1704044701", "2023-12-31T17:45:01Z"),
        ("unit=ns", "1704044701000", "2023-12-31T17:45:01Z"),
        ("", "1704044701000000", "2023-12-31T17:45:01Z"),
        ("unit=us", "1704044701000000000", "2023-12-31T17:45:01Z"),
    ] {
        let first = trade_at(settings, time).says("--time-");
        first.followed().gives(&[&bar_at(start)]);
    }
    for (settings, time) in [
        ("", "34200123"),
        ("", "57600000123"),
        ("unit=serial", "1704044"),
    ] {
        trade_at(settings, time).warns("--time-unit");
    }
    trade_at("format=%Y%m%d", "24011110").warns("check --time-format");
    for (settings, time) in [
        ("", "86399"),
        ("", "1704044701"),
        ("unit=ms", "34200123"),
        ("", "1970-01-01T10:00"),
    ] {
        assert_eq!(trade_at(settings, time).said(), "");
    }
}

#[test]
fn a_layout_that_is_advised_reads_the_time() {
    for time in [
        "31/12/2023 17:45:01",
        "12/31/23 5:45:01 PM",
        "[31/Dec/2023:18:45:01 +0100]",
        "Sun, 31 Dec 2023 17:45:01 GMT",
        "2023/12/31 17:45:01.5",
    ] {
        trade_at("", time)
            .refuses("give --time-format")
            .followed()
            .gives(&[&bar_at("2023-12-31T17:45:01Z")]);
    }
    trade_at("", "01/02/2024").refuses("--time-format %d/%m/%Y or --time-format %m/%d/%Y");
}

#[test]
fn a_date_and_a_time_in_two_columns_are_joined() {
    let trace = "Time,key,Trade Date\n23:50:00,a,2023-12-30\n23:55:00,a,2023-12-31\n";
    let two_visits = ["1,a,1,1", "2,a,2,1"];
    tried("visits", trace)
        .refuses("'time=Trade Date+Time'")
        .followed()
        .gives(&two_visits);
    tried("visits :time=3+1", trace).gives(&two_visits);
    tried("visits", trace.replace(':', ""))
        .warns("without a date")
        .followed()
        .gives(&two_visits);
    tried("visits :time=3+1", trace.replace("23:55:00", ""))
        .refuses("line 3, column 3 (Trade Date) + 1 (Time): the cell is empty");
    tried("visits :time=day+Time", trace).refuses("no column is named \"day\"");
    tried(
        "visits :time=d+t",
        "{\"t\":\"10:00\",\"key\":1,\"d\":\"2023-12-31\"}",
    )
    .gives(&["1,1,1,1"]);
    for whole in [
        "a,b,a+b,time\nx,y,z,1\n",
        "{\"a\":\"x\",\"b\":\"y\",\"a+b\":\"z\",\"time\":1}",
    ] {
        tried("visits :key=a+b", whole).gives(&["1,z,1,1"]);
        tried("visits :key=b+a", whole).gives(&["1,y x,1,1"]);
    }
}

#[test]
fn a_date_without_a_year_is_in_2000() {
    for (format, time, start) in [
        ("%b_%d_%T", "Feb 29 01:02:03", "2000-02-29T01:02:03Z"),
        (
            "%a_%b_%d_%R_%z",
            "Mon Jul 10 12:00 +0200",
            "2000-07-10T10:00:00Z",
        ),
        ("%j_%R", "032 00:00", "2000-02-01T00:00:00Z"),
        ("%m%d_%H%M%S", "0710 13000", "2000-07-10T01:30:00Z"),
        ("%Y-%m", "2023-11", "2023-11-01T00:00:00Z"),
    ] {
        trade_at(&format!("format={format}"), time).gives(&[&bar_at(start)]);
    }
    trade_at("format=%Y-%M-%d", "2023-11-05").refuses("it would follow --time-format %Y-%m-%d");
    let line = "visits format=%m/%d";
    tried(line, "key,time\na,12/31\na,01/01\n").warns("passes New Year");
    tried(line, "key,time\na,02/28\na,03/01\n").warns("February has gained a day");
    tried("visits format=%R", "key,time\na,23:59\na,00:01\n").warns("passes midnight");
}

fn trades(times: &[u32]) -> String {
    let rows = times.iter().map(|time| format!("{time},1,1\n"));
    format!("time,price,size\n{}", String::from_iter(rows))
}

#[test]
fn a_file_that_runs_newest_first_is_noticed() {
    for line in ["ohlcv", "ohlcv reorder=1h", "moving-average :value=price"] {
        for falling in [&[9, 5, 5, 5][..], &[90, 80, 81, 70, 60, 50]] {
            tried(line, trades(falling)).warns("t runs newest first");
        }
        for other in [
            &[5, 5, 5][..],
            &[50, 1, 2, 3],
            &[3, 2, 1, 9],
            &[9, 3, 7, 2, 8, 1],
        ] {
            assert!(!tried(line, trades(other)).said().contains("newest"));
        }
    }
}

#[test]
fn the_event_that_made_others_late_is_named() {
    let trace = trades(&[200, 10, 210, 9000, 9000, 220, 230, 9001]);
    for line in ["ohlcv", "ohlcv reorder=1m"] {
        let late = tried(line, &trace).warns("3 of 8 rows came late and were left out; the first is event 2; event 4 moved time forward to 1970-01-01T02:30:00Z, ahead of 2 of them");
        let waited = late.followed();
        assert_eq!((waited.said(), waited.lines.len()), (String::new(), 3));
    }
    tried("price-drop", &trace).warns("file order; event 4 moved time forward");
}

#[test]
fn other_delimiters_are_read_or_advised() {
    let log = "10.0.0.1 - [31/Dec/2023:10:00:00 +0000] \"GET /a b\" 7\n";
    tried(
        "visits header=false delimiter=space :key=5 :time=3+4 format=[%d/%b/%Y:%T_%z]",
        log,
    )
    .gives(&["1,GET /a b,1,1"]);
    tried("visits", "| key | time |\n| a | 1 |\n").gives(&["1,a,1,1"]);
    for delimiter in ["|", "   ", "^"] {
        let trace = "who,time\na,1\n".replace(',', delimiter);
        let mut advised = tried("visits", &trace).refuses("--delimiter").followed();
        advised = advised.refuses("no column is named \"key\"");
        assert!(!advised.said().contains("--delimiter"));
        tried("visits :key=1 :time=2", &trace)
            .refuses("only 1")
            .followed()
            .gives(&["1,a,1,1"]);
    }
    for headless in ["a|1\n", "a   1\n"] {
        tried("visits header=false :key=1 :time=2", headless)
            .refuses("--delimiter")
            .followed()
            .gives(&["1,a,1,1"]);
    }
}

#[test]
fn in_json_an_exact_name_wins_and_paths_go_inside() {
    for (column, object) in [
        ("V", r#"{"v":1,"V":2}"#),
        ("v", r#"{"v":2,"V":1}"#),
        ("v", r#"{"V":2}"#),
        ("a.b", r#"{"a":{"b":1},"a.b":2}"#),
        ("a.b", r#"{"a":{"B":1,"b":"2"},"A":{"b":1}}"#),
        ("a.b.c", r#"{"a":{"b":1},"a.b":{"c":2}}"#),
        ("a.1.b", r#"{"a":[{"b":1},{"b":2}]}"#),
        ("7", r#"{"7":2}"#),
    ] {
        tried(&format!("moving-average :value={column}"), object).gives(&["1,,2"]);
    }
    let line = "moving-average :value=V";
    tried(line, "{\"v\":1,\"V\":2}\n{\"v\":3}")
        .refuses("line 2, column V: the object has no such member");
    tried(line, "{\"v\":3}\n{\"v\":1,\"V\":2}").warns("line 1 lacks a mapped name");
    tried(line, "{\"V\":1,\"V\":2}").refuses("two members");
    tried("moving-average", r#"{"Value":1,"VALUE":2}"#).refuses("two members");
    tried("moving-average", r#"{"data":{"value":2}}"#)
        .refuses("no such member")
        .followed()
        .gives(&["1,,2"]);
    tried("moving-average", r#"{"value":{"mean":2}}"#).refuses("value.mean");
    tried("moving-average", r#"{"data":[{"value":2}]}"#).refuses("jq -c '.data[]'");
}

#[test]
fn other_formats_are_named() {
    let mut tar = vec![0; 512];
    tar[257..262].copy_from_slice(b"ustar");
    let long_array = format!("[{}", "{\"a\":1},".repeat(2_100_000));
    tried("visits", long_array).refuses("a JSON array");
    for (bytes, cause) in [
        (
            &b"[[1,2],\n[3,4]]"[..],
            "a JSON array, not JSON Lines: pipe in the output of `jq -r",
        ),
        (b" [\n{\"a\":1}\n]", "a JSON array"),
        (b"[1,2]\n[3,4]\n", "a JSON array a line"),
        (b"{\n \"a\": 1\n}", "`jq -c .`"),
        (
            b"\x28\xb5\x2f\xfd\x04\x58a,1\n",
            "zstd: pipe in the output of `zstd -dc`",
        ),
        (b"PK\x03\x04\n", "zip archive"),
        (b"PAR1\x15\x04\n", "Parquet"),
        (b"SQLite format 3\0\n", "SQLite"),
        (b"a\0,\0b\0\n\0", "iconv -f UTF-16LE"),
        (b"\x01\x02\0\0\x03", "is not text"),
        (&tar, "tar -xOf -"),
    ] {
        for line in ["visits", "visits header=false skip=true :key=1 :time=2"] {
            tried(line, bytes).refuses(cause);
        }
    }
    tried("visits", "<?xml version=\"1.0\"?>\n<a/>").refuses("is XML");
    tried("visits", "PAR1,key,time\nx,a,1\n").gives(&["1,a,1,1"]);
    tried("visits header=false :key=1 :time=2", "[7],1\n").gives(&["1,[7],1,1"]);
}
