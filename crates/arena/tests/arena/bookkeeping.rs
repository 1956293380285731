//! The host memory that tracks buffers and graphs.

use allocator_api2::boxed::Box;
use allocator_api2::vec::Vec as NodeVec;
use ndspace_arena::raw::NodeAllocator;
use ndspace_arena::{Config, ErrorKind, Workspace};

use crate::steady::allocations;
use crate::support::*;

const COUNT: usize = 100_000;

#[test]
fn a_live_buffer_costs_about_a_hundred_bytes_and_a_spill_twice_that() {
    let workspace = named("KEPT", &Config::learning()).unwrap();
    for each in [168..200, 88..110] {
        let scope = workspace.enter();
        let buffers: Vec<_> = (0..COUNT).map(|_| take(&scope, 16)).collect();
        let bytes = workspace.stats().bookkeeping_bytes;
        assert!(each.contains(&(bytes / COUNT)), "{bytes}");
        let mut report = Workspace::report().workspaces;
        report.retain(|entry| entry.id.as_deref() == Some("KEPT"));
        assert_eq!(report[0].stats.bookkeeping_bytes, bytes);
        drop(buffers);
        drop(scope);
        workspace.trim().unwrap();
        assert_eq!(workspace.stats().bookkeeping_bytes, 0);
    }
}

#[test]
fn the_table_of_spills_goes_when_the_block_comes() {
    let workspace = workspace(Config::learning());
    let scope = workspace.enter();
    drop(Vec::from_iter((0..COUNT).map(|_| take(&scope, 16))));
    drop(scope);
    assert!(workspace.stats().bookkeeping_bytes <= 110 * COUNT);
}

#[test]
fn a_node_takes_its_size_and_at_most_an_eighth_more() {
    let scope = workspace(Config::learning()).enter();
    let mut nodes = Vec::new();
    for count in 1..=COUNT {
        nodes.push(Box::new_in([0u8; 136], NodeAllocator::of(&scope)));
        if count % 5000 == 0 {
            let bytes = scope.workspace().stats().bookkeeping_bytes;
            assert!(
                (144..=163).contains(&(bytes / count)),
                "{bytes} for {count}"
            );
        }
    }
}

#[test]
fn growing_vectors_leave_little_behind_and_allocate_only_at_first() {
    let workspace = workspace(Config::learning());
    let cycle = || {
        let scope = workspace.enter();
        let [mut long, mut short] = [(); 2].map(|()| NodeVec::new_in(NodeAllocator::of(&scope)));
        (0..MIB as u32).for_each(|number| long.push(number));
        (0..MIB as u32 / 16).for_each(|number| short.push(number));
        assert!(long.iter().copied().eq(0..MIB as u32) && long.starts_with(&short));
    };
    cycle();
    let bytes = workspace.stats().bookkeeping_bytes;
    assert!((17 * MIB / 4..18 * MIB / 4).contains(&bytes), "{bytes}");
    assert_eq!(allocations(cycle), 0);
}

#[test]
fn a_refused_node_is_an_error_with_the_facts() {
    let scope = named("GRAPH", &Config::learning()).unwrap().enter();
    let (nodes, kept) = (NodeAllocator::of(&scope), stamped(&scope, 640, 1));
    let mut saved = NodeVec::new_in(nodes);
    saved.resize(MIB, 7u8);
    assert!(saved.try_reserve_exact(1 << 60).is_err());
    let bookkeeping = scope.workspace().stats().bookkeeping_bytes.to_string();
    let facts = ["tanh", "176", "\"GRAPH\"", "640", &bookkeeping];
    assert_error(
        &nodes.out_of_memory("tanh", 176),
        ErrorKind::OutOfMemory,
        &facts,
    );
    assert_eq!(saved[MIB - 1], 7);
    assert_stamp(&kept, 1);
}
