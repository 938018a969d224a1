//! Brings a batch of entries into the cache. It does nothing but on x86-64.
#![allow(unsafe_code)]

use std::mem::needs_drop;

use super::value::Versioned;

/// More misses than a core has under way at once, and fewer lines than its first cache holds.
pub(crate) const FETCHED_AT_ONCE: usize = 64;
/// Of a key or a value, which is enough for two lines.
const FETCHED_BYTES: usize = 64;

/// Asks for entries, and then for what their keys and values point to. Within a pass no read needs
/// another, so their misses overlap.
#[inline(always)]
pub(crate) fn touch<'e, K: 'e, V: 'e>(
    entries: impl Iterator<Item = Option<(&'e K, &'e Versioned<V>)>>,
) {
    let mut found = [None; FETCHED_AT_ONCE];
    for (found, (key, entry)) in found.iter_mut().zip(entries.flatten()) {
        prefetch(key);
        prefetch(entry);
        *found = Some((key, entry));
    }
    for (key, entry) in found.iter().map_while(|found| *found) {
        if needs_drop::<K>() {
            prefetch_pointees(key);
        }
        if needs_drop::<V>() {
            prefetch_pointees(&*entry.value);
        }
    }
}

#[inline(always)]
fn prefetch<T>(_value: &T) {
    #[cfg(target_arch = "x86_64")]
    for offset in [0, size_of::<T>().clamp(1, FETCHED_BYTES) - 1] {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: every x86-64 has the instruction, and it reads nothing.
        unsafe {
            _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(_value).wrapping_byte_add(offset).cast())
        };
    }
}

/// Nothing says where a type has its pointers, so this asks for whatever its first words would point
/// to. A prefetch of a bad address does nothing.
#[inline(always)]
fn prefetch_pointees<T>(_value: &T) {
    #[cfg(target_arch = "x86_64")]
    for word in 0..size_of::<T>().min(FETCHED_BYTES) / 8 {
        // SAFETY: the word lies within the value. It may be padding, which only assembly may load,
        // and it never leaves the block. A small number is replaced, as it would cost a page walk.
        unsafe {
            std::arch::asm!(
                "mov {target}, [{word}]",
                "cmp {target}, 0x100000",
                "cmovb {target}, {word}",
                "prefetcht0 [{target}]",
                "prefetcht0 [{target} + 63]",
                word = in(reg) std::ptr::from_ref(_value).wrapping_byte_add(8 * word),
                target = out(reg) _,
                options(nostack, readonly),
            );
        }
    }
}
