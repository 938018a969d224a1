//! The built-in replay operators.

mod access_sets;
mod bar;
mod exact_sum;
mod ledger;
mod moving_average;
mod ohlcv;
mod price_drop;
mod visits;

use std::time::Duration;

use inorder_stm::params::{ParamError, Params, Typed};

use super::ReplayOperator;
use crate::workload::invalid;

/// The built-in replay operators.
pub fn operators() -> Vec<ReplayOperator> {
    vec![
        ReplayOperator::of::<ledger::Ledger>(),
        ReplayOperator::of::<visits::Visits>(),
        ReplayOperator::of::<moving_average::MovingAverage>(),
        ReplayOperator::of::<ohlcv::Ohlcv>(),
        ReplayOperator::of::<price_drop::PriceDrop>(),
        ReplayOperator::of::<access_sets::AccessSets>(),
    ]
}

/// A key as a table keeps it. A row's has room for long text, so that it need not allocate.
type KeptKey = smol_str::SmolStr;

/// A century.
const LONGEST: &str = "36500d";

fn longer_than_zero(span: Typed<Duration>, params: &Params) -> Result<Duration, ParamError> {
    Some(span.get(params))
        .filter(|span| !span.is_zero())
        .ok_or_else(|| invalid(span.param.name, "longer than 0", 0))
}
