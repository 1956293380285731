//! Where a card's limits lie: 32-bit indices, the sides of a grid, its memory, and shared state.

use std::{fmt::Debug, sync::Barrier, thread};

use ndspace::{GpuInfo, Number, prelude::*};

use crate::{
    failure,
    gpu_cases::{Run, compare},
};

const COLUMNS: usize = 1024;

fn expect<T: PartialEq + Debug>(what: &str, found: T, wanted: T) -> Result<()> {
    if found != wanted {
        return failure(format!("{what} gives {found:?}, not {wanted:?}"));
    }
    Ok(())
}

/// Ops on arrays whose positions overflow a signed 32-bit index.
pub fn large_arrays(device: &Device, gpu: &GpuInfo, tiny: bool) -> Result<()> {
    let rows = if tiny { 3 } else { (1 << 31) / COLUMNS + 3 };
    let len = rows * COLUMNS;
    for (dtype, size) in [(DType::U8, 1), (DType::F32, 4)] {
        // Two arrays live at once, beside some small ones.
        let needed = len * size * 9 / 4;
        if gpu.free_bytes.is_some_and(|free| free < needed) {
            let needed = needed >> 20;
            println!("not run {len} elements of {dtype} need {needed} MiB free");
            continue;
        }
        match dtype {
            DType::U8 => drop(marked::<u8>(device, rows)?),
            _ => floats(device, rows)?,
        }
        println!("ok      {len} elements of {dtype}");
    }
    Ok(())
}

/// Checks a matrix of zeros with a 1 first and a 5 last, so that the host knows every result.
fn marked<T: Number>(device: &Device, rows: usize) -> Result<Array<'static, T>> {
    let [zero, one, five, six] = [0.0, 1.0, 5.0, 6.0].map(T::from_f64);
    let (len, last) = (rows * COLUMNS, [rows - 1, COLUMNS - 1]);
    let zeros = Array::<T>::zeros([1])?.to_device(device)?;
    let mut x = zeros.broadcast_to([rows, COLUMNS])?.copy()?;
    x.set([0, 0], one)?;
    x.set(last, five)?;
    let is = |what, found: T, wanted: T| expect(what, found.to_f64(), wanted.to_f64());

    let flat = x.reshape([len])?;
    is("sum", flat.sum()?, six)?;
    expect("argmax", flat.argmax(0)?.item()?, len as u32 - 1)?;
    is("a sum of each row", x.sum_axis(1)?.get([last[0]])?, five)?;
    is("a sum of each column", x.sum_axis(0)?.get([last[1]])?, five)?;
    let ends = Array::from_slice([2], &[0, len as u32 - 1])?.to_device(device)?;
    is("take", flat.take(0, &ends)?.sum()?, six)?;
    {
        let y = x.add(one)?;
        is("the least of x + 1", y.min()?, one)?;
        is("the last of x + 1", y.get(last)?, six)?;
    }
    {
        let y = x.t().copy()?;
        is("the least of a transposed copy", y.min()?, zero)?;
        is("the sum of a transposed copy", y.sum()?, six)?;
        is("a transposed copy", y.get([last[1], last[0]])?, five)?;
    }
    Ok(x)
}

fn floats(device: &Device, rows: usize) -> Result<()> {
    let x = marked::<f32>(device, rows)?;
    let ones = Array::ones([COLUMNS, 2])?.to_device(device)?;
    let product = x.matmul(&ones)?;
    expect("matmul", product.get([rows - 1, 1])?, 5.0)?;
    expect("the sum of a product", product.sum()?, 12.0)?;
    let found = x.softmax(1)?.get([rows - 1, COLUMNS - 1])?;
    let wanted = 5f32.exp() / (5f32.exp() + (COLUMNS - 1) as f32);
    if found.is_nan() || (found - wanted).abs() > 1e-4 {
        return failure(format!("softmax gives {found}, not {wanted}"));
    }
    Ok(())
}

/// Batches that are longer than the second and third sides of a grid may be.
pub fn large_batches(device: &Device, tiny: bool) -> Result<()> {
    const LONG: usize = 70_001;
    let (count, results) = if tiny {
        (7, compare(batches::<7>, device)?)
    } else {
        (LONG, compare(batches::<LONG>, device)?)
    };
    println!("ok      batches of {count} ({results} results)");
    Ok(())
}

