//! An outside crate's operator and engine under recovery.

use inorder::Registry;
use inorder::executors::toolkit::Protocol;
use inorder::stm::params::{ParamError, Params};
use inorder::stm::stream::Emitted;
use inorder::stm::{Context, Map, Operator, Promise, Reject, Schema, State};
use inorder::workloads::replay::{Field, Line, RowOperator};
use inorder::workloads::trace::{BadRow, Key, Row};

use crate::sandbox::{Printed, Sandbox};

crate::tests![
    a_changed_operator_never_resumes_on_the_old_state,
    an_outside_executor_is_the_engine_wherever_a_built_in_can_be,
];

const VERSION: &str = "INORDER_TEST_OPERATOR_VERSION";

pub fn extend(registry: Registry) -> Registry {
    match std::env::var(VERSION).as_deref() {
        Ok("1") => registry.operator::<Seen<1>>().executor(PLAIN),
        Ok(_) => registry.operator::<Seen<2>>(),
        Err(_) => registry,
    }
}

/// Runs a program that has this version of the operator.
#[track_caller]
pub fn as_version(sandbox: &Sandbox, version: &str, line: &str, status: i32) -> Printed {
    Printed::by(sandbox.command(line).env(VERSION, version), status)
}

struct Seen<const VERSION: u32>(Map<Key, u64>);

impl<const VERSION: u32> Operator for Seen<VERSION> {
    type Event = Key;
    type Output = u64;

    fn process(&self, key: &Key, cx: &mut impl Context<u64>) -> Result<(), Reject> {
        let seen = self.0.get(cx, key).map_or(0, |seen| *seen) + u64::from(VERSION);
        self.0.put(cx, key, seen);
        cx.emit(seen);
        Ok(())
    }
}

impl<const VERSION: u32> RowOperator for Seen<VERSION> {
    const NAME: &str = "seen";
    const HELP: &str = "counts each key";
    const FIELDS: &[Field] = &[Field::required("key")];
    const HEADER: &str = "seen";
    const VERSION: u32 = VERSION;

    fn new(_: &Params, schema: &mut Schema) -> Result<Self, ParamError> {
        Ok(Self(schema.map("seen")))
    }

    fn read(&self, row: &Row<'_>) -> Result<Key, BadRow> {
        row.key(0)
    }

    fn write(&self, output: &Emitted<u64>, line: &mut Line<'_>) {
        line.count(output.value);
    }

    /// It claims to have left out the rows of this key, and never tells the reader so.
    fn late(&self, state: &State) -> u64 {
        self.0.peek(state, &"late".into()).map_or(0, |late| *late)
    }
}

const PLAIN: Protocol = Protocol::new("plain", Promise::InputOrder, "", |job, state, _| {
    eprintln!("plain ran");
    job.run(state)
});

const REPLAY: &str = "replay in.csv --operator seen --output out.csv";

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::outsider();
    sandbox.write("in.csv", "key\na\nb\na\n");
    sandbox
}

fn a_changed_operator_never_resumes_on_the_old_state() {
    let sandbox = sandbox();
    let line = format!("{REPLAY} --executor passive --state-dir state");
    as_version(&sandbox, "1", &line, 0);
    as_version(&sandbox, "2", &line, 2).says("version was `1`, and is now `2`");
    assert_eq!(sandbox.read("out.csv"), "seen\n1\n1\n2\n");
}

fn an_outside_executor_is_the_engine_wherever_a_built_in_can_be() {
    for way in [
        "passive",
        "active --set speculate=false",
        "passive --state-dir state",
    ] {
        let sandbox = sandbox();
        let line = format!("{REPLAY} --set engine=plain --executor {way}");
        as_version(&sandbox, "1", &line, 0).says("plain ran");
        assert_eq!(sandbox.read("out.csv"), "seen\n1\n1\n2\n");
    }
    let sandbox = sandbox();
    let spec = "format = 1\ntrial = 'replicated'\nworkload = 'transfers'\nexecutors = ['passive']\nrepeats = 1\n[fixed]\nevents = 100\nengine = 'plain'";
    sandbox.write("mine.toml", spec);
    as_version(&sandbox, "1", "run mine.toml --out out", 0);
    assert_eq!(sandbox.csv("out/mine/runs.csv")[0]["engine"], "plain");
}
