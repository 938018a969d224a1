//! The highest sustained rate, overload, and the curves and tables made of them.

use crate::sandbox::{Record, Sandbox, column, number, records};

crate::tests![
    the_search_finds_the_capacity_and_twice_that_is_overload_at_any_length,
    a_latency_target_lowers_the_rate,
    overloaded_latency_counts_only_where_it_is_the_subject,
    one_overloaded_run_leaves_its_point_no_latency_and_marks_its_cell,
    a_table_shows_each_point_at_its_best_tuning,
    rows_of_a_changed_workload_are_never_merged,
];

fn bench(arguments: &str) -> Vec<Record> {
    let line =
        "bench --workload transfers --set work=10us --set audit=false --repeats 1 --format csv";
    records(&Sandbox::new().run(&format!("{line} {arguments}"), 0).out)
}

fn the_search_finds_the_capacity_and_twice_that_is_overload_at_any_length() {
    for events in [200, 5_000] {
        let point =
            format!("--executor sequential --simulate --set simulator=fixed --events {events}");
        let capacity = number(&bench(&point)[0], "throughput");
        let rows = bench(&format!("{point} --rate 50%,max,200%"));
        assert_eq!(column(&rows, "overloaded"), ["false", "false", "true"]);
        for (row, share) in rows.iter().zip([0.5, 1.0, 2.0]) {
            let found = number(row, "offered_rate") / share;
            assert!((found / capacity - 1.0).abs() < 0.06, "{row:?}");
        }
    }
    // Its outputs come a block at a time, and here nearly all in one.
    let rows = bench(
        "--executor block-stm --threads 2 --simulate --set simulator=fixed --events 900 --rate 100000,9000000",
    );
    assert_eq!(column(&rows, "overloaded"), ["false", "true"]);
    let rows = bench(
        "--executor aria --threads 4 --simulate --set simulator=fixed --events 500 --rate 2000000",
    );
    assert_eq!(rows[0]["overloaded"], "true");
    let measured = bench("--executor sequential --events 2000 --rate 9000000");
    assert_eq!(measured[0]["overloaded"], "true");
}

fn a_latency_target_lowers_the_rate() {
    let rows = bench(
        "--executor sequential --simulate --set simulator=fixed --events 1000 --set arrivals=poisson --rate max --set latency_target=1s,50us,5us",
    );
    assert_eq!(column(&rows, "status"), ["ok", "ok", "unsupported"]);
    assert!(number(&rows[0], "latency_p99_us") > 50.0);
    assert!(number(&rows[1], "latency_p99_us") <= 50.0);
    assert!((0.3..0.8).contains(&(number(&rows[1], "max_rate") / number(&rows[0], "max_rate"))));
    let line = "bench --workload transfers --executor sequential --rate";
    Sandbox::new().refuses(&format!("{line} 0%"), "from 1% to");
    let with_target = format!("{line} 5 --set latency_target=1ms");
    Sandbox::new().refuses(&with_target, "for a `rate` of max");
}

const SIMULATED: &str = "format = 1\nworkload = 'transfers'\nrepeats = 2
    fixed = { mode = 'simulated', simulator = 'fixed', threads = 4, work = '10us', events = 400, audit = false }";

fn overloaded_latency_counts_only_where_it_is_the_subject() {
    let sandbox = Sandbox::new();
    let file = format!(
        "{SIMULATED}\nexecutors = ['sequential', 'fine-locks']\nsweep.rate = [200000, 20000, 50000]
        figure = [{{ name = 'f', x = 'throughput', y = 'latency_p50_us' }}, {{ name = 'cdf', kind = 'cdf', y = 'latency_us', where.rate = 200000 }}]
        table = [{{ name = 't', columns = 'rate', field = 'latency_p50_us' }}]
        claim = [{{ id = 'C', text = '', check = [{{ field = 'latency_p50_us', is = '> 1' }}] }}]"
    );
    sandbox.write("e.toml", &file);
    let printed = sandbox.run("run e.toml", 0);
    assert!(
        printed.err.contains("1 of 6 points had overloaded")
            && printed.out.contains("inconclusive")
    );
    let read = |name: &str| sandbox.read(&format!("results/latest/e/{name}"));
    let mut curves = records(&read("f.csv"));
    let withheld = Vec::from_iter(curves.extract_if(.., |mark| mark["y"].is_empty()));
    assert_eq!(column(&withheld, "overloaded"), ["true"]);
    assert_eq!(
        column(&curves, "series"),
        [
            "sequential",
            "sequential",
            "fine-locks",
            "fine-locks",
            "fine-locks"
        ]
    );
    assert!(curves[2..].is_sorted_by_key(|mark| number(mark, "x")));
    assert!(read("f.svg").contains("Overloaded") && !read("cdf.csv").contains("sequential"));
    let is_marked = |line: &str| line.starts_with("sequential & --") && line.contains("dagger");
    assert!(read("t.tex").lines().any(is_marked));

    sandbox.write("e.toml", &format!("overload = true\n{file}"));
    let printed = sandbox.run("plot results/latest --spec e.toml", 0);
    printed.prints("holds");
    let curves = records(&read("f.csv"));
    assert_eq!(column(&curves, "overloaded")[1..3], ["false", "true"]);
}

