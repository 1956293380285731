//! Matrix products in every layout.

use ndspace::{Element, Float, prelude::*};
use ndspace_array::raw;

use super::Run;

/// A matrix stored by rows, by columns, with padded rows, with gaps, and as one repeated row.
pub fn layouts<T: Element>(
    run: &mut Run,
    rows: usize,
    cols: usize,
) -> Result<[Array<'static, T>; 5]> {
    Ok([
        run.random([rows, cols], 1.0)?,
        run.random([cols, rows], 1.0)?.t(),
        run.random([rows, cols + 3], 1.0)?.slice(1, 3..)?,
        run.random([rows, 2 * cols], 1.0)?.slice_step(1, .., 2)?,
        run.random([cols], 1.0)?.broadcast_to([rows, cols])?,
    ])
}

pub fn matmul<T: Float>(run: &mut Run) -> Result<()> {
    for [m, k, n] in [
        [5, 7, 3],
        [65, 33, 70],
        [1, 40, 9],
        [9, 1, 4],
        [6, 17, 1],
        [3, 0, 2],
        [0, 4, 2],
    ] {
        let tolerance = 4.0 * k as f64 + 4.0;
        let (lefts, rights) = (layouts::<T>(run, m, k)?, layouts::<T>(run, k, n)?);
        for (a, b) in lefts
            .iter()
            .flat_map(|a| rights.iter().map(move |b| (a, b)))
        {
            run.close("matmul", &a.matmul(b)?, tolerance)?;
        }
        let (bias, mut sum) = (run.random([n], 1.0)?, run.random([m, n], 1.0)?);
        run.close(
            "linear",
            &raw::linear(&lefts[0], &rights[1].t(), Some(&bias))?,
            tolerance,
        )?;
        raw::matmul_into(&mut sum, &lefts[1], &rights[0], true)?;
        run.close("an accumulated product", &sum, tolerance)?;
    }
    let (a, b) = (
        run.random::<T>([2, 3, 5, 7], 1.0)?,
        run.random([2, 3, 7, 4], 1.0)?,
    );
    let (matrix, vector) = (a.index(0, 1)?.index(0, 2)?, run.random([7], 1.0)?);
    for (name, product) in [
        ("a batch", a.matmul(&b)),
        (
            "a batch on two strided axes",
            a.swap_axes(0, 1)?.matmul(&b.swap_axes(0, 1)?),
        ),
        (
            "a reversed batch",
            a.index(0, 0)?
                .slice_step(0, .., -1)?
                .matmul(&b.index(0, 1)?),
        ),
        ("a broadcast batch", a.slice(1, ..1)?.matmul(&b)),
        ("a matrix times a batch", matrix.matmul(&b)),
        ("a batch times a vector", a.matmul(&vector)),
        ("a vector times a batch", vector.matmul(&b)),
    ] {
        run.close(name, &product?, 32.0)?;
    }
    Ok(())
}

/// Several tiles each way, sums that are split, and batches with several strides.
pub fn tiles<T: Float>(run: &mut Run) -> Result<()> {
    for [m, k, n] in [[67, 19, 131], [3, 1100, 5]] {
        let (a, b) = (layouts::<T>(run, m, k)?, layouts::<T>(run, k, n)?);
        let bias = run.random([n], 1.0)?;
        for (a, b) in [(&a[0], &b[1]), (&a[1], &b[2])] {
            let mut sum = raw::linear(a, &b.t(), Some(&bias))?;
            raw::matmul_into(&mut sum, a, b, true)?;
            run.close("a product, twice", &sum, 512.0)?;
        }
    }
    for [outer, heads, depth] in [[2, 3, 5], [3, 2, 1030]] {
        let mut projected = |rows| {
            let x = run.random::<T>([2, outer + 1, rows, heads, depth], 1.0)?;
            x.slice(1, 1..)?.swap_axes(2, 3)
        };
        let (a, b) = (projected(4)?, projected(3)?.swap_axes(3, 4)?);
        run.close("heads of a projection", &a.matmul(&b)?, 256.0)?;
    }
    Ok(())
}
