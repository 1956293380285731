use std::mem::MaybeUninit;

use ndspace_ops::{Dst, Element, Epilogue, Float, Matrix, matmul, matmul_scratch};

use crate::support::{Random, assert_same, output, test_types, written};

#[derive(Clone, Copy, Debug)]
pub enum Layout {
    RowMajor,
    ColumnMajor,
    PaddedRows,
    PaddedColumns,
    Stepped,
    OneRow,
    OneColumn,
}
use Layout::*;

pub const LAYOUTS: [Layout; 7] = [
    RowMajor,
    ColumnMajor,
    PaddedRows,
    PaddedColumns,
    Stepped,
    OneRow,
    OneColumn,
];

/// A matrix whose gaps hold NaN, so that reading one spoils the result.
pub struct Operand<T> {
    data: Vec<T>,
    shape: [usize; 2],
    strides: [usize; 2],
}

impl<T: Element> Operand<T> {
    pub fn new(shape @ [rows, cols]: [usize; 2], layout: Layout, values: Vec<T>) -> Self {
        let strides = match layout {
            RowMajor => [cols, 1],
            ColumnMajor => [1, rows],
            PaddedRows => [cols + 3, 1],
            PaddedColumns => [1, rows + 70],
            Stepped => [2 * cols + 1, 2],
            OneRow => [0, 1],
            OneColumn => [1, 0],
        };
        let offset = |i: usize| i / cols * strides[0] + i % cols * strides[1];
        let len = values
            .len()
            .checked_sub(1)
            .map_or(0, |last| offset(last) + 1);
        let mut data = vec![T::from_f64(f64::NAN); len];
        for (i, value) in values.into_iter().enumerate() {
            data[offset(i)] = value;
        }
        Self {
            data,
            shape,
            strides,
        }
    }

    pub fn matrix(&self) -> Matrix<'_, T> {
        let ([rows, cols], [row_stride, col_stride]) = (self.shape, self.strides);
        Matrix {
            data: &self.data,
            rows,
            cols,
            row_stride,
            col_stride,
        }
    }

    fn at(&self, row: usize, col: usize) -> T {
        self.data[row * self.strides[0] + col * self.strides[1]]
    }
}

pub fn check<T: Float>(random: &mut Random, shape @ [m, k, n]: [usize; 3], layouts: [Layout; 2]) {
    let values = [random.whole::<T>(m * k), random.whole(k * n)];
    check_values(random, shape, layouts, values);
}

fn check_values<T: Float>(
    random: &mut Random,
    shape @ [m, k, n]: [usize; 3],
    layouts: [Layout; 2],
    [a, b]: [Vec<T>; 2],
) {
    let (a, b) = (
        Operand::new([m, k], layouts[0], a),
        Operand::new([k, n], layouts[1], b),
    );
    let (bias, old) = (random.whole::<T>(n), random.whole::<T>(m * n));
    let product: Vec<T> = (0..m * n)
        .map(|i| (0..k).fold(T::ZERO, |sum, j| sum + a.at(i / n, j) * b.at(j, i % n)))
        .collect();
    let (a, b) = (a.matrix(), b.matrix());

    for bias in [None, Some(&bias[..])] {
        let mut want: Vec<T> = (0..m * n)
            .map(|i| product[i] + bias.map_or(T::ZERO, |bias| bias[i % n]))
            .collect();
        let mut sum = old.clone();
        written(matmul_scratch(&a, &b), |scratch| {
            let epilogue = Epilogue {
                accumulate: false,
                bias,
            };
            let got = output(m * n, |out| {
                matmul(a, b, epilogue, Dst::Uninit(out), scratch)
            });
            assert_same(&got, &want, (shape, layouts, bias.is_some()));
            matmul(
                a,
                b,
                Epilogue {
                    accumulate: true,
                    bias,
                },
                Dst::Init(&mut sum),
                scratch,
            );
        });
        want.iter_mut()
            .zip(&old)
            .for_each(|(want, &old)| *want = *want + old);
        assert_same(&sum, &want, (shape, layouts, bias.is_some(), "accumulated"));
    }
}

test_types!(every_tile_shape: f32 f64);
fn every_tile_shape<T: Float>() {
    let mut random = Random(11);
    for m in 0..=13 {
        for n in 0..=67 {
            check::<T>(&mut random, [m, 3, n], [RowMajor, RowMajor]);
        }
    }
}

test_types!(random_shapes_and_layouts: f32 f64);
fn random_shapes_and_layouts<T: Float>() {
    let mut random = Random(12);
    for _ in 0..1500 {
        let mut shape = [(); 3].map(|()| {
            let end = [3, 6, 20, 40, 80][random.below(5)];
            random.below(end)
        });
        if shape.iter().product::<usize>() < 500 {
            shape[random.below(3)] *= 37;
        }
        let layouts = [(); 2].map(|()| {
            let choices = [2, LAYOUTS.len()][random.below(2)];
            LAYOUTS[random.below(choices)]
        });
        check::<T>(&mut random, shape, layouts);
    }
}

test_types!(shapes_at_which_scratch_begins: f32 f64);
fn shapes_at_which_scratch_begins<T: Float>() {
    let mut random = Random(14);
    // The packed block of `b` leaves the stack at 32 KiB.
    let depth = 256 / size_of::<T>();
    for cols in (105..150).step_by(4) {
        check::<T>(&mut random, [20, depth, cols], [ColumnMajor, ColumnMajor]);
        check::<T>(&mut random, [cols, depth, cols], [ColumnMajor, RowMajor]);
    }
}

