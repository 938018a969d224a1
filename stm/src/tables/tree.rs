//! A B+ tree of keys for each group, whose nodes are the entries of a map.
//!
//! **Why a search notices an earlier insert.** A search reads every node on its path, and its
//! answer follows from those nodes alone. An insert or a removal that would change the answer must
//! change one of them, which is a write to a key that the search has read. So any executor that
//! orders reads and writes of keys orders ranges too.
//!
//! A node goes when it is empty, and is never merged: a removal then writes as few nodes as it can.

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::map::Map;
use crate::access::{Access, DynContext, Edit};
use crate::hints::Hints;
use crate::state::{BorrowedKey, Pair, Ref, Schema, State, StateKey, StateValue};

const ROOT: u64 = 0;
/// A speculating event can see nodes of different moments, and its panic is then contained.
const LINKED: &str = "a node's children exist";

/// Equal keys may be inserted, and then lie side by side.
#[derive(Clone, Debug)]
pub(super) struct Tree<G, K> {
    nodes: Map<(G, u64), Node<K>>,
    /// For each tree of more than one node, the last number that a node got.
    numbers: Map<G, u64>,
}

/// No node is empty. In an inner one, `keys[i]` is above or equal to every key under
/// `children[i]`, and below or equal to every key under `children[i + 1]`.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Node<K> {
    /// 0 for a leaf.
    height: u8,
    keys: Vec<K>,
    children: Vec<u64>,
}

/// The inner nodes above a leaf, each with the place of the child that leads there.
type Path = SmallVec<[(u64, usize); 4]>;

/// The context of what seldom runs, which is then compiled once for all backends.
type Seldom<'a> = DynContext<'a, ()>;

/// From which side a search looks.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum End {
    Low,
    High,
}

impl<K: Clone> Node<K> {
    /// Each level costs a look-up, which takes as long as searching or copying a kilobyte. But a
    /// speculating writer copies its node, so keys that are costly to copy get small ones.
    const MAX_KEYS: usize = match size_of::<K>() {
        _ if std::mem::needs_drop::<K>() => 12,
        0..4 => 256,
        size @ 4..64 => 1024 / size,
        _ => 16,
    };

    /// Splits off the upper half of an overfull node, with the key that lies between the two.
    fn split(&mut self) -> Option<(K, Self)> {
        if self.keys.len() <= Self::MAX_KEYS {
            return None;
        }
        let half = self.keys.len() / 2;
        let mut upper = Self {
            height: self.height,
            keys: self.keys.split_off(half),
            children: Vec::new(),
        };
        if self.height == 0 {
            return Some((upper.keys[0].clone(), upper));
        }
        upper.children = self.children.split_off(half + 1);
        Some((upper.keys.remove(0), upper))
    }
}

impl<G: StateKey, K: StateValue + Ord> Tree<G, K> {
    pub(super) fn new(schema: &mut Schema, name: &str) -> Self {
        Self {
            nodes: schema.grouped_map(&format!("{name}.nodes")),
            numbers: schema.map(&format!("{name}.numbers")),
        }
    }

    pub(super) fn hint_read<Q: BorrowedKey<G> + ?Sized>(&self, hints: &mut Hints, group: &Q) {
        hints.push(self.nodes.group_location(group), false);
    }

    pub(super) fn hint_write<Q: BorrowedKey<G> + ?Sized>(&self, hints: &mut Hints, group: &Q) {
        hints.push(self.nodes.group_location(group), true);
        self.numbers.by().hint_write(hints, group);
    }

    /// A group's keys in order, outside a run. Equal keys are in the order of their insertion.
    pub(super) fn keys(&self, state: &State, group: &G) -> Vec<K> {
        let mut keys = Vec::new();
        let mut unvisited = vec![ROOT];
        while let Some(number) = unvisited.pop() {
            (self.nodes.by()).peek_with(state, &Pair(group, &number), |node| match node.height {
                0 => keys.extend_from_slice(&node.keys),
                _ => unvisited.extend(node.children.iter().rev()),
            });
        }
        keys
    }

