//! A plain row-major array that shares no code with the real one, and random views of both.

use ndspace_array::{Array, Rng};

/// Small whole numbers, so that every sum and product is exact in any order.
#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    pub shape: Vec<usize>,
    pub values: Vec<f64>,
}

pub fn indices(shape: &[usize]) -> Vec<Vec<usize>> {
    shape.iter().fold(vec![vec![]], |heads, &len| {
        let extend = |head: Vec<usize>| (0..len).map(move |i| [&head[..], &[i]].concat());
        heads.into_iter().flat_map(extend).collect()
    })
}

/// `list` with the entry at `axis` replaced by `with`.
pub fn replaced(list: &[usize], axis: usize, with: &[usize]) -> Vec<usize> {
    [&list[..axis], with, &list[axis + 1..]].concat()
}

impl Model {
    pub fn new(shape: &[usize], mut value: impl FnMut(&[usize]) -> f64) -> Self {
        let values = indices(shape).iter().map(|index| value(index)).collect();
        let shape = shape.to_vec();
        Self { shape, values }
    }

    pub fn of(array: &Array<'_, f64>) -> Self {
        Self::new(array.shape(), |index| array.get(index).unwrap())
    }

    /// The element that broadcasts to `index`.
    pub fn at(&self, index: &[usize]) -> f64 {
        let own = index[index.len() - self.shape.len()..].iter();
        let step = |at, (i, len): (&usize, &usize)| at * len + i % len;
        self.values[own.zip(&self.shape).fold(0, step)]
    }

    /// `f` of the values along `axis`.
    pub fn along(&self, axis: usize, f: impl Fn(Vec<f64>) -> f64) -> Self {
        Self::new(&replaced(&self.shape, axis, &[]), |rest| {
            let value = |i| self.at(&[&rest[..axis], &[i], &rest[axis..]].concat());
            f((0..self.shape[axis]).map(value).collect())
        })
    }

    #[track_caller]
    pub fn check(&self, array: &Array<'_, f64>) {
        assert_eq!(array.shape(), self.shape);
        assert_eq!(array.to_vec().unwrap(), self.values);
        assert_eq!(array.iter().unwrap().collect::<Vec<_>>(), self.values);
    }
}

/// Mostly short axes, some of them empty, and now and then one longer than a kernel's tile.
pub fn shape(rng: &mut Rng, least_rank: usize) -> Vec<usize> {
    let rank = least_rank + rng.below(4 - least_rank);
    let lengths = [0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6];
    let mut shape: Vec<_> = (0..rank).map(|_| lengths[rng.below(12)]).collect();
    if (1..3).contains(&rank) && rng.below(8) == 0 {
        shape[rng.below(rank)] = 257 + rng.below(9);
    }
    shape
}

/// A shape that broadcasts to `shape`.
pub fn narrower(rng: &mut Rng, shape: &[usize]) -> Vec<usize> {
    let kept = &shape[rng.below(shape.len() + 1) * rng.below(2)..];
    let lengths = kept.iter().map(|&len| [1, len, len][rng.below(3)]);
    lengths.collect()
}

/// An array of `shape` that may be offset, strided, reversed, transposed and broadcast.
pub fn operand(rng: &mut Rng, shape: &[usize]) -> (Array<'static, f64>, Model) {
    let plain = rng.below(4) == 0;
    let own = match rng.below(4) {
        0 if !plain => narrower(rng, shape),
        _ => shape.to_vec(),
    };
    let mut order: Vec<_> = (0..own.len()).collect();
    let mut cuts = vec![(0, 1isize); own.len()];
    if !plain {
        rng.shuffle(&mut order);
        cuts.fill_with(|| (rng.below(2), [1, 1, -1, 2, -2][rng.below(5)]));
    }
    let mut stored = vec![0; own.len()];
    for (axis, &(skip, step)) in cuts.iter().enumerate() {
        stored[order[axis]] = skip + own[axis] * step.unsigned_abs();
    }
    let base = Array::from_fn(stored, |_| rng.below(19) as f64 - 9.0).unwrap();
    let mut array = base.permute(order).unwrap();
    for (axis, &(skip, step)) in cuts.iter().enumerate() {
        array = array.slice_step(axis, skip.., step).unwrap();
    }
    let array = array.broadcast_to(shape).unwrap();
    let model = Model::of(&array);
    (array, model)
}

/// Runs `case` on many seeds, and names the one that fails.
pub fn for_seeds(case: impl Fn(&mut Rng) -> ndspace_arena::Result<()>) {
    for seed in 0..300 {
        let run = std::panic::AssertUnwindSafe(|| case(&mut Rng::seed(seed)).unwrap());
        assert!(std::panic::catch_unwind(run).is_ok(), "seed {seed}");
    }
}
