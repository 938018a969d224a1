//! Which column a field takes.

use super::tried::{averaged, piped, tried};

const TWO_BARS: [&str; 2] = [
    "AA,1970-01-01T00:00:00Z,9,9,9,9,1",
    "BB,1970-01-01T00:00:00Z,5,5,5,5,1",
];
const ONE_BAR: [&str; 1] = [",1970-01-01T00:00:00Z,9,9,5,5,2"];

fn trades(header: &str, [one, other]: [&str; 2]) -> String {
    format!("{header}\n1,{one},9,1\n2,{other},5,1\n")
}

#[test]
fn a_field_finds_its_usual_names() {
    for header in [
        "time,symbol,price,size",
        "Timestamp,Ticker,Price,Volume",
        "<DATE>,<TICKER>,<PRICE>,<QTY>",
    ] {
        let trace = trades(header, ["AA", "BB"]);
        tried("ohlcv", &trace).gives(&TWO_BARS);
        tried("ohlcv :key=none", &trace).gives(&ONE_BAR);
    }
    tried("visits", r#"{"ts":1,"Symbol":"a"}"#).gives(&["1,a,1,1"]);
    tried("visits", "symbol,key,time\na,b,1\n").gives(&["1,b,1,1"]);
    let refused = tried("visits", "symbol,ticker,time\na,b,1\n").refuses("could both be");
    refused.with("--map key=2").gives(&["1,b,1,1"]);
}

#[test]
fn an_unused_column_that_could_name_instruments_is_refused() {
    let json = r#"{"time":1,"coin":"AA","price":9,"size":1}
        {"time":2,"coin":"BB","price":5,"size":1}"#;
    for trace in [&trades("time,coin,price,size", ["AA", "BB"]), json] {
        for read in [tried, piped] {
            let refused = read("ohlcv skip=true", trace.to_owned()).refuses("line ");
            refused.with("--map key=coin").gives(&TWO_BARS);
            refused.with("--map key=none").gives(&ONE_BAR);
        }
    }
    let headless = "header=false :time=1 :price=3";
    tried(&format!("price-drop {headless}"), trades("", ["AA", "BB"])).refuses("--map key=2");
    tried("ohlcv", trades("time,instrument_id,price,size", ["7", "8"]))
        .refuses("--map key=instrument_id");
    for odd in ["", "NA", "7"] {
        let trace = format!("time,name,price,size\n0,{odd},1,1\n1,AA,9,1\n2,BB,5,1\n");
        tried("ohlcv", trace).refuses("--map key=name");
    }
    let nested = json.replace(r#""coin":"#, r#""of":{"coin":"#);
    let refused = tried("ohlcv", nested.replace(",\"price", "},\"price"));
    refused.with("--map key=of.coin").gives(&TWO_BARS);
    let far_down = format!("time,name,price\n{}2,B,1\n", "1,A,1\n".repeat(20_000));
    tried("price-drop", far_down).refuses("line 20002");
    for harmless in [
        ["buy", "SELL"],
        ["B", "S"],
        ["AA", "AA"],
        ["true", "false"],
        ["7", "8"],
        ["", "odd lot"],
    ] {
        tried("ohlcv", trades("time,x,price,size", harmless)).gives(&ONE_BAR);
    }
}

#[test]
fn a_date_and_a_time_in_two_columns_are_joined() {
    let trace = "Time,key,Trade Date\n23:50:00,a,2023-12-30\n23:55:00,a,2023-12-31\n";
    let two_visits = ["1,a,1,1", "2,a,2,1"];
    tried("visits", trace).gives(&two_visits);
    tried("visits :time=3+1", trace).gives(&two_visits);
    let advice = "--map 'time=Trade Date+Time'";
    let refused = tried("visits", trace.replace(':', "")).refuses("has no date");
    refused.with(advice).gives(&two_visits);
    tried("visits", trace.replace("Trade Date", "TradeDate")).gives(&two_visits);
    let two_dates = "Paid,Trade Date,time,key\n2024-01-08,2024-01-04,10:00,a\n";
    tried("visits", two_dates).refuses("time=Paid+time or ");
    let hours = "date,at,key\n2024-01-01,01:00,a\n2024-01-01,09:00,a\n";
    let hours = tried("visits", hours);
    hours.with("--map time=date+at").gives(&two_visits);
    hours.with("--map time=date").gives(&["1,a,1,1", "2,a,1,2"]);
    tried("visits :time=3+1", trace.replace("23:55:00", ""))
        .refuses("line 3, column 3 (Trade Date) + 1 (Time): the cell is empty");
    tried("visits :time=day+Time", trace).refuses("no column is named \"day\"");
    let object = r#"{"t":"10:00","key":1,"d":"2023-12-31"}"#;
    tried("visits :time=d+t", object).gives(&["1,1,1,1"]);
    for whole in [
        "a,b,a+b,time\nx,y,z,1\n",
        "{\"a\":\"x\",\"b\":\"y\",\"a+b\":\"z\",\"time\":1}",
    ] {
        tried("visits :key=a+b", whole).gives(&["1,z,1,1"]);
        tried("visits :key=b+a", whole).gives(&["1,y x,1,1"]);
    }
}

#[test]
fn other_delimiters_are_read_or_advised() {
    let log = "10.0.0.1 - [31/Dec/2023:10:00:00 +0000] \"GET /a b\" 7 \"X (a, b)\"\n";
    tried("visits header=false :key=5 :time=3+4", log).gives(&["1,GET /a b,1,1"]);
    tried("visits", "| key | time |\n| a | 1 |\n").gives(&["1,a,1,1"]);
    for (delimiter, advice) in [("|", "'|'"), ("   ", "space"), ("^", "'^'")] {
        let trace = "who,time\na,1\n".replace(',', delimiter);
        let advice = format!("--delimiter {advice}");
        let advised = tried("visits", &trace).with(&advice);
        assert!(!advised.said().contains("--delimiter"));
        advised.refuses("no column is named \"key\"");
        let numbered = tried("visits :key=1 :time=2", &trace).refuses("only 1");
        numbered.with(&advice).gives(&["1,a,1,1"]);
    }
    for headless in ["a|1\n", "a   1\n"] {
        tried("visits header=false :key=1 :time=2", headless).gives(&["1,a,1,1"]);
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
    tried(line, "{\"v\":3}\n{\"v\":1,\"V\":2}")
        .refuses("line 2: some rows have a mapped name in two cases")
        .with("--as-written")
        .gives(&["1,,3", "2,,2.5"]);
    tried(line, "{\"V\":1,\"V\":2}").refuses("two members");
    averaged(r#"{"Value":1,"VALUE":2}"#).refuses("two members");
    let nested = averaged(r#"{"data":{"value":2}}"#);
    nested.with("--map value=data.value").gives(&["1,,2"]);
    averaged(r#"{"value":{"mean":2}}"#).refuses("value.mean");
    averaged(r#"{"data":[{"value":2}]}"#).refuses("jq -c '.data[]'");
}
