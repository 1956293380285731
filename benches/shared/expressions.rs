//! The expressions that ndspace fuses, and that its peer writes as a plain loop.

/// Eight element-wise ops, of which one is the function `$f`.
macro_rules! eight_ops {
    ($a:expr, $b:expr, $c:expr, $f:expr) => {
        ($f($a * $a + $b * $c) * ($c - 0.5) + $a) * 0.9
    };
}
pub(crate) use eight_ops;

/// Their operands, from `0..1`.
pub fn fractions(len: usize) -> [Vec<f32>; 3] {
    [13, 29, 31].map(|period| Vec::from_iter((0..len).map(|n| (n % period) as f32 / period as f32)))
}
