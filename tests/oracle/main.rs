//! Computes the ops that `run.py` asks for, with their gradients.
//!
//! A message is a line of JSON, followed by the elements of its arrays as little-endian `f64`.

mod layers;
mod ops;

use std::io::{self, BufRead, Read, Write};

use ndspace::prelude::*;
use serde_json::{Value, json};

/// An array's shape and elements.
type Plain = (Vec<usize>, Vec<f64>);

fn main() -> io::Result<()> {
    let (mut input, mut output) = (io::stdin().lock(), io::stdout().lock());
    let workspace = Workspace::new(&Config::learning()).unwrap();
    let mut line = String::new();
    while input.read_line(&mut line)? > 0 {
        let request: Value = serde_json::from_str(&std::mem::take(&mut line))?;
        let arrays = (request["arrays"].as_array().unwrap().iter())
            .map(|array| read_array(&mut input, sizes(&array["shape"])))
            .collect::<io::Result<Vec<_>>>()?;
        let answer = workspace.scoped(|scope| match request["dtype"] == "f32" {
            true => answer::<f32>(&request, &arrays, scope),
            false => answer::<f64>(&request, &arrays, scope),
        });
        let shapes: Vec<_> = answer.iter().flatten().map(|(shape, _)| shape).collect();
        let error = answer.as_ref().err().map(Error::to_string);
        writeln!(output, "{}", json!({ "shapes": shapes, "error": error }))?;
        for (_, values) in answer.iter().flatten() {
            let bytes: Vec<_> = values.iter().map(|x| x.to_le_bytes()).collect();
            output.write_all(bytes.as_flattened())?;
        }
        output.flush()?;
    }
    Ok(())
}

fn sizes(list: &Value) -> Vec<usize> {
    serde_json::from_value(list.clone()).unwrap()
}

fn read_array(input: &mut impl Read, shape: Vec<usize>) -> io::Result<Plain> {
    let mut bytes = vec![[0; 8]; shape.iter().product()];
    input.read_exact(bytes.as_flattened_mut())?;
    Ok((shape, bytes.into_iter().map(f64::from_le_bytes).collect()))
}

/// The result, and then the gradient of each input that asks for one. The last two arrays are the
/// op's settings and the gradient of its result.
fn answer<T: Float>(request: &Value, arrays: &[Plain], scope: &Scope) -> Result<Vec<Plain>> {
    let plain = |x: &Array<T>| -> Result<Plain> { Ok((x.shape().to_vec(), x.cast()?.to_vec()?)) };
    let [inputs @ .., (_, settings), (_, dy)] = arrays else {
        panic!("a request has settings and a gradient");
    };
    let (tape, mut vars, mut watched) = (Tape::eval(scope), Vec::new(), Vec::new());
    for ((shape, values), about) in inputs.iter().zip(request["arrays"].as_array().unwrap()) {
        let mut x = Array::from_slice_in(shape, values, scope)?.cast::<T>()?;
        // It is sent in the order of its memory, and gets strides like those it had.
        if about["has_gaps"] == true {
            x = Array::stack(x.ndim(), &[&x, &x])?.index(x.ndim(), 0)?;
        }
        let x = x.permute(sizes(&about["order"]))?;
        if about["needs_gradient"] == true {
            watched.push(vars.len());
            vars.push(tape.watch(&x));
        } else {
            vars.push(tape.input(&x));
        }
    }
    let compute = || ops::compute(request["op"].as_str().unwrap(), &vars, settings, tape);
    let mut results = vec![plain(compute()?.value())?];
    for input in watched {
        let y = compute()?;
        let dy = Array::from_slice_in(y.shape(), dy, scope)?.cast::<T>()?;
        let [dx] = y.mul(dy)?.sum()?.gradients([&vars[input]])?;
        results.push(plain(&dx)?);
    }
    Ok(results)
}
