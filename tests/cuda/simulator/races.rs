//! Planted races, each with a twin that is in order and must pass.

use super::ptx::Snippet;
use crate::support::*;

/// Checks that `code` passes, and is a race of this kind without its line `order`.
#[track_caller]
fn needs(order: &str, blocks: u32, code: &'static str, kind: &str) {
    for reverse in ["0", "1"] {
        let process = simulated().set("SIM_REVERSE", reverse).set("TWIN", code);
        process.run(|| Snippet::new(blocks, 64, code).run().map(drop));
    }
    assert!(code.contains(order));
    Snippet::new(blocks, 64, code.replace(order, "").leak()).is_stopped(kind);
}

#[test]
fn warps_race_without_a_barrier() {
    let shared = "st.shared.u32 [%my_tile], 1;
        bar.sync 0;
        setp.eq.u32 %p0, %r0, 0;
        @%p0 ld.shared.u32 %r1, [%tile+252];";
    needs("bar.sync 0;", 1, shared, "offset 252 of tile: a race");
    let global = "ld.global.u8 %h0, [%out+3];
        bar.sync 0;
        setp.eq.u32 %p0, %r0, 63;
        @%p0 st.global.u32 [%out], 1;";
    needs("bar.sync 0;", 1, global, "of an allocation: a race");
}

#[test]
fn lanes_race_without_a_warp_barrier() {
    let read_after_write = "st.shared.u32 [%my_tile], 1;
        bar.warp.sync -1;
        xor.b64 %rd0, %my_tile, 4;
        ld.shared.u32 %r1, [%rd0];";
    needs("bar.warp.sync -1;", 1, read_after_write, "reads what");
    // Lane 0 reads first, so the other readers must be remembered too.
    let write_after_read = "setp.lt.u32 %p0, %r0, 32;
        @%p0 ld.shared.u32 %r1, [%tile];
        bar.warp.sync -1;
        setp.eq.u32 %p0, %r0, 0;
        @%p0 st.shared.u32 [%tile], 1;";
    needs("bar.warp.sync -1;", 1, write_after_read, "thread read");
}

#[test]
fn blocks_race_on_the_same_byte_but_not_on_the_next() {
    let code = "mov.u32 %r1, %ctaid.x;
        mad.wide.u32 %out, %r1, 1, %out;
        mad.wide.u32 %out, %r0, 2, %out;
        st.global.u8 [%out], 1;";
    let order = "mad.wide.u32 %out, %r1, 1, %out;";
    needs(order, 2, code, "overwrites what another thread wrote");
}

/// Each block writes a word, and the one that takes the last ticket reads them all.
const LAST_BLOCK_READS: &str = "setp.ne.u32 %p0, %r0, 0;
    @%p0 ret;
    mov.u32 %r1, %ctaid.x;
    mad.wide.u32 %rd0, %r1, 4, %out;
    st.global.u32 [%rd0], 1;
    membar.gl;
    atom.global.add.u32 %r2, [%out+16], 1;
    setp.ne.u32 %p0, %r2, 3;
    @%p0 ret;
    ld.global.v4.u32 {%r1, %r2, %r3, %r4}, [%out];
    st.global.u32 [%out+16], 0;";

#[test]
fn blocks_race_without_a_fence_before_their_atomic() {
    needs("membar.gl;", 4, LAST_BLOCK_READS, "reads what");
    let cached = LAST_BLOCK_READS.replace("ld.global", "ld.global.nc").leak();
    Snippet::new(4, 64, cached).is_stopped("the read-only cache");
}

#[test]
fn atomics_race_only_with_plain_writes() {
    let code = "setp.eq.u32 %p0, %r0, 0;
        @%p0 st.shared.u32 [%tile], 0;
        bar.sync 0;
        red.shared.add.u32 [%tile], 1;";
    needs("bar.sync 0;", 2, code, "a race");
}

#[test]
fn a_barrier_that_some_threads_miss_is_stopped() {
    for (code, fact) in [
        (
            "setp.lt.u32 %p0, %r0, 32; @%p0 bar.sync 0;",
            "only some warps",
        ),
        (
            "setp.ne.u32 %p0, %r0, 5; @%p0 bar.sync 0;",
            "thread 5 of block (0, 0, 0) does not reach",
        ),
        (
            "setp.eq.u32 %p0, %r0, 5; @%p0 bar.warp.sync -1; bar.sync 0;",
            "never come",
        ),
    ] {
        Snippet::new(1, 64, code).is_stopped(fact);
    }
}
