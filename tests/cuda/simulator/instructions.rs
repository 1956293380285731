//! Instructions that the comparisons with the CPU may not reach, or not at their edges.

use std::array::from_fn;

use ndspace::prelude::*;

use super::ptx::Snippet;
use crate::support::*;

/// Checks what each lane of a warp has in `%r1` after `code`.
#[track_caller]
fn gives(code: &str, expected: impl Fn(u32) -> u32) -> Result<()> {
    let words = Snippet::new(1, 32, &format!("{code} st.u32 [%my_out], %r1;")).run()?;
    let expected: [u32; 32] = from_fn(|lane| expected(lane as u32));
    assert_eq!(words[..32], expected, "{code}");
    Ok(())
}

#[test]
fn an_unknown_instruction_modifier_or_operand_is_named() {
    Snippet::new(1, 1, "sad.u32 %r1, %r0, 1, 2;").is_stopped("`sad.u32 %r1, %r0, 1, 2` is not");
    Snippet::new(1, 1, "add.sat.s32 %r1, %r0, 1;").is_stopped("is not simulated");
    Snippet::new(1, 64, "bar.sync 0, 32;").is_stopped("is not simulated");
}

#[test]
fn lanes_shuffle_and_vote() {
    simulated().run(|| {
        gives("shfl.sync.bfly.b32 %r1, %r0, 5, 31, -1;", |i| i ^ 5)?;
        let up = |i| if i < 3 { i } else { i - 3 };
        gives("shfl.sync.up.b32 %r1, %r0, 3, 0, -1;", up)?;
        // In segments of eight.
        gives("shfl.sync.idx.b32 %r1, %r0, 2, 0x181f, -1;", |i| i & !7 | 2)?;
        let down = "shfl.sync.down.b32 %r1|%p0, %r0, 3, 0x181f, -1; @!%p0 mov.u32 %r1, 99;";
        gives(down, |i| if i % 8 < 5 { i + 3 } else { 99 })?;
        let gone = "setp.eq.u32 %p0, %r0, 1; @%p0 ret; shfl.sync.bfly.b32 %r1, %r0, 1, 31, -1;";
        gives(gone, |i| [u32::MAX, 0, i ^ 1][i.min(2) as usize])?;
        // Lane 0 comes late, by a path that lies further on.
        let late = "mov.u32 %r2, 0; setp.eq.u32 %p0, %r0, 0; @%p0 bra AWAY;
            BACK: shfl.sync.idx.b32 %r1, %r2, 0, 31, -1; bra END;
            AWAY: mov.u32 %r2, 7; bra BACK; END:";
        gives(late, |_| 7)?;
        for (vote, expected) in [
            ("vote.sync.ballot.b32 %r1, !%p0, -1;", !7),
            (
                "vote.sync.any.pred %p1, %p0, -1; selp.u32 %r1, 1, 0, %p1;",
                1,
            ),
            (
                "vote.sync.all.pred %p1, %p0, -1; selp.u32 %r1, 1, 0, %p1;",
                0,
            ),
            ("bar.red.popc.u32 %r1, 0, %p0;", 3),
            ("bar.red.and.pred %p1, 0, %p0; selp.u32 %r1, 1, 0, %p1;", 0),
            ("bar.red.or.pred %p1, 0, %p0; selp.u32 %r1, 1, 0, %p1;", 1),
        ] {
            gives(&format!("setp.lt.u32 %p0, %r0, 3; {vote}"), |_| expected)?;
        }
        Ok(())
    });
}

#[test]
fn atomics_update_in_turn() {
    simulated().run(|| {
        for (update, expected) in [
            ("red.add.u32 [%out], %r0;", 2 * 63 * 32),
            ("red.global.add.f32 [%out], 0f3F800000;", 128f32.to_bits()),
            ("atom.global.max.u32 %r1, [%out], %r0;", 63),
            ("neg.s32 %r1, %r0; red.min.s32 [%out], %r1;", -63i32 as u32),
            ("atom.global.inc.u32 %r1, [%out], 9;", 128 % 10),
            ("atom.global.cas.b32 %r1, [%out], 0, %r0;", 1),
            ("atom.exch.b32 %r1, [%out], %r0;", 63),
        ] {
            assert_eq!(Snippet::new(2, 64, update).run()?[0], expected, "{update}");
        }
        Ok(())
    });
}

