//! What `Routed` adds to an allocation and its free outside `route`.

use std::alloc::{GlobalAlloc, Layout, System};
use std::hint::black_box;
use std::time::Instant;

use ndspace_arena::{Config, Routed, Workspace};

use crate::{Outcome, median};

const PAIRS: u32 = 200_000;

/// Through calls that are not inlined, as a global allocator's are not.
fn nanoseconds(allocator: &dyn GlobalAlloc, layout: Layout) -> f64 {
    let (allocator, start) = (black_box(allocator), Instant::now());
    for _ in 0..PAIRS {
        // SAFETY: the size is not zero, and the allocation is freed once.
        unsafe { allocator.dealloc(black_box(allocator.alloc(layout)), layout) };
    }
    start.elapsed().as_secs_f64() * 1e9 / f64::from(PAIRS)
}

pub fn print() -> Outcome<()> {
    // Freeing looks for an owner, so there should be one to find.
    let workspace = Workspace::new(&Config::learning())?;
    let _routed = black_box(workspace.route(|| vec![1u8; 1 << 20]));
    println!("| Bytes | glibc, ns | `Routed` round it, ns | Added |\n|---|---|---|---|");
    for bytes in [32, 1 << 10, 64 << 10] {
        let layout = Layout::from_size_align(bytes, 8)?;
        let sides: [&dyn GlobalAlloc; 2] = [&System, &Routed::new(System)];
        let rounds = Vec::from_iter((0..31).map(|_| sides.map(|it| nanoseconds(it, layout))));
        let [inner, routed] = [0, 1].map(|side| median(rounds.iter().map(|it| it[side])));
        println!(
            "| {bytes} | {inner:.1} | {routed:.1} | {:.1} |",
            routed - inner
        );
    }
    Ok(())
}
