//! The host memory in which values travel between replicas.

use std::{
    any::Any,
    ops::{Deref, Range},
};

use ndspace_array::raw;

use crate::{Array, Config, Device, Element, Float, Result, Workspace};

/// Large enough to hide the latency of a sum, and small enough to stay in a cache meanwhile.
const MAX_BYTES: usize = 1 << 20;

pub(super) struct Bucket<T> {
    pub(super) values: Array<'static, T>,
    /// As long as `values`, for the sums.
    pub(super) spare: Array<'static, T>,
    pinned_for: Device,
}

impl<T: Float> Bucket<T> {
    pub(super) const MAX_LEN: usize = MAX_BYTES / size_of::<T>();

    fn new(len: usize, device: &Device) -> Result<Self> {
        let zeros = || {
            if device.is_cpu() {
                return Array::zeros([len]);
            }
            // A lease is how an array keeps pinned memory without a scope.
            Workspace::new(&Config::circular(1).on(device.pinned()))?
                .scoped(|scope| Array::zeros_in([len], scope)?.lease())
        };
        Ok(Self {
            values: zeros()?,
            spare: zeros()?,
            pinned_for: device.clone(),
        })
    }
}

/// A replica's buckets, one per element type. They are made on first use, and only ever grow.
#[derive(Default)]
pub(super) struct Buckets(Vec<Box<dyn Any>>);

impl Buckets {
    /// A bucket for `len` values that come from `device`.
    pub(super) fn get<T: Float>(&mut self, len: usize, device: &Device) -> Result<&mut Bucket<T>> {
        if !self.0.iter().any(|bucket| bucket.is::<Bucket<T>>()) {
            self.0.push(Box::new(Bucket::<T>::new(len, device)?));
        }
        let mut buckets = self.0.iter_mut();
        let bucket: &mut Bucket<T> = buckets
            .find_map(|bucket| bucket.downcast_mut())
            .expect("pushed above");
        let device = if device.is_cpu() {
            &bucket.pinned_for
        } else {
            device
        };
        if bucket.values.len() < len || bucket.pinned_for != *device {
            *bucket = Bucket::new(len.max(bucket.values.len()), device)?;
        }
        Ok(bucket)
    }
}

/// A walk along arrays that are laid end to end. It copies the stretch that `B`, a slice, holds now.
pub(super) struct BucketCursor<B> {
    bucket: B,
    /// The positions of the slice's values.
    stretch: Range<usize>,
    /// The position of the next array.
    pub(super) passed: usize,
    /// The GPU of the arrays passed, if one was on any.
    pub(super) device: Device,
}

impl<T, B: Deref<Target = [T]>> BucketCursor<B> {
    pub(super) fn new(bucket: B, start: usize) -> Self {
        Self {
            stretch: start..start + bucket.len(),
            bucket,
            passed: 0,
            device: Device::cpu(),
        }
    }

    /// Steps over `len` values. Gives the first of them that is in the bucket, and its range there.
    fn pass(&mut self, len: usize) -> Option<(usize, Range<usize>)> {
        let (at, Range { start, end }) = (self.passed, self.stretch.clone());
        self.passed += len;
        let (from, to) = (at.max(start), self.passed.min(end));
        (from < to).then(|| (from - at, from - start..to - start))
    }
}

impl<T: Float> BucketCursor<&mut [T]> {
    /// Contributes `weight` times `x` to the sum. With a weight of 0, `x` is not read.
    pub(super) fn put(&mut self, x: &Array<'_, T>, weight: T) -> Result<()> {
        let is_on_host = x.device().is_cpu();
        if !is_on_host {
            self.device = x.device();
        }
        let Some((first, part)) = self.pass(x.len()) else {
            return Ok(());
        };
        let part = &mut self.bucket[part];
        if weight == T::ZERO {
            // Unlike 0, it changes no bit of what it is added to.
            part.fill(-T::ZERO);
        } else if weight == T::ONE {
            raw::read_range(x, first, part)?;
        } else if is_on_host && x.is_contiguous() {
            let pairs = part.iter_mut().zip(&x.as_slice()?[first..]);
            pairs.for_each(|(to, &from)| *to = from * weight);
        } else {
            raw::read_range(x, first, part)?;
            part.iter_mut().for_each(|value| *value = *value * weight);
        }
        Ok(())
    }

    /// As [`put`](Self::put) with a weight of 1 or 0, for an array of a narrower type.
    pub(super) fn put_widened<W: Element>(&mut self, x: &Array<'_, W>, counts: bool) -> Result<()> {
        let Some((first, part)) = self.pass(x.len()) else {
            return Ok(());
        };
        let mut narrow = vec![W::from_f64(-0.0); part.len()];
        if counts {
            raw::read_range(x, first, &mut narrow)?;
        }
        let pairs = self.bucket[part].iter_mut().zip(narrow);
        pairs.for_each(|(to, from)| *to = from.cast());
        Ok(())
    }

    pub(super) fn put_flag(&mut self, flag: bool) {
        if let Some((_, part)) = self.pass(1) {
            self.bucket[part.start] = flag.cast();
        }
    }
}

impl<T: Float> BucketCursor<&[T]> {
    /// Writes the sum to `x`.
    pub(super) fn take(&mut self, x: &mut Array<'static, T>) -> Result<()> {
        match self.pass(x.len()) {
            Some((first, part)) => raw::write_range(x, first, &self.bucket[part]),
            None => Ok(()),
        }
    }

    /// As [`take`](Self::take), for an array of a narrower type.
    pub(super) fn take_narrowed<W: Element>(&mut self, x: &mut Array<'static, W>) -> Result<()> {
        let Some((first, part)) = self.pass(x.len()) else {
            return Ok(());
        };
        let narrow: Vec<W> = self.bucket[part].iter().map(|sum| sum.cast()).collect();
        raw::write_range(x, first, &narrow)
    }

    /// Sets `flag` to whether any replica put it.
    pub(super) fn take_flag(&mut self, flag: &mut bool) {
        if let Some((_, part)) = self.pass(1) {
            *flag = self.bucket[part.start] != T::ZERO;
        }
    }
}
