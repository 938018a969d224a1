//! Ends a simulation whose running worker waits outside the runtime.
//!
//! All workers share one thread, so the one that it waits for never runs. Nothing can unwind a thread
//! that spins, and so the whole process ends.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Once, Weak};
use std::time::Duration;

use parking_lot::Mutex;

/// Looks are counted, and not time, so that a process which was suspended is not taken for stuck.
const LOOK_EVERY: Duration = Duration::from_millis(100);
const LOOKS: u32 = 100;

const STUCK: &str = "error: a simulated worker has run for 10 s without giving way to the others. \
    It probably waits outside the runtime: it spins on an atomic, or blocks on a lock, a channel or a thread \
    of its own. Wait with `Lock`, `Signal` and `sleep_until` of `inorder_stm::runtime`, or return false \
    from `can_simulate`. If it really had so much to do, give it fewer events at a time.";

struct Watched {
    pulse: Weak<AtomicU64>,
    seen: u64,
    still_looks: u32,
}

static WATCHED: Mutex<Vec<Watched>> = Mutex::new(Vec::new());

/// Shows that a team's workers take turns. It is watched for as long as it lives.
pub(super) struct Pulse(Arc<AtomicU64>);

impl Pulse {
    pub(super) fn new() -> Self {
        static STARTED: Once = Once::new();
        // Without a thread to spare, a simulation runs unwatched.
        STARTED.call_once(|| drop(std::thread::Builder::new().spawn(watch)));
        let (pulse, mut all) = (Arc::default(), WATCHED.lock());
        all.retain(|watched| watched.pulse.strong_count() > 0);
        all.push(Watched {
            pulse: Arc::downgrade(&pulse),
            seen: 0,
            still_looks: 0,
        });
        Self(pulse)
    }

    /// Relaxed: one thread writes it, and it publishes nothing.
    pub(super) fn beat(&self) {
        self.0.store(self.0.load(Relaxed) + 1, Relaxed);
    }
}

fn watch() {
    loop {
        std::thread::sleep(LOOK_EVERY);
        for watched in &mut *WATCHED.lock() {
            let beats = watched.pulse.upgrade().map(|pulse| pulse.load(Relaxed));
            match beats {
                Some(beats) if beats == watched.seen => watched.still_looks += 1,
                _ => (watched.seen, watched.still_looks) = (beats.unwrap_or(0), 0),
            }
            if watched.still_looks == LOOKS {
                // Not `eprintln!`, whose text a test harness would hold back.
                _ = std::io::Write::write_all(
                    &mut std::io::stderr(),
                    [STUCK, "\n"].concat().as_bytes(),
                );
                std::process::exit(1);
            }
        }
    }
}
