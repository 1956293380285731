//! Adam with each moment in one byte.
//!
//! A block of [`MOMENT_BLOCK`] elements shares a scale, which is its largest magnitude. A code is the
//! square root of an element's share of that, so small moments keep their relative precision better
//! than on an even grid. The second moment is stored as its own root, to have the range of the first.
//!
//! A step changes the second moment by less than one code, so rounding to the nearest would lose
//! every change. The point at which codes round up therefore moves from step to step, evenly over
//! the interval. It depends on the step's number alone, so a run repeats.

use crate::formula::flush;
use crate::kernels::kernel_table;
use crate::optim::splat_all;
use crate::simd::{FloatScalar, FloatSimd, Vector, enter, for_each_chunk};
use crate::{AdamStep, Arithmetic, DType, Element, Float, Real, Team};

/// How many elements share a scale.
pub const MOMENT_BLOCK: usize = 256;

/// One moment of a parameter. All zeros is a moment of zero.
#[derive(Debug)]
pub struct CodedMoment<'a, T> {
    /// One for each element. The first moment's are signed, in two's complement.
    pub codes: &'a mut [u8],
    /// One for each block.
    pub scales: &'a mut [T],
}

impl<'a, T> CodedMoment<'a, T> {
    fn pieces(self, blocks: usize) -> impl Iterator<Item = CodedMoment<'a, T>> {
        let codes = self.codes.chunks_mut(blocks * MOMENT_BLOCK);
        (codes.zip(self.scales.chunks_mut(blocks))).map(|(codes, scales)| Self { codes, scales })
    }
}

