//! An event channel between producers and consumers that don't know each other. [`Channel`] has
//! an example.

mod record;
mod topic;

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::sync::Arc;

use inorder_stm::runtime::Lock;

pub use record::{Attribute, Record, RecordPublisher};
use topic::{AnyTopic, Topic};
pub use topic::{Interest, Publisher, Subscription, WhenSlow};

/// Why a channel refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ChannelError {
    /// [`Channel::close`] was called.
    #[error("the channel is closed")]
    Closed,
    /// Attributes that don't fit their kind of record.
    #[error("`{kind}` records {problem}")]
    Attributes {
        /// The kind's name.
        kind: String,
        /// What is wrong.
        problem: String,
    },
}

/// Carries each event to every subscriber of its type. All see one type's events in one order.
///
/// Clones are handles of the same channel. Subscriptions end when it is closed, or when all
/// handles and the publishers of their type are gone.
///
/// ```
/// use inorder_stages::channel::{Channel, Interest, WhenSlow};
///
/// #[derive(Clone, Debug, PartialEq)]
/// struct Trade(u32);
///
/// let channel = Channel::new();
/// let all = channel.subscribe::<Trade>(Interest::new(WhenSlow::PushBack));
/// let large = channel.subscribe(Interest::new(WhenSlow::LoseOldest).capacity(1).only(|trade: &Trade| trade.0 > 5));
/// let trades = channel.advertise();
/// [7, 9, 2].into_iter().try_for_each(|size| trades.publish(Trade(size)))?;
/// channel.close();
/// assert_eq!(all.iter().count(), 3);
/// assert_eq!((large.recv(), large.lost()), (Some(Trade(9)), 1));
/// # Ok::<(), inorder_stages::channel::ChannelError>(())
/// ```
#[derive(Clone, Default)]
pub struct Channel(Arc<Lock<Directory>>);

#[derive(Default)]
struct Directory {
    /// By Rust type and, for records, by kind.
    topics: HashMap<(TypeId, Option<String>), Arc<dyn AnyTopic>>,
    /// The name of each advertised type, with its attributes if it is a kind of record.
    advertised: Vec<(String, Option<Arc<[String]>>)>,
    closed: bool,
}

impl Directory {
    fn topic<T: Send + 'static>(&mut self, kind: Option<&str>) -> Arc<Topic<T>> {
        let entry = (self.topics).entry((TypeId::of::<T>(), kind.map(str::to_owned)));
        let topic = Arc::clone(entry.or_insert_with(|| Arc::new(Topic::<T>::default())));
        if self.closed {
            topic.close();
        }
        let topic: Arc<dyn Any + Send + Sync> = topic;
        topic.downcast().expect("topics are filed by type")
    }
}

impl Channel {
    /// An open channel.
    pub fn new() -> Self {
        Self::default()
    }

    /// Declares that the caller produces events of type `T`.
    pub fn advertise<T: Clone + Send + 'static>(&self) -> Publisher<T> {
        let mut directory = self.0.lock();
        let entry = (std::any::type_name::<T>().to_owned(), None);
        if !directory.advertised.contains(&entry) {
            directory.advertised.push(entry);
        }
        Publisher(directory.topic(None))
    }

    /// Declares that the caller produces [`Record`]s of this kind. All its producers must name the
    /// same attributes in the same order.
    pub fn advertise_records(
        &self,
        kind: &str,
        attributes: &[&str],
    ) -> Result<RecordPublisher, ChannelError> {
        let refuse = |problem| {
            Err(ChannelError::Attributes {
                kind: kind.to_owned(),
                problem,
            })
        };
        let mut seen = std::collections::HashSet::new();
        if let Some(twice) = attributes.iter().find(|name| !seen.insert(**name)) {
            return refuse(format!("cannot have `{twice}` twice"));
        }
        let names: Arc<[String]> = attributes.iter().map(|&name| name.to_owned()).collect();
        let mut directory = self.0.lock();
        let known = (directory.advertised.iter())
            .find_map(|(name, names)| names.as_ref().filter(|_| name == kind));
        match known {
            Some(known) if *known != names => {
                return refuse(format!("have the attributes {known:?}, not {names:?}"));
            }
            Some(_) => {}
            None => directory
                .advertised
                .push((kind.to_owned(), Some(Arc::clone(&names)))),
        }
        let publisher = Publisher(directory.topic(Some(kind)));
        Ok(RecordPublisher {
            kind: kind.into(),
            names,
            publisher,
        })
    }

    /// The names of the advertised types and kinds of record, in the order of advertising.
    pub fn advertised(&self) -> Vec<String> {
        (self.0.lock().advertised.iter())
            .map(|(name, _)| name.clone())
            .collect()
    }

    /// Takes the events of type `T` from now on, whether or not anyone has advertised it yet.
    pub fn subscribe<T: Send + 'static>(&self, interest: Interest<T>) -> Subscription<T> {
        let topic = self.0.lock().topic(None);
        topic.subscribe(std::any::type_name::<T>(), interest)
    }

    /// Like [`Channel::subscribe`], for one kind of record.
    pub fn subscribe_records(
        &self,
        kind: &str,
        interest: Interest<Record>,
    ) -> Subscription<Record> {
        let topic = self.0.lock().topic(Some(kind));
        topic.subscribe(kind, interest)
    }

    /// Refuses further events. Subscribers still get those that wait for them.
    pub fn close(&self) {
        let mut directory = self.0.lock();
        directory.closed = true;
        directory.topics.values().for_each(|topic| topic.close());
    }
}
