use std::time::Duration;

use indexmap::IndexMap;
use inorder_stm::params::{Param, ParamError, Params, Value};
use serde::{Deserialize, Serialize};

/// The settings that name what is being compared. Each of their values keeps one style in every
/// figure, and can be given settings of its own.
pub(crate) const CONTENDERS: [&str; 2] = ["executor", "model"];

/// The two parts of `EXECUTOR.NAME`.
pub(crate) fn qualified(name: &str) -> Option<(&str, &str)> {
    name.rsplit_once('.')
}

/// Named values, in the order in which they were first set.
///
/// ```
/// let fields = inorder::Fields::new().with("executor", "speculative").with("threads", 2_u64);
/// assert_eq!(fields.text("executor"), Some("speculative"));
/// assert_eq!(fields.number("threads"), Some(2.0));
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Fields(IndexMap<String, Value>);

impl Fields {
    /// No fields.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets a field. An infinite or undefined number is no measurement, so it leaves the field absent.
    pub fn set(&mut self, name: &str, value: impl Into<Value>) {
        match value.into() {
            Value::Real(number) if !number.is_finite() => self.remove(name),
            value => drop(self.0.insert(name.to_owned(), value)),
        }
    }

    /// [`set`](Self::set), for chaining.
    #[must_use]
    pub fn with(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.set(name, value);
        self
    }

    /// Leaves a field absent.
    pub fn remove(&mut self, name: &str) {
        self.0.shift_remove(name);
    }

    /// A field's value.
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.0.get(name)
    }

    /// A field's value, if it is a [number](Value::number).
    pub fn number(&self, name: &str) -> Option<f64> {
        self.get(name)?.number()
    }

    /// A field's value, if it is text.
    pub fn text(&self, name: &str) -> Option<&str> {
        match self.get(name)? {
            Value::Text(text) => Some(text),
            _ => None,
        }
    }

    /// A field's value, if it is a duration.
    pub fn duration(&self, name: &str) -> Option<Duration> {
        match self.get(name)? {
            Value::Duration(time) => Some(*time),
            _ => None,
        }
    }

    /// Whether a field is `true`.
    pub fn flag(&self, name: &str) -> bool {
        self.get(name) == Some(&Value::Flag(true))
    }

    /// The `declared` parameters, with the values given here or else their defaults.
    pub fn params(&self, declared: &[Param]) -> Result<Params, ParamError> {
        let mut params = Params::new(declared);
        for param in declared {
            if let Some(value) = self.get(param.name) {
                params.set(param.name, &value.to_string())?;
            }
        }
        Ok(params)
    }

    /// [`params`](Self::params), as the fields of a point.
    pub fn resolve(&self, declared: &[Param]) -> Result<Self, BadSetting> {
        Ok(self.params(declared)?.iter().collect())
    }

    /// Every name and value.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value))
    }

    /// A point's executor or server model.
    pub(crate) fn contender(&self) -> Option<&str> {
        CONTENDERS.iter().find_map(|name| self.text(name))
    }

    /// A point's setting. Only that executor's points have an `EXECUTOR.NAME`.
    pub(crate) fn setting(&self, name: &str) -> Option<&Value> {
        self.get(name).or_else(|| {
            let (owner, name) = qualified(name)?;
            self.get(name).filter(|_| self.contender() == Some(owner))
        })
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    pub(crate) fn extend(&mut self, other: &Self) {
        self.0.extend(other.0.clone());
    }

    pub(crate) fn json(&self) -> String {
        serde_json::to_string(self).expect("fields are plain data")
    }

    /// Equal for equal fields, in whatever order they were set.
    pub(crate) fn key(&self) -> String {
        let mut pairs: Vec<_> = self
            .iter()
            .map(|(name, value)| (name, value.to_string()))
            .collect();
        pairs.sort();
        format!("{pairs:?}")
    }

    /// `name=value` for each of `names` that is present.
    pub(crate) fn describe(&self, names: &[impl AsRef<str>]) -> String {
        let pair = |name: &str| Some(format!("{name}={}", self.setting(name)?));
        names
            .iter()
            .filter_map(|name| pair(name.as_ref()))
            .collect::<Vec<_>>()
            .join(" ")
    }
}

impl<N: AsRef<str>, V: Into<Value>> FromIterator<(N, V)> for Fields {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(pairs: I) -> Self {
        pairs
            .into_iter()
            .fold(Self::new(), |fields, (name, value)| {
                fields.with(name.as_ref(), value)
            })
    }
}

/// `items` by their `key`, in the order in which keys first occur.
pub(crate) fn group_by<T, K: std::hash::Hash + Eq>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> IndexMap<K, Vec<T>> {
    let mut groups: IndexMap<K, Vec<T>> = IndexMap::new();
    for item in items {
        groups.entry(key(&item)).or_default().push(item);
    }
    groups
}

/// The names whose value differs among those of `all` that have them.
pub(crate) fn varying<'a>(all: impl IntoIterator<Item = &'a Fields>) -> Vec<&'a str> {
    let mut seen: IndexMap<&str, (&Value, bool)> = IndexMap::new();
    for (name, value) in all.into_iter().flat_map(Fields::iter) {
        let (first, varies) = seen.entry(name).or_insert((value, false));
        *varies |= *first != value;
    }
    seen.into_iter()
        .filter(|(_, (_, varies))| *varies)
        .map(|(name, _)| name)
        .collect()
}

/// A setting that a [`Trial`](crate::Trial) cannot accept.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause}")]
pub struct BadSetting {
    pub(crate) name: String,
    pub(crate) cause: String,
}

impl BadSetting {
    /// The harness adds where the setting `name` was given.
    pub fn new(name: &str, cause: impl ToString) -> Self {
        Self {
            name: name.to_owned(),
            cause: cause.to_string(),
        }
    }
}

impl From<ParamError> for BadSetting {
    fn from(error: ParamError) -> Self {
        match &error {
            ParamError::Invalid { name, .. }
            | ParamError::Unknown { name, .. }
            | ParamError::Unusable { name, .. } => Self::new(name, &error),
            _ => Self::new("", error),
        }
    }
}
