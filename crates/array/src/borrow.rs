//! Arrays over elements that are already there.

use ndspace_arena::{Result, Scope, Scratch, raw::Home};
use ndspace_ops::Element;

use crate::{
    Array,
    geometry::{Layout, Shape},
    storage::Storage,
};

impl<'s, T: Element> Array<'s, T> {
    /// An array over `values`, taken in row-major order, whose results go to `scope`.
    ///
    /// Nothing is copied until the array is written to, detached or leveraged, and `values` never
    /// change. A `Vec` or a [`Scratch`] can be lent too.
    ///
    /// ```
    /// # use {ndspace_arena::*, ndspace_array::*};
    /// let scope = Workspace::new(&Config::learning())?.enter();
    /// let mut frames = vec![0.5f32, 1.5, 2.0, 4.0];
    /// let stereo = Array::borrow_in([2, 2], &frames, &scope)?;
    /// let left = stereo.index(1, 0)?.detach()?;
    /// drop(stereo);
    /// frames.clear();
    /// assert_eq!(left.to_vec()?, [0.5, 2.0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// The values stay borrowed for as long as any view or clone of the array lives:
    ///
    /// ```compile_fail,E0502
    /// # use {ndspace_arena::*, ndspace_array::*};
    /// # let scope = Workspace::new(&Config::learning())?.enter();
    /// # let mut frames = vec![0.5f32, 1.5, 2.0, 4.0];
    /// let left = Array::borrow_in([2, 2], &frames, &scope)?.index(1, 0)?;
    /// frames.clear();
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// Another home does not lengthen the borrow:
    ///
    /// ```compile_fail,E0597
    /// # use {ndspace_arena::*, ndspace_array::*};
    /// # let scope = Workspace::new(&Config::learning())?.enter();
    /// let kept = {
    ///     let frames = vec![0.5f32, 1.5];
    ///     Array::borrow_in([2], &frames, &scope)?.within(&scope)
    /// };
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias("from_slice_view", "view", "from_blob"))]
    #[track_caller]
    pub fn borrow_in(
        shape: impl AsRef<[usize]>,
        values: &'s [T],
        scope: &'s Scope,
    ) -> Result<Self> {
        let (op, home) = ("borrow_in", Home::of(scope));
        let shape = Shape::holding(op, shape.as_ref(), values.len())?;
        Ok(Self {
            storage: Storage::borrow(values, home, op)?,
            home,
            layout: Layout::row_major(&shape),
        })
    }

    /// An array that takes over the bytes of `scratch`, in row-major order, and whose results go to
    /// `scope`. Nothing is copied, and it can be written in place like any other.
    ///
    /// ```
    /// # use {ndspace_arena::*, ndspace_array::*};
    /// let scope = Workspace::new(&Config::learning())?.enter();
    /// let mut samples = scope.scratch_with(6, |i| 5.0 - i as f32)?;
    /// samples.sort_by(f32::total_cmp);
    /// let doubled = Array::from_scratch_in([2, 3], samples, &scope)? * 2.0;
    /// assert_eq!(doubled.get([1, 2])?, 10.0);
    /// assert_eq!(scope.workspace().stats().peak_live_bytes, 64); // one buffer
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// The array cannot outlive the scope of the scratch:
    ///
    /// ```compile_fail,E0597
    /// # use {ndspace_arena::*, ndspace_array::*};
    /// let outer = Workspace::new(&Config::learning())?.enter();
    /// let kept = {
    ///     let inner = Workspace::new(&Config::learning())?.enter();
    ///     Array::from_scratch_in([4], inner.scratch(4, 0f32)?, &outer)?
    /// };
    /// # Ok::<(), Error>(())
    /// ```
    pub fn from_scratch_in(
        shape: impl AsRef<[usize]>,
        scratch: Scratch<'s, T>,
        scope: &'s Scope,
    ) -> Result<Self> {
        let shape = Shape::holding("from_scratch_in", shape.as_ref(), scratch.len())?;
        Ok(Self {
            storage: Storage::from_scratch(scratch),
            home: Home::of(scope),
            layout: Layout::row_major(&shape),
        })
    }
}
