//! The running averages of one parameter, and the forms that they can have.

use std::collections::BTreeMap;

use ndspace_array::{bail, raw::MOMENT_BLOCK};

use crate::{AnyArray, Array, DType, Device, Element, Float, Result};

/// How [`Adam`](super::Adam) stores its two moments.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Moments {
    /// In the parameter's own type.
    #[default]
    Full,
    /// In a byte each, with a scale for every 256 elements, which is about a quarter of `f32`'s
    /// memory. A parameter of fewer than 4,096 elements keeps full moments.
    ///
    /// A gradient that is not finite spoils all the elements that share its scale. The rounding
    /// follows from the step's number, so a run repeats.
    EightBit,
}

/// Smaller parameters, such as biases and norms, have little to save and much to lose.
const FEWEST_CODED: usize = 4096;

/// The arrays that an optimiser keeps for each parameter that trains.
#[derive(Clone, Copy, Debug)]
pub(crate) struct MomentFormat {
    pub(crate) names: &'static [&'static str],
    pub(crate) precision: Moments,
}

/// The name, the element type and the shape of an array.
pub(crate) type ArrayForm = (String, DType, Vec<usize>);

impl MomentFormat {
    /// Whether a parameter of this shape has codes and scales, instead of full moments.
    pub(crate) fn is_coded(&self, shape: &[usize]) -> bool {
        self.precision == Moments::EightBit && shape.iter().product::<usize>() >= FEWEST_CODED
    }

    /// The arrays of a parameter of this shape.
    pub(crate) fn arrays<T: Float>(&self, shape: &[usize]) -> Vec<ArrayForm> {
        let form = |suffix, dtype, shape: Vec<usize>| {
            (self.names.iter()).map(move |name| (format!("{name}{suffix}"), dtype, shape.clone()))
        };
        if !self.is_coded(shape) {
            return form("", T::DTYPE, shape.into()).collect();
        }
        let blocks = shape.iter().product::<usize>().div_ceil(MOMENT_BLOCK);
        let codes = form(".codes", DType::U8, shape.into());
        codes
            .chain(form(".scales", T::DTYPE, vec![blocks]))
            .collect()
    }
}

#[derive(Clone, Debug)]
pub(super) enum Averages<T: Float> {
    /// Zeros that have no memory.
    Absent,
    Full(Vec<Array<'static, T>>),
    Coded(Box<CodedAverages<T>>),
}

/// Of the first and the second moment.
#[derive(Clone, Debug)]
pub(super) struct CodedAverages<T: Float> {
    pub(super) codes: [Array<'static, u8>; 2],
    pub(super) scales: [Array<'static, T>; 2],
}

pub(super) type NamedArrays = BTreeMap<String, AnyArray<'static>>;

impl<T: Float> Averages<T> {
    #[cold]
    pub(super) fn zeros(format: MomentFormat, shape: &[usize], device: &Device) -> Result<Self> {
        fn zeros<U: Element>(shape: &[usize], device: &Device) -> Result<AnyArray<'static>> {
            let like = Array::<U>::zeros([1])?.to_device(device)?;
            like.new_zeros(shape).map(AnyArray::from)
        }
        let arrays = format.arrays::<T>(shape).into_iter();
        let arrays = arrays.map(|(_, dtype, shape)| match dtype {
            DType::U8 => zeros::<u8>(&shape, device),
            _ => zeros::<T>(&shape, device),
        });
        Self::from_arrays(format.is_coded(shape), arrays.collect::<Result<_>>()?)
    }

    /// Takes those of parameter `at` out of `arrays`.
    pub(super) fn import(
        format: MomentFormat,
        (at, shape): (usize, &[usize]),
        mut arrays: NamedArrays,
    ) -> Result<Self> {
        let take = |(name, dtype, shape): ArrayForm| match arrays.remove(&name) {
            Some(array) if (array.dtype(), array.shape()) == (dtype, &shape[..]) => Ok(array),
            _ => bail!(
                Shape,
                "the state of parameter {at} needs a {name:?} of shape {shape:?} and type {dtype}"
            ),
        };
        let arrays = format.arrays::<T>(shape).into_iter().map(take);
        Self::from_arrays(format.is_coded(shape), arrays.collect::<Result<_>>()?)
    }

    /// Handles to the arrays, by name.
    pub(super) fn export(&self, format: MomentFormat, shape: &[usize]) -> NamedArrays {
        let arrays: Vec<AnyArray<'static>> = match self {
            Self::Absent => Vec::new(),
            Self::Full(moments) => moments.iter().map(AnyArray::from).collect(),
            Self::Coded(coded) => (coded.codes.iter().map(AnyArray::from))
                .chain(coded.scales.iter().map(AnyArray::from))
                .collect(),
        };
        let names = format.arrays::<T>(shape).into_iter().map(|(name, ..)| name);
        names.zip(arrays).collect()
    }

    /// `arrays` are in the order of [`MomentFormat::arrays`].
    fn from_arrays(is_coded: bool, arrays: Vec<AnyArray<'static>>) -> Result<Self> {
        if !is_coded {
            let moments = arrays.into_iter().map(AnyArray::downcast);
            return moments.collect::<Result<_>>().map(Self::Full);
        }
        let [m, v, m_scales, v_scales] = arrays.try_into().expect("only Adam has codes");
        Ok(Self::Coded(Box::new(CodedAverages {
            codes: [m.downcast()?, v.downcast()?],
            scales: [m_scales.downcast()?, v_scales.downcast()?],
        })))
    }
}
