//! Random ops on random layouts against the model.

use ndspace_array::{Array, raw};

use crate::model::*;

#[test]
fn chains_of_views_pick_the_right_elements() {
    for_seeds(|rng| {
        let start = shape(rng, 1);
        let mut array = Array::from_fn(&start, |i| i as f64)?;
        let values = (0..array.len()).map(|i| i as f64).collect();
        let mut model = Model {
            shape: start,
            values,
        };
        for _ in 0..6 {
            let (dims, axis) = (model.shape.clone(), rng.below(model.shape.len()));
            let len = dims[axis];
            (array, model) = match rng.below(6) {
                0 => {
                    let (from, step) = (rng.below(len / 2 + 1), [1, 2, -1, -3][rng.below(4)]);
                    let to = len - rng.below(len / 3 + 1);
                    let mut picks: Vec<_> = (from..to).collect();
                    if step < 0 {
                        picks.reverse();
                    }
                    let picks: Vec<_> = picks.iter().step_by(isize::unsigned_abs(step)).collect();
                    let pick = |i: &[usize]| model.at(&replaced(i, axis, &[*picks[i[axis]]]));
                    let sliced = Model::new(&replaced(&dims, axis, &[picks.len()]), pick);
                    (array.slice_step(axis, from..to, step)?, sliced)
                }
                1 if len > 0 && dims.len() > 1 => {
                    let i = rng.below(len);
                    (array.index(axis, i)?, model.along(axis, |row| row[i]))
                }
                2 if dims.len() < 5 => {
                    let wider = replaced(&dims, axis, &[2, len]);
                    let repeated = Model::new(&wider, |i| model.at(&replaced(i, axis, &[])));
                    (array.insert_axis(axis)?.broadcast_to(wider)?, repeated)
                }
                3 => {
                    let shape = match len % 2 {
                        0 if dims.len() < 5 => replaced(&dims, axis, &[len / 2, 2]),
                        _ => vec![dims[..axis].iter().product(), dims[axis..].iter().product()],
                    };
                    (array.reshape(&shape)?, Model { shape, ..model })
                }
                _ => {
                    let reversed = |list: &[usize]| list.iter().rev().copied().collect::<Vec<_>>();
                    let flipped = Model::new(&reversed(&dims), |i| model.at(&reversed(i)));
                    (array.t(), flipped)
                }
            };
            model.check(&array);
            assert_eq!(Model::of(&array), model);
            assert_eq!(array.contiguous()?.as_slice()?, model.values);
        }
        Ok(())
    });
}

#[test]
fn element_wise_ops_broadcast() {
    for_seeds(|rng| {
        let dims = shape(rng, 0);
        let (narrow, narrow_too) = (narrower(rng, &dims), narrower(rng, &dims));
        let [(a, x), (b, y), (c, z)] = [&dims, &narrow, &narrow_too].map(|s| operand(rng, s));
        let expect =
            |f: fn(f64, f64, f64) -> f64| Model::new(&dims, |i| f(x.at(i), y.at(i), z.at(i)));
        expect(|x, y, _| y - x).check(&(&b - &a));
        expect(|x, y, _| x.max(y)).check(&a.maximum(&b)?);
        expect(|x, y, z| x * y + z).check(&a.mul_add(&b, &c)?);
        expect(|x, y, z| z - (2.0 - x) * y).check(&(&c - (2.0 - &a) * b.clone()));
        expect(|x, _, _| x.clamp(-2.0, 3.0)).check(&a.clamp(-2.0, 3.0)?);
        expect(|x, _, _| x.max(0.0)).check(&a.cast::<u8>()?.cast()?);
        expect(|x, y, z| if x > y { z } else { 7.0 }).check(&a.greater(&b)?.select(&c, 7.0)?);
        expect(|x, y, _| x * x - y).check(&a.zip_map(&b, |x, y| x * x - y)?);
        x.check(&a);
        y.check(&b);
        Ok(())
    });
}

#[test]
fn writes_change_one_array_only() {
    for_seeds(|rng| {
        let dims = shape(rng, 1);
        let narrow = narrower(rng, &dims);
        let ((mut a, x), (b, y)) = (operand(rng, &dims), operand(rng, &narrow));
        let snapshot = (rng.below(2) == 0).then(|| a.clone());
        a -= &b;
        a.add_scaled(3.0, &b)?;
        let updated = Model::new(&dims, |i| x.at(i) + 2.0 * y.at(i));
        updated.check(&a);

        let axis = rng.below(dims.len());
        let len = dims[axis];
        let (part, z) = operand(rng, &replaced(&dims, axis, &[len.div_ceil(2)]));
        let mut view = a.view_mut()?.slice_step(axis, .., -2)?;
        view.assign(&part)?;
        view *= 2.0;
        let expected = Model::new(&dims, |i| match len - 1 - i[axis] {
            back if back % 2 == 0 => 2.0 * z.at(&replaced(i, axis, &[back / 2])),
            _ => updated.at(i),
        });
        expected.check(&a);
        a.assign(&b)?;
        Model::new(&dims, |i| y.at(i)).check(&a);
        snapshot.inspect(|snapshot| x.check(snapshot));
        Ok(())
    });
}

