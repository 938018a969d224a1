//! Events that are lists of named attributes, for parties that share no Rust type.

use std::sync::Arc;

use super::{ChannelError, Publisher};

/// The value of one attribute of a [`Record`].
#[derive(Clone, Debug, PartialEq, PartialOrd)]
#[non_exhaustive]
pub enum Attribute {
    /// True or false.
    Flag(bool),
    /// A whole number.
    Integer(i64),
    /// A real number.
    Real(f64),
    /// Text.
    Text(String),
}

macro_rules! attribute_from {
    ($($ty:ty => $variant:ident),*) => {$(
        impl From<$ty> for Attribute {
            fn from(value: $ty) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

attribute_from!(bool => Flag, i64 => Integer, f64 => Real, &str => Text, String => Text);

/// An event as a list of named attributes. Cheap to clone.
///
/// ```
/// use inorder_stages::channel::{Channel, Interest, Record, WhenSlow};
///
/// let channel = Channel::new();
/// let hot = Interest::new(WhenSlow::PushBack).only(|reading: &Record| reading.number("celsius") > Some(30.0));
/// let alarms = channel.subscribe_records("reading", hot);
/// let readings = channel.advertise_records("reading", &["room", "celsius"])?;
/// readings.publish(["hall".into(), 19.5.into()])?;
/// readings.publish(["attic".into(), 41.0.into()])?;
/// assert_eq!(alarms.recv().unwrap().text("room"), Some("attic"));
/// # Ok::<(), inorder_stages::channel::ChannelError>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    names: Arc<[String]>,
    values: Arc<[Attribute]>,
}

impl Record {
    /// The attributes, in the advertised order.
    pub fn attributes(&self) -> impl Iterator<Item = (&str, &Attribute)> {
        self.names.iter().map(String::as_str).zip(&*self.values)
    }

    /// The attribute of this name.
    pub fn get(&self, name: &str) -> Option<&Attribute> {
        Some(self.attributes().find(|(own, _)| *own == name)?.1)
    }

    /// That attribute, if it is a whole or a real number.
    pub fn number(&self, name: &str) -> Option<f64> {
        match *self.get(name)? {
            Attribute::Integer(number) => Some(number as f64),
            Attribute::Real(number) => Some(number),
            _ => None,
        }
    }

    /// That attribute, if it is text.
    pub fn text(&self, name: &str) -> Option<&str> {
        match self.get(name)? {
            Attribute::Text(text) => Some(text),
            _ => None,
        }
    }
}

/// A producer of one kind of [`Record`].
#[derive(Clone)]
pub struct RecordPublisher {
    pub(super) kind: Arc<str>,
    pub(super) names: Arc<[String]>,
    pub(super) publisher: Publisher<Record>,
}

impl RecordPublisher {
    /// Publishes a record with a value for each advertised attribute, in that order.
    pub fn publish(&self, values: impl Into<Arc<[Attribute]>>) -> Result<(), ChannelError> {
        let (names, values) = (Arc::clone(&self.names), values.into());
        if values.len() != names.len() {
            let problem = format!("have {} attributes, not {}", names.len(), values.len());
            return Err(ChannelError::Attributes {
                kind: self.kind.to_string(),
                problem,
            });
        }
        self.publisher.publish(Record { names, values })
    }
}
