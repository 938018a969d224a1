//! Ways in which a comparison could mislead with no warning.

use crate::sandbox::{Record, Sandbox, column, records};
use crate::sweeps::{RUNS, SUMMARY, rewrite, with};

crate::tests![
    compare_takes_each_fields_declared_direction,
    compare_refuses_an_ambiguous_pairing_until_told,
    two_executors_take_their_own_settings_and_can_be_compared,
    a_bare_name_that_reaches_two_executors_warns,
    a_simulated_row_is_the_same_alone_in_a_sweep_a_shard_and_a_resume,
    named_costs_sweep_and_a_calibration_file_replaces_them,
    a_precision_repeats_only_the_noisy_points,
    a_speed_ups_two_runs_share_a_process,
    repeated_slurm_tasks_run_the_shards_that_they_had,
];

fn compare_takes_each_fields_declared_direction() {
    let sandbox = with("repeats = 2");
    sandbox.run("run e.toml --out before", 0);
    sandbox.write("slow", "");
    sandbox.run("run e.toml --out after", 0);
    // All three halve. A program that lacks the trial finds its declarations in the manifest.
    let [before, after] = ["before", "after"].map(|name| sandbox.path(name).display().to_string());
    for (field, status, finding) in [
        ("goodput_share", 1, "regression"),
        ("backlog", 0, "improvement"),
        ("undeclared", 0, "changed"),
    ] {
        let line = format!("compare {before} {after} --field {field}");
        let table = Sandbox::new().run(&line, status).out;
        assert!(table.trim_end().ends_with(finding), "{field}");
    }
}