#[test]
fn reductions_match() {
    for_seeds(|rng| {
        let dims = shape(rng, 1);
        let ((a, x), axis) = (operand(rng, &dims), rng.below(dims.len()));
        let sum = |row: Vec<f64>| row.iter().sum();
        let most = |row: Vec<f64>| row.into_iter().fold(f64::MIN, f64::max);
        assert_eq!(a.sum()?, sum(x.values.clone()));
        assert_eq!(a.sum_axis(..)?.item()?, a.sum()?);
        assert_eq!(a.dot(&a)?, x.values.iter().map(|v| v * v).sum::<f64>());
        x.along(axis, sum).check(&a.sum_axis(axis)?);
        if dims.len() == 3 {
            x.along(2, sum).along(0, sum).check(&a.sum_axis([0, 2])?);
        }
        if dims[axis] == 0 {
            assert!(a.max_axis(axis).is_err() && a.argmax(axis).is_err() && a.max().is_err());
            return Ok(());
        }
        x.along(axis, most).check(&a.max_axis(axis)?);
        let first =
            |row: Vec<f64>| row.iter().position(|&v| v == most(row.clone())).unwrap() as f64;
        x.along(axis, first).check(&a.argmax(axis)?.cast()?);
        let mean = |row: Vec<f64>| sum(row) / dims[axis] as f64;
        x.along(axis, mean).check(&a.mean_axis(axis)?);
        let totals = x.along(axis, |row| row.iter().map(|v| v.exp()).sum());
        for (i, p) in indices(&dims).iter().zip(a.softmax(axis)?.to_vec()?) {
            assert!((p - x.at(i).exp() / totals.at(&replaced(i, axis, &[]))).abs() < 1e-12);
        }
        Ok(())
    });
}

#[test]
fn matmul_follows_numpy() {
    for_seeds(|rng| {
        let [m, k, n] = [(); 3].map(|()| [0, 1, 1, 2, 3, 5, 7, 9][rng.below(8)]);
        let batch: Vec<_> = (0..rng.below(3)).map(|_| rng.below(4)).collect();
        let mut batches = [batch.clone(), narrower(rng, &batch)];
        rng.shuffle(&mut batches);
        let (a, x) = operand(rng, &[&batches[0][..], &[m, k]].concat());
        let (b, y) = operand(rng, &[&batches[1][..], &[k, n]].concat());
        let (v, z) = operand(rng, &[k]);
        let dot = |term: &dyn Fn(usize) -> f64| (0..k).map(term).sum();
        let r = batch.len();
        let product = Model::new(&[&batch[..], &[m, n]].concat(), |i| {
            dot(&|p| x.at(&replaced(i, r + 1, &[p])) * y.at(&replaced(i, r, &[p])))
        });
        product.check(&a.matmul(&b)?);
        let times_v = |row: Vec<f64>| dot(&|p| row[p] * z.values[p]);
        x.along(a.ndim() - 1, times_v).check(&a.matmul(&v)?);
        y.along(b.ndim() - 2, times_v).check(&v.matmul(&b)?);
        z.along(0, times_v).check(&v.matmul(&v)?);
        let (mut out, old) = operand(rng, &product.shape);
        raw::matmul_into(&mut out, &a, &b, true)?;
        Model::new(&old.shape, |i| old.at(i) + product.at(i)).check(&out);
        Ok(())
    });
}

#[test]
fn take_scatter_concat_and_stack_match() {
    for_seeds(|rng| {
        let dims = shape(rng, 1);
        let ((a, x), axis) = (operand(rng, &dims), rng.below(dims.len()));
        let len = dims[axis];
        let picks: Vec<_> = (0..rng.below(5).min(len * 9))
            .map(|_| rng.below(len))
            .collect();
        let reversed = Array::from_fn([picks.len()], |i| picks[picks.len() - 1 - i] as u32)?;
        let chosen = reversed.slice_step(0, .., -1)?;
        let other = replaced(&dims, axis, &[picks.len()]);
        Model::new(&other, |i| x.at(&replaced(i, axis, &[picks[i[axis]]])))
            .check(&a.take(axis, &chosen)?);

        let (b, y) = operand(rng, &other);
        let mut sums = a.clone();
        raw::scatter_add(&mut sums, axis, &chosen, &b)?;
        let added = |i: &[usize]| {
            let sources = (0..picks.len()).filter(|&j| picks[j] == i[axis]);
            x.at(i) + sources.map(|j| y.at(&replaced(i, axis, &[j]))).sum::<f64>()
        };
        Model::new(&dims, added).check(&sums);

        let joined = |i: &[usize]| match i[axis].checked_sub(len) {
            Some(j) => y.at(&replaced(i, axis, &[j])),
            None => x.at(i),
        };
        Model::new(&replaced(&dims, axis, &[len + picks.len()]), joined)
            .check(&Array::concat(axis, &[&a, &b])?);
        let stacked = |i: &[usize]| x.at(&replaced(i, axis, &[])) + i[axis] as f64;
        Model::new(&replaced(&dims, axis, &[2, len]), stacked)
            .check(&Array::stack(axis, &[a.clone(), &a + 1.0])?);
        Ok(())
    });
}

#[test]
fn argmax_counts_several_axes_as_one() -> ndspace_arena::Result<()> {
    let mut x = Array::<f32>::zeros([2, 3, 4])?;
    x.set([1, 0, 2], 5.0)?;
    x.set([0, 2, 3], 7.0)?;
    assert_eq!(x.argmax(..)?.item()?, 11);
    assert_eq!(x.argmax([1, 2])?.to_vec()?, [11, 2]);
    assert_eq!(x.argmax([0, 2])?.to_vec()?, [6, 0, 3]);
    assert_eq!((-x).argmin([0, 1])?.to_vec()?, [0, 0, 3, 2]);
    Ok(())
}
