//! Reads the fixtures, and compares an op or a training run with them.

use std::path::{Path, PathBuf};

use ndspace::{DType, Element, Float, files::Safetensors, prelude::*};
use serde_json::Value;

/// An element may differ by this, times one more than the largest magnitude in its array.
fn tolerance<T: Float>() -> f64 {
    if T::DTYPE == DType::F32 { 2e-5 } else { 1e-12 }
}

pub fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("reference/fixtures")
}

pub struct Fixture(Safetensors);

/// The settings of a case.
pub struct Args(pub Vec<f64>);

impl Args {
    pub fn at(&self, n: usize) -> usize {
        self.0[n] as usize
    }

    pub fn all(&self) -> Vec<usize> {
        self.0.iter().map(|&arg| arg as usize).collect()
    }
}

/// Checks `|inputs, args| result` against the cases of an op, in `f32` and in `f64`.
macro_rules! compare {
    ($fixture:expr, $op:expr, |$x:pat_param, $args:pat_param| $body:expr) => {{
        $fixture.compare::<f32>($op, |$x, $args| $body);
        $fixture.compare::<f64>($op, |$x, $args| $body);
    }};
}
pub(crate) use compare;

impl Fixture {
    pub fn open(name: &str) -> Self {
        Self(Safetensors::open(fixtures().join(name).with_extension("safetensors")).unwrap())
    }

    pub fn array<T: Element>(&mut self, name: &str) -> Array<'static, T> {
        self.0.read(name, &Device::cpu()).unwrap()
    }

    /// Checks the values and gradients of every case, with the inputs in three layouts.
    pub fn compare<T: Float>(
        &mut self,
        op: &str,
        f: impl for<'s> Fn(&[Var<'s, T>], &Args) -> Result<Var<'s, T>>,
    ) {
        let index: Value = serde_json::from_str(&self.0.metadata()["index"]).unwrap();
        let (flat, mut start) = (self.array::<f64>(op), 0);
        let workspace = Workspace::new(&Config::learning()).unwrap();
        for (n, case) in index["cases"][op].as_array().unwrap().iter().enumerate() {
            let shapes: Vec<Vec<usize>> = serde_json::from_value(case["shapes"].clone()).unwrap();
            let next = |shape: Vec<usize>| {
                let range = start..start + shape.iter().product::<usize>();
                start = range.end;
                flat.slice(0, range).unwrap().reshape(shape).unwrap()
            };
            let arrays: Vec<_> = shapes.into_iter().map(next).collect();
            let (inputs, results) = arrays.split_at(case["inputs"].as_u64().unwrap() as usize);
            let args = Args(serde_json::from_value(case["args"].clone()).unwrap());
            for layout in [
                Layout::Contiguous,
                Layout::Transposed,
                Layout::SpacedBackwards,
            ] {
                let context = format!("{op}, case {n}, {}, {layout:?}", T::DTYPE);
                let run =
                    |scope: &Scope| run_case(&f, inputs, results, &args, layout, scope, &context);
                workspace
                    .scoped(run)
                    .unwrap_or_else(|error| panic!("{context}: {error}"));
            }
        }
    }

    /// Gives `model` the weights that the run `name` began with.
    pub fn load(&mut self, name: &str, model: &mut impl Module) {
        model.visit_mut(Name::ROOT, &mut |key, param| {
            let value = self.array(&format!("{name}/{key}"));
            assert_eq!(value.shape(), param.value().shape(), "{key}");
            param.assign(value).unwrap();
        });
    }

    /// Checks that `step(n)` gives each loss of the run `name`, within 1e-3 relative.
    pub fn follow(&mut self, name: &str, mut step: impl FnMut(usize) -> Result<f32>) {
        let losses = self
            .array::<f32>(&format!("{name}/losses"))
            .to_vec()
            .unwrap();
        assert!(
            losses.len() == 20 && losses[19] < 0.9 * losses[0],
            "the reference must learn: {losses:?}"
        );
        for (n, want) in losses.into_iter().enumerate() {
            let got = step(n).unwrap();
            assert!(
                (got - want).abs() <= 1e-3 * want,
                "{name}, step {n}: loss {got} against {want}"
            );
        }
    }
}

#[derive(Clone, Copy, Debug)]
enum Layout {
    Contiguous,
    Transposed,
    SpacedBackwards,
}

impl Layout {
    fn of<T: Float>(self, x: &Array<'static, f64>) -> Result<Array<'static, T>> {
        let (x, rank) = (x.cast::<T>()?, x.ndim());
        match self {
            Self::Transposed => Ok(x.t().contiguous()?.t()),
            Self::SpacedBackwards if rank > 0 => {
                let reversed = x.slice_step(rank - 1, .., -1)?;
                Array::stack(rank, &[&reversed, &x])?
                    .index(rank, 0)?
                    .slice_step(rank - 1, .., -1)
            }
            _ => Ok(x),
        }
    }
}

/// `results` holds the output and, for a differentiable op, `dy` and each input's gradient.
fn run_case<T: Float>(
    f: impl for<'s> Fn(&[Var<'s, T>], &Args) -> Result<Var<'s, T>>,
    inputs: &[Array<'static, f64>],
    results: &[Array<'static, f64>],
    args: &Args,
    layout: Layout,
    scope: &Scope,
    context: &str,
) -> Result<()> {
    let params = inputs
        .iter()
        .map(|x| layout.of(x).map(Param::new))
        .collect::<Result<Vec<_>>>()?;
    let tape = Tape::train(scope);
    let y = f(
        &Vec::from_iter(params.iter().map(|param| tape.param(param))),
        args,
    )?;
    assert_close(y.value(), &results[0], |_| false, context);
    let [output, dy, wanted @ ..] = results else {
        return Ok(());
    };
    let mut grads = Grads::new(&params)?;
    y.mul(layout.of(dy)?)?.sum()?.backward(&mut grads)?;
    // The gradient at a NaN is a matter of convention, so those elements are left out.
    let has_nan = output.iter()?.any(f64::is_nan);
    for (n, (param, want)) in params.iter().zip(wanted).enumerate() {
        let input = inputs[n].to_vec()?;
        let theirs = want.to_vec()?;
        let undefined = |i: usize| input[i].is_nan() || (has_nan && theirs[i].is_nan());
        let zeros = param.value().zeros_like()?;
        assert_close(
            grads.get(param).unwrap_or(&zeros),
            want,
            undefined,
            &format!("{context}, gradient {n}"),
        );
    }
    Ok(())
}

fn assert_close<T: Float>(
    got: &Array<'_, T>,
    want: &Array<'_, f64>,
    skip: impl Fn(usize) -> bool,
    context: &str,
) {
    assert_eq!(got.shape(), want.shape(), "{context}");
    let largest = want
        .iter()
        .unwrap()
        .filter(|v| v.is_finite())
        .fold(0.0, |most, v| v.abs().max(most));
    for (i, (got, want)) in got
        .iter()
        .unwrap()
        .map(T::to_f64)
        .zip(want.iter().unwrap())
        .enumerate()
    {
        let close = got == want || (got - want).abs() <= tolerance::<T>() * (1.0 + largest);
        assert!(
            close || (got.is_nan() && want.is_nan()) || skip(i),
            "{context}, element {i}: {got} against {want}"
        );
    }
}