fn one_overloaded_run_leaves_its_point_no_latency_and_marks_its_cell() {
    let sandbox = Sandbox::new();
    let file = format!(
        "{SIMULATED}\nexecutors = 'sequential'\nsweep.rate = ['80%', '30%']
        figure = [{{ name = 'map', kind = 'heatmap', x = 'rate', y = 'executor', value = 'latency_p50_us' }}]"
    );
    sandbox.write("e.toml", &file);
    sandbox.run("run e.toml --out r", 0);
    let mut rows = Vec::from_iter(sandbox.read("r/e/runs.jsonl").lines().map(str::to_owned));
    let row = rows.iter_mut().find(|row| row.contains("80%")).unwrap();
    *row = row.replace("\"overloaded\":false", "\"overloaded\":true");
    sandbox.write("r/e/runs.jsonl", &(rows.join("\n") + "\n"));
    sandbox.run("plot r", 0);
    let cells = sandbox.csv("r/e/map.csv");
    assert_eq!(column(&cells, "overloaded"), ["true", "false"]);
    assert!(cells[0]["value"].is_empty() && number(&cells[1], "value") > 9.0);
    let svg = sandbox.read("r/e/map.svg");
    assert!(svg.contains("\n↑\n") && svg.find("30%").unwrap() < svg.find("80%").unwrap());
}

fn a_table_shows_each_point_at_its_best_tuning() {
    let sandbox = Sandbox::new();
    let file = format!(
        "{SIMULATED}\nexecutors = ['global-lock', 'bohm']\ntune = 'bohm.batch'\nsweep = {{ bohm.batch = [1, 200, 2], keys = [1000, 9000] }}
        [[table]]\nname = 't'\ncolumns = 'keys'\nfield = ['throughput', 'batch']\nbold = 'column'\nlabels.bohm = 'B_1'"
    );
    sandbox.write("e.toml", &file);
    sandbox.run("run e.toml", 0);
    let numbers = sandbox.csv("results/latest/e/t.csv");
    assert_eq!(column(&numbers, "value")[4..], ["0", "200", "0", "200"]);
    let latex = sandbox.read("results/latest/e/t.tex");
    let row = |name| latex.lines().find(|line| line.starts_with(name)).unwrap();
    let bold = ["global-lock", r"B\_1"].map(|name| row(name).matches("textbf").count());
    assert_eq!(bold, [0, 2]);
    assert!(latex.contains(r"\multicolumn{2}{c}{Throughput (k events/s)}"));
    assert!(latex.contains("Simulated."));
    sandbox.write("e.toml", &file.replace("'t'", "'runs'"));
    sandbox.refuses("run e.toml", "table `runs`");
}

fn rows_of_a_changed_workload_are_never_merged() {
    let sandbox = Sandbox::new();
    let file = "format = 1\nworkload = 'smallbank'\nexecutors = 'sequential'\nrepeats = 1\nfixed = { keys = 9, events = 20 }";
    sandbox.write("e.toml", file);
    sandbox.run("run e.toml --out new", 0);
    // The first revision's points don't name it.
    for name in ["manifest.json", "runs.jsonl"] {
        let text = sandbox.read(&format!("new/e/{name}"));
        let old = (text.replace(",\"revision\":2", "")).replace(",\n      \"revision\": 2", "");
        sandbox.write(&format!("old/e/{name}"), &old);
    }
    sandbox.run("plot old", 0);
    for line in [
        "run e.toml --out old --mix-builds --widen",
        "plot old new --mix-builds",
        "compare old new",
    ] {
        sandbox.run(line, 2).says("revision");
    }
}
