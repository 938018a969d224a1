use std::io;

use inorder_stm::Error;
use inorder_stm::params::ParamError;

use crate::trace::TraceError;

/// Why a replay could not start or finish.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReplayError {
    /// A parameter doesn't fit.
    #[error(transparent)]
    Param(#[from] ParamError),
    /// [`Reading::map`](crate::trace::Reading::map) doesn't fit the operator.
    #[error("{0}")]
    Map(String),
    /// The trace is at fault. The outputs of the events before the fault were written.
    #[error(transparent)]
    Trace(#[from] TraceError),
    /// The outputs could not be written.
    #[error(transparent)]
    Output(#[from] io::Error),
    /// The executor or the operator failed.
    #[error(transparent)]
    Run(Error),
}

impl From<Error> for ReplayError {
    fn from(error: Error) -> Self {
        match error {
            Error::Source(cause) => cause.downcast().map_or_else(
                |other| Self::Run(Error::Source(other)),
                |ours| Self::Trace(*ours),
            ),
            Error::Sink(cause) => match cause.downcast().map_err(|other| other.downcast()) {
                Ok(ours) => Self::Output(*ours),
                Err(Ok(refused)) => Self::Trace(*refused),
                Err(Err(other)) => Self::Run(Error::Sink(other)),
            },
            other => Self::Run(other),
        }
    }
}
