//! An empty array costs nothing, however long its other axes are. An op that walked them would
//! never end here.

use ndspace_arena::{ErrorKind, Result};
use ndspace_array::{Array, ConvOptions, Mask, PoolOptions, raw};

const HUGE: usize = 1 << 50;

fn zeros<const N: usize>(shape: [usize; N]) -> Array<'static> {
    Array::zeros(shape).unwrap()
}

#[test]
fn picking_and_joining() -> Result<()> {
    let (none, one) = (Array::zeros([0])?, Array::from_slice([1], &[2u32])?);
    for (mut x, indices) in [(zeros([HUGE, 0, 1]), &none), (zeros([HUGE, 3, 0]), &one)] {
        let taken = x.take(1, indices)?;
        assert_eq!(taken.shape(), [HUGE, indices.len(), x.shape()[2]]);
        raw::scatter_add(&mut x, 1, indices, &taken)?;
        assert_eq!(Array::concat(0, &[&x, &x])?.shape()[0], 2 * HUGE);
        assert_eq!(Array::stack(1, &[&x, &x])?.shape()[..2], [HUGE, 2]);
    }
    let outside = zeros([HUGE, 2, 0]).take(1, &one);
    assert_eq!(outside.unwrap_err().kind(), ErrorKind::Index);
    Ok(())
}

#[test]
fn element_wise_ops_and_reads() -> Result<()> {
    for mut x in [zeros([HUGE, 0]), zeros([0, HUGE])] {
        let y = (&x + zeros([1, 1])).tanh()?.t().copy()?.t();
        x += y.greater(0.0)?.select(&y, 1.0)?.map(f32::round)?;
        assert_eq!(raw::dropout(&x, 0.5, 1)?.cast::<u8>()?.to_vec()?, []);
        assert!(x == y && x.equal(&y)?.all()?);
        assert_eq!((x.to_string().as_str(), x.iter()?.count()), ("[]", 0));
    }
    Ok(())
}

#[test]
fn reductions() -> Result<()> {
    for shape in [[HUGE, 3, 0], [0, 3, HUGE]] {
        let x = zeros(shape);
        assert_eq!((x.sum()?, x.dot(&x)?), (0.0, 0.0));
        assert_eq!(x.sum_axis([0, 2])?, zeros([3]));
        assert!(x.var_axis([0, 2], 0)?.get([0])?.is_nan());
        assert!(x.max_axis(1)?.is_empty() && x.argmax(1)?.is_empty());
        for axis in 0..3 {
            assert_eq!(x.softmax(axis)?.log_softmax(axis)?.shape(), shape);
        }
        let channels = zeros([3]);
        assert_eq!(raw::sum_per_channel(&x)?, channels);
        assert_eq!(raw::centred_dot(&x, &channels, None)?, channels);
        assert_eq!(raw::centred_affine(&x, [&channels; 3], None)?, x);
    }
    let (_, grad) = raw::cross_entropy(&zeros([0, HUGE]), &Array::zeros([0])?, true)?;
    assert_eq!(grad.unwrap().shape(), [0, HUGE]);
    Ok(())
}

#[test]
fn products_and_sequences() -> Result<()> {
    let (x, none) = (zeros([HUGE, 0, 2]), zeros([0]));
    assert_eq!(x.matmul(&zeros([2, 2]))?, x);
    assert_eq!(x.attention(&x, &x, Mask::Causal)?, x);
    assert_eq!(raw::attention_grad([&x; 3], (Mask::None, None), &x)?[1], x);
    let stacked = zeros([HUGE, 0, 3, 1, 2]);
    assert!(raw::self_attention(&stacked, (Mask::None, None), None)?.is_empty());
    let rows = zeros([HUGE, 0]);
    assert_eq!(rows.layer_norm(&none, &none, 1e-5)?, rows);
    assert_eq!(raw::layer_norm_grad([&rows, &none, &rows], 1e-5)?[0], rows);
    Ok(())
}

#[test]
fn images() -> Result<()> {
    let (options, window) = (ConvOptions::new(), PoolOptions::new(1));
    let side = 1 << 15;
    for (x, weight) in [
        (zeros([HUGE, 0, 2, 2]), zeros([0, 0, 1, 1])),
        (zeros([0, 2, side, side]), zeros([2, 2, 1, 1])),
    ] {
        assert_eq!(raw::conv2d(&x, &weight, None, options)?, x);
        assert_eq!(raw::conv2d_input_grad(x.shape(), &weight, &x, options)?, x);
        let dw = raw::conv2d_weight_grad(&x, weight.shape(), &x, options)?;
        assert_eq!(dw, weight);
        let (y, winners) = raw::max_pool2d(&x, window, true)?;
        let dx = raw::max_pool2d_grad(x.shape(), &winners.unwrap(), &y, window)?;
        assert_eq!(dx, x);
        let y = raw::avg_pool2d(&x, window)?;
        assert_eq!(raw::avg_pool2d_grad(x.shape(), &y, window)?, x);
    }
    let (x, weight) = (zeros([1, 0, side, side]), zeros([2, 0, side, side]));
    let bias = Array::from_slice([2], &[1.0, 2.0])?;
    let y = raw::conv2d(&x, &weight, Some(&bias), options)?;
    assert_eq!(y, bias.reshape([1, 2, 1, 1])?);
    Ok(())
}
