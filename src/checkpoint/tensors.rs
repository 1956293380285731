//! How a file's arrays differ from those that a model or an optimiser expects.

use std::collections::HashSet;

use ndspace_array::bail;

use crate::{
    AnyArray, DType, Result,
    files::{Safetensors, Stored},
};

/// Which stored types may stand for an expected one.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Types {
    Same,
    /// Also the floating-point types that it holds without loss.
    SameOrNarrower,
}

impl Types {
    fn admit(self, stored: Stored, expected: DType) -> bool {
        let narrower = stored.is_float() && stored.size() < expected.size();
        matches!(
            (stored, expected),
            (Stored::F32, DType::F32) | (Stored::F64, DType::F64) | (Stored::I64, DType::I64)
        ) || (narrower && self == Self::SameOrNarrower)
    }
}

#[derive(Default)]
pub(super) struct Differences(pub(super) Vec<String>);

impl Differences {
    /// Compares `expected` with the arrays of `file` whose names start with `prefix`.
    pub(super) fn compare(
        &mut self,
        file: &Safetensors,
        prefix: &str,
        expected: &[(String, AnyArray<'_>)],
        types: Types,
    ) {
        let mut unmatched: HashSet<_> = file
            .names()
            .filter(|name| name.starts_with(prefix))
            .collect();
        for (name, array) in expected {
            let (shape, dtype) = (array.shape(), array.dtype());
            if !unmatched.remove(name.as_str()) {
                self.0.push(format!("{name:?} is missing"));
                continue;
            }
            let Ok(info) = file.info(name) else {
                self.0.push(format!(
                    "{name:?} has a type or shape that no array can have"
                ));
                continue;
            };
            if info.shape() != shape {
                self.0.push(format!(
                    "{name:?} has shape {:?}, not {shape:?}",
                    info.shape()
                ));
            }
            if !types.admit(info.stored(), dtype) {
                self.0
                    .push(format!("{name:?} holds {}, not {dtype}", info.stored()));
            }
        }
        // PyTorch's batch norm keeps a count that no layer here needs.
        let surplus = file
            .names()
            .filter(|name| unmatched.contains(name) && !name.ends_with("num_batches_tracked"));
        self.0
            .extend(surplus.map(|name| format!("{name:?} is not expected")));
    }

    pub(super) fn into_result(self, file: &Safetensors) -> Result<()> {
        if !self.0.is_empty() {
            bail!(
                Shape,
                "{} does not fit, so nothing was loaded: {}",
                file.name(),
                self.0.join("; ")
            );
        }
        Ok(())
    }
}
