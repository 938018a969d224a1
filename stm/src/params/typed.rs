use std::marker::PhantomData;
use std::ops::RangeInclusive;
use std::time::Duration;

use super::{Param, Params, Str};

/// Declares parameters once each: a [`Typed`] constant to read each by, and the list of them all.
///
/// A line is `NAME = kind(…)`, with the arguments of [`Typed::integer`] or one of its kin, or else a
/// [`Typed`] that comes from elsewhere.
///
/// ```
/// use inorder_stm::params::{Params, Typed};
///
/// const SHARED: Typed<bool> = Typed::flag("verbose", false, "says more");
/// inorder_stm::params! { PARAMS = [
///     KEYS = integer("keys", "100", 1..=1_000_000, "how many accounts"),
///     SHARED,
/// ] }
/// assert_eq!((KEYS.get(&Params::new(PARAMS)), PARAMS[1].name), (100, "verbose"));
/// ```
#[macro_export]
macro_rules! params {
    ($vis:vis $list:ident = [$($name:ident $(($default:literal))? $(= $kind:ident $arguments:tt)?),* $(,)?]) => {
        $($($vis const $name: $crate::params::Typed<$crate::params!(@ $kind)> =
            $crate::params::Typed::$kind $arguments;)?)*
        $vis const $list: &[$crate::params::Param] = &[$($name $(($default))?.param),*];
    };
    (@ integer) => { u64 };
    (@ real) => { f64 };
    (@ duration) => { ::std::time::Duration };
    (@ flag) => { bool };
    (@ choice) => { &str };
    (@ text) => { &str };
}

/// A parameter's declaration together with its type, so that neither can be misspelt where the
/// value is read.
///
/// ```compile_fail
/// use inorder_stm::params::{Params, Typed};
///
/// const SKEW: Typed<f64> = Typed::real("skew", "0", 0.0..=2.0, "of the keys");
/// let skew: u64 = SKEW.get(&Params::new(&[SKEW.param]));
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Typed<T> {
    /// The declaration, for its owner's list of parameters.
    pub param: Param,
    value: PhantomData<T>,
}

impl<T> Typed<T> {
    const fn new(param: Param) -> Self {
        Self {
            param,
            value: PhantomData,
        }
    }
}

impl Typed<u64> {
    /// Declares a whole number.
    pub const fn integer(name: Str, default: Str, range: RangeInclusive<u64>, help: Str) -> Self {
        Self::new(Param::integer(name, default, range, help))
    }

    /// Its value. Panics if `params` was made from a list without it.
    pub fn get(&self, params: &Params) -> u64 {
        params.integer(self.param.name)
    }
}

impl Typed<f64> {
    /// Declares a number.
    pub const fn real(name: Str, default: Str, range: RangeInclusive<f64>, help: Str) -> Self {
        Self::new(Param::real(name, default, range, help))
    }

    /// Its value. Panics if `params` was made from a list without it.
    pub fn get(&self, params: &Params) -> f64 {
        params.real(self.param.name)
    }
}

impl Typed<Duration> {
    /// Declares a duration from 0 to `max`.
    pub const fn duration(name: Str, default: Str, max: Str, help: Str) -> Self {
        Self::new(Param::duration(name, default, max, help))
    }

    /// Its value. Panics if `params` was made from a list without it.
    pub fn get(&self, params: &Params) -> Duration {
        params.duration(self.param.name)
    }
}

impl Typed<bool> {
    /// Declares a flag.
    pub const fn flag(name: Str, default: bool, help: Str) -> Self {
        Self::new(Param::flag(name, default, help))
    }

    /// Its value. Panics if `params` was made from a list without it.
    pub fn get(&self, params: &Params) -> bool {
        params.flag(self.param.name)
    }
}

impl Typed<&str> {
    /// Declares a choice of words. The first is the default.
    pub const fn choice(name: Str, words: &'static [Str], help: Str) -> Self {
        Self::new(Param::choice(name, words, help))
    }

    /// Declares text that its owner parses.
    pub const fn text(name: Str, default: Str, help: Str) -> Self {
        Self::new(Param::text(name, default, help))
    }

    /// Its value. Panics if `params` was made from a list without it.
    pub fn get<'p>(&self, params: &'p Params) -> &'p str {
        params.text(self.param.name)
    }
}
