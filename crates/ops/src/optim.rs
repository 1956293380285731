//! Optimiser updates, each in one pass over memory.
//!
//! A moment that gets no gradient decays through the denormal numbers, where many processors
//! are a hundred times slower. So values are set to zero before they get there.
//!
//! A setting of zero switches its term off, even where that term is infinite.

use crate::formula::flush;
use crate::share::share_slices;
use crate::simd::{FloatSimd, MAX_LANES, Vector, enter, for_each_chunk};
use crate::{DType, Element, Float, Real, Team};

/// The smallest normal number of a float type.
fn smallest_normal(dtype: DType) -> f64 {
    match dtype {
        DType::F32 => f32::MIN_POSITIVE.into(),
        _ => f64::MIN_POSITIVE,
    }
}

/// Both bases to the power `exponent`, by one loop of squarings. Two calls of `powi` cost more than
/// the update of a small parameter does.
fn powers(mut bases: [f64; 2], mut exponent: u64) -> [f64; 2] {
    let mut powers = [1.0; 2];
    while exponent > 0 {
        // A look-up, since a branch on these bits is often mispredicted.
        let factors = [[1.0; 2], bases][exponent as usize % 2];
        powers = [powers[0] * factors[0], powers[1] * factors[1]];
        bases = bases.map(|base| base * base);
        exponent /= 2;
    }
    powers
}

/// The settings of one Adam or AdamW update.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct AdamStep {
    /// The learning rate.
    pub lr: f64,
    /// The decay of the first moment, in `[0, 1)`.
    pub beta1: f64,
    /// The decay of the second moment, in `[0, 1)`.
    pub beta2: f64,
    /// What is added to the denominator.
    pub eps: f64,
    /// Decoupled weight decay, as in AdamW.
    pub weight_decay: f64,
    /// The number of this update, from 1.
    pub step: u64,
}

impl AdamStep {
    /// The values that all elements share, for [`eval`](Self::eval) on elements of `dtype`.
    ///
    /// # Panics
    /// If `step` is 0.
    pub fn constants(&self, dtype: DType) -> [f64; 10] {
        assert!(self.step > 0, "Adam's steps count from 1");
        let [decay1, decay2] = powers([self.beta1, self.beta2], self.step);
        let tiny = smallest_normal(dtype);
        // Normal even after one more decay.
        let v_floor = 2.0 * tiny / self.beta2.max(f64::from(f32::EPSILON));
        [
            1.0 - self.lr * self.weight_decay,
            1.0 - self.beta1,
            self.beta2,
            1.0 - self.beta2,
            (1.0 - decay2).sqrt().recip(),
            // Without any gradient so far, the update would be 0 / 0.
            self.eps.max(tiny),
            -self.lr / (1.0 - decay1),
            (2.0 * v_floor / (1.0 - self.beta2)).sqrt(),
            tiny.sqrt(),
            v_floor,
        ]
    }

    /// The update of one element: maps `[param, grad, m, v]` to the new `[param, m, v]`.
    #[inline(always)]
    pub fn eval<R: Real>(constants: [R; 10], [param, grad, m, v]: [R; 4]) -> [R; 3] {
        let ([_, _, beta2, .., rate, _, _, _], zero) = (constants, param.constant(0.0));
        let v = R::select(beta2.equal(zero), zero, v);
        let [moved, m, v] = Self::update(constants, [param, grad, m, v]);
        [R::select(rate.equal(zero), param, moved), m, v]
    }

    /// [`eval`](Self::eval) without its care for settings of zero, which the CPU takes once per call.
    #[inline(always)]
    fn update<R: Real>(constants: [R; 10], [param, grad, m, v]: [R; 4]) -> [R; 3] {
        let [
            shrink,
            m_rate,
            beta2,
            v_rate,
            unbias,
            eps,
            rate,
            grad_floor,
            m_floor,
            v_floor,
        ] = constants;
        let grad = flush(grad, grad_floor);
        let m = flush((grad - m).mul_add(m_rate, m), m_floor);
        let v = (grad * v_rate).mul_add(grad, v * beta2);
        let v = v.zero_below(v, v_floor);
        let direction = m / v.sqrt().mul_add(unbias, eps);
        [direction.mul_add(rate, param * shrink), m, v]
    }
}

/// Updates `param` and its moments `m` and `v` by PyTorch's formula for AdamW.
///
/// No moment becomes denormal: a gradient too small to square (below 7e-18 in `f32`, at the
/// usual `beta2`) counts as zero, and a moment that has decayed about as far becomes zero.
///
/// # Panics
/// If the lengths differ, or `step.step` is 0.
#[inline]
pub fn adam<T: Float>(step: &AdamStep, param: &mut [T], grad: &[T], m: &mut [T], v: &mut [T]) {
    let (kernel, len) = (T::float_kernels().adam, param.len());
    let cost = len / 2;
    // The kernel reports lengths that differ.
    if !Team::suits(cost) || [grad.len(), m.len(), v.len()] != [len; 3] {
        return kernel(step, param, grad, m, v);
    }
    share_slices(cost, MAX_LANES, [param, m, v], &|range, [param, m, v]| {
        kernel(step, param, &grad[range], m, v);
    });
}

