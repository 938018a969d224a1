//! The most memory that this process holds during one run. Only Linux can tell.

use std::fs;

/// Starts the kernel's high-water mark afresh, from what the process really needs now.
pub struct PeakMemory(());

impl PeakMemory {
    pub fn start() -> Option<Self> {
        release_freed_memory();
        // proc(5): writing 5 resets the peak resident set size to the present one.
        fs::write("/proc/self/clear_refs", "5").ok().map(Self)
    }

    pub fn bytes(&self) -> Option<u64> {
        let status = fs::read_to_string("/proc/self/status").ok()?;
        let peak = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:"))?;
        Some(peak.trim().strip_suffix(" kB")?.parse::<u64>().ok()? * 1024)
    }
}

/// glibc keeps what earlier runs freed, which would count against this one.
fn release_freed_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[allow(unsafe_code)]
    // SAFETY: it takes no pointer, may be called from any thread, and touches only free memory.
    unsafe {
        nix::libc::malloc_trim(0);
    }
}
