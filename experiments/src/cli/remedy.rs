//! Words an error for the terminal, with the flags that would get past it.

use crate::error::{Conflict, Difference, Error};

pub fn worded(error: &Error) -> String {
    match error {
        Error::Folder { conflict, .. } => format!("{error}; {}", remedy(conflict)),
        _ => error.to_string(),
    }
}

fn remedy(conflict: &Conflict) -> &'static str {
    match conflict {
        Conflict::InUse => "give each its own --out",
        Conflict::CannotLock(_) => {
            "choose an --out that you may write to, on a file system with locks"
        }
        Conflict::ForeignFiles | Conflict::ForeignReport => "choose another --out",
        Conflict::CannotResume(Difference::Build(..)) => {
            "add --redo NAME=VALUE to run some points again, --mix-builds to keep them all, or --fresh to set them aside"
        }
        Conflict::CannotResume(Difference::Settings(_)) => {
            "add --widen to keep them beside the new points, or --fresh to set them aside"
        }
        Conflict::CannotResume(_) => "add --fresh to set them aside, or choose another --out",
        Conflict::CannotMerge(_, Difference::Build(..)) => {
            "add --mix-builds to merge them all the same"
        }
        Conflict::CannotMerge(..) | Conflict::Overlap(..) => {
            "to set them side by side, use `compare`"
        }
        Conflict::OtherRuns => "list it among the DIRs, or choose another --out",
    }
}
