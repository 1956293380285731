//! Planted accesses that the driver must stop.

use super::ptx::Snippet;

#[test]
fn an_access_out_of_bounds_is_stopped() {
    // In each, only the last thread or the last byte is outside.
    for (code, fact) in [
        (
            "ld.global.u32 %r1, [%my_out+772];",
            "thread 63 of block (0, 0, 0) uses 0x",
        ),
        ("st.global.u32 [%my_out+-4], 1;", "not live memory"),
        (
            "st.shared.u32 [%my_tile+4], 1;",
            "offset 256 of tile, which has 256: out of bounds",
        ),
        ("ld.local.u8 %h0, [depot+8];", "of depot, which has 8: out"),
        (
            "ld.param.u8 %h0, [buffer+8];",
            "of buffer, which has 8: out",
        ),
        ("red.global.add.u32 [%out+1024], 1;", "not live memory"),
    ] {
        Snippet::new(1, 64, code).is_stopped(fact);
    }
}

#[test]
fn an_access_to_freed_memory_is_stopped() {
    let mut snippet = Snippet::new(1, 1, "ld.global.u32 %r1, [%out];");
    snippet.frees_early = true;
    snippet.is_stopped("not live memory");
}

#[test]
fn a_misaligned_access_or_one_of_the_wrong_kind_is_stopped() {
    for (code, fact) in [
        (
            "ld.global.v4.u32 {%r1, %r2, %r3, %r4}, [%my_out];",
            "misaligned",
        ),
        ("ld.local.u64 %rd0, [depot];", "misaligned"),
        ("ld.global.u32 %r1, [%tile];", "the wrong kind of memory"),
        ("st.param.u64 [buffer], 0;", "read-only"),
    ] {
        Snippet::new(1, 2, code).is_stopped(fact);
    }
}
