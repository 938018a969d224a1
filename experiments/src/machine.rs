//! What the results were measured on. Nothing here names a host, a user or a path.

use std::thread;
use std::time::{Duration, Instant};

use inorder_stm::runtime::cache_line_round_trip_ns;
#[cfg(unix)]
use nix::sys::resource::UsageWho;
use serde::{Deserialize, Serialize};
use sysinfo::{
    CpuRefreshKind, MemoryRefreshKind, ProcessRefreshKind, ProcessesToUpdate, RefreshKind, System,
};

use crate::stats::Estimate;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Machine {
    pub cpu: String,
    /// Those that this process may use, hardware threads included.
    pub cores: usize,
    /// What this process may use, which in a container or a batch job is less than the host has.
    pub memory_gib: u64,
    pub os: String,
    pub kernel: String,
    pub arch: String,
    pub cache_line_round_trip_ns: Option<f64>,
}

impl Machine {
    pub fn this() -> Self {
        let wanted = RefreshKind::nothing()
            .with_cpu(CpuRefreshKind::nothing())
            .with_memory(MemoryRefreshKind::nothing().with_ram());
        let system = System::new_with_specifics(wanted).ok();
        let round_trips: Vec<_> = (0..15).filter_map(|_| cache_line_round_trip_ns()).collect();
        Self {
            cpu: system
                .as_ref()
                .and_then(|system| system.cpus().first())
                .map_or("unknown", |cpu| cpu.brand().trim())
                .to_owned(),
            cores: cores(),
            memory_gib: system.map_or(0, |system| usable_memory(system).div_ceil(1 << 30)),
            os: System::long_os_version().unwrap_or_else(|_| std::env::consts::OS.to_owned()),
            kernel: System::kernel_version().unwrap_or_default(),
            arch: std::env::consts::ARCH.to_owned(),
            cache_line_round_trip_ns: Estimate::of(&round_trips).map(|estimate| estimate.median),
        }
    }

    /// Equal for machines whose timings can stand in one table.
    pub fn model(&self) -> String {
        format!("{} ({}, {} cores)", self.cpu, self.arch, self.cores)
    }
}

fn usable_memory(mut system: System) -> u64 {
    let of_group = sysinfo::get_current_pid().ok().and_then(|pid| {
        let own = ProcessesToUpdate::Some(&[pid]);
        let _ = system.refresh_processes_specifics(own, false, ProcessRefreshKind::nothing());
        system.process(pid)?.cgroup_limits()
    });
    // A container may hide its group's path, and show the group's limits at the root.
    let limits = of_group.into_iter().chain(system.cgroup_limits());
    limits.fold(system.total_memory(), |least, limits| {
        least.min(limits.total_memory)
    })
}

pub fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

/// The share of the cores that other programs take, found by asking for all of them for a moment.
pub fn busy_share() -> f64 {
    const MOMENT: Duration = Duration::from_millis(24);
    let (start, cores) = (Instant::now(), cores());
    let spin = || while start.elapsed() < MOMENT {};
    let ((), usage) = Usage::of(|| {
        thread::scope(|scope| {
            (1..cores).for_each(|_| drop(scope.spawn(spin)));
            spin();
        })
    });
    usage.map_or(0.0, |used| {
        1.0 - used.cpu_seconds / (MOMENT.as_secs_f64() * cores as f64)
    })
}

/// The most memory that this process has held, on Linux. `getrusage` would not do, as its peak includes
/// that of the program that forked this one.
pub fn peak_memory_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let peak = (status.lines()).find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(peak.trim().strip_suffix(" kB")?.parse::<u64>().ok()? * 1024)
}

/// What this process has used, in all its threads.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    pub cpu_seconds: f64,
    pub context_switches: u64,
}

impl Usage {
    /// Runs `body`, and says what it used where the system can tell.
    pub fn of<R>(body: impl FnOnce() -> R) -> (R, Option<Self>) {
        let (before, result) = (Self::now(), body());
        (result, Self::between(before, Self::now()))
    }

    pub fn between(before: Option<Self>, after: Option<Self>) -> Option<Self> {
        before.zip(after).map(|(before, after)| Self {
            cpu_seconds: ((after.cpu_seconds - before.cpu_seconds) * 1e6).round() / 1e6,
            context_switches: (after.context_switches).saturating_sub(before.context_switches),
        })
    }

    #[cfg(unix)]
    pub fn now() -> Option<Self> {
        Self::by(UsageWho::RUSAGE_SELF)
    }

    /// What every thread but this one has used, which only Linux can tell.
    #[cfg(feature = "server")]
    pub fn of_other_threads() -> Option<Self> {
        #[cfg(target_os = "linux")]
        return Self::between(Self::by(UsageWho::RUSAGE_THREAD), Self::now());
        #[cfg(not(target_os = "linux"))]
        None
    }

    #[cfg(unix)]
    fn by(who: UsageWho) -> Option<Self> {
        use nix::sys::time::TimeValLike;
        let usage = nix::sys::resource::getrusage(who).ok()?;
        Some(Self {
            cpu_seconds: (usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6,
            context_switches: (usage.voluntary_context_switches()
                + usage.involuntary_context_switches()) as u64,
        })
    }

    #[cfg(not(unix))]
    pub fn now() -> Option<Self> {
        None
    }
}
