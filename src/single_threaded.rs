use ndspace_array::raw::SingleThreaded;

/// Runs `body`, and computes each of its ops on this thread alone.
///
/// No such op starts, wakes or waits for a worker, so it suits a thread with a deadline, or one of
/// several that fill the cores between them. Other threads still share their ops, and the results
/// are the same.
///
/// ```
/// # use ndspace::prelude::*;
/// let x = Array::<f32>::ones([256, 256])?;
/// let y = ndspace::single_threaded(|| x.matmul(&x))?;
/// assert_eq!(y.max()?, 256.0);
/// # Ok::<(), Error>(())
/// ```
pub fn single_threaded<R>(body: impl FnOnce() -> R) -> R {
    // The default count is read from the system once. That must not wait for the first large op.
    crate::threads();
    let _guard = SingleThreaded::begin();
    body()
}
