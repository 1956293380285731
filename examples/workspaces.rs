//! A walk through the kinds of workspace: `cargo run --example workspaces`.

use std::{thread, time::Duration};

use ndspace::prelude::*;

const MIB: usize = 1 << 20;

fn main() -> Result<()> {
    strict()?;
    learning()?;
    nested()?;
    mixed()?;
    circular()?;
    // Named workspaces last as long as their thread, so they are all still here.
    println!("\n{}", Workspace::report());
    Ok(())
}

/// A strict workspace takes its block at once and keeps that size.
fn strict() -> Result<()> {
    let means = {
        // The guard keeps the cycle open, and every array made with it borrows it.
        let scope = Workspace::named("STRICT", &Config::strict(10 * MIB))?.enter();
        let array = Array::<f32>::rand_in([10, 10], &mut Rng::seed(42), &scope)?;
        // A result goes where its operand lives.
        let means = array.mean_axis(1)?;
        println!("strict: the row means are in {:?}", means.workspace_id());
        // `detach` copies them to the heap. Without it, this block would not compile.
        means.detach()?
    };
    println!("  detached, they outlive the scope: {means:.2}");
    Ok(())
}

/// A learning workspace starts empty, and is sized by its first cycle.
fn learning() -> Result<()> {
    let workspace = Workspace::named("LEARNING", &Config::learning())?;
    println!("learning:");
    for cycle in 0..3 {
        let scope = workspace.enter();
        let mut x = Array::full_in([1000], 2.0f32, &scope)?;
        // Each result takes the place of the one before last, so eleven arrays need room for two.
        for _ in 0..10 {
            x = x.sqrt()?;
        }
        let stats = workspace.stats();
        println!(
            "  cycle {cycle}: a block of {} bytes, and {} bytes placed outside it",
            stats.capacity, stats.spilled_bytes
        );
    }
    Ok(())
}

/// Short-lived work goes in an inner scope, and only its result moves to the outer one.
fn nested() -> Result<()> {
    let outer = Workspace::named("OUTER", &Config::learning())?.enter();
    let array = Array::full_in([10, 10], 1.0f32, &outer)?;
    let sums = {
        let inner = Workspace::named("INNER", &Config::learning())?.enter();
        // `within` copies nothing. It only sends the results to the inner scope.
        let sums = array.within(&inner).matmul(&array)?.sum_axis(1)?;
        println!("nested: the sums are made in {:?}", sums.workspace_id());
        sums.leverage_to(&outer)?
    };
    println!("  and leveraged to {:?}: {sums}", sums.workspace_id());
    Ok(())
}

/// What outlives a cycle, such as weights, lives on the heap and mixes freely with the rest.
fn mixed() -> Result<()> {
    let workspace = Workspace::named("MIXED", &Config::learning())?;
    let mut total = Array::<f32>::zeros([4])?;
    for step in 1..=3u8 {
        let scope = workspace.enter();
        let input = Array::full_in([4], f32::from(step), &scope)?;
        // One operand is in the scope, so the sum is too. `assign` writes it back in place.
        let sum = &total + &input;
        total.assign(&sum)?;
    }
    println!("mixed: the total on the heap is {total}");

    // With no operand in the scope, a result has to go to the heap. The workspace counts that.
    workspace.scoped(|_| total.relu().map(drop))?;
    println!("  heap fallbacks: {}", workspace.stats().heap_fallbacks);
    Ok(())
}

/// A ring's arrays can be leased beyond their cycle and thread. It never overwrites a live one.
fn circular() -> Result<()> {
    // Room for four batches of 1024 bytes. When all are out, the producer waits for the reader.
    let config = Config::circular(4 * 1024).spill(Spill::Wait(Duration::from_secs(10)));
    let ring = Workspace::named("RING", &config)?;
    let (sender, batches) = crossbeam_channel::unbounded::<Array<'static>>();
    let reader = thread::spawn(|| batches.into_iter().map(|batch| batch.sum()).sum());

    for step in 0..100u8 {
        let scope = ring.enter();
        let batch = Array::full_in([256], f32::from(step), &scope)?;
        sender.send(batch.lease()?).expect("the reader is alive");
    }
    drop(sender);
    let total: Result<f32> = reader.join().expect("the reader does not panic");
    println!(
        "circular: 100 batches, which sum to {}, went through 4 slots",
        total?
    );
    Ok(())
}
