//! Keys, numbers and times are read where only one reading fits, and else refused.

use super::tried::{Tried, averaged, piped, tried};
use crate::support::csv;

#[test]
fn keys_that_differ_only_in_case_are_refused() {
    for [one, other] in [["Bob", "bob"], ["ZOÉ", "zoe\u{301}"], ["ｂob", "bob"]] {
        let trace = format!("key,value\n{one},1\nx,0\n{other},3\n");
        let refused = piped("moving-average", trace).says(one);
        let refused = refused.refuses("line 4: the keys");
        assert_eq!(refused.lines.len(), 2);
        assert!(refused.with("--keys fold").lines[2].ends_with(",2"));
        assert!(refused.with("--keys exact").lines[2].ends_with(",3"));
    }
    tried("ledger", "from,to,amount\nAnn,bob,0\ncy,ann,0\n").refuses("\"Ann\" and \"ann\"");
    tried("visits", "key,time\nbob,1\nbob.,2\n").refuses("a last point");
    tried("access-sets", "reads,writes\nk K,\n").refuses("\"k\" and \"K\"");
    for (line, [one, other], key) in [
        ("", ["0xAb1", "0XaB1"], "0xab1"),
        ("keys=exact", ["A\u{a0}B", "A\tB"], "A B"),
    ] {
        let trace = format!("key,value\n{one},1\n{other},3\n");
        tried(&format!("moving-average {line}"), trace)
            .gives(&[&format!("1,{key},1"), &format!("2,{key},2")]);
    }
}

fn values(delimiter: char, cells: &[&str]) -> Tried {
    let row = |cell| format!("\"{cell}\"{delimiter}x");
    let trace = csv(&format!("value{delimiter}note"), cells, row);
    tried("moving-average window=1", trace)
}

