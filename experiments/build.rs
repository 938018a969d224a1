//! Embeds every `builtin/GROUP/NAME.toml`, and records the compiler for the manifest of results.

use std::error::Error;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    let rustc = Command::new(env::var("RUSTC")?).arg("--version").output()?;
    println!(
        "cargo::rustc-env=INORDER_RUSTC={}",
        String::from_utf8(rustc.stdout)?.trim()
    );
    for name in ["TARGET", "OPT_LEVEL"] {
        println!("cargo::rustc-env=INORDER_{name}={}", env::var(name)?);
    }

    println!("cargo::rerun-if-changed=builtin");
    let mut entries = Vec::new();
    for folder in fs::read_dir(Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("builtin"))? {
        let folder = folder?;
        if !folder.path().is_dir() {
            continue;
        }
        for file in fs::read_dir(folder.path())? {
            let (group, path) = (folder.file_name(), file?.path());
            if let Some(name) = path
                .file_stem()
                .filter(|_| path.extension() == Some("toml".as_ref()))
            {
                entries.push(format!(
                    "Builtin {{ group: {group:?}, name: {name:?}, text: include_str!({path:?}) }},"
                ));
            }
        }
    }
    entries.sort();
    Ok(fs::write(
        Path::new(&env::var("OUT_DIR")?).join("builtin.rs"),
        format!("&[{}]", entries.concat()),
    )?)
}