#[test]
fn a_grid_has_three_axes() {
    simulated().run(|| {
        // Each thread writes its number at its number.
        let mut code = String::from("mov.u32 %r1, 0;");
        for (index, size) in [("ctaid", "nctaid"), ("tid", "ntid")] {
            for axis in ["z", "y", "x"] {
                code += &format!("mov.u32 %r2, %{size}.{axis}; mov.u32 %r3, %{index}.{axis};");
                code += "mad.lo.u32 %r1, %r1, %r2, %r3;";
            }
        }
        code += "mad.wide.u32 %rd0, %r1, 4, %out; st.u32 [%rd0], %r1;";
        let mut snippet = Snippet::new(0, 0, &code);
        (snippet.grid, snippet.block) = ([1, 3, 2], [7, 2, 3]);
        let expected = from_fn(|i| if i < 252 { i as u32 } else { 0 });
        assert_eq!(snippet.run()?, expected);
        Ok(())
    });
}

#[test]
fn bits_and_roundings_are_right_at_their_edges() {
    simulated().run(|| {
        for (code, expected) in [
            ("prmt.b32 %r1, 0x33221180, 0x77665544, 0x8370;", 0xff33_7780),
            ("bfe.s32 %r1, 0xf00, 8, 4;", u32::MAX),
            ("bfe.u32 %r1, 0xf0000000, 28, 9;", 15),
            ("bfi.b32 %r1, 0xf5, 0x1111, 4, 4;", 0x1151),
            ("shl.b32 %r1, 1, 32;", 0),
            ("shr.s32 %r1, -8, 40;", u32::MAX),
            ("shf.l.wrap.b32 %r1, 0x80000000, 1, 33;", 3),
            ("mul.hi.s32 %r1, -2, 3;", u32::MAX),
            ("sub.cc.u32 %r2, 0, 1; subc.u32 %r1, 5, 1;", 3),
            ("mad.lo.cc.u32 %r2, -1, 1, 1; addc.u32 %r1, 5, 1;", 7),
            ("add.rp.f32 %r1, 0f3F800000, 0f00800000;", 0x3f80_0001),
            ("add.ftz.f32 %r1, 0f00000001, 0f00000001;", 0),
            ("max.f32 %r1, 0f7FC00000, 0fBF800000;", 0xbf80_0000),
            ("min.f32 %r1, 0f00000000, 0f80000000;", 0x8000_0000),
            ("cvt.rzi.s32.f32 %r1, 0f7F800000;", 0x7fff_ffff),
            ("cvt.rni.s32.f32 %r1, 0f40200000;", 2),
            ("ld.local.u32 %r1, [depot];", u32::MAX),
            ("ld.shared.u32 %r1, [%my_tile];", u32::MAX),
        ] {
            gives(code, |_| expected)?;
        }
        Ok(())
    });
}

#[test]
fn halves_convert_as_on_the_cpu() {
    simulated().run(|| {
        // Lanes step over ties, subnormals, the largest values and infinity.
        for (first, step) in [
            (0x3f80_0000u32, 0x800u32),
            (0xbf80_0000, 0x4000),
            (0x3280_0000, 0x40_0000),
            (0x477f_0000, 0x1000),
            (0x7f78_4000, 0x4000),
            (0, 0x4000),
        ] {
            let value = |lane| f32::from_bits(first + lane * step);
            let through = |half| {
                format!("mad.lo.u32 %r1, %r0, {step}, {first}; cvt.rn.{half}.f32 %h0, %r1; cvt.f32.{half} %r1, %h0;")
            };
            gives(&through("f16"), |i| ndspace::f16::from_f32(value(i)).to_f32().to_bits())?;
            gives(&through("bf16"), |i| ndspace::bf16::from_f32(value(i)).to_f32().to_bits())?;
        }
        Ok(())
    });
}
