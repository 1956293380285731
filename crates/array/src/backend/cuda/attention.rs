//! Attention and its gradients, by kernels that never store the scores.

use ndspace_arena::Result;
use ndspace_ops::DType;

use super::{
    Address, Cuda, CudaKernel, LaunchGrid, Parameter, Walk,
    depth_split::{DepthSplit, TILE_ROWS},
    matmul::first_elements,
    target,
};
use crate::{
    backend::{
        PlainView, ScratchSize, ScratchView,
        attention::{AttentionCall, AttentionGradCall, Heads, SelfAttentionCall},
    },
    geometry::Layout,
};

/// The values of a `RowSummary` in `attention.cu`.
const SUMMARY_LEN: usize = 3;

impl CudaKernel for AttentionCall<'_> {
    fn scratch(&self, _: Cuda) -> Result<ScratchSize> {
        Ok(forward_scratch(&self.heads))
    }

    fn queue(self, cuda: Cuda, scratch: ScratchView<'_>) -> Result<()> {
        let layout = self.out.layout;
        forward(cuda, &self.heads, layout, self.out.into_address(), scratch)
    }
}

impl CudaKernel for AttentionGradCall<'_> {
    fn scratch(&self, _: Cuda) -> Result<ScratchSize> {
        Ok(backward_scratch(&self.heads))
    }

    fn queue(self, cuda: Cuda, scratch: ScratchView<'_>) -> Result<()> {
        let layouts = self.grads.each_ref().map(|grad| grad.layout);
        let grads = self.grads.map(|grad| grad.into_address());
        backward(cuda, &self.heads, self.dy, layouts, grads, scratch)
    }
}

impl CudaKernel for SelfAttentionCall<'_> {
    fn scratch(&self, _: Cuda) -> Result<ScratchSize> {
        let layouts = unstacked(self.stacked.layout);
        Ok(match self.dy {
            None => forward_scratch(&self.heads(&layouts)),
            Some(_) => backward_scratch(&self.heads(&layouts)),
        })
    }

    fn queue(self, cuda: Cuda, scratch: ScratchView<'_>) -> Result<()> {
        let layouts = unstacked(self.stacked.layout);
        let (heads, layout) = (self.heads(&layouts), self.out.layout);
        let (size, out) = (self.out.dtype().size(), self.out.into_address());
        let Some(dy) = self.dy else {
            return forward(cuda, &heads, &heads_first(layout), out, scratch);
        };
        let dy = PlainView {
            layout: &heads_first(dy.layout),
            ..dy
        };
        let parts = unstacked(layout);
        let grads = parts.map(|part| out.offset((part.offset() - layout.offset()) * size));
        backward(cuda, &heads, dy, parts.each_ref(), grads, scratch)
    }
}

impl<'a> SelfAttentionCall<'a> {
    fn heads<'b>(&self, layouts: &'b [Layout; 3]) -> Heads<'b>
    where
        'a: 'b,
    {
        let buffer = self.stacked.buffer;
        Heads {
            qkv: layouts
                .each_ref()
                .map(|layout| PlainView { buffer, layout }),
            causal: self.causal,
            keep: self.keep,
        }
    }
}

/// The queries, keys and values of `[sequences, positions, 3, heads, width]`.
fn unstacked(stacked: &Layout) -> [Layout; 3] {
    let part = |which| stacked.index("attention", 2, which).expect("the op checks");
    [0, 1, 2].map(|which| heads_first(&part(which)))
}

fn heads_first(layout: &Layout) -> Layout {
    (layout.swap_axes("attention", 1, 2)).expect("the op checks")
}

/// `Heads` in `attention.cu`.
#[derive(Clone, Copy)]
#[repr(C)]
struct AttentionGeometry {
    of_queries: Walk,
    of_keys: Walk,
    queries: usize,
    keys: usize,
    width: usize,
    value_width: usize,
    group: usize,
    per_mask: usize,
    first_sees: usize,
    /// Of the rows and columns of `q`, `k`, `v` and `dy`.
    strides: [[isize; 2]; 4],
    out_rows: [isize; 3],
}

impl AttentionGeometry {
    /// `outs` are those of the result or `dq`, of `dk` and of `dv`. Their columns are adjacent.
    fn new(heads: &Heads<'_>, dy: Option<&Layout>, outs: [Option<&Layout>; 3]) -> Self {
        let [q, k, v] = heads.qkv.map(|x| x.layout);
        let ([queries, width], [keys, value_width]) = (last_two(q.shape()), last_two(v.shape()));
        let [count, key_count] = heads.counts();
        let strides = |x: Option<&Layout>| x.map_or([0; 2], |x| last_two(x.strides()));
        let walk = |like: &Layout, layouts: [Option<&Layout>; 4]| {
            let (firsts, rank) = (layouts.map(|x| first_elements(x?)), like.shape().len());
            let leading = like.shape().without(rank - 2, rank);
            Walk::new(&leading, firsts.each_ref().map(Option::as_ref))
        };
        Self {
            of_queries: walk(q, [Some(q), dy, outs[0], None]),
            of_keys: walk(k, [Some(k), Some(v), outs[1], outs[2]]),
            queries,
            keys,
            width,
            value_width,
            group: count / key_count,
            per_mask: heads.keep.map_or(1, |keep| count / (keep.len() / keys)),
            first_sees: if heads.causal {
                keys - queries + 1
            } else {
                keys
            },
            strides: [Some(q), Some(k), Some(v), dy].map(strides),
            out_rows: outs.map(|out| strides(out)[0]),
        }
    }

