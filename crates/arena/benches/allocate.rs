//! The cost of allocating and dropping a buffer, against the system allocator in the same run.

use std::hint::black_box;
use std::panic::Location;
use std::time::Instant;

use ndspace_arena::raw::{Buffer, Home, Request};
use ndspace_arena::{Config, Memory, Result, Workspace};

const STEPS: usize = 200_000;

/// Nanoseconds to replace the oldest of `live` buffers of mixed sizes: the best of several runs.
fn replace<T>(live: usize, sizes: &[usize], mut allocate: impl FnMut(usize) -> T) -> f64 {
    let (mut slot, mut turn) = (0, 0);
    let mut held: Vec<_> = (0..live).map(|_| None).collect();
    let mut run = || {
        let start = Instant::now();
        for _ in 0..STEPS {
            held[slot] = None;
            black_box(held[slot].insert(allocate(sizes[turn])));
            slot = if slot + 1 < live { slot + 1 } else { 0 };
            turn = if turn + 1 < sizes.len() { turn + 1 } else { 0 };
        }
        start.elapsed().as_secs_f64() * 1e9 / STEPS as f64
    };
    (0..15).map(|_| run()).fold(f64::INFINITY, f64::min)
}

fn main() -> Result<()> {
    let sizes = [4096, 2560, 32_768, 256, 16_384, 8192, 40];
    let workspace = Workspace::new(&Config::strict(2 << 30))?;
    println!("live buffers  workspace ns  malloc ns  ratio");
    for live in [1, 2, 10, 1000, 100_000] {
        let scope = workspace.enter();
        let ours = replace(live, &sizes, |bytes| {
            let request = Request {
                bytes,
                op: "bench",
                shape: &[],
                caller: Location::caller(),
                heap_is_asked_for: false,
            };
            Buffer::allocate(Home::of(&scope), Memory::host(), &request).expect("it fits")
        });
        let malloc = replace(live, &sizes, Box::<[u8]>::new_uninit_slice);
        println!(
            "{live:>12}  {ours:>12.1}  {malloc:>9.1}  {:>5.2}",
            ours / malloc
        );
    }
    let cycle = replace(1, &[0], |_| drop(workspace.enter()));
    println!("an empty cycle: {cycle:.1} ns");
    Ok(())
}
