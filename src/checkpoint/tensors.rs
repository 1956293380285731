//! How a file's arrays differ from those that a model or an optimiser expects.

use std::collections::HashSet;

use ndspace_array::bail;

use super::old_names::OldNames;
use crate::{
    AnyArray, DType, Result,
    files::{Safetensors, Stored},
};

/// An error gives this many differences, each in at most this many characters.
const MAX_LISTED: usize = 20;
const MAX_CHARS: usize = 300;

/// Which stored types may stand for an expected one.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Types {
    Same,
    /// Also the floating-point types that it holds without loss. A 16-bit type was asked for to
    /// save memory, and takes all of them.
    SameOrNarrower,
}

impl Types {
    fn admit(self, stored: Stored, expected: DType) -> bool {
        let converts = stored.is_float()
            && (stored.size() < expected.size() || matches!(expected, DType::F16 | DType::BF16));
        matches!(
            (stored, expected),
            (Stored::F16, DType::F16)
                | (Stored::Bf16, DType::BF16)
                | (Stored::F32, DType::F32)
                | (Stored::F64, DType::F64)
                | (Stored::U8, DType::U8)
                | (Stored::I64, DType::I64)
        ) || (converts && self == Self::SameOrNarrower)
    }
}

/// PyTorch's batch norm keeps a count that no layer here needs.
pub(super) fn is_needless(name: &str) -> bool {
    name.ends_with("num_batches_tracked")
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
        let names = OldNames::of(file);
        for (name, array) in expected {
            let name = names.in_file(name);
            if unmatched.remove(name) {
                self.compare_array(file, name, array, types);
            } else {
                self.0.push(format!("{name:?} is missing"));
            }
        }
        let surplus = file
            .names()
            .filter(|name| unmatched.contains(name) && !is_needless(name));
        self.0
            .extend(surplus.map(|name| format!("{name:?} is not expected")));
    }

    /// Compares the shape and the type of one array that `file` has.
    pub(super) fn compare_array(
        &mut self,
        file: &Safetensors,
        name: &str,
        expected: &AnyArray<'_>,
        types: Types,
    ) {
        let (shape, dtype) = (expected.shape(), expected.dtype());
        let Ok(info) = file.info(name) else {
            return self.0.push(format!(
                "{name:?} has a type or shape that no array can have"
            ));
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

    pub(super) fn into_result(self, file: &Safetensors) -> Result<()> {
        if self.0.is_empty() {
            return Ok(());
        }
        let shown = self.0.iter().take(MAX_LISTED);
        let mut shown: Vec<_> = shown.map(|text| format!("{text:.MAX_CHARS$}")).collect();
        if self.0.len() > MAX_LISTED {
            shown.push(format!(
                "and {} more differences",
                self.0.len() - MAX_LISTED
            ));
        }
        bail!(
            Shape,
            "{} does not fit, so nothing was loaded: {}",
            file.name(),
            shown.join("; ")
        );
    }
}
