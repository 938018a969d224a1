use crate::sandbox::Sandbox;
use crate::sweeps::{rewrite, with};

crate::tests![
    a_figure_that_is_no_longer_drawn_is_named,
    every_kind_of_figure_is_drawn_and_text_stays_text,
    plot_redraws_without_measuring,
    a_figure_can_show_median_ratios,
    simulated_results_say_so
];

const EXPERIMENT: &str = r#"
format = 1
trial = "scripted"
title = "<script>alert(1)</script>"
repeats = 3
sweep = { style = ["double", "=<b>&_"], size = [0, 10] }
figure = [
    { name = "lines", x = "size", y = "throughput", x_log = true, y_label = "First label" },
    { name = "bars", kind = "bars", x = "size", y = "speedup" },
    { name = "tail", kind = "distribution", y = "delay_us", where = { size = 10 } },
    { name = "time", kind = "time", y = "queue", panel = "size" },
    { name = "map", kind = "heatmap", x = "size", y = "style", value = "speedup" },
]

[[claim]]
id = "yes"
text = "Double is faster."
check = [{ field = "speedup", where = { style = "double" }, is = "> 1.9" }]

[[claim]]
id = "no"
text = "All are faster."
check = [{ field = "speedup", is = "> 1.9" }]
"#;

fn every_kind_of_figure_is_drawn_and_text_stays_text() {
    let sandbox = Sandbox::outsider();
    sandbox.write("e.toml", EXPERIMENT);
    let printed = sandbox.run("run e.toml --quick --out r", 0);
    printed.prints("(quick run");
    for name in ["lines", "bars", "tail", "time", "map"] {
        for (width, points) in [("", "239.76pt"), ("-wide", "504.00pt")] {
            let bytes =
                |kind| std::fs::read(sandbox.path(&format!("r/e/{name}{width}.{kind}"))).unwrap();
            assert!(bytes("pdf").starts_with(b"%PDF") && bytes("png").starts_with(b"\x89PNG"));
            let svg = String::from_utf8(bytes("svg")).unwrap();
            for text in [points, "=&lt;b&gt;&amp;_", "Quick run."] {
                assert!(svg.contains(text), "{name}");
            }
        }
    }
    let page = sandbox.read("r/index.html");
    assert!(!page.contains("<script>") && !page.contains("=<b>"));
    assert!(page.contains("&lt;script&gt;"));
    assert_eq!(page.matches("<svg ").count(), 5);
    sandbox.shows("r/e/summary.tex", r"=\textless{}b\textgreater{}\&\_");
    assert_eq!(sandbox.csv("r/e/summary.csv")[2]["style"], "'=<b>&_");
    sandbox.has_column("r/claims.csv", "verdict", &["holds", "fails"]);
    sandbox.has_column("r/claims.csv", "quick", &["true"; 2]);
    let place = sandbox.path("").display().to_string();
    sandbox.lacks("r/e/manifest.json", place.trim_end_matches('/'));
}

fn plot_redraws_without_measuring() {
    let sandbox =
        with("sweep.size = [1, 2]\nfigure = [{ name = 'f', x = 'size', y = 'throughput' }]");
    sandbox.run("run e.toml --out r", 0);
    let runs = sandbox.read("r/e/runs.csv");
    sandbox.write("slow", "");
    let restyled = ", y_label = 'Mine', y_range = [0, 150], width = 2.5 }]";
    sandbox.edit("e.toml", " }]", restyled);
    sandbox.run("plot r --spec e.toml", 0);
    sandbox.run("plot r/e", 0);
    let svg = sandbox.read("r/e/f.svg");
    assert!(svg.contains("Mine") && svg.contains("180.00pt") && !svg.contains("\n200\n"));
    assert_eq!(sandbox.read("r/e/runs.csv"), runs);
}

fn a_figure_can_show_median_ratios() {
    let settings = "repeats = 3\nsweep.size = [1, 5]\n[[figure]]\nname = 'f'\nkind = 'heatmap'\n\
         x = 'size'\ny = 'style'\nvalue = 'throughput'\nwhere.size = 5\nover.size = 1\nby = 'median'";
    let sandbox = with(settings);
    sandbox.run("run e.toml --out r", 0);
    // 501 / 101, 502 / 102 and 503 / 103.
    sandbox.shows("r/e/f.svg", "\n4.92\n");
    sandbox.shows("r/e/f.svg", "\n4.88–4.96\n");
}

fn simulated_results_say_so() {
    let sandbox = Sandbox::new();
    let file = "format = 1\nworkload = 'transfers'\nexecutors = 'speculative'\nrepeats = 2\nfixed.events = 300\nsweep.threads = [1, 256]\n\
         figure = [{ name = 'f', x = 'threads', y = 'speedup' }]\n\
         claim = [{ id = 'C', text = '', check = [{ field = 'speedup', is = '> 0', by = 'runs' }] }]";
    sandbox.write("e.toml", file);
    let printed = sandbox.run("run e.toml --simulate --set simulator=fixed --out r", 0);
    printed.prints("(simulated, extrapolated");
    sandbox.shows("r/e/f.svg", "Simulated. Code is free");
    let extrapolated = ["false", "false", "true", "true"];
    sandbox.has_column("r/e/runs.csv", "extrapolated", &extrapolated);
    assert_eq!(sandbox.csv("r/claims.csv")[0]["mode"], "simulated");
}

fn a_figure_that_is_no_longer_drawn_is_named() {
    let sandbox = Sandbox::outsider();
    for (name, warns) in [("old", false), ("new", true)] {
        let figure = format!("figure = [{{ name = '{name}', x = 'size', y = 'throughput' }}]");
        rewrite(&sandbox, &format!("sweep.size = [1, 2]\n{figure}"));
        let said = sandbox.run("run e.toml", 0).err;
        assert_eq!(said.contains("the figure `old`"), warns);
    }
}