impl AdamStep {
    /// What the codes of this step share: the offset that is added before rounding, and the root of
    /// the second moment below which that is zero.
    pub fn code_constants(&self, dtype: DType) -> [f64; 2] {
        // Multiples of the golden ratio fill an interval more evenly than random numbers do.
        let fraction = (self.step.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as f64 / 16_777_216.0;
        let [.., v_floor] = self.constants(dtype);
        // Short of a half, so that the first and the last code stay as they are.
        [(fraction - 0.5) * 0.998, v_floor.sqrt()]
    }
}

kernel_table! {
    struct Adam8BitKernels<T, S> {
        update: fn(&AdamStep, &mut [T], &[T], [CodedMoment<'_, T>; 2]) = adam_8bit_kernel::<S>,
    }
}

/// As [`adam`](crate::adam), with the first and the second moment in codes. The parameter is moved by
/// the new moments before they are rounded.
///
/// # Panics
/// If the lengths do not fit, or `step.step` is 0.
pub fn adam_8bit<T: Float>(
    step: &AdamStep,
    param: &mut [T],
    grad: &[T],
    moments: [CodedMoment<'_, T>; 2],
) {
    let (kernel, len) = (Adam8BitKernels::<T>::active().update, param.len());
    let blocks = len.div_ceil(MOMENT_BLOCK);
    let fits = |it: &CodedMoment<'_, T>| (it.codes.len(), it.scales.len()) == (len, blocks);
    assert!(
        grad.len() == len && moments.iter().all(fits),
        "adam: the lengths differ"
    );
    if !Team::suits(len) {
        return kernel(step, param, grad, moments);
    }
    let team = Team::gather::<u8>(len, 0);
    let each = blocks.div_ceil(team.size());
    let [m, v] = moments.map(|moment| moment.pieces(each));
    let values = (param.chunks_mut(each * MOMENT_BLOCK)).zip(grad.chunks(each * MOMENT_BLOCK));
    team.for_each(values.zip(m.zip(v)), |((param, grad), (m, v))| {
        kernel(step, param, grad, [m, v]);
    });
}

/// The largest code of the first moment, and of the root of the second.
const TOP: [f64; 2] = [127.0, 255.0];

/// The least code of the second moment. It stands for the same share of its scale as the first
/// moment's code 1 does, so rounding never leaves a large first moment over a vanished second.
const LEAST_ROOT: f64 = 2.0;

fn adam_8bit_kernel<S: FloatSimd>(
    step: &AdamStep,
    param: &mut [S::Scalar],
    grad: &[S::Scalar],
    [m, v]: [CodedMoment<'_, S::Scalar>; 2],
) {
    let (cpu, dtype) = (S::new(), S::Scalar::DTYPE);
    let (constants, code_constants) = (step.constants(dtype), step.code_constants(dtype));
    enter!(S, cpu, {
        let zero = Vector::zero(cpu);
        let constants = splat_all(zero, constants);
        let [offset, root_floor] = splat_all(zero, code_constants);
        let [m_top, root_top] = splat_all(zero, TOP);
        // Adding this rounds a number, and leaves it in the lowest bits.
        let to_integer = zero.constant(1.5 * (1_u64 << S::Scalar::FRACTION_BITS) as f64);
        let [mut ms, mut roots] = [[S::Scalar::ZERO; MOMENT_BLOCK]; 2];
        for block in 0..m.scales.len() {
            let all = block * MOMENT_BLOCK..param.len().min((block + 1) * MOMENT_BLOCK);
            let (param, grad) = (&mut param[all.clone()], &grad[all.clone()]);
            let (m_codes, v_codes) = (&mut m.codes[all.clone()], &mut v.codes[all.clone()]);
            let (ms, roots) = (&mut ms[..all.len()], &mut roots[..all.len()]);
            for i in 0..all.len() {
                ms[i] = i32::from(m_codes[i] as i8).cast();
                roots[i] = i32::from(v_codes[i]).cast();
            }

            let m_unit = Vector::splat(cpu, m.scales[block]) / (m_top * m_top);
            let root_unit = Vector::splat(cpu, v.scales[block]) / (root_top * root_top);
            let (mut m_scale, mut root_scale) = (zero, zero);
            for_each_chunk::<S>(
                all.len(),
                #[inline(always)]
                |at| {
                    let (param, grad) = (&mut param[at.clone()], zero.read(&grad[at.clone()]));
                    let (ms, roots) = (&mut ms[at.clone()], &mut roots[at]);
                    let (m, root) = (zero.read(ms), zero.read(roots));
                    let root = flush(root * root * root_unit, root_floor);
                    let old = [zero.read(param), grad, m * m.abs() * m_unit, root * root];
                    let [moved, m, v] = AdamStep::eval(constants, old);
                    let root = v.sqrt();
                    moved.write(param);
                    m.write(ms);
                    root.write(roots);
                    (m_scale, root_scale) = (m_scale.maximum(m.abs()), root_scale.maximum(root));
                },
            );

            let (m_scale, root_scale) = (largest(m_scale), largest(root_scale));
            (m.scales[block], v.scales[block]) = (m_scale.first(), root_scale.first());
            let (per_m, per_root) = (reciprocal(m_scale), reciprocal(root_scale));
            for_each_chunk::<S>(
                all.len(),
                #[inline(always)]
                |at| {
                    let (ms, roots) = (&mut ms[at.clone()], &mut roots[at]);
                    let m = zero.read(ms);
                    let size = (m.abs() * per_m).sqrt().mul_add(m_top, offset);
                    (Vector::select(m.less(zero), -size, size) + to_integer).write(ms);
                    let root = (zero.read(roots) * per_root).sqrt();
                    let root = root.mul_add(root_top, offset);
                    (root.maximum(zero.constant(LEAST_ROOT)) + to_integer).write(roots);
                },
            );
            for i in 0..all.len() {
                (m_codes[i], v_codes[i]) = (ms[i].bits() as u8, roots[i].bits() as u8);
            }
        }
    });
}

#[inline(always)]
fn largest<S: FloatSimd>(lanes: Vector<S>) -> Vector<S> {
    lanes.across(
        #[inline(always)]
        |a, b| a.maximum(b),
    )
}

/// Zero for a block of zeros.
#[inline(always)]
fn reciprocal<R: Real>(scale: R) -> R {
    let zero = scale.constant(0.0);
    R::select(scale.equal(zero), zero, scale.constant(1.0) / scale)
}
