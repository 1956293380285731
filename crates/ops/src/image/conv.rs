//! Convolution and its two gradients: the checks, and the choice of a method.

use super::columns::ColumnsPlan;
use super::depthwise::DepthwisePlan;
use super::direct::DirectJob;
use super::lanes::room;
use super::plan::ConvPlan;
use super::pointwise::PointwisePlan;
use super::winograd::{WinogradJob, WinogradPlan};
use super::{Out, Window, count, share};
use crate::Float;
use crate::operand::assume_init;

/// The shapes of a convolution. The weights are `[groups * outputs, inputs, height, width]`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Convolution {
    /// The number of images.
    pub batch: usize,
    /// The number of groups. An output channel reads only the input channels of its group.
    pub groups: usize,
    /// The input channels of one group.
    pub inputs: usize,
    /// The output channels of one group.
    pub outputs: usize,
    /// The window, whose padding holds zeros.
    pub window: Window,
}

/// What [`conv2d`] computes, and from which two operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConvPass {
    /// The output, from the input and the weights.
    Forward,
    /// The input's gradient, from the output's gradient and the weights.
    InputGrad,
    /// The weights' gradient, from the input and the output's gradient.
    WeightGrad,
}

/// How many elements of scratch [`conv2d`] needs: at most about one image and the weights, or a
/// few MiB of transformed tiles, and for the weights' gradient, partial sums of about that size again.
///
/// # Panics
/// If the window does not fit.
#[inline]
pub fn conv2d_scratch<T: Float>(conv: &Convolution, pass: ConvPass) -> usize {
    (T::float_kernels().image.conv_scratch)(conv, pass)
}

/// One pass of a 2-D cross-correlation. The forward pass adds `bias`, one value per output channel.
///
/// Most 3×3 convolutions of 32 channels or more in `f32` use Winograd's method. Their error is
/// relative to the largest values nearby, and a NaN or an infinity spreads to its tiles of 4×4.
///
/// # Panics
/// If the window does not fit, a length is wrong, or `scratch` is shorter than [`conv2d_scratch`].
#[inline]
#[allow(unsafe_code)]
pub fn conv2d<'o, T: Float>(
    conv: &Convolution,
    pass: ConvPass,
    operands: [&[T]; 2],
    bias: Option<&[T]>,
    out: Out<'o, T>,
    scratch: Out<'_, T>,
) -> &'o mut [T] {
    (T::float_kernels().image.conv)(conv, pass, operands, bias, out, scratch);
    // SAFETY: the kernel has written every element, or panicked.
    unsafe { assume_init(out) }
}

pub(super) fn scratch_kernel<T: Float>(conv: &Convolution, pass: ConvPass) -> usize {
    share::scratch(conv, ConvMethod::new::<T>(conv, pass).scratch::<T>(), pass)
}

pub(super) fn conv_kernel<T: Float>(
    conv: &Convolution,
    pass: ConvPass,
    [a, b]: [&[T]; 2],
    bias: Option<&[T]>,
    out: Out<'_, T>,
    scratch: Out<'_, T>,
) {
    let (method, window) = (&ConvMethod::new::<T>(conv, pass), conv.window);
    let channels = count(&[conv.groups, conv.outputs]);
    let x = count(&[conv.batch, conv.groups, conv.inputs, count(&window.input)]);
    let weights = count(&[channels, conv.inputs, count(&window.kernel)]);
    let y = count(&[conv.batch, channels, count(&window.places())]);
    let lens = match pass {
        ConvPass::Forward => [x, weights, y],
        ConvPass::InputGrad => [y, weights, x],
        ConvPass::WeightGrad => [x, y, weights],
    };
    assert!(
        [a.len(), b.len(), out.len()] == lens
            && bias.is_none_or(|bias| pass == ConvPass::Forward && bias.len() == channels),
        "conv2d: the lengths do not fit {pass:?} of {conv:?}"
    );
    if out.is_empty() {
        return;
    }
    let room = method.scratch::<T>();
    if pass == ConvPass::WeightGrad {
        let kernel = |batch, [x, dy]: [&[T]; 2], out: &mut [T], scratch: Out<'_, T>| match method {
            ConvMethod::Direct(plan) => {
                DirectJob::new(plan, batch, scratch).weight_grad(x, dy, out)
            }
            ConvMethod::Pointwise(plan) => plan.weight_grad([x, dy], out, scratch),
            ConvMethod::Columns(plan) => plan.weight_grad([x, dy], out, scratch),
            ConvMethod::Depthwise(_) => unreachable!("it is not chosen for this pass"),
            ConvMethod::Winograd(plan) => {
                WinogradJob::new(plan, batch, scratch).weight_grad(x, dy, out)
            }
        };
        return share::sum_over_images(conv, room, [a, b], out, scratch, &kernel);
    }
    let kernel = |batch, a: &[T], out: Out<'_, T>, scratch: Out<'_, T>| match method {
        ConvMethod::Direct(plan) if pass == ConvPass::Forward || plan.mirrored => {
            DirectJob::new(plan, batch, scratch).forward(a, b, bias, out);
        }
        ConvMethod::Direct(plan) => DirectJob::new(plan, batch, scratch).input_grad(a, b, out),
        ConvMethod::Pointwise(plan) => plan.each_image(batch, [a, b], bias, out, scratch),
        ConvMethod::Columns(plan) => plan.each_image([a, b], bias, out, scratch),
        ConvMethod::Depthwise(plan) => plan.forward([a, b], bias, out, scratch),
        ConvMethod::Winograd(plan) => {
            WinogradJob::new(plan, batch, scratch).forward(a, b, bias, out)
        }
    };
    share::by_images(conv, room, a, out, scratch, &kernel);
}

/// How one pass is computed. It follows from the shapes and the element type alone.
enum ConvMethod {
    Direct(ConvPlan),
    Pointwise(PointwisePlan),
    Columns(ColumnsPlan),
    Depthwise(DepthwisePlan),
    Winograd(WinogradPlan),
}

impl ConvMethod {
    fn new<T: Float>(conv: &Convolution, pass: ConvPass) -> Self {
        if let Some(plan) = PointwisePlan::new(conv, pass) {
            return Self::Pointwise(plan);
        }
        if let Some(plan) = ColumnsPlan::new::<T>(conv, pass) {
            return Self::Columns(plan);
        }
        let direct = ConvPlan::new::<T>(conv, pass);
        if (pass == ConvPass::Forward || direct.mirrored)
            && let Some(plan) = DepthwisePlan::new::<T>(&direct.conv, direct.mirrored)
        {
            return Self::Depthwise(plan);
        }
        if (pass != ConvPass::InputGrad || direct.mirrored)
            && let Some(plan) = WinogradPlan::new::<T>(&direct.conv, direct.mirrored)
        {
            return Self::Winograd(plan);
        }
        Self::Direct(direct)
    }

    /// The scratch of one thread.
    fn scratch<T: Float>(&self) -> usize {
        match self {
            Self::Direct(plan) => room(&plan.scratch),
            Self::Pointwise(plan) => plan.scratch::<T>(),
            Self::Columns(plan) => plan.scratch::<T>(),
            Self::Depthwise(plan) => room(&plan.scratch),
            Self::Winograd(plan) => room(&plan.scratch),
        }
    }
}
