//! Every backward rule against central differences, in `f64`.

use ndspace::prelude::*;

type V<'s> = Var<'s, f64>;

/// Checks the gradient of a random weighting of `f`'s output, for inputs that are parameters and
/// for inputs that are nodes of the graph.
#[track_caller]
pub fn check(shapes: &[&[usize]], f: impl for<'s> Fn(&[V<'s>]) -> Result<V<'s>>) {
    const STEP: f64 = 1e-6;
    let rng = &mut Rng::seed(1);
    let mut params: Vec<_> = shapes
        .iter()
        .map(|shape| Param::new(Array::randn(shape, rng).unwrap()))
        .collect();
    let workspace = Workspace::new(&Config::learning()).unwrap();
    let loss = |params: &[Param<f64>], as_nodes: bool, grads: Option<&mut Grads<f64>>| {
        let run = |scope: &Scope| {
            let tape = Tape::train(scope).seed(0);
            let inputs: Vec<_> = params
                .iter()
                .map(|p| {
                    if as_nodes {
                        tape.param(p) * 1.0
                    } else {
                        tape.param(p)
                    }
                })
                .collect();
            let y = f(&inputs)?;
            let loss = y
                .mul(Array::randn_in(y.shape(), &mut Rng::seed(2), scope)?)?
                .sum()?;
            let value = loss.item()?;
            grads
                .map_or(Ok(()), |grads| loss.backward(grads))
                .map(|()| value)
        };
        workspace.scoped(run).unwrap()
    };
    // The passes accumulate, so this also checks the rules that add in place.
    let mut grads = Grads::new(&params).unwrap();
    for as_nodes in [false, true, false] {
        loss(&params, as_nodes, Some(&mut grads));
    }
    for p in 0..params.len() {
        let start = params[p].value().detach().unwrap();
        for (i, got) in grads
            .get(&params[p])
            .unwrap()
            .to_vec()
            .unwrap()
            .into_iter()
            .enumerate()
        {
            let [above, below] = [STEP, -STEP].map(|step| {
                let mut moved = start.clone();
                moved.as_slice_mut().unwrap()[i] += step;
                params[p].assign(&moved).unwrap();
                loss(&params, false, None)
            });
            let (got, want) = (got / 3.0, (above - below) / (2.0 * STEP));
            assert!(
                (got - want).abs() <= 1e-6 * (1.0 + want.abs()),
                "input {p}, element {i}: {got} against {want}"
            );
        }
        params[p].assign(&start).unwrap();
    }
    assert_eq!(workspace.stats().heap_fallbacks, 0);
}

#[test]
fn functions() {
    macro_rules! each {
        ($($method:ident)*) => {$(check(&[&[3, 5]], |x| x[0].$method());)*};
    }
    each!(relu negative abs sign floor ceil square recip exp sin cos tanh sigmoid erf gelu gelu_tanh swish);
    check(&[&[7]], |x| x[0].abs()?.sqrt());
    check(&[&[7]], |x| x[0].abs()?.ln());
}

#[test]
fn arithmetic_with_broadcasting() {
    let pairs: [[&[usize]; 2]; 5] = [
        [&[2, 3], &[2, 3]],
        [&[2, 3], &[3]],
        [&[4, 1, 3], &[2, 1]],
        [&[], &[2, 2]],
        [&[0, 3], &[3]],
    ];
    for shapes in pairs {
        check(&shapes, |x| Ok(&x[0] + &x[1]));
        check(&shapes, |x| Ok(&x[0] - &x[1]));
        check(&shapes, |x| Ok(&x[0] * &x[1]));
        check(&shapes, |x| Ok(&x[0] / (x[1].square()? + 1.0)));
        check(&shapes, |x| x[0].maximum(&x[1]));
        check(&shapes, |x| x[0].minimum(&x[1]));
        check(&shapes, |x| {
            Var::select(&x[0].value().greater(0.0)?, &x[0], &x[1])
        });
    }
    check(
        &[&[4]],
        |x| Ok(-((&x[0] - 2.0) * 3.0 / 7.0) * &x[0] + &x[0]),
    );
}

#[test]
fn products() {
    let pairs: [[&[usize]; 2]; 9] = [
        [&[3, 4], &[4, 5]],
        [&[2, 3, 4], &[4, 5]],
        [&[3, 4], &[2, 4, 5]],
        [&[2, 1, 3, 4], &[3, 4, 2]],
        [&[4], &[4, 5]],
        [&[4], &[2, 4, 5]],
        [&[2, 3, 4], &[4]],
        [&[4], &[4]],
        [&[0, 4], &[4, 2]],
    ];
    for shapes in pairs {
        check(&shapes, |x| x[0].matmul(&x[1]));
    }
    check(&[&[3, 3]], |x| x[0].t().matmul(&x[0])?.matmul(&x[0]));
    for input in [&[3, 4][..], &[2, 3, 4], &[4], &[0, 4]] {
        check(&[input, &[5, 4], &[5]], |x| x[0].linear(&x[1], Some(&x[2])));
        check(&[input, &[5, 4]], |x| x[0].linear(&x[1], None));
    }
}

#[test]
fn reductions() {
    let shape: &[&[usize]] = &[&[2, 3, 4]];
    check(shape, |x| x[0].sum());
    check(shape, |x| x[0].mean());
    for axes in [&[0][..], &[1], &[2], &[0, 2], &[1, 2]] {
        check(shape, |x| x[0].sum_axis(axes));
        check(shape, |x| x[0].mean_axis(axes));
        check(shape, |x| x[0].max_axis(axes));
        check(shape, |x| x[0].min_axis(axes));
        check(shape, |x| x[0].var_axis(axes, 1));
    }
    for axis in 0..3 {
        check(shape, |x| x[0].softmax(axis));
        check(shape, |x| x[0].log_softmax(axis));
    }
}

#[test]
fn losses() {
    check(&[&[3, 2]], |x| {
        x[0].mse(&Array::randn([3, 2], &mut Rng::seed(3))?)
    });
    check(&[&[3, 5]], |x| {
        x[0].cross_entropy(&Array::from_slice([3], &[4, 0, 2])?)
    });
    check(&[&[3, 2, 2]], |x| {
        x[0].t()
            .cross_entropy(&Array::from_slice([2, 2], &[2, 0, 1, 1])?)
    });
}

#[test]
fn views_and_joins() {
    let shape: &[&[usize]] = &[&[2, 3, 4]];
    check(shape, |x| x[0].t().reshape([6, 4]));
    check(shape, |x| {
        x[0].permute([2, 0, 1])?
            .swap_axes(0, 1)?
            .insert_axis(1)?
            .broadcast_to([2, 2, 4, 3])
    });
    check(shape, |x| {
        Ok(
            x[0].slice(2, 1..3)? * x[0].slice_step(2, .., -2)?
                + x[0].index(2, 0)?.insert_axis(2)?,
        )
    });
    check(shape, |x| x[0].chunks(2).map(|[a, b]| a * b));
    check(shape, |x| Ok(x[0].index(0, 1)?.sum()? * x[0].sum()?));
    check(shape, |x| {
        x[0].take(1, &Array::from_slice([2, 2], &[2, 0, 2, 2])?)
    });
    check(&[&[2, 3], &[2, 1]], |x| {
        Var::concat(1, &[&x[0], &x[1], &x[0]])
    });
    check(&[&[2, 3], &[2, 3]], |x| Var::stack(1, x));
}
