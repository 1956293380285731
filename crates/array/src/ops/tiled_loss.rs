//! Cross-entropy with options, over a few classes at a time: of given logits, or of a linear head
//! whose logits never exist all at once.

use std::ops::Range;

use ndspace_arena::Result;
use ndspace_ops::{Binary, Element, Float, LOSS_COLUMNS, LossTerm, LossTotal};

use super::{
    elementwise::{add_to, binary},
    matmul::{forwards, linear, matmul_into},
};
use crate::{
    Array, Operand,
    backend::{
        Output,
        matmul::MatmulCall,
        tiled_loss::{LossTermsCall, LossTileCall, RuleView, TilePass},
    },
    bail,
    context::OpContext,
};

/// The logits in a tile: enough to pay for packing the rows again, and few enough to stay in cache.
const TILE: usize = 1 << 19;
/// The same on a GPU, which a smaller tile would not fill.
const GPU_TILE: usize = 1 << 22;
/// A tile's width is a multiple of this, so that its products stay efficient however many the rows.
const TILE_UNIT: usize = 256;

/// What logits are compared with.
#[derive(Debug)]
pub struct Targets<'s, T: Float> {
    /// One for each row of logits.
    pub labels: Array<'s, u32>,
    /// Shaped `[classes]`.
    pub class_weights: Option<Array<'s, T>>,
    /// The label of rows that do not count.
    pub ignored: Option<u32>,
    /// The share of each target that is spread over all classes.
    pub smoothing: f64,
}

/// What turns logits into their gradient.
#[derive(Debug)]
pub struct LossTerms<'s, T: Float> {
    /// The [`LossTerm`]s of each row.
    pub rows: Array<'s, T>,
    /// The gradient of each row's loss: at first one over the mean's divisor, or 0 if that is 0.
    pub scale: Array<'s, T>,
}

impl<'s, T: Float> LossTerms<'s, T> {
    /// The terms for a loss whose own gradient is `dy`.
    #[track_caller]
    pub fn times(self, dy: &Array<'s, T>) -> Result<Self> {
        let scale = self.scale.mul(dy)?;
        Ok(Self { scale, ..self })
    }

    /// One term of each row, as `[rows, 1]`.
    fn column(&self, term: LossTerm) -> Result<Array<'s, T>> {
        self.rows.slice(1, term as usize..=term as usize)
    }
}

impl<'s, T: Float> Targets<'s, T> {
    /// The mean cross-entropy of `[.., classes]` logits.
    #[track_caller]
    pub fn loss(&self, logits: &Array<'s, T>) -> Result<(Array<'s, T>, LossTerms<'s, T>)> {
        let tiles = self.tiles_of_logits(logits)?;
        let logits = tiles.as_rows(logits)?;
        let mut totals = tiles.totals()?;
        for classes in tiles.ranges() {
            let mut tile = logits.slice(1, classes.clone())?.copy_to(&tiles.context)?;
            tiles.fold(&mut tile, classes.start, &mut totals)?;
        }
        tiles.finish(&totals)
    }

