//! What the benchmarks share.

/// Holds ndspace and candle to one thread, and stops glibc from returning temporaries to the kernel, which
/// would cost thousands of page faults a step. Call it before any thread starts.
pub fn tune_process() {
    ndspace::set_threads(1);
    // SAFETY: no other thread exists yet.
    unsafe { std::env::set_var("RAYON_NUM_THREADS", "1") };
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: `mallopt` only sets thresholds.
    unsafe {
        libc::mallopt(libc::M_TRIM_THRESHOLD, 1 << 30);
        libc::mallopt(libc::M_MMAP_THRESHOLD, 32 << 20);
    }
}
