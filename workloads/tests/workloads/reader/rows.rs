//! Rows that could be read wrongly. Each is read rightly, or refused with advice that works.

use super::tried::{averaged, piped, tried};

const DELIMITERS: [(&str, &str); 5] = [
    (",", ""),
    (";", ""),
    ("\t", ""),
    ("|", ""),
    ("  ", "delimiter=space"),
];

#[test]
fn a_row_with_more_cells_than_the_header_is_refused() {
    for (delimiter, setting) in DELIMITERS {
        let read = |rows: &str| {
            let trace = format!("key,value\n{rows}").replace(',', delimiter);
            tried(&format!("moving-average {setting}"), trace)
        };
        let advice = match delimiter {
            "|" => "--map value=3 --map key=2 --delimiter '|'",
            _ => "--map value=3 --map key=2",
        };
        let shifted = read("7,8,30\n9,8,50\n").refuses("line 2: ");
        shifted.with(advice).gives(&["1,8,30", "2,8,40"]);
        shifted.with("--as-written").gives(&["1,7,8", "2,9,8"]);
        read("a,1,,\n").gives(&["1,a,1"]);
    }
    for rows in ["a,1,x\na,1,000,x\n", "a,1,\na,1,000,\n"] {
        let trace = format!("key,value,note\n{rows}");
        let refused = piped("moving-average", &trace).refuses("line 3: ");
        refused.says("more cells than the header");
        tried("moving-average skip=true", trace).notes("skipped 1 of 2", &["1,a,1"]);
    }
    tried("moving-average header=false :value=1", "1,a\n2,000,a\n").refuses("than the first row");
}

#[test]
fn a_row_that_is_shorter_than_its_neighbours_is_refused() {
    for (delimiter, setting) in DELIMITERS {
        for (rows, averages) in [
            ("1,5,x\n7,x\n", ["1,,1", "2,,4"]),
            ("7,x\n1,5,x\n", ["1,,7", "2,,4"]),
        ] {
            let trace = format!("value,other,note\n{rows}").replace(',', delimiter);
            for read in [tried, piped] {
                let line = format!("moving-average skip=true {setting}");
                let refused = read(&line, trace.clone()).refuses("cells, where");
                refused.with("--ragged").gives(&averages);
            }
        }
    }
    averaged("value,note,,\n1\n3\n").gives(&["1,,1", "2,,2"]);
    tried("moving-average delimiter=space", "# value other\n1 2\n").gives(&["1,,1"]);
    tried("visits", "#fields\tkey\tts\na\t5\n").gives(&["1,a,1,1"]);
    averaged("#,value,note\n1,5,\n").gives(&["1,,5"]);
    let shifted = averaged("#,value,other\n1,5\n");
    shifted.with("--map value=1").gives(&["1,,1"]);
}

#[test]
fn a_second_header_is_passed_only_if_its_columns_are_in_place() {
    for (delimiter, setting) in DELIMITERS {
        let stacked = |second: &str| {
            let trace = format!("key,value,other\na,1,9\n{second}\na,3,9\n");
            let line = format!("moving-average skip=true {setting}");
            tried(&line, trace.replace(',', delimiter))
        };
        stacked("key,value,other").gives(&["1,a,1", "2,a,2"]);
        for skipped in ["Key,Value", "value,NA,NA", "a,three,x"] {
            stacked(skipped).notes("skipped 1 of 3", &["1,a,1", "3,a,2"]);
        }
        for moved in [
            "key,other,value",
            "value,key",
            "id,key,value,other",
            "name,other,level",
            "name,spare,level",
        ] {
            let refused = stacked(moved).refuses("line 3: ");
            assert_eq!(refused.says("a second header").lines, ["1,a,1"]);
        }
        let unknown = stacked("name,spare,level").with("--as-written");
        unknown.notes("skipped 1", &["1,a,1", "3,a,2"]);
    }
    let titled = "Value,Celsius\ntime,value\n1,20\n";
    tried("moving-average skip=true", titled).refuses("line 2: ");
    tried("visits", "#Fields: key time\na 1\n#Fields: time key\n2 3\n")
        .refuses("line 3: the log's fields change");
    tried("ledger", "a,b,1\nfrom,to,amount\na,b,1\n").refuses("line 1: this row reads as data");
}

