//! Ops that choose their loop by the layout, against their definitions.

use ndspace::{Number, prelude::*};

use crate::{assert_fails, scope};

/// Small whole numbers, whose sums are exact in any order.
fn whole<T: Number>(shape: &[usize]) -> Result<Array<'static, T>> {
    let rng = &mut Rng::seed(shape.iter().sum::<usize>() as u64);
    Array::from_fn(shape, |_| T::from_f64(rng.below(9) as f64))
}

/// Arrays of `shape` that are contiguous, sliced, stepped, reversed, repeated or permuted.
fn layouts<T: Number>(shape @ [a, b, c]: [usize; 3]) -> Result<Vec<Array<'static, T>>> {
    let mut all = vec![
        whole(&shape)?,
        whole(&[a, c, b])?.swap_axes(1, 2)?,
        whole(&[b, c, a])?.permute([2, 0, 1])?,
    ];
    for axis in 0..3 {
        let (mut long, mut short) = (shape, shape);
        (long[axis], short[axis]) = (2 * shape[axis], 1);
        let long = whole(&long)?;
        all.push(long.slice(axis, shape[axis]..)?);
        all.push(long.slice_step(axis, 1.., 2)?);
        all.push(whole(&shape)?.slice_step(axis, .., -1)?);
        all.push(whole(&short)?.broadcast_to(shape)?);
    }
    Ok(all)
}

/// Calls `check` with each layout and axis of shapes that have one lane, a few and many. It also gets
/// the elements, and the length and the stride of that axis among them.
fn along_each_axis<T: Number>(
    check: impl Fn(&Array<'static, T>, usize, &[T], [usize; 2]) -> Result<()>,
) -> Result<()> {
    for shape in [[2, 35, 3], [3, 1, 9], [2, 2, 515]] {
        for x in layouts::<T>(shape)? {
            let values = x.to_vec()?;
            for axis in 0..3 {
                let stride = shape[axis + 1..].iter().product();
                check(&x, axis, &values, [shape[axis], stride])?;
            }
        }
    }
    Ok(())
}

/// Position `at`, moved to `index` along an axis.
fn moved(at: usize, index: usize, [len, stride]: [usize; 2]) -> usize {
    at - at / stride % len * stride + index * stride
}

#[test]
fn running_sums_go_forwards_and_their_gradients_backwards() -> Result<()> {
    along_each_axis::<f32>(|x, axis, values, [len, stride]| {
        let (mut forwards, mut backwards) = (values.to_vec(), values.to_vec());
        for at in (0..values.len()).filter(|at| at / stride % len > 0) {
            let mirror = values.len() - 1 - at;
            forwards[at] += forwards[at - stride];
            backwards[mirror] += backwards[mirror + stride];
        }
        assert_eq!(x.cumsum(axis)?.to_vec()?, forwards);
        assert_eq!(
            ndspace_array::raw::cumsum(x, axis, true)?.to_vec()?,
            backwards
        );
        Ok(())
    })
}

#[test]
fn rolls_move_each_element() -> Result<()> {
    along_each_axis::<i32>(|x, axis, values, lane @ [len, stride]| {
        for shift in [0, 1, len - 1] {
            let from = |at| values[moved(at, (at / stride + len - shift) % len, lane)];
            let want: Vec<_> = (0..values.len()).map(from).collect();
            assert_eq!(x.roll(axis, shift as isize)?.to_vec()?, want);
        }
        Ok(())
    })
}

#[test]
fn each_index_stays_in_its_lane() -> Result<()> {
    along_each_axis::<i64>(|x, axis, values, lane @ [len, _]| {
        let index = |at: usize| at * at / 3 % len;
        let mut indices = Array::from_fn(x.shape(), |at| index(at) as u32)?;
        let (mut picked, mut sums) = (Vec::new(), values.to_vec());
        for (at, value) in values.iter().enumerate() {
            picked.push(values[moved(at, index(at), lane)]);
            sums[moved(at, index(at), lane)] += value;
        }
        assert_eq!(x.gather(axis, &indices)?.to_vec()?, picked);
        assert_eq!(x.scatter_add(axis, &indices, x)?.to_vec()?, sums);

        indices.set([0, 0, 1], len as u32)?;
        assert_fails(x.gather(axis, &indices), ErrorKind::Index, &["position 1"]);
        assert_fails(
            x.scatter_add(axis, &indices, x),
            ErrorKind::Index,
            &["position 1"],
        );
        Ok(())
    })
}

#[test]
fn reductions_of_a_view_are_those_of_its_copy() -> Result<()> {
    let target = whole::<f64>(&[3, 2, 5])?.swap_axes(0, 1)?;
    for x in layouts::<f64>([2, 3, 5])? {
        let (dense, dense_target) = (x.copy()?, target.copy()?);
        assert_eq!(x.huber(&target, 2.0)?, dense.huber(&dense_target, 2.0)?);
        for axis in 0..3 {
            let want = dense.exp()?.sum_axis(axis)?.ln()?;
            assert!(x.logsumexp(axis)?.all_close(&want, 1e-12, 1e-12)?);
        }
    }
    Ok(())
}

#[test]
fn rotary_reads_any_rows_and_any_angles() -> Result<()> {
    let scope = scope();
    for half in [1, 5] {
        let mut tables = layouts::<f32>([2, 3, half])?;
        tables.extend([whole(&[3, half])?, whole(&[2, 1, half])?, whole(&[half])?]);
        for x in layouts::<f32>([2, 3, 2 * half])? {
            let (a, b) = (x.slice(2, ..half)?, x.slice(2, half..)?);
            for cos in &tables {
                let sin = &cos.add(1.0)?;
                let want = Array::concat(2, &[&a * cos - &b * sin, &b * cos + &a * sin])?;
                assert_eq!(x.within(&scope).rotary(cos, sin)?, want);
            }
        }
    }
    let (row, angle) = (Array::from_slice([2], &[1.0, 2.0])?, Array::ones([1])?);
    assert_eq!(row.rotary(&angle, &angle)?.to_vec()?, [-1.0, 3.0]);
    assert_eq!(
        row.broadcast_to([0, 2])?.rotary(&angle, &angle)?.shape(),
        [0, 2]
    );
    Ok(())
}
