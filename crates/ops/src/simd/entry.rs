//! The way into code that uses an instruction set.

/// The features behind each x86-64 set. One list serves both to `detect` them and to `enable` them
/// on a function, so that the two cannot disagree.
#[cfg(target_arch = "x86_64")]
macro_rules! x86_features {
    (avx2, $($action:tt)*) => {
        $crate::simd::x86_features!(["avx2", "fma", "f16c"] $($action)*)
    };
    (avx512, $($action:tt)*) => {
        $crate::simd::x86_features!(["avx2", "fma", "f16c", "avx512f", "avx512dq"] $($action)*)
    };
    ([$($feature:tt),*] detect) => {
        $(std::arch::is_x86_feature_detected!($feature))&&*
    };
    ([$($feature:tt),*] enable $name:ident, $kernel:ident) => {{
        $(#[target_feature(enable = $feature)])*
        #[inline(never)]
        fn $name<R>(kernel: impl FnOnce() -> R) -> R {
            kernel()
        }
        $name($kernel)
    }};
}
#[cfg(target_arch = "x86_64")]
pub(crate) use x86_features;

/// Makes a closure `FnOnce` alone. Any other is called through a shim, in which it would be optimised
/// a second time.
#[inline(always)]
pub(crate) fn once<R, F: FnOnce() -> R>(closure: F) -> F {
    closure
}

/// `enter!(S, cpu, body)` runs `body` in a function of its own, with the instructions of `cpu: S`
/// enabled. `body` takes its variables by value.
///
/// That function is declared where the macro is used. So a profile shows it under its kernel's name,
/// as in `unary_kernel::gelu::avx2`, and the compiler puts it in the codegen unit of that module.
macro_rules! enter {
    ($simd:ty, $cpu:expr, $body:expr) => {{
        let _proof: $simd = $cpu;
        let kernel = $crate::simd::once(
            #[inline(always)]
            move || $body,
        );
        // The constant conditions keep the other sets' functions from being compiled.
        #[allow(unsafe_code, unused_labels)]
        'entered: {
            #[cfg(target_arch = "x86_64")]
            // SAFETY: `_proof` exists only if the features of its set were detected.
            unsafe {
                if const { matches!(<$simd>::ISA, $crate::Isa::Avx2) } {
                    break 'entered $crate::simd::x86_features!(avx2, enable avx2, kernel);
                } else if const { matches!(<$simd>::ISA, $crate::Isa::Avx512) } {
                    break 'entered $crate::simd::x86_features!(avx512, enable avx512, kernel);
                }
            }
            #[inline(never)]
            fn baseline<R>(kernel: impl FnOnce() -> R) -> R {
                kernel()
            }
            baseline(kernel)
        }
    }};
}
pub(crate) use enter;

/// Whether the active set is AVX2, or includes it.
#[cfg(target_arch = "x86_64")]
#[inline]
pub(crate) fn uses_avx2() -> bool {
    match crate::Isa::active() {
        crate::Isa::Avx512 => !cfg!(feature = "emulate-avx512"),
        isa => isa == crate::Isa::Avx2,
    }
}

/// `vectorised!(body)` runs plain loops, which the compiler vectorises for the active instruction
/// set. AVX-512 shares the code of AVX2, unless `vectorised!(avx512, body)` asks for a third copy.
/// As with [`enter!`], all that `body` calls must be inlined.
macro_rules! vectorised {
    ($body:expr) => {
        $crate::simd::vectorised!(@ false, $body)
    };
    (avx512, $body:expr) => {
        $crate::simd::vectorised!(@ true, $body)
    };
    (@ $widest:literal, $body:expr) => {{
        let kernel = $crate::simd::once(
            #[inline(always)]
            move || $body,
        );
        #[allow(unsafe_code, unused_labels, unused_unsafe)]
        'entered: {
            #[cfg(target_arch = "x86_64")]
            if $crate::simd::uses_avx2() {
                // SAFETY: a set is active only if its features were detected.
                unsafe {
                    if $widest && $crate::Isa::active() == $crate::Isa::Avx512 {
                        break 'entered $crate::simd::x86_features!(avx512, enable avx512, kernel);
                    }
                    break 'entered $crate::simd::x86_features!(avx2, enable avx2, kernel);
                }
            }
            kernel()
        }
    }};
}
pub(crate) use vectorised;