    /// The gradient of the `logits` that gave `terms`, in their buffer if nothing else holds it.
    #[track_caller]
    pub fn logits_grad(
        &self,
        mut logits: Array<'s, T>,
        terms: &LossTerms<'s, T>,
    ) -> Result<Array<'s, T>> {
        let tiles = self.tiles_of_logits(&logits)?;
        if !logits.can_be_reused(tiles.context.home) {
            logits = logits.copy_to(&tiles.context)?;
        }
        if !logits.is_empty() {
            tiles.gradient(&mut logits, 0, terms)?;
        }
        Ok(logits)
    }

    #[track_caller]
    fn tiles_of_logits(&self, logits: &Array<'s, T>) -> Result<LogitTiles<'s, T>> {
        match logits.shape() {
            [rows @ .., classes] if rows == self.labels.shape() => {
                self.tiles(OpContext::of("cross_entropy", logits), *classes)
            }
            shape => bail!(
                Shape,
                "cross_entropy: logits of shape {shape:?} do not fit labels of shape {:?}; \
                 the logits need the labels' axes, then one for the classes",
                self.labels.shape()
            ),
        }
    }

    fn tiles(&self, context: OpContext<'s>, classes: usize) -> Result<LogitTiles<'s, T>> {
        let (op, smoothing, mut context) = (context.op, self.smoothing, context.and(&self.labels)?);
        if !(0.0..=1.0).contains(&smoothing) {
            bail!(
                Argument,
                "{op}: the label smoothing is {smoothing}, but must be from 0 to 1"
            );
        }
        let mut class_weights = None;
        if let Some(weights) = &self.class_weights {
            if weights.shape() != [classes] {
                bail!(
                    Shape,
                    "{op}: the class weights have shape {:?}, but there are {classes} classes; \
                     give one weight for each",
                    weights.shape()
                );
            }
            context = context.and(weights)?;
            class_weights = Some(flat(&context, weights)?);
        }
        let targets = Self {
            labels: flat(&context, &self.labels)?,
            class_weights,
            ..*self
        };
        Ok(LogitTiles {
            context,
            targets,
            classes,
        })
    }
}

/// `x`, with the results of its ops going to the home of `context`.
fn rehomed<'s, T: Element>(context: &OpContext<'s>, x: &Array<'s, T>) -> Array<'s, T> {
    let mut x = x.clone();
    x.home = context.home;
    x
}

fn flat<'s, T: Element>(context: &OpContext<'s>, x: &Array<'s, T>) -> Result<Array<'s, T>> {
    rehomed(context, x).dense(context)?.reshape([x.len()])
}

/// One pass over the logits.
struct LogitTiles<'s, T: Float> {
    context: OpContext<'s>,
    /// With arrays that are contiguous vectors.
    targets: Targets<'s, T>,
    classes: usize,
}

impl<'s, T: Float> LogitTiles<'s, T> {
    fn rows(&self) -> usize {
        self.targets.labels.len()
    }

    /// `x`, which has the labels' axes and one more, as a matrix.
    #[track_caller]
    fn as_rows(&self, x: &Array<'s, T>) -> Result<Array<'s, T>> {
        rehomed(&self.context, x).reshape([self.rows(), x.shape()[x.ndim() - 1]])
    }

    /// The classes of each tile. No tile is empty.
    fn ranges(&self) -> impl Iterator<Item = Range<usize>> + use<T> {
        let classes = if self.rows() == 0 { 0 } else { self.classes };
        let tile = if self.context.device.is_cpu() {
            TILE
        } else {
            GPU_TILE
        };
        let width = (tile / TILE_UNIT / self.rows().max(1)).max(1) * TILE_UNIT;
        ((0..classes).step_by(width)).map(move |first| first..classes.min(first + width))
    }

    fn rule(&self) -> RuleView<'_> {
        RuleView {
            labels: self.targets.labels.as_view(),
            classes: self.classes,
            class_weights: self.targets.class_weights.as_ref().map(Array::as_view),
            ignored: self.targets.ignored,
            smoothing: self.targets.smoothing,
        }
    }