fn batches<const COUNT: usize>(run: &mut Run) -> Result<()> {
    let a = run.random::<f32>([COUNT, 3, 4], 1.0)?;
    let b = run.random([COUNT, 4, 2], 1.0)?;
    run.close("matmul", &a.matmul(&b)?, 20.0)?;
    run.close("softmax", &a.softmax(2)?, 20.0)?;
    run.close("attention", &a.attention(&a, &a, Mask::Causal)?, 100.0)?;
    let images = run.random::<f32>([COUNT, 2, 4, 4], 1.0)?;
    let filters = run.random([3, 2, 3, 3], 1.0)?;
    Workspace::new(&Config::bypass().on(&run.device))?.scoped(|scope| {
        let [x, filters] = [&images, &filters].map(|x| Tape::eval(scope).input(x));
        let y = x.conv2d(&filters, None, ConvOptions::new().padding(1))?;
        run.close("conv2d", y.value(), 100.0)?;
        run.close("max_pool2d", y.max_pool2d(2)?.value(), 100.0)
    })
}

/// Fills the card, on its heap and in a workspace, and goes on after each refusal.
pub fn out_of_memory(device: &Device, gpu: &GpuInfo) -> Result<()> {
    const PARTS: usize = 32;
    let refused = |what: &str, result: Result<()>| match result {
        Err(error) if error.kind() == ErrorKind::OutOfMemory => {
            println!("ok      refusing {what}: {error}");
            Ok(())
        }
        Err(error) => Err(error),
        Ok(()) => failure(format!("{what} got more memory than the card has")),
    };
    let too_large = Config::strict(2 * gpu.total_bytes).on(device);
    refused("a strict workspace", Workspace::new(&too_large).map(drop))?;

    let one = Array::<f64>::ones([1])?.to_device(device)?;
    let part = one.broadcast_to([gpu.total_bytes / PARTS / size_of::<f64>()])?;
    let fill = |part: &Array<'_, f64>| {
        let copies: Result<Vec<_>> = (0..=PARTS).map(|_| part.copy()).collect();
        copies.map(drop)
    };
    let sum = part.len() as f64;
    refused("the heap", fill(&part))?;
    expect("a sum after that", part.copy()?.sum()?, sum)?;
    Workspace::new(&Config::learning().on(device))?.scoped(|scope| {
        let kept = part.within(scope).copy()?;
        refused("a workspace that learns", fill(&kept))?;
        expect("a sum in the same scope", kept.sum()?, sum)
    })
}

/// Two threads share the card's staging buffers, scratch and cuBLAS handle. Each must get the bits
/// that it gets alone.
pub fn two_threads(device: &Device, tiny: bool) -> Result<()> {
    let (rounds, side) = if tiny { (4, 8) } else { (500, 192) };
    let work = |seed| {
        let (workspace, rng) = (
            Workspace::new(&Config::learning().on(device))?,
            &mut Rng::seed(seed),
        );
        let round = |_| {
            workspace.scoped(|scope| {
                let x = Array::<f32>::rand([side, side], rng)?.to_device_in(scope)?;
                let y = x.matmul(&x.t())?;
                Ok((y.sum()?, y.softmax(1)?.sum_axis(0)?.to_vec()?))
            })
        };
        (0..rounds).map(round).collect::<Result<Vec<_>>>()
    };
    let start = &Barrier::new(2);
    let together = thread::scope(|threads| {
        let started = [0, 1].map(|seed| {
            threads.spawn(move || {
                start.wait();
                work(seed)
            })
        });
        started.map(|thread| thread.join().expect("a thread has panicked"))
    });
    for (seed, found) in (0..).zip(together) {
        let alone = work(seed)?;
        if alone[0] == alone[1] {
            return failure("different inputs give the same results");
        }
        if found? != alone {
            return failure(format!("thread {seed} gets other results than alone"));
        }
    }
    println!("ok      two threads ({rounds} rounds each)");
    Ok(())
}