#[test]
fn quotes_that_swallow_rows_or_cells_are_refused() {
    for (delimiter, setting) in DELIMITERS {
        let line = format!("visits {setting}");
        let stray = "key,time,note\na,1,x\nb,2,\"tall\nc,3,x\nd,4,6'2\"\n".replace(',', delimiter);
        let all = ["1,a,1,1", "2,b,1,1", "3,c,1,1", "4,d,1,1"];
        let refused = tried(&line, &stray).refuses("line 3: a quote makes");
        refused.with("--no-quotes").gives(&all);
        refused.with("--as-written").gives(&all[..2]);
        let unclosed = tried(&line, stray.replace("2\"", "2")).refuses("line 3: a quote opens");
        unclosed.with("--no-quotes").gives(&all);
        for sound in [
            "key,time,note\na,1,\"two,long\nlines,here\"\n",
            "note,key,time\n\"x\ny\",a,1\n",
        ] {
            tried(&line, sound.replace(',', delimiter)).gives(&["1,a,1,1"]);
        }
    }
    let swallowed = averaged("a\tb\tvalue\tc\n\"x\ty\"\t5\t7\n");
    swallowed.with("--no-quotes").gives(&["1,,5"]);
    let objects = "{\"time\":1,\"key\":\"a,\"}\n{\"time\":2,\"key\":\"b\"}";
    tried("visits", objects).gives(&["1,\"a,\",1,1", "2,b,1,1"]);
}

#[test]
fn a_stray_first_line_decides_nothing_about_the_rows() {
    for stray in ["2", "sensor 4; hall B", "a\tb\tc", "[export]"] {
        let line = "visits header=false :key=1 :time=2 skip=true";
        let skipping = tried(line, format!("{stray}\na,1\na,2\n"));
        skipping.notes("skipped 1 of 3", &["2,a,1,1", "3,a,1,2"]);
        tried("visits", format!("{stray}\nkey,time\na,1\n")).notes("ignored: 1", &["1,a,1,1"]);
    }
    tried("moving-average :value=2", "Readings\ntime,level\n1,5\n").notes("ignored", &["1,,5"]);
    let line = "moving-average header=false :value=1 decimal_comma=true";
    tried(line, "1,5\n2,5\n").gives(&["1,,1.5", "2,,2"]);
}

#[test]
fn sums_are_refused_wherever_they_stand() {
    for (delimiter, setting) in DELIMITERS {
        for label in [
            "Total",
            "\"Grand total:\"",
            "SUM",
            "Average",
            "\"March subtotal\"",
            "\"\"",
        ] {
            let trace =
                format!("day,value\nmon,1\n{label},9\ntue,2\n{label},9\n").replace(',', delimiter);
            let refused =
                tried(&format!("moving-average skip=true {setting}"), trace).refuses("line 3: ");
            let dropped = refused.with("--drop-sums");
            dropped.notes("2 of 4 rows were left out as sums", &["1,,1", "3,,1.5"]);
            assert_eq!(refused.with("--as-written").lines.len(), 4);
        }
    }
    for rows in [
        "1,a\n1,Total\n",
        "2,Total\n1,a\n1,b\n",
        "1,a\n1,a Total\n",
        "1,a\n1,Sum\n",
    ] {
        averaged(format!("value,key\n{rows}")).refuses("could be a sum");
    }
    let unreadable = tried("visits", "time,key\n1,a\nTotal,1\n");
    unreadable.with("--drop-sums").notes("sums", &["1,a,1,1"]);
    averaged("key,value\ntotal,1\ntotal,3\n").gives(&["1,total,1", "2,total,2"]);
    averaged("key,value\na,1\nsummer,3\n").gives(&["1,a,1", "2,summer,3"]);
}

#[test]
fn a_row_that_starts_with_a_hash_is_a_comment_or_data_as_the_user_says() {
    let refused =
        tried("moving-average skip=true", "key,value\na,1\n#a,5\na,3\n").refuses("line 3: ");
    refused.with("--comment '#'").gives(&["1,a,1", "2,a,2"]);
    let as_data = refused.with("--comment none");
    as_data.gives(&["1,a,1", "2,#a,5", "3,a,2"]);
    let line = "moving-average comment=% header=false :value=2";
    tried(line, "% a;b\na,1\n%,\"\na,3\n").gives(&["1,,1", "2,,2"]);
}

#[test]
fn skipping_every_row_is_a_failure() {
    for read in [tried, piped] {
        let refused = read("visits skip=true", "key,time\na,x\nb,y\n").refuses("line 2, column 2");
        refused.says("none of the 2 rows");
    }
}