    /// The key that is nearest to `end` among those that `is_outside` does not refuse. It must
    /// refuse only a run of keys at that end.
    #[inline]
    pub(super) fn seek<Q: BorrowedKey<G> + ?Sized>(
        &self,
        cx: &mut impl Access,
        group: &Q,
        end: End,
        is_outside: impl Fn(&K) -> bool,
    ) -> Option<K> {
        let mut number = ROOT;
        // The nearest subtree past the path. All its keys are inside, so it has the answer if the
        // path's leaf has none.
        let mut beyond = None;
        loop {
            let mut found = None;
            let next = self.nodes.by().read(cx, &Pair(group, &number), |node| {
                let keys = &node.keys;
                let place = match end {
                    End::Low if !keys.first().is_some_and(&is_outside) => 0,
                    End::Low => keys.partition_point(&is_outside),
                    End::High if !keys.last().is_some_and(&is_outside) => keys.len(),
                    End::High => keys.partition_point(|key| !is_outside(key)),
                };
                let (key, neighbour) = match end {
                    End::Low => (place, place + 1),
                    End::High => (place.wrapping_sub(1), place.wrapping_sub(1)),
                };
                if node.height > 0 {
                    beyond = node.children.get(neighbour).copied().or(beyond);
                    return Some(node.children[place]);
                }
                found = keys.get(key).cloned();
                beyond.take()
            });
            if found.is_some() {
                return found;
            }
            number = next??;
        }
    }

    /// The number of the leaf to which `choose` leads, given each inner node's keys.
    #[inline]
    fn descend<Q: BorrowedKey<G> + ?Sized>(
        &self,
        cx: &mut impl Access,
        group: &Q,
        path: &mut Path,
        choose: impl Fn(&[K]) -> usize,
    ) -> u64 {
        let mut number = ROOT;
        loop {
            let step = self.nodes.by().read(cx, &Pair(group, &number), |node| {
                let place = (node.height > 0).then(|| choose(&node.keys))?;
                Some((place, node.children[place], node.height))
            });
            let Some((place, child, height)) = step.flatten() else {
                return number;
            };
            path.push((number, place));
            if height == 1 {
                return child;
            }
            number = child;
        }
    }

    pub(super) fn insert<Q: BorrowedKey<G> + ?Sized>(
        &self,
        cx: &mut impl Access,
        group: &Q,
        key: K,
    ) {
        let place_among = |keys: &[K], key: &K| keys.partition_point(|other| other <= key);
        let mut path = Path::new();
        let leaf = self.descend(cx, group, &mut path, |keys| place_among(keys, &key));
        let empty = || Node {
            height: 0,
            keys: Vec::new(),
            children: Vec::new(),
        };
        let split = self
            .nodes
            .by()
            .upsert(cx, &Pair(group, &leaf), empty, |leaf| {
                leaf.keys.insert(place_among(&leaf.keys, &key), key);
                leaf.split()
            });
        if let Some(split) = split {
            self.link(&mut cx.as_dyn(), group, path, split);
        }
    }

    /// Gives the upper half of the node at the end of `path` its place in the tree.
    #[cold]
    fn link<Q: BorrowedKey<G> + ?Sized>(
        &self,
        cx: &mut Seldom<'_>,
        group: &Q,
        mut path: Path,
        (between, upper): (K, Node<K>),
    ) {
        let height = upper.height + 1;
        let upper = self.add_node(cx, group, upper);
        let Some((parent, place)) = path.pop() else {
            let lower = self.nodes.by().take(cx, &Pair(group, &ROOT)).expect(LINKED);
            let lower = self.add_node(cx, group, Ref::into_owned(lower));
            let root = Node {
                height,
                keys: vec![between],
                children: vec![lower, upper],
            };
            return self.set_node(cx, group, ROOT, root);
        };
        let split = self.nodes.by().update(cx, &Pair(group, &parent), |parent| {
            parent.keys.insert(place, between);
            parent.children.insert(place + 1, upper);
            parent.split()
        });
        if let Some(split) = split.expect(LINKED) {
            self.link(cx, group, path, split);
        }
    }

