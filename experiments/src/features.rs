//! What a build without an optional feature says in its place.

/// That `what` needs a feature which this build lacks, and how to get it.
pub(crate) fn lacking(what: &str, feature: &str) -> String {
    format!(
        "{what} needs the feature `{feature}`, which this build lacks. In inorder's folder, add \
         `--features full` to `cargo run` or to `cargo install --locked --path experiments`. In a \
         project of your own, run `cargo add inorder --features {feature}`"
    )
}
