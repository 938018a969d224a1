//! The code that this process runs, even after a rebuild has replaced its file.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, PoisonError};

use tempfile::TempDir;

/// Linux keeps a running program's own file here, whatever has become of its name.
const RUNNING: &str = "/proc/self/exe";

/// Elsewhere, the folder with the copy that was taken at first use.
static COPY: Mutex<Option<TempDir>> = Mutex::new(None);

pub fn path() -> io::Result<PathBuf> {
    if Path::new(RUNNING).exists() {
        return Ok(RUNNING.into());
    }
    let name = format!("inorder{}", std::env::consts::EXE_SUFFIX);
    let mut copy = COPY.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(folder) = &*copy {
        return Ok(folder.path().join(name));
    }
    let folder = tempfile::tempdir()?;
    std::fs::copy(std::env::current_exe()?, folder.path().join(&name))?;
    Ok(copy.insert(folder).path().join(name))
}

/// Starts another process of the same code.
pub fn command() -> io::Result<Command> {
    #[cfg_attr(not(unix), expect(unused_mut))]
    let mut command = Command::new(path()?);
    #[cfg(unix)]
    if let Some(name) = std::env::args_os().next() {
        std::os::unix::process::CommandExt::arg0(&mut command, name);
    }
    Ok(command)
}

/// Removes the copy, if there is one.
pub fn clean_up() {
    COPY.lock().unwrap_or_else(PoisonError::into_inner).take();
}