#[test]
fn currencies_and_separators_are_read_where_one_reading_fits() {
    for (cells, first) in [
        (&["$1,150.00"][..], "1150"),
        (&["$1,150"], "1150"),
        (&["-£5"], "-5"),
        (&["($5.50)"], "-5.5"),
        (&["1.234,5 €"], "1234.5"),
        (&["1\u{a0}234,5"], "1234.5"),
        (&["1'234.5"], "1234.5"),
        (&["1,234,567"], "1234567"),
        (&["12,34,567"], "1234567"),
        (&["0,125"], "0.125"),
        (&["1,150", "2.5"], "1150"),
        (&["1,150", "2,5"], "1.15"),
        (&["1.150", "2.5"], "1.15"),
        (&["−2"], "-2"),
    ] {
        for delimiter in [',', ';'] {
            let read = values(delimiter, cells);
            assert_eq!(read.lines[0], format!("1,,{first}"), "{cells:?}");
        }
    }
    values(';', &["1.150", "2,5"]).gives(&["1,,1150", "2,,2.5"]);
    for stray in [["1.150", "2,5"], ["2,5", "1.150"], ["2.5", "2,5"]] {
        let refused = values(',', &stray).refuses("line 3");
        refused.says("another decimal mark");
    }
    tried("moving-average decimal_comma=true", r#"{"value":1.125}"#).refuses("has a decimal point");
    values(',', &["1.150"]).gives(&["1,,1.15"]);
    for (delimiter, cell, [point, comma]) in [
        (',', "1,150", ["1150", "1.15"]),
        (';', "1.150", ["1.15", "1150"]),
        (',', "1.150 €", ["1.15", "1150"]),
    ] {
        let refused = values(delimiter, &[cell]).refuses("line 2, column 1");
        for (advice, value) in [("--decimal-point", point), ("--decimal-comma", comma)] {
            refused.with(advice).gives(&[&format!("1,,{value}")]);
        }
    }
    tried("ledger", "from,to,amount\na,a,\"1,150\"\n").gives(&["1,false,0,0"]);
    values(',', &["$1", "1 €"]).refuses("both USD and EUR");
    for cell in ["1,23,4", "1.2.3", "--5", "$"] {
        values(',', &[cell]).refuses("is not a number");
    }
    piped("moving-average", "value;x\n1.150;1\n2,5;1\n").gives(&["1,,1150", "2,,576.25"]);
    piped("moving-average skip=true", "value\n1.150\n2,5\n").refuses("another decimal mark");
    tried("moving-average decimal_comma=true", "value\n2.5\n").refuses("--decimal-comma was given");
}

/// The start of the one-second bar of a single trade at `time`.
fn bar_at(start: &str) -> String {
    format!(",{start},1,1,1,1,1")
}

fn trade_at(settings: &str, time: &str) -> Tried {
    let trace = format!("time;price;size\n{time};1;1\n");
    tried(&format!("ohlcv window=1s {settings}"), trace)
}

#[test]
fn a_time_with_one_reading_is_read() {
    for time in [
        "31/12/2023 17:45:01",
        "12/31/23 5:45:01 PM",
        "2023-12-31 12:45:01 EST",
        "2023-12-31 18:45:01 +0100 CET",
        "December 31st, 2023, 5:45:01\u{202f}PM",
        "Sun Dec 31 2023 18:45:01 GMT+0100 (Central European Time)",
        "[31/Dec/2023:18:45:01 +0100]",
        "Sun, 31 Dec 2023 17:45:01 GMT",
        "Sun Dec 31 17:45:01 2023",
        "December 31, 2023 at 5:45:01 pm",
        "2023/12/31 17:45:01.5",
        "20231231174501",
        "20231231174501.25",
        "20231231174501250",
        "1704044701",
        "1704044701000",
        "1704044701000000",
        "1704044701000000000",
        "1704044701,5",
    ] {
        trade_at("", time).gives(&[&bar_at("2023-12-31T17:45:01Z")]);
    }
}

#[test]
fn later_rows_settle_the_order_of_day_and_month() {
    let first_bar = |read: fn(&str, String) -> Tried, later: &str| {
        let trace = format!("time,price,size\n01/02/2024,1,1\n{later},1,1\n");
        read("ohlcv window=1s", trace)
    };
    let [january, february] = ["2024-01-02T00:00:00Z", "2024-02-01T00:00:00Z"].map(bar_at);
    for read in [tried, piped] {
        assert_eq!(first_bar(read, "13/02/2024 10:00").lines[0], february);
        assert_eq!(first_bar(read, "01/13/2024").lines[0], january);
        let refused = first_bar(read, "03/04/2024").refuses("line 2");
        assert_eq!(refused.with("--time-format %d/%m/%Y").lines[0], february);
        refused.says("--time-format %m/%d/%Y");
    }
    let visit = |date| format!("a,{date}");
    let visits = |dates: &'static str| tried("visits", csv("key,time", dates.split(' '), visit));
    visits("13/01/24 14/01/24 20/01/24").gives(&["1,a,1,1", "2,a,2,1", "3,a,3,1"]);
    visits("23.12.28 23.12.29 24.01.02").refuses("%y.%m.%d");
    visits("12/31/68 01/01/69").refuses("line 2");
    for mixed in [
        "2024-01-01 99999",
        "2024-01-01T10:00 10:01",
        "1735689598000 1735689599",
    ] {
        visits(mixed).refuses("line 3: some times are dates");
    }
    averaged("date,value\n01/02/2024,1\n01/03/2024,3\n").gives(&["1,,1", "2,,2"]);
    averaged("date,value\nMar 23,1\nJan 24,3\n").refuses("--map time=none");
    tried("visits skip=true", "key,time\na,13/01/2024\na,01/14/2024\n").refuses("in another order");
    let mixed = "key,time\na,2024-01-01 10:00\na,2024-01-01T10:00+01:00\n";
    tried("visits", mixed).refuses("--time-zone");
}

#[test]
fn digits_that_could_be_a_date_or_count_another_unit_are_refused() {
    for (time, advice, start) in [
        ("2019", "format %Y", "2019-01-01T00:00:00Z"),
        ("20231231", "format %Y%m%d", "2023-12-31T00:00:00Z"),
        ("31122023", "format %d%m%Y", "2023-12-31T00:00:00Z"),
        ("231231", "format %y%m%d", "2023-12-31T00:00:00Z"),
        ("2023123117", "format %Y%m%d%H", "2023-12-31T17:00:00Z"),
        ("94501", "format %H%M%S%.f", "1970-01-01T09:45:01Z"),
        ("0945", "format %H%M", "1970-01-01T09:45:00Z"),
        ("20231231.0", "format %Y%m%d.0", "2023-12-31T00:00:00Z"),
        (
            "20231231.174501",
            "format %Y%m%d.%H%M%S",
            "2023-12-31T17:45:01Z",
        ),
        ("45291.5", "unit serial", "2023-12-31T12:00:00Z"),
        ("34200123", "unit ms", "1970-01-01T09:30:00Z"),
        ("57600000123", "unit ms", "1971-10-29T16:00:00Z"),
    ] {
        let refused = trade_at("", time).refuses("line 2: ");
        let advised = refused.with(&format!("--time-{advice}"));
        advised.gives(&[&bar_at(start)]);
        assert_eq!(refused.with("--time-unit s").said(), "");
    }
    for (settings, time) in [
        ("", "86399"),
        ("unit=ms", "20231231"),
        ("", "1970-01-01T10:00"),
    ] {
        assert_eq!(trade_at(settings, time).said(), "");
    }
    averaged("time,value\n2020,3\n2019,1\n").notes("newest first", &["2,,1", "1,,2"]);
    piped("visits", "key,time\na,2019\na,2200\n").gives(&["1,a,1,1", "2,a,1,2"]);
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
    trade_at("", "Mar 1 10:00").refuses("--year");
    trade_at("year=2023", "Mar 1 10:00").gives(&[&bar_at("2023-03-01T10:00:00Z")]);
    let line = "visits format=%m/%d";
    let refused = tried(line, "key,time\na,12/31\na,01/01\n").refuses("line 3: ");
    refused.says("passes New Year");
    tried(line, "key,time\na,02/28\na,03/01\n").refuses("the end of February");
    let refused = tried("visits", "key,time\na,23:59\na,00:01\n").refuses("passes midnight");
    assert_eq!(refused.with("--order time").lines, ["2,a,1,1", "1,a,2,1"]);
}