    /// The factor of the scores.
    fn scale(&self, dtype: DType) -> Parameter<'static> {
        Parameter::float(dtype, (self.width as f64).sqrt().recip())
    }
}

fn last_two<T: Copy>(values: &[T]) -> [T; 2] {
    *values.last_chunk().expect("heads are matrices")
}

/// The blocks that write `heads` matrices of this size.
fn tiles(heads: usize, rows: usize, cols: usize) -> usize {
    heads * rows.div_ceil(TILE_ROWS) * cols.div_ceil(TILE_ROWS)
}

/// How the forward pass shares out the keys. Only one tile of queries needs that, as with a cache.
fn key_split(heads: &Heads<'_>) -> DepthSplit {
    let [[queries, _], _, [keys, width]] = heads.qkv.map(|x| last_two(x.shape()));
    let count = heads.counts()[0];
    let least_share = if queries <= TILE_ROWS {
        TILE_ROWS
    } else {
        keys
    };
    let blocks = tiles(count, queries, width);
    DepthSplit::new(blocks, count * queries * width, keys, least_share)
}

/// The results of the parts, and then a summary of each of their rows.
fn forward_scratch(heads: &Heads<'_>) -> ScratchSize {
    let (values, split) = (heads.qkv[2], key_split(heads));
    let ScratchSize { dtype, len } = split.scratch(values.dtype());
    let len = len + len / values.columns() * SUMMARY_LEN;
    ScratchSize { dtype, len }
}

/// `layout` is that of `out`, which has no gaps.
fn forward(
    cuda: Cuda,
    heads: &Heads<'_>,
    layout: &Layout,
    out: Address,
    scratch: ScratchView<'_>,
) -> Result<()> {
    let all = AttentionGeometry::new(heads, None, [Some(layout), None, None]);
    let ([q, k, v], keep, dtype) = (heads.qkv, heads.keep, heads.qkv[0].dtype());
    let DepthSplit { parts, share, len } = key_split(heads);
    let partials = scratch.0.map(target);
    let summaries = partials.map(|start| start.offset(parts * len * dtype.size()));
    let (to, width, scale) = (partials.unwrap_or(out), all.value_width, all.scale(dtype));
    let grid = LaunchGrid(parts * tiles(all.of_queries.count, all.queries, width));
    let all = Parameter::of(&all);
    let parameters = parameters![all, scale, q, k, v, keep, share, len, summaries, to];
    cuda.launch("attention", dtype, grid, parameters)?;
    if partials.is_none() {
        return Ok(());
    }
    let parameters = parameters![parts, len, width, scale, summaries, partials, out];
    cuda.launch("attention_merge", dtype, LaunchGrid::each(len), parameters)
}

/// A summary for each query.
fn backward_scratch(heads: &Heads<'_>) -> ScratchSize {
    let q = heads.qkv[0];
    ScratchSize {
        dtype: q.dtype(),
        len: q.len() / q.columns() * SUMMARY_LEN,
    }
}

/// `layouts` are those of `grads`.
fn backward(
    cuda: Cuda,
    heads: &Heads<'_>,
    dy: PlainView<'_>,
    layouts: [&Layout; 3],
    grads: [Address; 3],
    scratch: ScratchView<'_>,
) -> Result<()> {
    let geometry = AttentionGeometry::new(heads, Some(dy.layout), layouts.map(Some));
    let ([q, k, v], keep, dtype) = (heads.qkv, heads.keep, dy.dtype());
    let (all, scale) = (Parameter::of(&geometry), geometry.scale(dtype));
    let ([count, key_count], summaries) = (heads.counts(), scratch.0.map(target));
    let grid = LaunchGrid(tiles(count, geometry.queries, 1));
    let parameters = parameters![all, scale, q, k, v, keep, dy, summaries];
    cuda.launch("attention_summaries", dtype, grid, parameters)?;
    // In the order of `Gradient` in `attention.cu`.
    for (wanted, count) in [count, key_count, key_count].into_iter().enumerate() {
        let ([rows, cols], out) = (last_two(layouts[wanted].shape()), grads[wanted]);
        let grid = LaunchGrid(tiles(count, rows, cols));
        let parameters = parameters![all, scale, q, k, v, keep, dy, summaries, wanted as u32, out];
        cuda.launch("attention_grad", dtype, grid, parameters)?;
    }
    Ok(())
}
