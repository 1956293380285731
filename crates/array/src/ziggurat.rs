//! Normal numbers by the ziggurat method of Marsaglia and Tsang.
//!
//! Layers of equal area cover the density. Nearly every draw falls where its layer lies under the
//! curve, and costs 64 random bits, a product and a comparison.

use std::sync::LazyLock;

use crate::Rng;

const LAYERS: usize = 256;
/// Where the tail begins, and the area of a layer, for that many layers.
const TAIL: f64 = 3.654_152_885_361_009;
const AREA: f64 = 0.004_928_673_233_99;

pub(crate) struct Ziggurat {
    /// The half-width of each layer from the base up, and then 0. The base includes the tail's area.
    widths: [f64; LAYERS + 1],
    /// The density at each width.
    heights: [f64; LAYERS + 1],
}

fn density(x: f64) -> f64 {
    (-0.5 * x * x).exp()
}

impl Ziggurat {
    pub(crate) fn get() -> &'static Self {
        static TABLES: LazyLock<Ziggurat> = LazyLock::new(|| {
            let mut widths = [0.0; LAYERS + 1];
            (widths[0], widths[1]) = (AREA / density(TAIL), TAIL);
            for layer in 2..LAYERS {
                let below = widths[layer - 1];
                widths[layer] = (-2.0 * (AREA / below + density(below)).ln()).sqrt();
            }
            let heights = widths.map(density);
            Ziggurat { widths, heights }
        });
        &TABLES
    }

    #[inline(always)]
    pub(crate) fn sample(&self, rng: &mut Rng) -> f64 {
        loop {
            // The low 8 bits choose the layer, and the high 53 a place in it.
            let bits = rng.next_u64();
            let layer = bits as usize % LAYERS;
            let x = (bits as i64 >> 11) as f64 / (1u64 << 52) as f64 * self.widths[layer];
            if x.abs() < self.widths[layer + 1] {
                return x;
            }
            // By value, so that the state stays in registers on the usual path.
            let (after, accepted) = self.at_edge(rng.clone(), layer, x);
            *rng = after;
            if let Some(x) = accepted {
                return x;
            }
        }
    }

    #[cold]
    fn at_edge(&self, mut rng: Rng, layer: usize, x: f64) -> (Rng, Option<f64>) {
        if layer > 0 {
            let (low, high) = (self.heights[layer], self.heights[layer + 1]);
            let is_under = low + (high - low) * rng.uniform::<f64>() < density(x);
            return (rng, is_under.then_some(x));
        }
        loop {
            let mut exponential = || -(1.0 - rng.uniform::<f64>()).ln();
            let beyond = exponential() / TAIL;
            if 2.0 * exponential() > beyond * beyond {
                return (rng, Some((TAIL + beyond).copysign(x)));
            }
        }
    }
}
