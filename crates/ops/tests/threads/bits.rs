//! Every shared kernel gives the same bits on 1, 2, 3 and 7 threads, on sizes that divide by none.

use std::fmt::Debug;
use std::mem::MaybeUninit;

use ndspace_ops::*;

use crate::support::{Random, output, test_types, written};
use crate::{eventually, turn};

/// Each count runs until a worker has taken a part, which proves that the kernel was shared.
fn assert_same_bits<T: Float>(case: impl Debug, kernel: impl Fn() -> Vec<T>) {
    let _turn = turn();
    let bits = || Vec::from_iter(kernel().iter().map(|value| value.to_f64().to_bits()));
    set_threads(1);
    let (before, alone) = (helped_parts(), bits());
    assert_eq!(helped_parts(), before, "{case:?} was shared on one thread");
    for count in [2, 3, 7] {
        set_threads(count);
        eventually(("a worker helps", &case), || {
            let before = helped_parts();
            assert!(bits() == alone, "{case:?} differs on {count} threads");
            helped_parts() > before
        });
    }
}

fn values<T: Float>(len: usize) -> Vec<T> {
    Random(len as u64).floats(len, -1.0, 1.0)
}

fn scratch<T: Float>(len: usize) -> Vec<MaybeUninit<T>> {
    vec![MaybeUninit::new(T::from_f64(f64::NAN)); len]
}

fn matrix<T>(data: &[T], [rows, cols]: [usize; 2], transposed: bool) -> Matrix<'_, T> {
    let (row_stride, col_stride) = if transposed { (1, rows) } else { (cols, 1) };
    Matrix {
        data,
        rows,
        cols,
        row_stride,
        col_stride,
    }
}

fn products<T: Float>() {
    let shapes = [
        [1, 211, 531, 173],
        [1, 67, 529, 1301],
        [1, 1, 701, 2203],
        [1, 2203, 701, 1],
        [1, 3, 1031, 1009],
        [1, 11, 301, 1409],
        [1, 3001, 293, 10],
        [1, 10, 9001, 13],
        [1, 1009, 3, 1013],
        [23, 37, 71, 75],
    ];
    // Under ThreadSanitizer all cases take a minute. Every fifth still has each layout, and most shapes.
    let step = if std::env::var_os("TSAN_OPTIONS").is_some() {
        5
    } else {
        1
    };
    let cases = shapes.iter().flat_map(|&s| (0..4).map(move |f| (s, f)));
    for (shape @ [count, m, k, n], form) in cases.step_by(step) {
        let [a, b, bias, old] = [count * m * k, count * k * n, n, count * m * n].map(values::<T>);
        let operands = |i: usize| {
            [
                matrix(&a[i * m * k..], [m, k], form & 1 > 0),
                matrix(&b[i * k * n..], [k, n], form & 2 > 0),
            ]
        };
        let need = matmul_scratch(&operands(0)[0], &operands(0)[1]);
        assert_same_bits((shape, form), || {
            let (mut sum, scratch) = (old.clone(), &mut scratch(need));
            let epilogue = Epilogue {
                accumulate: true,
                bias: Some(&bias[..]),
            };
            matmul_stack(count, operands, epilogue, Dst::Init(&mut sum), scratch);
            sum.extend(output(old.len(), |out| {
                matmul_stack(
                    count,
                    operands,
                    Epilogue::default(),
                    Dst::Uninit(out),
                    scratch,
                )
            }));
            sum
        });
    }
}
test_types!(products: f32 f64);

#[test]
fn widened_products() {
    for [m, k, n] in [[1, 701, 2203], [11, 301, 1409], [67, 529, 301]] {
        let a = values::<f32>(m * k);
        let b = Random(1).floats::<bf16>(k * n, -1.0, 1.0);
        for transposed in [false, true] {
            let (a, b) = (matrix(&a, [m, k], false), matrix(&b, [k, n], transposed));
            assert_same_bits((m, transposed), || {
                let scratch = &mut scratch(matmul_widened_scratch(&a, &b));
                output(m * n, |out| {
                    matmul_widened(a, b, Epilogue::default(), Dst::Uninit(out), scratch)
                })
            });
        }
    }
}

#[test]
fn products_after_a_relu() {
    let [m, k, n] = [211, 131, 521];
    // The first rows are dense, so a choice of method by each thread would differ.
    let floor = |i: usize| if i < 40 * k { -1.0 } else { 0.7 };
    let a = values::<f32>(m * k).into_iter().enumerate();
    let a = Vec::from_iter(a.map(|(i, value)| (value - floor(i)).max(0.0)));
    let b = values(k * n);
    let (a, b) = (matrix(&a, [m, k], false), matrix(&b, [k, n], false));
    assert_same_bits("sparse", || {
        let scratch = &mut scratch(matmul_scratch(&a, &b));
        output(m * n, |out| {
            matmul(a, b, Epilogue::default(), Dst::Uninit(out), scratch)
        })
    });
}

