//! The highest sustained rate, overload, and the curves and tables made of them.

use crate::sandbox::{Record, Sandbox, column, number, records};

crate::tests![
    the_search_finds_the_capacity_and_twice_that_is_overload_at_any_length,
    a_latency_target_lowers_the_rate,
    overloaded_latency_counts_only_where_it_is_the_subject,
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
        let point = format!("--executor sequential --simulate --events {events}");
        let capacity = number(&bench(&point)[0], "throughput");
        let rows = bench(&format!("{point} --rate 50%,max,200%"));
        assert_eq!(column(&rows, "overloaded"), ["false", "false", "true"]);
        for (row, share) in rows.iter().zip([0.5, 1.0, 2.0]) {
            let found = number(row, "offered_rate") / share;
            assert!((found / capacity - 1.0).abs() < 0.06, "{row:?}");
        }
    }
    // Its outputs come a block at a time, and here nearly all in one.
    let rows =
        bench("--executor block-stm --threads 2 --simulate --events 900 --rate 100000,9000000");
    assert_eq!(column(&rows, "overloaded"), ["false", "true"]);
    let measured = bench("--executor sequential --events 2000 --rate 9000000");
    assert_eq!(measured[0]["overloaded"], "true");
}

fn a_latency_target_lowers_the_rate() {
    let rows = bench(
        "--executor sequential --simulate --events 1000 --set arrivals=poisson --rate max --set latency_target=1s,50us,5us",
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
    fixed = { mode = 'simulated', threads = 4, work = '10us', events = 400, audit = false }";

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
    printed
        .prints("inconclusive")
        .says("1 of 6 points were overloaded");
    let read = |name: &str| sandbox.read(&format!("results/latest/e/{name}"));
    let curves = records(&read("f.csv"));
    let series = column(&curves, "series");
    assert_eq!(series[..2], ["sequential"; 2]);
    assert_eq!(series[2..], ["fine-locks"; 3]);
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
