//! The settings of convolution and pooling.

/// A setting for both axes of an image: one number for both, or `[down, across]`.
pub trait Pair: SealedPair {}

pub trait SealedPair: Copy {
    fn both(self) -> [usize; 2];
}

impl Pair for usize {}
impl SealedPair for usize {
    fn both(self) -> [usize; 2] {
        [self; 2]
    }
}

impl Pair for [usize; 2] {}
impl SealedPair for [usize; 2] {
    fn both(self) -> [usize; 2] {
        self
    }
}

/// The settings of a convolution, with PyTorch's meanings and defaults.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct ConvOptions {
    pub(super) stride: [usize; 2],
    pub(super) padding: [usize; 2],
    pub(super) dilation: [usize; 2],
    pub(super) groups: usize,
}

impl ConvOptions {
    /// Stride 1, no padding, dilation 1 and one group.
    pub const fn new() -> Self {
        Self {
            stride: [1; 2],
            padding: [0; 2],
            dilation: [1; 2],
            groups: 1,
        }
    }

    /// How far the kernel moves from one output to the next.
    pub fn stride(self, stride: impl Pair) -> Self {
        Self {
            stride: stride.both(),
            ..self
        }
    }

    /// How many zeros are added on each side.
    pub fn padding(self, padding: impl Pair) -> Self {
        Self {
            padding: padding.both(),
            ..self
        }
    }

    /// The distance between the pixels that the kernel reads.
    pub fn dilation(self, dilation: impl Pair) -> Self {
        Self {
            dilation: dilation.both(),
            ..self
        }
    }

    /// Splits the input and the output channels into this many groups that do not mix. With as
    /// many groups as input channels, the convolution is depthwise.
    pub fn groups(self, groups: usize) -> Self {
        Self { groups, ..self }
    }
}

impl Default for ConvOptions {
    fn default() -> Self {
        Self::new()
    }
}

/// The settings of pooling, with PyTorch's meanings and defaults. A kernel size converts to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct PoolOptions {
    pub(super) kernel: [usize; 2],
    pub(super) stride: [usize; 2],
    pub(super) padding: [usize; 2],
}

impl PoolOptions {
    /// Windows of this size, side by side, and no padding.
    pub fn new(kernel: impl Pair) -> Self {
        Self {
            kernel: kernel.both(),
            stride: kernel.both(),
            padding: [0; 2],
        }
    }

    /// How far the window moves from one output to the next.
    pub fn stride(self, stride: impl Pair) -> Self {
        Self {
            stride: stride.both(),
            ..self
        }
    }

    /// The border on each side, at most half the kernel. It never wins a maximum, and counts as
    /// zeros in an average.
    pub fn padding(self, padding: impl Pair) -> Self {
        Self {
            padding: padding.both(),
            ..self
        }
    }
}

impl<P: Pair> From<P> for PoolOptions {
    fn from(kernel: P) -> Self {
        Self::new(kernel)
    }
}