test_types!(shapes_past_every_block_size: f32 f64);
fn shapes_past_every_block_size<T: Float>() {
    let mut random = Random(13);
    let shapes = [
        [151, 270, 301],
        [31, 600, 277],
        [1, 530, 300],
        [1, 9, 1001],
        [1, 2, 9001],
        [3, 20, 6001],
        [300, 530, 1],
        [290, 300, 10],
        [9, 300, 290],
    ];
    for shape in shapes {
        for a in [RowMajor, ColumnMajor] {
            for b in [RowMajor, ColumnMajor] {
                check::<T>(&mut random, shape, [a, b]);
            }
        }
    }
    check::<T>(&mut random, [29, 100, 300], [Stepped, Stepped]);
}

test_types!(a_left_operand_that_is_largely_zeros: f32 f64);
fn a_left_operand_that_is_largely_zeros<T: Float>() {
    let mut random = Random(15);
    for (shape @ [m, k, n], layouts) in [
        ([64, 32, 512], [RowMajor, RowMajor]),
        ([67, 150, 519], [ColumnMajor, PaddedRows]),
        ([65, 37, 571], [Stepped, OneRow]),
        ([700, 64, 529], [ColumnMajor, RowMajor]),
        ([64, 256, 256], [RowMajor, ColumnMajor]),
        ([259, 131, 261], [PaddedRows, ColumnMajor]),
    ] {
        let (mut a, mut b) = (random.whole::<T>(m * k), random.whole::<T>(k * n));
        for (i, value) in a.iter_mut().enumerate() {
            // Row 1 is empty and row 2 is left full.
            if i / k == 1 || (i / k != 2 && random.below(3) > 0) {
                *value = T::ZERO;
            }
        }
        // Zero times these is not zero.
        for odd in [f64::INFINITY, f64::NAN] {
            a[random.below(m * k)] = T::from_f64(odd);
            b[k * n - 1 - random.below(n)] = T::from_f64(odd);
        }
        check_values(&mut random, shape, layouts, [a, b]);
    }
}

#[test]
fn results_do_not_depend_on_alignment() {
    let mut random = Random(14);
    for [m, k, n] in [[40, 300, 130], [2, 100, 33]] {
        let (a, b) = (
            random.floats::<f32>(m * k, -1.0, 1.0),
            random.floats::<f32>(k * n, -1.0, 1.0),
        );
        let run = |shift: usize| {
            let [a, b] = [&a, &b].map(|data| [&vec![0.0; shift][..], data].concat());
            let a = Matrix {
                data: &a[shift..],
                rows: m,
                cols: k,
                row_stride: k,
                col_stride: 1,
            };
            let b = Matrix {
                data: &b[shift..],
                rows: k,
                cols: n,
                row_stride: 1,
                col_stride: k,
            };
            let scratch = &mut vec![MaybeUninit::uninit(); shift + matmul_scratch(&a, &b)][shift..];
            output(m * n, |out| {
                matmul(a, b, Epilogue::default(), Dst::Uninit(out), scratch)
            })
        };
        for shift in 1..16 {
            assert_same(&run(shift), &run(0), shift);
        }
    }
}

fn row_major(data: &[f32], rows: usize, cols: usize) -> Matrix<'_, f32> {
    Matrix {
        data,
        rows,
        cols,
        row_stride: cols,
        col_stride: 1,
    }
}

#[test]
fn scratch_is_bounded_and_small_products_need_none() {
    let scratch =
        |[m, k, n]: [usize; 3]| matmul_scratch(&row_major(&[], m, k), &row_major(&[], k, n));
    for shape in [
        [32, 10, 1],
        [64, 128, 10],
        [1, 4096, 4096],
        [4096, 4096, 1],
        [64, 64, 64],
    ] {
        assert_eq!(scratch(shape), 0, "{shape:?}");
    }
    assert!(scratch([1 << 20; 3]) * size_of::<f32>() <= 257 << 10);
}

#[test]
#[should_panic(expected = "does not fit 5 elements")]
fn an_operand_past_its_data_panics() {
    let (a, b) = (row_major(&[0.0; 5], 2, 3), row_major(&[0.0; 3], 3, 1));
    matmul(a, b, Epilogue::default(), Dst::Init(&mut [0.0; 2]), &mut []);
}

#[test]
#[should_panic(expected = "elements of scratch are needed")]
fn short_scratch_panics() {
    let mut data = vec![0.0; 512 * 512];
    let zeros = data.clone();
    let square = row_major(&zeros, 512, 512);
    matmul(
        square,
        square,
        Epilogue::default(),
        Dst::Init(&mut data),
        &mut [],
    );
}

#[test]
#[should_panic(expected = "accumulating needs Dst::Init")]
fn accumulating_into_uninitialised_memory_panics() {
    let one = row_major(&[1.0], 1, 1);
    let epilogue = Epilogue {
        accumulate: true,
        bias: None,
    };
    matmul(
        one,
        one,
        epilogue,
        Dst::Uninit(&mut [MaybeUninit::uninit()]),
        &mut [],
    );
}
