//! Which instruction set the kernels use.

use std::fmt::{self, Display};
use std::sync::OnceLock;

/// An instruction set that the kernels are compiled for.
///
/// The best one that the processor has is chosen on first use. Setting the environment
/// variable `NDSPACE_ISA` to `avx512`, `avx2`, `neon` or `portable` holds a process to that
/// set. A value that is unknown, or that the processor lacks, is logged and ignored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Isa {
    /// Plain Rust, vectorised by the compiler for the target's baseline.
    Portable,
    /// 128-bit vectors on AArch64.
    Neon,
    /// 256-bit vectors on x86-64, with FMA and F16C.
    Avx2,
    /// 512-bit vectors on x86-64 (F and DQ: Skylake, Zen 4 and later).
    Avx512,
}

impl Isa {
    /// The set that this process uses. It never changes.
    #[inline]
    pub fn active() -> Self {
        static ACTIVE: OnceLock<Isa> = OnceLock::new();
        match ACTIVE.get() {
            Some(&isa) => isa,
            None => Self::choose(&ACTIVE),
        }
    }

    /// The sets that this processor can run, best first.
    pub fn available() -> impl Iterator<Item = Self> {
        [Self::Avx512, Self::Avx2, Self::Neon, Self::Portable]
            .into_iter()
            .filter(|isa| isa.is_available())
    }

    fn is_available(self) -> bool {
        match self {
            Self::Portable => true,
            Self::Avx512 if cfg!(feature = "emulate-avx512") => true,
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => crate::simd::x86_features!(avx512, detect),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => crate::simd::x86_features!(avx2, detect),
            #[cfg(all(target_arch = "aarch64", target_endian = "little"))]
            Self::Neon => std::arch::is_aarch64_feature_detected!("neon"),
            _ => false,
        }
    }

    #[cold]
    fn choose(active: &OnceLock<Self>) -> Self {
        let best = Self::available().next().unwrap_or(Self::Portable);
        let request = std::env::var_os("NDSPACE_ISA").unwrap_or_default();
        let request = request.to_string_lossy();
        let request = request.trim();
        let granted = Self::available().find(|isa| isa.name().eq_ignore_ascii_case(request));
        // Logged outside the cell's initialiser, since a subscriber may run a kernel.
        let first = active.set(granted.unwrap_or(best)).is_ok();
        if first && granted.is_none() && !request.is_empty() {
            tracing::warn!(
                "NDSPACE_ISA={request} is ignored and {best} is used: \
                 set it to one of avx512, avx2, neon and portable that this processor has"
            );
        }
        if first && cfg!(unoptimised) {
            tracing::warn!(
                "ndspace's kernels were compiled without optimisation, and are over 100 times \
                 slower; use --release, or add these lines to your Cargo.toml:\n\
                 [profile.dev.package.\"*\"]\n\
                 opt-level = 2"
            );
        }
        *active.wait()
    }

    fn name(self) -> &'static str {
        match self {
            Self::Portable => "portable",
            Self::Neon => "neon",
            Self::Avx2 => "avx2",
            Self::Avx512 => "avx512",
        }
    }
}

impl Display for Isa {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
