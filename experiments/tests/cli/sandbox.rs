//! A temporary folder in which to run the command.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

pub const AS_OUTSIDER: &str = "INORDER_TEST_AS_OUTSIDER";

pub type Record = HashMap<String, String>;

pub struct Sandbox {
    folder: tempfile::TempDir,
    program: PathBuf,
}

pub struct Printed {
    pub out: String,
    pub err: String,
}

impl Printed {
    /// Runs a command, which must end with this status.
    #[track_caller]
    pub fn by(command: &mut Command, status: i32) -> Self {
        let output = command.output().unwrap();
        let [out, err] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        let ended = output.status.code();
        assert_eq!(ended, Some(status), "{command:?}\n{out}\n{err}");
        Self { out, err }
    }

    /// Asserts that the messages have these words in them.
    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(self.err.contains(words), "no {words:?} in {:?}", self.err);
        self
    }

    #[track_caller]
    pub fn never_says(self, words: &str) -> Self {
        assert!(!self.err.contains(words), "{words:?} in {:?}", self.err);
        self
    }

    /// Like [`Printed::says`], for standard output.
    #[track_caller]
    pub fn prints(self, words: &str) -> Self {
        assert!(self.out.contains(words), "no {words:?} in {:?}", self.out);
        self
    }
}

impl Sandbox {
    /// Runs the `inorder` binary.
    pub fn new() -> Self {
        Self::running(env!("CARGO_BIN_EXE_inorder").into())
    }

    /// Runs a program with the additions of `outsider`.
    pub fn outsider() -> Self {
        Self::running(std::env::current_exe().unwrap())
    }

    pub fn running(program: PathBuf) -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { folder, program }
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(&self.program);
        command.args(line.split_whitespace());
        command.current_dir(&self.folder).env(AS_OUTSIDER, "1");
        command
    }

    /// The command after a shell has run `limits`.
    pub fn limited(&self, limits: &str, line: &str) -> Command {
        let script = format!("{limits} && exec \"$0\" {line}");
        let mut shell = Command::new("sh");
        shell.args(["-c", &script]).arg(&self.program);
        shell.current_dir(&self.folder);
        shell
    }

    #[track_caller]
    pub fn run(&self, line: &str, status: i32) -> Printed {
        Printed::by(&mut self.command(line), status)
    }

    /// Asserts exit status 2, a message with `cause` in it, and that no file changed.
    #[track_caller]
    pub fn refuses(&self, line: &str, cause: &str) {
        let before = files(self.folder.path());
        self.run(line, 2).says(cause);
        assert!(files(self.folder.path()) == before, "{line} changed files");
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Replaces all of `from` in a file.
    pub fn edit(&self, name: &str, from: &str, to: &str) {
        self.write(name, &self.read(name).replace(from, to));
    }

    /// Asserts that a file has these words in it.
    #[track_caller]
    pub fn shows(&self, name: &str, words: &str) {
        assert!(self.read(name).contains(words), "no {words:?} in {name}");
    }

    #[track_caller]
    pub fn lacks(&self, name: &str, words: &str) {
        assert!(!self.read(name).contains(words), "{words:?} in {name}");
    }

    pub fn csv(&self, name: &str) -> Vec<Record> {
        records(&self.read(name))
    }

    /// Asserts what a column of a CSV file holds.
    #[track_caller]
    pub fn has_column(&self, file: &str, name: &str, expected: &[&str]) {
        assert_eq!(column(&self.csv(file), name), expected, "{name} in {file}");
    }
}

pub fn records(text: &str) -> Vec<Record> {
    let mut reader = csv::Reader::from_reader(text.as_bytes());
    reader.deserialize().map(Result::unwrap).collect()
}

pub fn number(row: &Record, field: &str) -> f64 {
    let parsed = row[field].parse();
    parsed.unwrap_or_else(|_| panic!("no {field} in {row:?}"))
}

pub fn column<'a>(records: &'a [Record], name: &str) -> Vec<&'a str> {
    records.iter().map(|record| record[name].as_str()).collect()
}

fn files(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut all = BTreeMap::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            all.extend(files(&path));
        }
        all.insert(path.clone(), fs::read(&path).unwrap_or_default());
    }
    all
}