pub(crate) fn adam_kernel<S: FloatSimd>(
    step: &AdamStep,
    param: &mut [S::Scalar],
    grad: &[S::Scalar],
    m: &mut [S::Scalar],
    v: &mut [S::Scalar],
) {
    let cpu = S::new();
    let (constants, moves) = (step.constants(S::Scalar::DTYPE), step.lr != 0.0);
    if step.beta2 == 0.0 {
        v.fill(S::Scalar::ZERO);
    }
    enter!(S, cpu, {
        let len = param.len();
        assert!(
            grad.len() == len && m.len() == len && v.len() == len,
            "adam: the lengths differ"
        );
        let zero = Vector::zero(cpu);
        let constants = splat_all(zero, constants);
        for_each_chunk::<S>(
            len,
            #[inline(always)]
            |at| {
                let (param, m, v) = (
                    &mut param[at.clone()],
                    &mut m[at.clone()],
                    &mut v[at.clone()],
                );
                let old = [
                    zero.read(param),
                    zero.read(&grad[at]),
                    zero.read(m),
                    zero.read(v),
                ];
                let new = AdamStep::update(constants, old);
                if moves {
                    new[0].write(param);
                }
                new[1].write(m);
                new[2].write(v);
            },
        );
    });
}

/// The settings of one SGD update.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SgdStep {
    /// The learning rate.
    pub lr: f64,
    /// The decay of the velocity, if there is one.
    pub momentum: f64,
    /// How much of the parameter is added to its gradient.
    pub weight_decay: f64,
}

impl SgdStep {
    /// The values that all elements share, for [`eval`](Self::eval) on elements of `dtype`.
    pub fn constants(&self, dtype: DType) -> [f64; 4] {
        [
            -self.lr,
            self.momentum,
            self.weight_decay,
            smallest_normal(dtype).sqrt(),
        ]
    }

    /// The update of one element: maps `[param, grad]` and the velocity, if there is one, to
    /// the new `[param, velocity]`.
    #[inline(always)]
    pub fn eval<R: Real>(constants: [R; 4], [param, grad]: [R; 2], velocity: Option<R>) -> [R; 2] {
        let [rate, _, weight_decay, _] = constants;
        let grad = with_decay(param, grad, weight_decay);
        let [moved, velocity] = Self::update(constants, [param, grad], velocity);
        [
            R::select(rate.equal(rate.constant(0.0)), param, moved),
            velocity,
        ]
    }

    /// [`eval`](Self::eval) without the decay and the care for a rate of zero.
    #[inline(always)]
    fn update<R: Real>(
        constants: [R; 4],
        [param, mut direction]: [R; 2],
        velocity: Option<R>,
    ) -> [R; 2] {
        let [rate, momentum, _, floor] = constants;
        if let Some(velocity) = velocity {
            direction = flush(velocity.mul_add(momentum, direction), floor);
        }
        [direction.mul_add(rate, param), direction]
    }
}

/// `grad + param * weight_decay`. An infinite parameter, such as the -∞ of a mask, takes no decay,
/// and so stays as it is.
#[inline(always)]
fn with_decay<R: Real>(param: R, grad: R, weight_decay: R) -> R {
    let zero = param.constant(0.0);
    let is_finite = (param * zero).equal(zero);
    R::select(is_finite, param.mul_add(weight_decay, grad), grad)
}

/// Updates `param` by PyTorch's formula for SGD, with momentum if `velocity` is given.
///
/// The velocity starts as zeros. It never becomes denormal: below 1e-19 in `f32` it is zero.
///
/// # Panics
/// If the lengths differ.
#[inline]
pub fn sgd<T: Float>(step: &SgdStep, param: &mut [T], grad: &[T], velocity: Option<&mut [T]>) {
    let (kernel, len) = (T::float_kernels().sgd, param.len());
    let cost = len / 4;
    // The kernel reports lengths that differ.
    if !Team::suits(cost) || grad.len() != len || velocity.as_ref().is_some_and(|v| v.len() != len)
    {
        return kernel(step, param, grad, velocity);
    }
    match velocity {
        Some(velocity) => share_slices(
            cost,
            MAX_LANES,
            [param, velocity],
            &|range, [param, velocity]| {
                kernel(step, param, &grad[range], Some(velocity));
            },
        ),
        None => share_slices(cost, MAX_LANES, [param], &|range, [param]| {
            kernel(step, param, &grad[range], None);
        }),
    }
}

pub(crate) fn sgd_kernel<S: FloatSimd>(
    step: &SgdStep,
    param: &mut [S::Scalar],
    grad: &[S::Scalar],
    mut velocity: Option<&mut [S::Scalar]>,
) {
    let (decays, moves) = (step.weight_decay != 0.0, step.lr != 0.0);
    let cpu = S::new();
    let constants = step.constants(S::Scalar::DTYPE);
    enter!(S, cpu, {
        let len = param.len();
        assert!(
            grad.len() == len && velocity.as_ref().is_none_or(|v| v.len() == len),
            "sgd: the lengths differ"
        );
        let zero = Vector::zero(cpu);
        let constants = splat_all(zero, constants);
        for_each_chunk::<S>(
            len,
            #[inline(always)]
            |at| {
                let param = &mut param[at.clone()];
                let (old, mut grad) = (zero.read(param), zero.read(&grad[at.clone()]));
                if decays {
                    grad = with_decay(old, grad, constants[2]);
                }
                let moved = if let Some(velocity) = &mut velocity {
                    let velocity = &mut velocity[at];
                    let new = SgdStep::update(constants, [old, grad], Some(zero.read(velocity)));
                    new[1].write(velocity);
                    new[0]
                } else {
                    SgdStep::update(constants, [old, grad], None)[0]
                };
                if moves {
                    moved.write(param);
                }
            },
        );
    });
}

#[inline(always)]
pub(crate) fn splat_all<R: Real, const N: usize>(context: R, values: [f64; N]) -> [R; N] {
    let mut splats = [context; N];
    for i in 0..N {
        splats[i] = context.constant(values[i]);
    }
    splats
}
