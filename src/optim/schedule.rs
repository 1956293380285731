use std::f64::consts::PI;

/// A learning rate for each position, counted from 0 in epochs or steps as you choose.
///
/// A schedule has no state, so a resumed run needs only the position.
///
/// ```
/// # use ndspace::prelude::*;
/// let schedule = Cosine::new(1.0, 0.0, 10).warm_up(4);
/// assert_eq!([0, 3, 4, 14].map(|epoch| schedule.at(epoch)), [0.25, 1.0, 1.0, 0.0]);
/// # Ok::<(), Error>(())
/// ```
pub trait Schedule {
    /// The learning rate at `position`.
    fn at(&self, position: u64) -> f64;

    /// Rises in a straight line to this schedule's first rate over `length` positions, and only
    /// then starts it.
    #[must_use]
    fn warm_up(self, length: u64) -> WarmUp<Self>
    where
        Self: Sized,
    {
        WarmUp { length, then: self }
    }
}

/// A constant rate.
impl Schedule for f64 {
    fn at(&self, _: u64) -> f64 {
        *self
    }
}

/// A rate that is multiplied by a factor at each milestone.
#[derive(Clone, Debug)]
pub struct MultiStep {
    lr: f64,
    milestones: Vec<u64>,
    factor: f64,
}

impl MultiStep {
    /// Starts at `lr`.
    pub fn new(lr: f64, milestones: &[u64], factor: f64) -> Self {
        Self {
            lr,
            milestones: milestones.to_vec(),
            factor,
        }
    }
}

impl Schedule for MultiStep {
    fn at(&self, position: u64) -> f64 {
        self.milestones
            .iter()
            .filter(|&&milestone| milestone <= position)
            .fold(self.lr, |lr, _| lr * self.factor)
    }
}

/// A rate that falls along half a cosine wave, and then stays.
#[derive(Clone, Copy, Debug)]
pub struct Cosine {
    from: f64,
    to: f64,
    length: u64,
}

impl Cosine {
    /// Gives `from` at position 0 and `to` at `length`.
    pub fn new(from: f64, to: f64, length: u64) -> Self {
        Self { from, to, length }
    }
}

impl Schedule for Cosine {
    fn at(&self, position: u64) -> f64 {
        if position >= self.length {
            return self.to;
        }
        self.to
            + (self.from - self.to) * (1.0 + (PI * position as f64 / self.length as f64).cos())
                / 2.0
    }
}

/// See [`Schedule::warm_up`].
#[derive(Clone, Copy, Debug)]
pub struct WarmUp<S> {
    length: u64,
    then: S,
}

impl<S: Schedule> Schedule for WarmUp<S> {
    fn at(&self, position: u64) -> f64 {
        match position.checked_sub(self.length) {
            Some(position) => self.then.at(position),
            None => self.then.at(0) * (position + 1) as f64 / self.length as f64,
        }
    }
}
