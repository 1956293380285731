//! Runs a case on two devices and compares what it gives.

use std::panic::Location;

use ndspace::{Element, prelude::*};

pub type Case = fn(&mut Run) -> Result<()>;

/// One run of a case on one device.
pub struct Run {
    pub device: Device,
    rng: Rng,
    outcomes: Vec<Outcome>,
}

struct Outcome {
    place: &'static Location<'static>,
    name: String,
    shape: Vec<usize>,
    /// Each also as an integer, since `f64` rounds a large one.
    values: Vec<(f64, i64)>,
    tolerance: f64,
}

impl Run {
    /// Seeded values from `-scale..scale`, on the device.
    pub fn random<T: Element>(
        &mut self,
        shape: impl AsRef<[usize]>,
        scale: f64,
    ) -> Result<Array<'static, T>> {
        let value = |_| T::from_f64(scale * (2.0 * self.rng.uniform::<f64>() - 1.0));
        Array::from_fn(shape, value)?.to_device(&self.device)
    }

    /// Seeded values from `0..end`, on the device.
    pub fn indices(
        &mut self,
        shape: impl AsRef<[usize]>,
        end: usize,
    ) -> Result<Array<'static, u32>> {
        Array::from_fn(shape, |_| self.rng.below(end) as u32)?.to_device(&self.device)
    }

    /// A vector of these values, on the device.
    pub fn vector<T: Element>(&self, values: &[T]) -> Result<Array<'static, T>> {
        Array::from_slice([values.len()], values)?.to_device(&self.device)
    }

    /// A result that must be the same on both devices.
    #[track_caller]
    pub fn exact<T: Element>(&mut self, name: &str, result: &Array<'_, T>) -> Result<()> {
        self.close(name, result, 0.0)
    }

    /// A result whose floats may differ by this many machine epsilons, relative to at least 1.
    #[track_caller]
    pub fn close<T: Element>(
        &mut self,
        name: &str,
        result: &Array<'_, T>,
        epsilons: f64,
    ) -> Result<()> {
        assert_eq!(result.device(), self.device, "the device of {name}");
        let epsilon = match T::DTYPE {
            DType::F32 => f32::EPSILON.into(),
            DType::F64 => f64::EPSILON,
            _ => 0.0,
        };
        let both = |value: T| {
            (
                value.to_f64(),
                if epsilon == 0.0 { value.cast() } else { 0 },
            )
        };
        self.outcomes.push(Outcome {
            place: Location::caller(),
            name: format!("{name} of {}", T::DTYPE),
            shape: result.shape().to_vec(),
            values: result.to_vec()?.into_iter().map(both).collect(),
            tolerance: epsilons * epsilon,
        });
        Ok(())
    }

    /// As [`close`](Self::close), for a number.
    #[track_caller]
    pub fn number<T: Element>(&mut self, name: &str, result: T, epsilons: f64) -> Result<()> {
        self.close(name, &self.vector(&[result])?, epsilons)
    }

    /// An op on bad data. The CPU refuses it and a GPU the next read, both with these facts.
    #[track_caller]
    pub fn refused<T: Element>(&mut self, result: Result<Array<'_, T>>, facts: &str) -> Result<()> {
        let error = result.and_then(|array| array.to_vec()).expect_err(facts);
        assert!(error.to_string().contains(facts), "{error}");
        self.number("the kind", error.kind() == ErrorKind::Index, 0.0)
    }
}

/// How many results agreed, or the first that did not.
pub fn compare(case: Case, device: &Device) -> Result<usize> {
    let outcomes = |device: &Device| {
        let mut run = Run {
            device: device.clone(),
            rng: Rng::seed(0),
            outcomes: Vec::new(),
        };
        case(&mut run).map(|()| run.outcomes)
    };
    let (expected, found) = (outcomes(&Device::cpu())?, outcomes(device)?);
    assert!(!expected.is_empty() && expected.len() == found.len());
    for (cpu, gpu) in expected.iter().zip(&found) {
        assert_eq!(cpu.shape, gpu.shape, "the shape of {}", cpu.name);
        let agree = |(a, whole_a): (f64, i64), (b, whole_b): (f64, i64)| {
            let near = a.is_finite() && (a - b).abs() <= cpu.tolerance * a.abs().max(1.0);
            whole_a == whole_b && (a == b || near || (a.is_nan() && b.is_nan()))
        };
        if let Some(at) = cpu
            .values
            .iter()
            .zip(&gpu.values)
            .position(|(&a, &b)| !agree(a, b))
        {
            let message = format!(
                "{} with shape {:?} ({}): element {at} is {} on {device} but {} on the CPU",
                cpu.name, cpu.shape, cpu.place, gpu.values[at].0, cpu.values[at].0
            );
            return Err(Error::new(ErrorKind::Device, message));
        }
    }
    Ok(expected.len())
}
