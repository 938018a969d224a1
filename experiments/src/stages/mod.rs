//! Trials of stages, their controllers and operator graphs.

use crate::Registry;

pub(crate) fn register(_registry: &mut Registry) {}