    fn add_node<Q: BorrowedKey<G> + ?Sized>(
        &self,
        cx: &mut Seldom<'_>,
        group: &Q,
        node: Node<K>,
    ) -> u64 {
        let number = self.numbers.by().upsert(
            cx,
            group,
            || ROOT,
            |last| {
                *last += 1;
                *last
            },
        );
        self.set_node(cx, group, number, node);
        number
    }

    /// Only for a number that has no node.
    fn set_node<Q: BorrowedKey<G> + ?Sized>(
        &self,
        cx: &mut Seldom<'_>,
        group: &Q,
        number: u64,
        node: Node<K>,
    ) {
        (self.nodes.by()).upsert(cx, &Pair(group, &number), || node, |_| ());
    }

    /// Only for a tree that holds no key twice.
    pub(super) fn remove<Q: BorrowedKey<G> + ?Sized>(
        &self,
        cx: &mut impl Access,
        group: &Q,
        key: &K,
    ) {
        let mut path = Path::new();
        let choose = |keys: &[K]| keys.partition_point(|other| other <= key);
        let leaf = self.descend(cx, group, &mut path, choose);
        self.take_from(cx, group, path, leaf, |keys| keys.binary_search(key).ok());
    }

    pub(super) fn pop_first<Q: BorrowedKey<G> + ?Sized>(
        &self,
        cx: &mut impl Access,
        group: &Q,
    ) -> Option<K> {
        let mut path = Path::new();
        let leaf = self.descend(cx, group, &mut path, |_| 0);
        self.take_from(cx, group, path, leaf, |_| Some(0))
    }

    #[inline]
    fn take_from<Q: BorrowedKey<G> + ?Sized>(
        &self,
        cx: &mut impl Access,
        group: &Q,
        path: Path,
        leaf: u64,
        pick: impl FnOnce(&[K]) -> Option<usize>,
    ) -> Option<K> {
        let (key, emptied) = self.nodes.by().edit(cx, &Pair(group, &leaf), |leaf| {
            let taken = leaf.and_then(|leaf| {
                let key = leaf.keys.remove(pick(&leaf.keys)?);
                Some((key, leaf.keys.is_empty()))
            });
            match taken {
                Some((_, true)) => (Edit::Remove, taken),
                _ => (Edit::Keep, taken),
            }
        })?;
        if emptied {
            self.unlink(&mut cx.as_dyn(), group, path);
        }
        Some(key)
    }

    /// Takes the node at the end of `path`, which is gone, out of its parent.
    #[cold]
    fn unlink<Q: BorrowedKey<G> + ?Sized>(&self, cx: &mut Seldom<'_>, group: &Q, mut path: Path) {
        while let Some((parent, place)) = path.pop() {
            let children = self.nodes.by().edit(cx, &Pair(group, &parent), |parent| {
                let parent = parent.expect(LINKED);
                parent.children.remove(place);
                if parent.children.is_empty() {
                    return (Edit::Remove, 0);
                }
                parent.keys.remove(place.saturating_sub(1));
                (Edit::Keep, parent.children.len())
            });
            if children == 1 && parent == ROOT {
                self.lower_root(cx, group);
            }
            if children > 0 {
                return;
            }
        }
    }

    /// Replaces a root that has one child with that child, for as long as it has.
    fn lower_root<Q: BorrowedKey<G> + ?Sized>(&self, cx: &mut Seldom<'_>, group: &Q) {
        let mut root = self.nodes.by().take(cx, &Pair(group, &ROOT)).expect(LINKED);
        while let [only] = root.children[..] {
            root = self.nodes.by().take(cx, &Pair(group, &only)).expect(LINKED);
        }
        if root.height == 0 {
            self.numbers.by().remove(cx, group);
        }
        self.set_node(cx, group, ROOT, Ref::into_owned(root));
    }
}