#[test]
fn self_attention() {
    let shape = [5, 67, 3, 37];
    let len = shape.iter().product();
    let (stacked, dy) = (&values::<f32>(3 * len), values(len));
    let attention = StackedHeads {
        stacked,
        shape,
        causal: true,
        keep: Some(&Vec::from_iter((0..5 * 67).map(|at| at % 50 > 9))),
    };
    assert_same_bits("forward", || {
        output(len, |out| {
            attention.forward(out, &mut scratch(attention.scratch_len(None)))
        })
    });
    assert_same_bits("backward", || {
        let scratch = &mut scratch(attention.scratch_len(Some(&dy)));
        output(3 * len, |out| attention.backward(&dy, out, scratch))
    });
}

fn window(input: [usize; 2], stride: usize) -> Window {
    Window {
        input,
        kernel: [3, 3],
        stride: [stride; 2],
        padding: [1, 1],
        dilation: [1, 1],
    }
}

fn convolutions<T: Float>() {
    for (batch, groups, inputs, outputs, window) in [
        (23, 1, 5, 19, window([19, 23], 1)),
        (29, 2, 7, 9, window([31, 27], 2)),
        (19, 21, 1, 1, window([33, 35], 1)),
        (101, 1, 17, 21, window([5, 7], 1)),
        // Winograd's method, a few outputs, and a plain product.
        (13, 1, 33, 35, window([11, 10], 1)),
        (29, 1, 33, 1, window([23, 25], 1)),
        (
            29,
            1,
            33,
            35,
            Window {
                kernel: [1; 2],
                padding: [0; 2],
                ..window([13, 15], 1)
            },
        ),
    ] {
        let conv = Convolution {
            batch,
            groups,
            inputs,
            outputs,
            window,
        };
        let area = |[height, width]: [usize; 2]| height * width;
        let x = values::<T>(batch * groups * inputs * area(window.input));
        let y = values::<T>(batch * groups * outputs * area(window.output().unwrap()));
        let [weights, bias] = [
            groups * outputs * inputs * area(window.kernel),
            groups * outputs,
        ]
        .map(values::<T>);
        let run = |pass, operands, bias, len| {
            let scratch = &mut scratch(conv2d_scratch::<T>(&conv, pass));
            output(len, |out| conv2d(&conv, pass, operands, bias, out, scratch))
        };
        let forward = |bias| run(ConvPass::Forward, [&x, &weights], bias, y.len());
        let dx = || run(ConvPass::InputGrad, [&y, &weights], None, x.len());
        let dweights = || run(ConvPass::WeightGrad, [&x, &y], None, weights.len());
        assert_same_bits(("forward", conv), || forward(Some(&bias)));
        assert_same_bits(("input", conv), dx);
        assert_same_bits(("weights", conv), dweights);

        // The partial sums are cut alike on one thread, so they need a check of their own:
        // the convolution is linear, so ⟨conv(x, w), y⟩ = ⟨w, dweights⟩.
        let dot = |a: &[T], b: &[T]| -> f64 {
            a.iter().zip(b).map(|(a, b)| a.to_f64() * b.to_f64()).sum()
        };
        let _turn = turn();
        let (want, got) = (dot(&forward(None), &y), dot(&weights, &dweights()));
        assert!((want - got).abs() < 0.02, "{conv:?}: {got}, not {want}");
    }
}
test_types!(convolutions: f32 f64);

#[test]
fn pooling() {
    let (window, planes, input, places) = (window([27, 31], 2), 331, 27 * 31, 14 * 16);
    let [x, dy] = [planes * input, planes * places].map(values::<f32>);
    let run = |pass, from, len, winners: Option<&mut [MaybeUninit<u8>]>| {
        let scratch = &mut scratch(pool2d_scratch::<f32>(&window, pass));
        output(len, |out| {
            pool2d(&window, pass, from, out, winners, scratch).0
        })
    };
    let max = || {
        let mut largest = Vec::new();
        let winners = written(dy.len(), |winners| {
            largest = run(PoolPass::Max, &x, dy.len(), Some(winners))
        });
        (largest, winners)
    };
    assert_same_bits("mean", || run(PoolPass::Mean, &x, dy.len(), None));
    assert_same_bits("mean's gradient", || {
        run(PoolPass::MeanGrad, &dy, x.len(), None)
    });
    assert_same_bits("max", || {
        let (mut largest, winners) = max();
        largest.extend(winners.iter().map(|&winner| f32::from(winner)));
        largest
    });
    let winners = {
        let _turn = turn();
        max().1
    };
    assert_same_bits("max's gradient", || {
        output(x.len(), |dx| max_pool2d_grad(&window, &dy, &winners, dx))
    });
}