    fn totals(&self) -> Result<Array<'s, T>> {
        self.context.full(&[self.rows(), LOSS_COLUMNS], T::ZERO)
    }

    fn fold(&self, tile: &mut Array<'s, T>, first: usize, totals: &mut Array<'s, T>) -> Result<()> {
        let totals = totals.output(self.context.op)?;
        self.rewrite(tile, first, TilePass::Fold { totals })
    }

    fn gradient(
        &self,
        tile: &mut Array<'s, T>,
        first: usize,
        terms: &LossTerms<'s, T>,
    ) -> Result<()> {
        self.context.admit(&terms.rows)?;
        self.context.admit(&terms.scale)?;
        assert!(
            terms.rows.shape() == [self.rows(), LOSS_COLUMNS] && terms.scale.len() == 1,
            "the terms belong to other labels"
        );
        let (terms, scale) = (terms.rows.dense(&self.context)?, terms.scale.as_view());
        let terms = terms.as_view();
        self.rewrite(tile, first, TilePass::Gradient { terms, scale })
    }

    fn rewrite(&self, tile: &mut Array<'s, T>, first: usize, pass: TilePass<'_>) -> Result<()> {
        self.context.run(LossTileCall {
            rule: self.rule(),
            first,
            logits: tile.dense_output(self.context.op)?,
            pass,
        })
    }

    #[track_caller]
    fn finish(&self, totals: &Array<'s, T>) -> Result<(Array<'s, T>, LossTerms<'s, T>)> {
        let rows = self.context.compute::<T>(totals.dims(), |terms| {
            self.context.run(LossTermsCall {
                rule: self.rule(),
                totals: totals.as_view(),
                terms,
            })
        })?;
        let sums = rows.sum_axis(0)?;
        let divisor = sums.index(0, LossTerm::Weight as usize)?;
        let loss = sums.index(0, LossTerm::Loss as usize)?.div(&divisor)?;
        let scale = divisor.equal(T::ZERO)?.select(T::ZERO, divisor.recip()?)?;
        Ok((loss, LossTerms { rows, scale }))
    }
}

/// The cross-entropy of `x · weightᵀ + bias`. A weight in 16 bits is widened inside the products.
pub struct LinearLoss<'s, T: Float, W: Element> {
    tiles: LogitTiles<'s, T>,
    /// Shaped `[rows, width]`.
    x: Array<'s, T>,
    weight: Array<'s, W>,
    bias: Option<Array<'s, T>>,
}

impl<'s, T: Float, W: Element> LinearLoss<'s, T, W> {
    /// For an `x` of shape `[.., width]`, and a `weight` of `[classes, width]`.
    #[track_caller]
    pub fn new(
        x: &Array<'s, T>,
        weight: Array<'s, W>,
        bias: Option<Array<'s, T>>,
        targets: &Targets<'s, T>,
    ) -> Result<Self> {
        let context = OpContext::of("linear_cross_entropy", x).and(&weight)?;
        let (op, labels) = (context.op, targets.labels.shape());
        let classes = match (x.shape(), weight.shape()) {
            ([rows @ .., width], [classes, inputs]) if rows == labels && width == inputs => {
                *classes
            }
            (x, weight) => bail!(
                Shape,
                "{op}: an input of shape {x:?}, a weight of {weight:?} and labels of {labels:?} \
                 do not fit; they must be [.., width], [classes, width] and [..]"
            ),
        };
        if let Some(bias) = &bias {
            context.admit(bias)?;
            if bias.shape() != [classes] {
                bail!(
                    Shape,
                    "{op}: the bias has shape {:?}, but the weight has {classes} classes",
                    bias.shape()
                );
            }
        }
        let tiles = targets.tiles(context, classes)?;
        Ok(Self {
            x: forwards(&tiles.context, &tiles.as_rows(x)?)?.into_owned(),
            weight: rehomed(&tiles.context, &weight),
            bias,
            tiles,
        })
    }