fn compare_refuses_an_ambiguous_pairing_until_told() {
    let sandbox = Sandbox::new();
    sandbox.write("e.toml", "format = 1\nworkload = 'transfers'\nexecutors = 'sequential'\nrepeats = 2\nfixed = { mode = 'simulated', simulator = 'fixed', costs = 'near', duration = '1ms' }");
    sandbox.run("run e.toml --out two --set events=2000,20", 0);
    sandbox.run("run e.toml --out one", 0);
    let cause = "2 points before (events=2000; events=20)";
    sandbox.refuses("compare two one", cause);
    sandbox.refuses("compare one two", "--after events=2000");
    let chosen = || sandbox.run("compare two one --before events=2000", 0);
    assert_eq!(chosen().out.lines().count(), 2);

    sandbox.run(
        "run e.toml --out other --set keys=7 --set costs=far --seed 5",
        0,
    );
    sandbox.refuses("compare one other", "add --ignore");
    sandbox.refuses("compare one other --ignore kyes", "did you mean `keys`");
    sandbox
        .run("compare one other --ignore keys,costs", 0)
        .says("the seed differs");
    let (manifest, calibration) = ("two/e/manifest.json", r#""calibration": {"#);
    sandbox.edit(manifest, "\"cpu\": \"", "\"cpu\": \"other ");
    let measured = format!(r#"{calibration}"steps_per_us": 5"#);
    sandbox.edit(manifest, calibration, &measured);
    let printed = chosen().says("the machine differs");
    printed.says("the calibration differs");
}

const RIVALS: &str = "format = 1\nworkload = 'transfers'\nexecutors = ['speculative', 'speculative-basic']\nrepeats = 2\n\
    fixed = { mode = 'simulated', simulator = 'fixed', costs = 'near', events = 200, work = '10us', threads = 4 }\n";

fn two_executors_take_their_own_settings_and_can_be_compared() {
    let sandbox = Sandbox::new();
    let rest = "sweep.speculative-basic.horizon = [1, 100]\nsweep.'speculative.horizon' = 16\n\
        figure = [{ name = 'f', x = 'speculative-basic.horizon', y = 'speedup' }]\n\
        claim = [{ id = 'C', text = '', check = [{ field = 'throughput', where.executor = 'speculative', over = { executor = 'speculative-basic', speculative-basic.horizon = 1 }, is = '> 2' }] }]";
    sandbox.write("e.toml", &format!("{RIVALS}{rest}"));
    let printed = sandbox.run("run e.toml", 0);
    printed.prints("holds").never_says("reaches");
    sandbox.has_column(SUMMARY, "horizon", &["16", "1", "100"]);
    // The other executor lies all along an axis that is not its own.
    sandbox.has_column("results/latest/e/f.csv", "x", &["1", "100", "1", "100"]);

    let compare = "compare results/latest --executors speculative-basic,speculative";
    sandbox.refuses(compare, "ambiguous");
    let printed = sandbox.run(&format!("{compare} --before horizon=1"), 0);
    printed.prints("improvement");
    sandbox.run("run e.toml --set executor=speculative --dry-run", 0);
    let unequal = sandbox.run("run e.toml --set speculative.work=1ms --out unequal", 0);
    unequal.says("other conditions").prints("inconclusive");
    let refuses = |setting, cause| sandbox.refuses(&format!("run e.toml --set {setting}"), cause);
    let cause = "speculative-basic: unknown parameter `horzon`; did you mean `horizon`";
    refuses("speculative-basic.horzon=1", cause);
    let cause = "did you mean `speculative-basic`";
    refuses("speculative-basik.horizon=1", cause);
    refuses("block-stm.block=4", "not among the executors");
}

fn a_bare_name_that_reaches_two_executors_warns() {
    let sandbox = Sandbox::new();
    let bench = |setting: &str| {
        let line = "bench --workload transfers --executor speculative,speculative-basic --events 20 --repeats 1 --simulate --set simulator=fixed --format csv";
        sandbox.run(&format!("{line} --set {setting}"), 0)
    };
    bench("horizon=1").says("`horizon` reaches speculative and speculative-basic");
    let rows = records(&bench("speculative.horizon=1").never_says("reaches").out);
    assert!(rows[0]["horizon"] == "1" && rows[1]["horizon"] != "1");
    sandbox.write("e.toml", &format!("{RIVALS}sweep.horizon = 1"));
    sandbox
        .run("run e.toml --dry-run", 0)
        .says("e.toml:6: `horizon` reaches");
}

fn a_simulated_row_is_the_same_alone_in_a_sweep_a_shard_and_a_resume() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "e.toml",
        &format!("{RIVALS}sweep = {{ keys = [50, 5], audit = [true, false] }}"),
    );
    let run = |out: &str, flags: &str| {
        sandbox.run(&format!("run e.toml --out {out} {flags}"), 0);
        let mut rows: Vec<Record> = sandbox.csv(&format!("{out}/e/runs.csv"));
        rows.retain(|row| {
            row["executor"] == "speculative" && row["keys"] == "5" && row["audit"] == "false"
        });
        (rows.iter_mut())
            .for_each(|row| row.retain(|name, value| name != "run_order" && !value.is_empty()));
        rows
    };
    let alone = run(
        "alone",
        "--set executor=speculative --set keys=5 --set audit=false",
    );
    assert!(
        alone.len() == 2 && alone[0]["seconds"] != alone[1]["seconds"] && alone[0]["aborts"] != "0"
    );
    assert_eq!(run("sweep", ""), alone);
    assert_eq!(run("shard", "--shard 2/2"), alone);
    run("resumed", "--set executor=speculative-basic --repeats 1");
    assert_eq!(run("resumed", ""), alone);
    sandbox.run("plot alone sweep shard --out merged", 0);
}

