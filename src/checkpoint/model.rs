//! A model's parameters and state as named arrays.

use std::{
    collections::{BTreeMap, HashMap},
    path::Path,
};

use super::{LoadOptions, old_names::OldNames};
use crate::{
    AnyArray, DType, Element, Error, Float, Result, bf16, f16,
    files::{Safetensors, Source},
    nn::{Module, Name},
};

type Weights = Vec<(String, AnyArray<'static>)>;

/// Writes the parameters and state of `model`, [atomically](crate::files#saving).
///
/// Python's `safetensors.torch.load_file` reads the file as a `state_dict`.
pub fn save_model<T: Float>(
    file: impl AsRef<Path>,
    model: &(impl Module<T> + ?Sized),
) -> Result<()> {
    // Python libraries ask for this mark of PyTorch's conventions.
    let metadata = BTreeMap::from([("format".into(), "pt".into())]);
    Safetensors::save_with_metadata(file, arrays(model, ""), &metadata)
}

/// Loads `model` from a `state_dict` in a safetensors file, or from a [checkpoint](super::Checkpoint).
/// `file` may also be [an index of shards, or a model's folder](Safetensors::open).
///
/// Each array takes the device and the type of the one that it replaces: `f16` and `bf16` are
/// widened, and a weight that is [frozen in 16 bits](Module::freeze_as) is rounded as it is read.
/// Parameters stay trainable unless you [`freeze`](Module::freeze) them.
///
/// The error lists the differences in names, shapes and types; [`LoadOptions`] admits other names.
/// After any error the model is unchanged, since its old values are kept until all new ones are
/// read. Those of a [blank](crate::nn::Init::blank) model take no memory.
pub fn load_model<T: Float>(
    file: impl Into<Source>,
    model: &mut (impl Module<T> + ?Sized),
) -> Result<()> {
    LoadOptions::new().load(file, model).map(drop)
}

/// As [`load_model`], for a model that does not fit into memory twice: each old value is freed as
/// soon as its new one is read.
///
/// A truncated or mismatched file still changes nothing. If the disk fails or memory runs out
/// half-way, the model is partly loaded, and the error says so.
pub fn load_model_in_place<T: Float>(
    file: impl Into<Source>,
    model: &mut (impl Module<T> + ?Sized),
) -> Result<()> {
    let file = &mut Safetensors::open(file)?;
    let mut sources = LoadOptions::new().pair(file, model)?.0.into_iter();
    let (mut reader, mut result) = (Reader::new(file), Ok(()));
    replace_each(model, |old| match (&result, sources.next().flatten()) {
        (Ok(()), Some(name)) => reader
            .read::<T>(&name, old)
            .map_err(|error| result = Err(error))
            .ok(),
        _ => None,
    });
    result.map_err(|error| {
        Error::new(
            error.kind(),
            format!("{error:?}; the model is partly loaded"),
        )
    })
}

/// The parameters and then the state, sharing the model's buffers.
pub(super) fn arrays<T: Float>(model: &(impl Module<T> + ?Sized), prefix: &str) -> Weights {
    let mut arrays = Vec::new();
    let mut add = |name: Name<'_>, array| arrays.push((format!("{prefix}{name}"), array));
    model.visit(Name::ROOT, &mut |name, param| add(name, param.stored()));
    model.visit_state(Name::ROOT, &mut |name, state| {
        add(name, state.value().into())
    });
    arrays
}

/// Replaces each of `weights` by the file's array of that name.
pub(super) fn read<T: Float>(file: &mut Safetensors, weights: &mut Weights) -> Result<()> {
    let names = OldNames::of(file);
    let mut reader = Reader::new(file);
    for (name, array) in weights {
        *array = reader.read::<T>(names.in_file(name), array.clone())?;
    }
    Ok(())
}

/// Moves `weights`, which are in the order of [`arrays`], into `model`.
pub(super) fn install<T: Float>(model: &mut (impl Module<T> + ?Sized), weights: Weights) {
    let mut weights = weights.into_iter();
    replace_each(model, |_| {
        let next = weights.next();
        Some(next.expect("a module always visits the same parts").1)
    });
}

/// Offers each array to `f`, which may give another of the same shape and type.
fn replace_each<T: Float>(
    model: &mut (impl Module<T> + ?Sized),
    mut f: impl FnMut(AnyArray<'static>) -> Option<AnyArray<'static>>,
) {
    model.visit_mut(Name::ROOT, &mut |_, param| {
        if let Some(new) = f(param.stored()) {
            param.set_stored(new);
        }
    });
    model.visit_state(Name::ROOT, &mut |_, state| {
        if let Some(new) = f(state.value().into()) {
            let _same_type = state.update(|array| new.downcast().map(|new| *array = new));
        }
    });
}

/// Reads a model's arrays. One that has several names is read once, and its buffer is shared.
pub(super) struct Reader<'a> {
    file: &'a mut Safetensors,
    done: HashMap<(String, DType), AnyArray<'static>>,
}

impl<'a> Reader<'a> {
    pub(super) fn new(file: &'a mut Safetensors) -> Self {
        let done = HashMap::new();
        Self { file, done }
    }

    /// The array `name`, with the type and on the device of `like`, a part of a model of `T`s.
    pub(super) fn read<T: Float>(
        &mut self,
        name: &str,
        like: AnyArray<'static>,
    ) -> Result<AnyArray<'static>> {
        match like.dtype() {
            DType::F16 => self.read_as::<f16>(name, like),
            DType::BF16 => self.read_as::<bf16>(name, like),
            _ => self.read_as::<T>(name, like),
        }
    }

    fn read_as<E: Element>(
        &mut self,
        name: &str,
        like: AnyArray<'static>,
    ) -> Result<AnyArray<'static>> {
        let (device, key) = (like.downcast::<E>()?.device(), (name.into(), E::DTYPE));
        let array = match self.done.get(&key) {
            Some(array) => array.clone().downcast::<E>()?.to_device(&device)?,
            None => self.file.read(name, &device)?,
        };
        self.done.insert(key, array.clone().into());
        Ok(array.into())
    }
}