    /// The mean loss and, if asked, the gradient of `x` as `[rows, width]`, before the terms' scale.
    ///
    /// That gradient is summed along with the loss, so that a frozen head makes its logits once.
    #[track_caller]
    #[expect(clippy::type_complexity)]
    pub fn forward(
        &self,
        with_grad: bool,
    ) -> Result<(Array<'s, T>, LossTerms<'s, T>, Option<Array<'s, T>>)> {
        let (tiles, targets) = (&self.tiles, &self.tiles.targets);
        let zeros = |wanted: bool, shape: &[usize]| {
            (wanted.then(|| tiles.context.full(shape, T::ZERO))).transpose()
        };
        let update = |x: &mut Array<'s, T>, formula, by: Array<'s, T>| {
            x.update(tiles.context.op, formula, by.into_arg())
        };
        let mut totals = tiles.totals()?;
        // The rows of the weight, summed by each row's exponentials and by the class weights.
        let mut by_softmax = zeros(with_grad, self.x.shape())?;
        let is_smoothed = with_grad && targets.smoothing > 0.0;
        let mut by_class = zeros(is_smoothed, &[1, self.x.shape()[1]])?;
        for classes in tiles.ranges() {
            let (mut tile, weight) = self.logits(&classes)?;
            tiles.fold(&mut tile, classes.start, &mut totals)?;
            if let Some(sum) = &mut by_softmax {
                let decay = LossTotal::Decay as usize;
                update(sum, Binary::Mul, totals.slice(1, decay..=decay)?)?;
                matmul_into(sum, &tile, &weight, true)?;
            }
            if let Some(sum) = &mut by_class {
                let shares = match &targets.class_weights {
                    Some(all) => all.slice(0, classes)?.insert_axis(0)?,
                    None => tiles.context.full(&[1, classes.len()], T::ONE)?,
                };
                matmul_into(sum, &shares, &weight, true)?;
            }
        }
        let (loss, terms) = tiles.finish(&totals)?;
        if let Some(dx) = by_softmax.as_mut().filter(|_| tiles.classes > 0) {
            update(dx, Binary::Mul, terms.column(LossTerm::Softmax)?)?;
            // An ignored label may be no class. Its factor is 0, so any row serves.
            let last = u32::try_from(tiles.classes - 1).unwrap_or(u32::MAX);
            let chosen = (self.weight.take(0, &targets.labels.minimum(last)?)?).cast::<T>()?;
            let share = terms.column(LossTerm::Label)?;
            update(dx, Binary::Sub, binary(Binary::Mul, chosen, share)?)?;
            if let Some(sum) = by_class {
                update(dx, Binary::Sub, sum.mul(terms.column(LossTerm::Uniform)?)?)?;
            }
        }
        Ok((loss, terms, by_softmax))
    }

    /// Makes the logits again, and adds to the gradients of the weight and of the bias.
    #[track_caller]
    pub fn add_gradients(
        &self,
        terms: &LossTerms<'s, T>,
        mut weight: Option<&mut Array<'_, T>>,
        mut bias: Option<&mut Array<'_, T>>,
    ) -> Result<()> {
        let (context, op) = (&self.tiles.context, self.tiles.context.op);
        for classes in self.tiles.ranges() {
            let (mut tile, _) = self.logits(&classes)?;
            self.tiles.gradient(&mut tile, classes.start, terms)?;
            if let Some(sum) = &mut weight {
                context.admit(sum)?;
                assert_eq!(sum.shape(), self.weight.shape());
                let Output { buffer, layout } = sum.dense_output(op)?;
                let layout = &layout.slice(op, 0, classes.clone(), 1)?;
                context.run(MatmulCall {
                    a: tile.t().as_view(),
                    b: self.x.as_view(),
                    bias: None,
                    accumulate: true,
                    out: Output { buffer, layout },
                })?;
            }
            if let Some(sum) = &mut bias {
                add_to(sum.slice_mut(0, classes)?, &tile.sum_axis(0)?)?;
            }
        }
        Ok(())
    }

    /// The logits of these classes, and their rows of the weight.
    #[track_caller]
    fn logits(&self, classes: &Range<usize>) -> Result<(Array<'s, T>, Array<'s, W>)> {
        let weight = self.weight.slice(0, classes.clone())?;
        let bias = (self.bias.as_ref()).map(|bias| bias.slice(0, classes.clone()));
        Ok((
            linear(&self.x, &weight, bias.transpose()?.as_ref())?,
            weight,
        ))
    }
}

impl<T: Float, W: Element> std::fmt::Debug for LinearLoss<'_, T, W> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (x, weight) = (self.x.shape(), self.weight.shape());
        write!(f, "LinearLoss(x={x:?}, weight={weight:?})")
    }
}
