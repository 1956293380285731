//! Conjugate gradients for the five-point Laplacian.

use ndspace::prelude::*;

/// What crosses from one iteration to the next lives on the heap, and is updated in place.
pub struct ConjugateGradients {
    pub solution: Array<'static, f64>,
    residual: Array<'static, f64>,
    direction: Array<'static, f64>,
    residual_squared: f64,
}

impl ConjugateGradients {
    pub fn new(source: &Array<'static, f64>) -> Result<Self> {
        Ok(Self {
            solution: source.zeros_like()?,
            // Buffers of their own: a clone would share `source` and be copied by its first update.
            residual: source.mul(1.0)?,
            direction: source.mul(1.0)?,
            residual_squared: source.dot(source)?,
        })
    }

    pub fn residual_norm(&self) -> f64 {
        self.residual_squared.sqrt()
    }

    pub fn iterate(&mut self, scope: &Scope) -> Result<()> {
        let image = laplacian(&self.direction, scope)?;
        let step = self.residual_squared / self.direction.dot(&image)?;
        self.solution.add_scaled(step, &self.direction)?;
        self.residual.add_scaled(-step, &image)?;

        let previous = self.residual_squared;
        self.residual_squared = self.residual.dot(&self.residual)?;
        self.direction *= self.residual_squared / previous;
        self.direction += &self.residual;
        Ok(())
    }
}

/// Four times each point, less its four neighbours. Beyond the edge they are zero.
fn laplacian<'s>(u: &Array<'s, f64>, scope: &'s Scope) -> Result<Array<'s, f64>> {
    let mut result = u.within(scope).mul(4.0)?;
    for (axis, &len) in u.shape().iter().enumerate() {
        for (to, from) in [(1..len, 0..len - 1), (0..len - 1, 1..len)] {
            let mut part = result.slice_mut(axis, to)?;
            part -= u.slice(axis, from)?;
        }
    }
    Ok(result)
}