fn named_costs_sweep_and_a_calibration_file_replaces_them() {
    let sandbox = Sandbox::new();
    let line = "bench --workload transfers --executor block-stm --threads 4 --events 200 --repeats 1 --simulate --set simulator=fixed --format csv";
    let rows = records(&sandbox.run(&format!("{line} --set costs=near,far"), 0).out);
    assert_eq!(column(&rows, "cost_hand_over_ns"), ["37", "160"]);
    let [near, far] = [0, 1].map(|row| rows[row]["seconds"].parse::<f64>().unwrap());
    assert!(near < far);

    let costs =
        (rows[1].iter()).filter(|(name, _)| name.starts_with("cost_") || *name == "steps_per_us");
    let costs: String = costs
        .map(|(name, value)| format!("\"{name}\": {value}, "))
        .collect();
    let unstable = "\"least_hand_over_ns\": 33, \"most_hand_over_ns\": 152";
    sandbox.write(
        "far.json",
        &format!("{{\"format\": 1, \"calibration\": {{{costs}{unstable}}}}}"),
    );
    let printed = sandbox.run(&format!("{line} --calibration far.json"), 0);
    let row = &records(&printed.out)[0];
    assert!(row["costs"] == "host" && row["seconds"] == rows[1]["seconds"]);
    assert!(
        printed
            .err
            .contains("unstable, with a hand-over between cores of 33 to 152 ns")
    );
    sandbox
        .run(
            &format!("{line} --calibration far.json --set costs=near"),
            0,
        )
        .says("not used");
}

fn a_precision_repeats_only_the_noisy_points() {
    // Each repeat adds 1 to a throughput of 100 times the size, and `noisy` swings it by 1% more.
    let settings = "repeats = 3\nprecision = '2%'\nmax_repeats = 12\n[[part]]\nname = 'a'\nsweep.size = [0, 1000]\n\
        [[part]]\nname = 'b'\nfixed = { size = 1000, style = 'noisy' }";
    let sandbox = with(settings);
    sandbox
        .run("run e.toml", 0)
        .says("1 of 3 points did not reach the precision");
    let summary = sandbox.csv(SUMMARY);
    assert_eq!(column(&summary, "runs"), ["12", "3", "5"]);
    let reached = column(&summary, "precision_reached");
    assert_eq!(reached, ["false", "true", "true"]);
    sandbox.run("run e.toml", 0).says("0 runs in");
    rewrite(&sandbox, &settings.replace("12", "14"));
    sandbox.run("run e.toml", 0).says("2 runs in");
    sandbox.refuses("run e.toml --precision 2", "with its sign");
    sandbox.refuses("run e.toml --max-repeats 2", "from 3 to 1000");
}

fn a_speed_ups_two_runs_share_a_process() {
    let sandbox = with("repeats = 6\nsweep.style = ['exit', 'double']");
    // Throughput is now in proportion to the process's id.
    sandbox.write("by-process", "");
    sandbox.run("run e.toml", 1);
    assert_eq!(column(&sandbox.csv(RUNS), "speedup")[6..], ["2"; 6]);
}

fn repeated_slurm_tasks_run_the_shards_that_they_had() {
    let sandbox = Sandbox::running("bash".into());
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/slurm-array.sh");
    let submit = |job: u32, tasks: &[u32], repeats: &str| {
        let numbers = [
            ("JOB_ID", job),
            ("TASK_ID", tasks[1]),
            ("TASK_MIN", tasks[0]),
            ("TASK_MAX", tasks[tasks.len() - 1]),
            ("TASK_COUNT", tasks.len() as u32),
        ];
        let mut command = sandbox.command("");
        command.arg(script);
        command.envs([("INORDER", "echo"), ("INORDER_JOB", repeats)]);
        for (name, number) in numbers {
            command.env(format!("SLURM_ARRAY_{name}"), number.to_string());
        }
        String::from_utf8(command.output().unwrap().stdout).unwrap()
    };
    let run =
        |shard, of, job| format!("run --shard {shard}/{of} --out results/{job}/shard-{shard}\n");
    assert_eq!(submit(1, &[0, 1, 2, 3], ""), run(2, 4, 1));
    assert_eq!(submit(2, &[1, 2], "1;cluster"), run(3, 4, 1));
    assert_eq!(submit(3, &[3, 7], ""), run(7, 8, 3));
    assert_eq!(submit(4, &[3, 7], "1"), "");
}
