//! Loops as they are commonly written, with no thought of workspaces. Each carries its state from
//! turn to turn, and gives a number that shows whether two runs computed the same.

use candle_core::{D, Device, Tensor, Var};
use faer::{Mat, Scale};
use ndarray::{Array1, Array2, Axis, s};

use crate::Outcome;

pub type Turn = Box<dyn FnMut() -> Outcome<f64>>;
pub type Loop = (&'static str, fn() -> Outcome<Turn>);

pub const LOOPS: [Loop; 8] = [
    ("ndarray-rk4", runge_kutta),
    ("ndarray-heat", heat),
    ("ndarray-kmeans", k_means),
    ("ndarray-leapfrog", leapfrog),
    ("candle-mlp", mlp),
    ("candle-attention", attention),
    ("faer-momentum", momentum),
    ("faer-subspace", subspace),
];

/// Evenly spread in 0..1.
fn noise(index: usize) -> f64 {
    let mixed = (index as u64 + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    ((mixed ^ mixed >> 29).wrapping_mul(0xBF58_476D_1CE4_E5B9) >> 11) as f64 / (1u64 << 53) as f64
}

/// Arrays of 0.5 MiB.
fn runge_kutta() -> Outcome<Turn> {
    let mut y = Array1::from_shape_fn(1 << 16, noise);
    let (slope, h) = (|y: &Array1<f64>| y - &(y * y), 1e-3);
    Ok(Box::new(move || {
        let k1 = slope(&y);
        let k2 = slope(&(&y + &(&k1 * (h / 2.0))));
        let k3 = slope(&(&y + &(&k2 * (h / 2.0))));
        let k4 = slope(&(&y + &(&k3 * h)));
        y = &y + &((&k1 + &(&k2 * 2.0) + &k3 * 2.0 + &k4) * (h / 6.0));
        Ok(y[7])
    }))
}

/// Arrays of 8 MiB, in two sizes.
fn heat() -> Outcome<Turn> {
    let mut u = Array2::from_shape_fn((1024, 1024), |(i, j)| noise(i * 1024 + j));
    Ok(Box::new(move || {
        let centre = u.slice(s![1..-1, 1..-1]);
        let vertical = &u.slice(s![..-2, 1..-1]) + &u.slice(s![2.., 1..-1]);
        let horizontal = &u.slice(s![1..-1, ..-2]) + &u.slice(s![1..-1, 2..]);
        let laplacian = vertical + horizontal - &centre * 4.0;
        let mut next = u.clone();
        next.slice_mut(s![1..-1, 1..-1])
            .assign(&(&centre + &(laplacian * 0.2)));
        u = next;
        Ok(u[[9, 9]])
    }))
}

/// Soft k-means, with arrays of 0.5 to 12 MiB.
fn k_means() -> Outcome<Turn> {
    let points = Array2::from_shape_fn((1 << 16, 16), |(i, j)| noise(i * 16 + j));
    let mut centres = points.slice(s![..24, ..]).to_owned();
    Ok(Box::new(move || {
        let norms = (&points * &points).sum_axis(Axis(1)).insert_axis(Axis(1));
        let products = points.dot(&centres.t());
        let distances = &norms - &(&products * 2.0) + (&centres * &centres).sum_axis(Axis(1));
        let weights = distances.mapv(|distance| 1.0 / (0.01 + distance * distance));
        let weights = &weights / &weights.sum_axis(Axis(1)).insert_axis(Axis(1));
        centres = weights.t().dot(&points) / weights.sum_axis(Axis(0)).insert_axis(Axis(1));
        Ok(centres[[0, 0]])
    }))
}

/// Arrays of 40 MiB.
fn leapfrog() -> Outcome<Turn> {
    let mut x = Array1::from_shape_fn(5 << 20, noise);
    let mut v = Array1::<f64>::zeros(x.len());
    Ok(Box::new(move || {
        v = &v - &x.mapv(|x| 0.01 * x * x * x);
        x = &x + &(&v * 0.01);
        Ok(x[7])
    }))
}

fn tensor(shape: &[usize], scale: f64) -> Outcome<Tensor> {
    let values = (0..shape.iter().product()).map(|index| ((noise(index) - 0.5) * scale) as f32);
    Ok(Tensor::from_vec(
        Vec::from_iter(values),
        shape,
        &Device::Cpu,
    )?)
}

/// A training step, with arrays of up to 4 MiB.
fn mlp() -> Outcome<Turn> {
    let (x, y) = (tensor(&[2048, 64], 1.0)?, tensor(&[2048, 64], 0.5)?);
    let first = Var::from_tensor(&tensor(&[64, 512], 0.2)?)?;
    let second = Var::from_tensor(&tensor(&[512, 64], 0.1)?)?;
    Ok(Box::new(move || {
        let loss = (x.matmul(&first)?.relu()?.matmul(&second)? - &y)?
            .sqr()?
            .mean_all()?;
        let grads = loss.backward()?;
        for weight in [&first, &second] {
            let grad = grads.get(weight).ok_or("a weight has no gradient")?;
            weight.set(&(weight.as_tensor() - (grad * 0.1)?)?)?;
        }
        Ok(loss.to_scalar::<f32>()?.into())
    }))
}

/// Arrays of 0.5 and 8 MiB.
fn attention() -> Outcome<Turn> {
    let mut x = tensor(&[8, 512, 32], 2.0)?;
    Ok(Box::new(move || {
        let scores = (x.matmul(&x.t()?)? / 32f64.sqrt())?;
        let exps = scores
            .broadcast_sub(&scores.max_keepdim(D::Minus1)?)?
            .exp()?;
        let weights = exps.broadcast_div(&exps.sum_keepdim(D::Minus1)?)?;
        let sum = (&x + (weights.matmul(&x)? * 0.01)?)?;
        x = sum.broadcast_div(&sum.sqr()?.mean_keepdim(D::Minus1)?.sqrt()?)?;
        Ok(x.sum_all()?.to_scalar::<f32>()?.into())
    }))
}

fn matrix(rows: usize, columns: usize) -> Mat<f64> {
    Mat::from_fn(rows, columns, |i, j| noise(i * columns + j) - 0.5)
}

/// Least squares by descent with momentum, with matrices of 1 to 16 MiB.
fn momentum() -> Outcome<Turn> {
    let (a, b) = (matrix(256, 16), matrix(256, 8192));
    let (mut x, mut velocity) = (Mat::<f64>::zeros(16, 8192), Mat::<f64>::zeros(16, 8192));
    Ok(Box::new(move || {
        let residual = &a * &x - &b;
        velocity = Scale(0.9) * &velocity + a.transpose() * &residual;
        x = &x - Scale(1e-4) * &velocity;
        Ok(x[(0, 0)])
    }))
}

/// Subspace iteration with a Newton-Schulz step, with matrices of 4 MiB.
fn subspace() -> Outcome<Turn> {
    let a = matrix(16384, 32);
    let mut q = Scale(0.01) * matrix(32, 16384).transpose();
    Ok(Box::new(move || {
        let z = &q + Scale(1e-6) * (&a * (a.transpose() * &q));
        q = Scale(1.5) * &z - Scale(0.5) * (&z * (z.transpose() * &z));
        Ok(q[(0, 0)])
    }))
}
