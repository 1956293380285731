//! Products with a `b` in 16 bits, and those of a few rows, which share their loops.

use ndspace_ops::{
    Dst, Element, Epilogue, bf16, f16, matmul, matmul_widened, matmul_widened_scratch,
};

use crate::matmul::{LAYOUTS, Layout, Layout::*, Operand, check};
use crate::support::{Random, assert_same, output, test_types, written};

/// Against the product with a widened copy, which is exact for whole numbers.
fn check_widened<B: Element>(random: &mut Random, shape: [usize; 3], layouts: [Layout; 2]) {
    let [m, k, n] = shape;
    let (a, b) = (random.whole::<f32>(m * k), random.whole::<f32>(k * n));
    let narrow = Operand::<B>::new([k, n], layouts[1], b.iter().map(|b| b.cast()).collect());
    let (a, b) = (
        Operand::new([m, k], layouts[0], a),
        Operand::new([k, n], layouts[1], b),
    );
    let (a, b, narrow) = (a.matrix(), b.matrix(), narrow.matrix());
    let (bias, old) = (random.whole(n), random.whole(m * n));
    let adding = Epilogue {
        accumulate: true,
        bias: Some(&bias[..]),
    };
    let (mut got, mut want) = (old.clone(), old);
    written(matmul_widened_scratch(&a, &narrow), |scratch| {
        matmul_widened(a, narrow, adding, Dst::Init(&mut got), scratch);
        got.extend(output(m * n, |out| {
            matmul_widened(a, narrow, Epilogue::default(), Dst::Uninit(out), scratch)
        }));
    });
    written(ndspace_ops::matmul_scratch(&a, &b), |scratch| {
        matmul(a, b, adding, Dst::Init(&mut want), scratch);
        want.extend(output(m * n, |out| {
            matmul(a, b, Epilogue::default(), Dst::Uninit(out), scratch)
        }));
    });
    assert_same(&got, &want, (shape, layouts));
}

test_types!(shapes_and_layouts: f16 bf16);
fn shapes_and_layouts<B: Element>() {
    let mut random = Random(21);
    for _ in 0..600 {
        let shape = [[5, 30][random.below(2)], 150, 150].map(|end| random.below(end));
        let layouts = [(); 2].map(|()| {
            let choices = [2, LAYOUTS.len()][random.below(2)];
            LAYOUTS[random.below(choices)]
        });
        check_widened::<B>(&mut random, shape, layouts);
    }
    for shape in [
        [151, 600, 301],
        [24, 771, 801],
        [9, 301, 2101],
        [1, 33, 17001],
        [40, 70, 1],
    ] {
        for b in [RowMajor, ColumnMajor] {
            check_widened::<B>(&mut random, shape, [RowMajor, b]);
        }
    }
}

#[test]
fn every_value_is_widened_exactly() {
    fn check<B: Element>(from_bits: fn(u16) -> B) {
        let values = Vec::from_iter((0..=u16::MAX).map(from_bits));
        let b = Operand::new([1, values.len()], RowMajor, values.clone());
        let a = Operand::new([1, 1], RowMajor, vec![1.0]);
        let got = output(values.len(), |out| {
            let epilogue = Epilogue::default();
            matmul_widened(a.matrix(), b.matrix(), epilogue, Dst::Uninit(out), &mut [])
        });
        assert_same(
            &got,
            &Vec::from_iter(values.iter().map(|b| b.cast())),
            B::DTYPE,
        );
    }
    check(f16::from_bits);
    check(bf16::from_bits);
}

#[test]
fn few_rows_against_a_large_matrix() {
    let mut random = Random(22);
    for shape in [[2, 2101, 131], [7, 231, 2403], [13, 531, 529]] {
        for layouts in [[RowMajor, PaddedColumns], [Stepped, PaddedRows]] {
            check::<f32>(&mut random, shape, layouts);
        }
    }
}
