//! A page cache of bounded size, with second-chance eviction so that a hit takes no write lock.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::RwLock;

use super::conditions::Validators;

/// About what an entry takes besides its name and body, so that empty files are bounded too.
const ENTRY_BYTES: usize = 448;

pub struct Page {
    /// The header lines that describe the body.
    pub headers: String,
    pub validators: Validators,
    pub body: Arc<Vec<u8>>,
}

struct Entry {
    page: Page,
    read_at: Instant,
    /// A later read found the file gone, or too large to keep.
    outdated: AtomicBool,
    /// Only a hint for eviction, so it orders nothing.
    used: AtomicBool,
}

#[derive(Default)]
struct Pages {
    entries: HashMap<Arc<str>, Entry>,
    /// Each key of `entries` once, the next to be looked at first.
    clock: VecDeque<Arc<str>>,
    bytes: usize,
}

pub struct Cache {
    pages: RwLock<Pages>,
    capacity_bytes: usize,
    age: Duration,
}

fn size(path: &str, page: &Page) -> usize {
    ENTRY_BYTES + path.len() + page.body.len()
}

impl Cache {
    pub fn new(capacity_bytes: usize, age: Duration) -> Self {
        Self {
            pages: RwLock::default(),
            capacity_bytes,
            age,
        }
    }

    pub fn with<R>(&self, path: &str, use_page: impl FnOnce(&Page) -> R) -> Option<R> {
        let pages = self.pages.read();
        let entry = (pages.entries.get(path))
            .filter(|entry| entry.read_at.elapsed() < self.age && !entry.outdated.load(Relaxed))?;
        if !entry.used.load(Relaxed) {
            entry.used.store(true, Relaxed);
        }
        Some(use_page(&entry.page))
    }

    pub fn expire(&self, path: &str) {
        if let Some(entry) = self.pages.read().entries.get(path) {
            entry.outdated.store(true, Relaxed);
        }
    }

    pub fn insert(&self, path: &str, page: Page) {
        let added = size(path, &page);
        if added > self.capacity_bytes {
            return self.expire(path);
        }
        let entry = Entry {
            page,
            read_at: Instant::now(),
            outdated: AtomicBool::new(false),
            used: AtomicBool::new(false),
        };
        let pages = &mut *self.pages.write();
        let key = Arc::<str>::from(path);
        pages.bytes += added;
        match pages.entries.insert(key.clone(), entry) {
            Some(old) => {
                pages.bytes -= size(path, &old.page);
                pages.entries[path].used.store(true, Relaxed);
            }
            None => pages.clock.push_back(key),
        }
        while pages.bytes > self.capacity_bytes
            && let Some(key) = pages.clock.pop_front()
        {
            if pages.entries[&key].used.swap(false, Relaxed) {
                pages.clock.push_back(key);
            } else if let Some(old) = pages.entries.remove(&key) {
                pages.bytes -= size(&key, &old.page);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_stays_in_bounds_and_keeps_the_page_in_use() {
        let cache = Cache::new(10_000, Duration::MAX);
        let page = |bytes| Page {
            headers: String::new(),
            validators: Validators::default(),
            body: Arc::new(vec![0; bytes]),
        };
        cache.insert("hot", page(1000));
        for round in 0..500 {
            assert!(cache.with("hot", |_| ()).is_some());
            cache.insert(&format!("cold{}", round % 40), page(round * 7 % 1500));
            cache.insert("huge", page(20_000));
            let pages = cache.pages.read();
            let held = (pages.entries.iter()).map(|(path, entry)| size(path, &entry.page));
            assert_eq!(held.sum::<usize>(), pages.bytes);
            assert!(pages.bytes <= 10_000 && pages.clock.len() == pages.entries.len());
        }
    }
}
