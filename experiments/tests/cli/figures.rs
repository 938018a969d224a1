//! What an experiment file can ask of its figures and verdicts.

use crate::sandbox::{Sandbox, column};
use crate::sweeps::{RUNS, rewrite, with};

crate::tests![
    a_figure_takes_the_style_that_it_is_given,
    derived_fields_are_drawn_judged_and_written_beside_the_figure,
    a_users_font_is_embedded_and_kept,
    what_cannot_be_drawn_as_asked_warns,
    slips_in_a_file_get_their_remedy,
    published_claims_get_one_finding_each_and_heed_their_guards,
];

const SWEEP: &str = "repeats = 2\nsweep = { style = ['plain', 'double'], size = [1, 2] }\n";

fn svg(sandbox: &Sandbox, name: &str) -> String {
    sandbox.read(&format!("results/latest/e/{name}.svg"))
}

fn a_figure_takes_the_style_that_it_is_given() {
    let sandbox = with(&format!(
        "{SWEEP}font_size = 9\nstyles.'style = plain' = {{ colour = 'teal', dash = 'none' }}\n\
         [[figure]]\nname = 'f'\nx = 'size'\ny = 'throughput'\nwidth = 1.6\nlegend = 'bottom'\nlegend_order = ['Ours']\n\
         labels.'style = double' = 'Ours'\nstyles.Ours = {{ color = '#123456', marker = 'circle', dash = [6.5, 1.3] }}\n\
         y_ticks = [0, 333]\nx_ticks = {{ small = 1 }}"
    ));
    sandbox.run("run e.toml", 0).never_says("matches nothing");
    let svg = svg(&sandbox, "f");
    let line = |colour: &str| {
        let start = format!(r#"<polyline fill="none" stroke="{colour}" stroke-width="1.25""#);
        svg.lines().find(|line| line.starts_with(&start))
    };
    let ours = line("#123456").unwrap();
    assert!(ours.contains(r#"stroke-dasharray="9 1.8""#));
    assert!(line("#008080").is_none() && svg.contains("#008080"));
    assert!(svg.contains(r#"width="115.20pt""#) && svg.contains(r#"font-size="9""#));
    let place = |text: &str| svg.find(&format!("\n{text}\n"));
    assert!(place("333").is_some() && place("small").is_some() && place("200").is_none());
    assert!(place("Ours").unwrap() < place("style = plain").unwrap());
}

fn derived_fields_are_drawn_judged_and_written_beside_the_figure() {
    let sandbox = with(&format!(
        "{SWEEP}derived.each = 'speedup * (backlog + 92)'\n\
         figure = [{{ name = 'runs', x = 'size', y = 'each / 100' }}, {{ name = 'stack', kind = 'stacked', x = 'style', y = ['each', 'speedup'], where.size = 1 }}]\n\
         claim = [{{ id = 'C', text = '', check = [{{ field = 'each / speedup', is = '== 100' }}] }}]"
    ));
    sandbox.run("run e.toml", 0).prints("holds");
    assert_eq!(column(&sandbox.csv(RUNS), "each")[3..5], ["100", "200"]);
    let plotted = sandbox.csv("results/latest/e/runs.figure.csv");
    assert_eq!(column(&plotted, "y"), ["1", "1", "2", "2"]);
    let series = column(&plotted, "series");
    assert_eq!(series[1..3], ["style = plain", "style = double"]);
    let stack = sandbox.csv("results/latest/e/stack.csv");
    assert_eq!(column(&stack, "y"), ["100", "200", "1", "2"]);
    // The page, two stacks of two, and two swatches.
    assert_eq!(svg(&sandbox, "stack").matches("<rect ").count(), 7);
    sandbox.lacks("results/latest/e/runs.jsonl", "each");
}

fn a_users_font_is_embedded_and_kept() {
    let sandbox = Sandbox::outsider();
    let file = format!(
        "format = 1\ntrial = 'scripted'\n{SWEEP}font = 'mine.ttf'\nfigure = [{{ name = 'f', x = 'size', y = 'speedup' }}]"
    );
    sandbox.write("paper/e.toml", &file);
    sandbox.refuses("run paper/e.toml", "font paper/mine.ttf");
    sandbox.write("paper/mine.ttf", "no font");
    sandbox.refuses("run paper/e.toml", "no TrueType or OpenType font");
    std::fs::write(sandbox.path("paper/mine.ttf"), dejavu::serif::regular()).unwrap();
    sandbox.run("run paper/e.toml", 0);
    std::fs::remove_dir_all(sandbox.path("paper")).unwrap();
    sandbox.run("plot results/latest", 0);
    let pdf = std::fs::read(sandbox.path("results/latest/e/f.pdf")).unwrap();
    let embeds = |name| String::from_utf8_lossy(&pdf).contains(name);
    assert!(embeds("DejaVuSerif") && !embeds("DejaVuSans"));
}

fn what_cannot_be_drawn_as_asked_warns() {
    let sandbox = with(&format!(
        "{SWEEP}styles.nobody.colour = 'red'\n[[figure]]\nname = 'f'\nx = 'size'\ny = 'speedup'\ny_label = '加速比'\n\
         labels = {{ 'style = duble' = 'Ours', Size = 'Keys' }}\nlegend_order = 'best'\ny_range = [0, 1.5]"
    ));
    let said = sandbox.run("run e.toml", 0).err;
    for warning in [
        "lacks \"加比速\"",
        "set `font`",
        "`style = duble`; did you mean `style = double`",
        "`nobody`",
        "`best`",
        "series `style = double` lies outside",
    ] {
        assert!(said.contains(warning), "{warning}: {said}");
    }
    assert_eq!(said.matches("matches nothing").count(), 3);
}

fn slips_in_a_file_get_their_remedy() {
    let sandbox = Sandbox::outsider();
    let refuses = |text: &str, remedy| {
        rewrite(&sandbox, text);
        sandbox.refuses("run e.toml", remedy);
    };
    refuses("[figure]\nname = 'f'", "e.toml:3: write [[figure]]");
    refuses("[figure]\n[figure]", "e.toml:3: write [[figure]]");
    refuses("[[sweep]]\nsize = 1", "write [sweep]");
    refuses("[[figures]]", "did you mean `figure`");
    refuses("keys = 3", "under [fixed] or [sweep]");
    refuses("derived.speedup = 'size'", "already have a field");
    let figure = |rest: &str| format!("[[figure]]\nname = 'f'\nx = 'size'\n{rest}");
    let style = |rest: &str| figure(&format!("y = 'speedup'\nstyles.a.{rest}"));
    let no_label = "e.toml:6: unknown field `ylabel`; did you mean `y_label`";
    refuses(&figure("ylabel = ''"), no_label);
    refuses(&figure("kind = 'bar'"), "did you mean `bars`");
    refuses(&figure("repeats = 3"), "above its first table");
    refuses(&figure("y = 'throughput / sise'"), "did you mean `size`");
    refuses(&figure("y = 'throughput /'"), "is no formula");
    refuses(&style("colour = 'bleu'"), "no opaque colour");
    refuses(&style("dash = 'doted'"), "did you mean `dotted`");
}

fn published_claims_get_one_finding_each_and_heed_their_guards() {
    let claim = |head: &str, limit: u32| {
        format!(
            "[[claim]]\n{head}\ntext = ''\ncheck = [{{ field = 'speedup', is = '>= {limit}' }}]\n"
        )
    };
    let guard = "guard = [{ field = 'backlog', is = '> 5' }]";
    let claims = [
        claim(&format!("id = 'X10'\nsource = 'A paper'\n{guard}"), 1),
        claim("id = 'X2'\nsource = 'A paper'", 1),
        claim("id = 'X2-size'\npart_of = 'X2'\nsource = 'A paper'", 2),
        claim("id = 'ours'", 1),
    ];
    let sandbox = with(&format!("{SWEEP}{}", claims.concat()));
    sandbox.run("run e.toml", 0);
    let findings = || sandbox.csv("results/latest/findings.csv");
    assert_eq!(column(&findings(), "claim"), ["X2", "X10"]);
    assert_eq!(column(&findings(), "verdict"), ["fails", "holds"]);
    // The backlog falls to 4, and the speed-ups stay.
    sandbox.write("slow", "");
    let printed = sandbox.run("run e.toml --fresh", 0);
    printed.prints("guard backlog > 5: fails");
    assert_eq!(column(&findings(), "verdict"), ["fails", "inconclusive"]);
}
