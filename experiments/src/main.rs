//! The `inorder` command.

fn main() -> std::process::ExitCode {
    inorder::Registry::builtin().main()
}