#[test]
fn relu_and_its_mask() {
    const LEN: usize = 1009 * 401;
    let x = values::<f32>(LEN);
    assert_same_bits("relu", || {
        let mut y = x.clone();
        let mask = output(mask_bytes(LEN), |mask| {
            relu_with_mask(None, Dst::Init(&mut y), mask).1
        });
        y.extend(mask.into_iter().map(f32::from));
        y
    });
    let mask = Random(1).floats(mask_bytes(LEN), 0.0, 256.0);
    assert_same_bits("its gradient", || {
        output(LEN, |dx| zero_masked(Some(&x), Dst::Uninit(dx), &mask))
    });
}

#[test]
fn element_wise_ops_and_updates() {
    const LEN: usize = 1009 * 401;
    let x = values::<f32>(LEN);
    let y = values::<f32>(LEN + 1).split_off(1);
    assert_same_bits("gelu", || {
        output(LEN, |out| {
            Unary::Gelu.run([Src::Slice(&x)], Dst::Uninit(out))
        })
    });
    assert_same_bits("in place", || {
        let mut out = y.clone();
        MulAdd.run(
            [Src::Slice(&x), Src::Scalar(0.3), Src::Dst],
            Dst::Init(&mut out),
        );
        out
    });
    assert_same_bits("layer norm", || {
        output(LEN, |out| {
            layer_norm(&x, [&y[..401], &y[401..802]], 1e-5, out)
        })
    });
    assert_same_bits("adam", || {
        let (mut param, mut m, mut v) = (
            x.clone(),
            x.clone(),
            Vec::from_iter(y.iter().map(|y| y * y)),
        );
        let step = AdamStep {
            lr: 0.1,
            beta1: 0.9,
            beta2: 0.99,
            eps: 1e-8,
            weight_decay: 0.1,
            step: 3,
        };
        adam(&step, &mut param, &y, &mut m, &mut v);
        [param, m, v].concat()
    });
    for with_velocity in [false, true] {
        assert_same_bits(("sgd", with_velocity), || {
            let (mut param, mut velocity) = (x.clone(), x.clone());
            let step = SgdStep {
                lr: 0.1,
                momentum: 0.9,
                weight_decay: 0.1,
            };
            sgd(
                &step,
                &mut param,
                &y,
                with_velocity.then_some(&mut velocity),
            );
            [param, velocity].concat()
        });
    }
}

#[test]
fn reductions() {
    for dims @ [outer, len, inner] in [[1009, 701, 1], [23, 1013, 37]] {
        let x = values::<f32>(outer * len * inner);
        assert_same_bits(dims, || {
            output(outer * inner, |out| reduce(Reduce::Sum, &x, dims, out))
        });
    }
}

#[test]
fn attention_heads() {
    let (count, shape, size) = (11, [75, 41], 75 * 41);
    let data = values::<f32>((count + 3) * size);
    let nth = |n: usize| matrix(&data[n * size..], shape, false);
    let head = |n| Head {
        q: nth(n),
        k: nth(n + 1),
        v: nth(n + 2),
        causal: true,
        keep: None,
    };
    let (first, dy) = (head(0), nth(count + 2));
    assert_same_bits("forward", || {
        let (mut out, scratch) = (
            vec![0.0; count * size],
            &mut scratch(first.scratch_len(None)),
        );
        first.share(count, None, [&mut out], scratch, |n, [out], scratch| {
            head(n).forward(out, scratch)
        });
        out
    });
    assert_same_bits("backward", || {
        let mut grads = [(); 3].map(|()| vec![0.0; count * size]);
        let scratch = &mut scratch(first.scratch_len(Some(&dy)));
        let outputs = grads.each_mut().map(|grad| &mut grad[..]);
        first.share(count, Some(&dy), outputs, scratch, |n, grads, scratch| {
            head(n).backward(&dy, grads, scratch)
        });
        grads.concat()
    });
}

fn rotations_and_running_sums<T: Float + Summand>() {
    let (lens, half) = ([53, 61], 19);
    let (x, angles) = (values::<T>(53 * 61 * 2 * half), values::<T>(53 * half));
    let starts = [[2, 2 * 53], [1, 0], [1, 0]].map(|[row, head]| Positions {
        start: 0,
        strides: [row, head, 0, 0, 0, 0].map(|rows| rows * half as isize),
    });
    assert_same_bits("rotary", || {
        output(x.len(), |out| {
            rotary([&x, &angles, &angles], (&lens, &starts), half, T::ONE, out)
        })
    });
    assert_same_bits("cumsum", || {
        let (dims, strides) = ([61, 53, half], [53 * 2 * half, 2 * half, 2]);
        output(x.len() / 2, |out| cumsum(&x, dims, strides, true, out))
    });
}
test_types!(rotations_and_running_sums: f32);
