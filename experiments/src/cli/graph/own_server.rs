//! A NATS server on loopback that lasts as long as standard input does.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use crate::error::{At, Error, Result, print};

const PATIENCE: Duration = Duration::from_secs(60);

/// Returns once standard input has ended.
pub fn await_end_of_input() {
    // An error is an end too.
    let _ = io::copy(&mut io::stdin(), &mut io::sink());
}

/// Prints the server's address. At the end it stops the server and removes its files.
pub fn run(program: &Path) -> Result<()> {
    let (stop, stopped) = mpsc::channel();
    let signalled = stop.clone();
    ctrlc::set_handler(move || _ = signalled.send(()))
        .map_err(|cause| Error::Failed(cause.to_string()))?;
    std::thread::spawn(move || {
        await_end_of_input();
        stop.send(())
    });
    let folder = tempfile::Builder::new().prefix("inorder-nats-").tempdir();
    let folder = folder.at(&std::env::temp_dir())?;
    let log = folder.path().join("log");
    let mut server = Command::new(program)
        .args([
            "--jetstream",
            "--addr=127.0.0.1",
            "--port=-1",
            "--store_dir",
        ])
        .args([folder.path(), Path::new("--ports_file_dir"), folder.path()])
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(File::create(&log).at(&log)?)
        .spawn()
        .at(program)?;
    let served = match await_address(&mut server, folder.path()) {
        Some(address) => print(address + "\n").map(|()| _ = stopped.recv()),
        None => {
            let said = fs::read_to_string(&log).unwrap_or_default();
            let last = said.lines().last().unwrap_or_default();
            Err(Error::Failed(format!(
                "{} did not start: {last}",
                program.display()
            )))
        }
    };
    // Either fails only if the server has already ended.
    let _ = server.kill();
    let _ = server.wait();
    served
}

/// The server picks a free port, and writes it to a file once it listens.
fn await_address(server: &mut Child, folder: &Path) -> Option<String> {
    let start = Instant::now();
    let read = |file: io::Result<fs::DirEntry>| {
        let path = (file.ok()?.path()).into_os_string().into_string().ok();
        let bytes = fs::read(path.filter(|path| path.ends_with(".ports"))?).ok()?;
        let ports: serde_json::Value = serde_json::from_slice(&bytes).ok()?;
        Some(ports["nats"][0].as_str()?.to_owned())
    };
    while start.elapsed() < PATIENCE && server.try_wait().ok()?.is_none() {
        if let Some(address) = fs::read_dir(folder).ok()?.find_map(read) {
            return Some(address);
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    None
}
