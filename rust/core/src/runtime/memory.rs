//! Large buffers, and the refusal of jobs that cannot fit.

use super::parallel::{self, TILE};
use crate::{Error, Result};
use std::mem::MaybeUninit;

/// Refuses a job that needs more memory than the machine, its container or the process may have.
pub fn require_room(bytes: u128, job: &str) -> Result<()> {
    if bytes >= 1 << 28 {
        require_installed(bytes, job)?;
    }
    // A failed allocation deep in a job would abort the process. Reserving touches no page, so it
    // is a cheap way to meet a limit on the address space here instead.
    if bytes >= 1 << 22 {
        let (mut probe, bytes) = (Vec::<u8>::new(), bytes.try_into().unwrap_or(usize::MAX));
        probe.try_reserve_exact(bytes).map_err(|_| Error::OutOfMemory(bytes))?;
        std::hint::black_box(&probe);
    }
    Ok(())
}

fn require_installed(bytes: u128, job: &str) -> Result<()> {
    let mut system = sysinfo::System::new();
    system.refresh_memory();
    let total = system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory);
    let gibibytes = |bytes: f64| bytes / f64::from(1 << 30);
    require!(
        // An unsupported system reports no memory at all.
        total == 0 || bytes <= u128::from(total),
        "{job} needs about {:.1} GiB of memory and this machine has {:.1} GiB; use a smaller one",
        gibibytes(bytes as f64),
        gibibytes(total as f64)
    );
    Ok(())
}

/// An empty vector with room for `capacity` elements.
pub fn reserved<T>(capacity: usize) -> Result<Vec<T>> {
    let mut buffer = Vec::new();
    let failure = Error::OutOfMemory(capacity.saturating_mul(size_of::<T>()));
    buffer.try_reserve_exact(capacity).map_err(|_| failure)?;
    prefer_huge_pages(buffer.spare_capacity_mut());
    Ok(buffer)
}

/// The vector of `element(0)`, `element(1)`, ..., written by all threads.
pub fn tabulate<T: Copy + Send>(len: usize, element: impl Fn(usize) -> T + Sync) -> Result<Vec<T>> {
    let mut buffer = reserved(len)?;
    let tiles = buffer.spare_capacity_mut()[..len].chunks_mut(TILE).enumerate();
    parallel::map(tiles, len / 16, |(tile, slots)| {
        for (offset, slot) in slots.iter_mut().enumerate() {
            slot.write(element(tile * TILE + offset));
        }
        Ok(())
    })?;
    // SAFETY: the loop succeeded, so it wrote each of the first `len` slots.
    unsafe { buffer.set_len(len) };
    Ok(buffer)
}

pub fn filled<T: Copy + Send + Sync>(len: usize, value: T) -> Result<Vec<T>> {
    tabulate(len, move |_| value)
}

pub fn copied<T: Copy + Send + Sync>(source: &[T]) -> Result<Vec<T>> {
    tabulate(source.len(), move |index| source[index])
}

/// Faulting in small pages can cost more than the work done on them.
#[cfg(target_os = "linux")]
fn prefer_huge_pages<T>(buffer: &mut [MaybeUninit<T>]) {
    const PAGE: usize = 1 << 12;
    let (start, bytes) = (buffer.as_mut_ptr().cast::<u8>(), size_of_val(buffer));
    if bytes >= 1 << 21 {
        let skip = start.align_offset(PAGE);
        // SAFETY: the range lies within the buffer, and this advice never changes its contents.
        unsafe { libc::madvise(start.add(skip).cast(), bytes - skip, libc::MADV_HUGEPAGE) };
    }
}

#[cfg(not(target_os = "linux"))]
fn prefer_huge_pages<T>(_buffer: &mut [MaybeUninit<T>]) {}
