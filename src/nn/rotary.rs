use std::fmt;

use ndspace_array::bail;

use super::Init;
use crate::{Array, Float, Result, autograd::Var};

/// The angles of rotary position embeddings, for [`Var::rotary`]. One serves all blocks of a model.
/// It has no parameters, and files do not record it.
///
/// ```
/// # use ndspace::prelude::*;
/// let rotary = Rotary::new(64, 512, 10_000.0, &Init::new(0, &Device::cpu()))?;
/// let scope = Workspace::new(&Config::learning())?.enter();
/// // Three new tokens in eight heads, after twenty that are in a cache.
/// let queries = Tape::eval(&scope).input(&Array::ones([1, 8, 3, 64])?);
/// assert_eq!(rotary.forward(&queries, 20)?.shape(), [1, 8, 3, 64]);
/// # Ok::<(), Error>(())
/// ```
#[doc(alias = "RoPE")]
#[derive(Clone)]
pub struct Rotary<T: Float = f32> {
    /// Both are `[positions, width / 2]`.
    cos: Array<'static, T>,
    sin: Array<'static, T>,
}
crate::module!(Rotary<T> { ; skip cos, sin });

impl<T: Float> Rotary<T> {
    /// For heads of `width` and up to `positions` tokens. At position `p`, pair `i` turns by
    /// `p / base^(2i / width)`. `transformers` calls the base `rope_theta`.
    pub fn new(width: usize, positions: usize, base: f64, init: &Init<T>) -> Result<Self> {
        if !width.is_multiple_of(2) || !base.is_finite() || base <= 0.0 {
            bail!(
                Argument,
                "rotary: the width is {width} and the base {base}; the width must be even, and the base positive, such as 10000"
            );
        }
        let half = width / 2;
        let table = |function: fn(f64) -> f64| {
            let angle = |i| (i / half) as f64 / base.powf((i % half) as f64 / half as f64);
            Array::from_fn([positions, half], |i: usize| {
                T::from_f64(function(angle(i)))
            })?
            .to_device(init.device())
        };
        Ok(Self {
            cos: table(f64::cos)?,
            sin: table(f64::sin)?,
        })
    }

    /// Rotates queries or keys, shaped `[.., tokens, width]`, whose first token is at position `start`.
    #[track_caller]
    pub fn forward<'s>(&self, x: &Var<'s, T>, start: usize) -> Result<Var<'s, T>> {
        let (positions, width) = (self.cos.shape()[0], 2 * self.cos.shape()[1]);
        let end = match *x.shape() {
            [.., tokens, last] if last == width => start.saturating_add(tokens),
            ref shape => bail!(
                Shape,
                "rotary: the input has shape {shape:?}, not [.., tokens, {width}]"
            ),
        };
        if end > positions {
            bail!(
                Index,
                "rotary: the tokens are at {start}..{end}, but there are {positions} positions; give `Rotary::new` more"
            );
        }
        x.rotary(
            &self.cos.slice(0, start..end)?,
            &self.sin.slice(0, start..end)?,
        )
    }
}

impl<T: Float> fmt::Debug for Rotary<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shape = self.cos.shape();
        write!(f, "Rotary(width={}, positions={})", 2 * shape[1], shape[0])
    }
}
