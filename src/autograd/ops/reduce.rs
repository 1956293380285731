//! Reductions and softmax.

use ndspace_array::raw::{self, Binary, Shape, Unary};

use super::{
    masks::{save_mask, saved_mask},
    per_element,
};
use crate::{
    Array, Axes, Float, MAX_RANK, Result,
    autograd::{Backward, Forward, Op, Var},
};

#[derive(Clone, Copy)]
enum Fold {
    Sum,
    Mean,
    Max,
    Min,
}

impl Fold {
    #[track_caller]
    fn over<'s, T: Float>(self, axes: impl Axes, x: &Var<'s, T>) -> Result<Var<'s, T>> {
        let name = match self {
            Self::Sum => "sum_axis",
            Self::Mean => "mean_axis",
            Self::Max => "max_axis",
            Self::Min => "min_axis",
        };
        let kept = raw::keep_axes(name, x.shape(), axes)?;
        let (mut listed, all) = (
            [0; MAX_RANK],
            std::array::from_fn::<_, MAX_RANK, _>(|at| at),
        );
        let axes = axes.listed().unwrap_or(&all[..x.ndim()]);
        listed
            .iter_mut()
            .zip(axes)
            .for_each(|(to, &axis)| *to = axis as u8);
        let reduce = Reduction {
            fold: self,
            axes: (listed, axes.len() as u8),
            kept,
        };
        reduce.apply([x])
    }
}

struct Reduction {
    fold: Fold,
    /// The axes, and how many they are.
    axes: ([u8; MAX_RANK], u8),
    /// The shape in which the result broadcasts against the input.
    kept: Shape,
}

impl<T: Float> Op<1, T> for Reduction {
    fn forward<'s>(&self, [x]: [&Array<'s, T>; 1], pass: &mut Forward<'s>) -> Result<Array<'s, T>> {
        let axes = &self.axes.0.map(usize::from)[..self.axes.1.into()];
        let y = match self.fold {
            Fold::Sum => return x.sum_axis(axes),
            Fold::Mean => return x.mean_axis(axes),
            Fold::Max => x.max_axis(axes)?,
            Fold::Min => x.min_axis(axes)?,
        };
        if pass.is_recording() {
            save_mask(pass, &x.equal(y.reshape(self.kept)?)?)?;
        }
        Ok(y)
    }

    fn cost(&self, _: [&Array<'_, T>; 1], _: &Array<'_, T>) -> Option<u64> {
        Some(0)
    }

    fn backward<'s>(&self, dy: Array<'s, T>, pass: &mut Backward<'_, 's, T>) -> Result<()> {
        let dy = dy.reshape(self.kept)?;
        let dx = match self.fold {
            Fold::Sum => dy,
            Fold::Mean => {
                let count = pass.shape(0).iter().product::<usize>() / self.kept.size().max(1);
                dy.div(T::from_f64(count as f64))?
            }
            // As in PyTorch's `amax`, equal extremes share the gradient.
            Fold::Max | Fold::Min => {
                let shape = Shape::new("backward", pass.shape(0))?;
                let chosen = saved_mask(pass, shape)?.cast::<T>()?;
                let share = dy.div(raw::sum_to(chosen.clone(), &self.kept)?)?;
                raw::binary(Binary::Mul, chosen, share)?
            }
        };
        let dx = dx.broadcast_to(pass.shape(0))?;
        pass.give(0, dx)
    }
}

struct Softmax {
    axis: usize,
    log: bool,
}

impl<T: Float> Op<1, T> for Softmax {
    fn forward<'s>(&self, [x]: [&Array<'s, T>; 1], pass: &mut Forward<'s>) -> Result<Array<'s, T>> {
        let y = if self.log {
            x.log_softmax(self.axis)?
        } else {
            x.softmax(self.axis)?
        };
        pass.save(&y);
        Ok(y)
    }

    fn cost(&self, _: [&Array<'_, T>; 1], result: &Array<'_, T>) -> Option<u64> {
        per_element(result, 32)
    }

    fn backward<'s>(&self, dy: Array<'s, T>, pass: &mut Backward<'_, 's, T>) -> Result<()> {
        let y = pass.saved::<T>()?;
        // Both are `g - softmax * sum(g)`, where `g` is the gradient of the logarithm.
        let (softmax, g) = if self.log {
            (raw::unary(Unary::Exp, y)?, dy)
        } else {
            (y.clone(), raw::binary(Binary::Mul, dy, y)?)
        };
        let total = g.sum_axis(self.axis)?.insert_axis(self.axis)?;
        pass.give(
            0,
            raw::binary(Binary::Sub, g, raw::binary(Binary::Mul, softmax, total)?)?,
        )
    }
}

impl<T: Float> Var<'_, T> {
    /// The sum of all elements, with shape `[]`.
    #[track_caller]
    pub fn sum(&self) -> Result<Self> {
        self.sum_axis(..)
    }

    /// The mean of all elements, with shape `[]`.
    #[track_caller]
    pub fn mean(&self) -> Result<Self> {
        self.mean_axis(..)
    }

    /// Sums over `axes`.
    #[track_caller]
    pub fn sum_axis(&self, axes: impl Axes) -> Result<Self> {
        Fold::Sum.over(axes, self)
    }

    /// Means over `axes`.
    #[track_caller]
    pub fn mean_axis(&self, axes: impl Axes) -> Result<Self> {
        Fold::Mean.over(axes, self)
    }

    /// The largest elements over `axes`. Equal ones share the gradient.
    #[track_caller]
    pub fn max_axis(&self, axes: impl Axes) -> Result<Self> {
        Fold::Max.over(axes, self)
    }

    /// The smallest elements over `axes`. Equal ones share the gradient.
    #[track_caller]
    pub fn min_axis(&self, axes: impl Axes) -> Result<Self> {
        Fold::Min.over(axes, self)
    }

    /// Variances over `axes`, as [`Array::var_axis`].
    #[track_caller]
    pub fn var_axis(&self, axes: impl Axes, ddof: usize) -> Result<Self> {
        let kept = raw::keep_axes("var_axis", self.shape(), axes)?;
        let count = (self.value().len() / kept.size().max(1)).saturating_sub(ddof);
        let centred = self.sub(&self.mean_axis(axes)?.reshape(kept)?)?;
        centred
            .square()?
            .sum_axis(axes)?
            .mul(T::from_f64(1.0 / count as f64))
    }

    /// Softmax along `axis`.
    #[track_caller]
    pub fn softmax(&self, axis: usize) -> Result<Self> {
        Softmax { axis, log: false }.apply([self])
    }

    /// The logarithm of softmax along `axis`.
    #[track_caller]
    pub fn log_softmax(&self, axis: usize) -> Result<Self> {
        Softmax { axis, log: true }.apply([self])
    }
}
