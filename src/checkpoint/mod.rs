//! Models and training runs in safetensors files, which hold no device.
//!
//! [`save_model`] and [`load_model`] move weights, in the form of PyTorch's `state_dict`.
//! [`LoadOptions`] loads those whose names differ from the model's.
//! A [`Checkpoint`] also holds the optimiser and the run's [`Progress`].
//!
//! ```
//! use ndspace::prelude::*;
//!
//! # let folder = tempfile::tempdir().unwrap();
//! # let file = folder.path().join("run.safetensors");
//! let mut model = Linear::new(4, 2, &mut Init::new(0, &Device::cpu()))?;
//! let mut adam = Adam::new(&model, 1e-3)?;
//! for epoch in Checkpoint::resume(&file, &mut model, &mut adam)?.unwrap_or(0)..3 {
//!     // Train for an epoch.
//!     Checkpoint::save(&file, &model, &adam, epoch + 1)?;
//! }
//! assert_eq!(Checkpoint::open(&file)?.progress().position, 3);
//! # Ok::<(), Error>(())
//! ```

mod load_options;
mod metadata;
mod model;
mod old_names;
mod optimizer;
mod tensors;

use std::{io, path::Path};

pub use load_options::{LoadOptions, Unmatched};
pub use metadata::Progress;
pub use model::{load_model, load_model_in_place, save_model};
use ndspace_array::bail;

use self::tensors::{Differences, Types};
use crate::{
    Float, Result,
    files::{Safetensors, Source},
    nn::{Module, Name},
    optim::Optimizer,
};

/// What the names of a model's arrays start with in a checkpoint.
const MODEL: &str = "model.";

/// A saved training run: parameters, layers' state, optimiser and [`Progress`].
///
/// A resumed run repeats an unbroken one bit for bit on the same device, provided that it derives
/// the learning rate and the shuffle from the epoch, and dropout's seed from [`Optimizer::steps`].
///
/// ```
/// # use ndspace::prelude::*;
/// use ndspace::checkpoint::Progress;
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("run.safetensors");
/// let mut model = Linear::new(4, 2, &mut Init::new(0, &Device::cpu()))?;
/// let mut adam = Adam::new(&model, 1e-3)?;
/// Checkpoint::save(&path, &model, &adam, Progress::at(3).note("batch", 64))?;
///
/// let mut saved = Checkpoint::open(&path)?;
/// assert_eq!(saved.progress().notes["batch"], "64");
/// assert_eq!(saved.restore(&mut model, &mut adam)?, 3);
/// # Ok::<(), Error>(())
/// ```
#[derive(Debug)]
pub struct Checkpoint {
    file: Safetensors,
    progress: Progress,
}

impl Checkpoint {
    /// Writes a checkpoint, [atomically and durably](crate::files#saving).
    ///
    /// `progress` is a [`Progress`], or just the number of epochs done.
    pub fn save<T: Float>(
        file: impl AsRef<Path>,
        model: &(impl Module<T> + ?Sized),
        optimizer: &(impl Optimizer<T> + ?Sized),
        progress: impl Into<Progress>,
    ) -> Result<()> {
        let state = optimizer.state()?;
        let mut arrays = optimizer::arrays(model, &state)?;
        arrays.extend(model::arrays(model, MODEL));
        let mut has_narrow_weights = false;
        model.visit(Name::ROOT, &mut |_, param| {
            has_narrow_weights |= param.dtype() != T::DTYPE
        });
        let text = metadata::write(&progress.into(), &state, has_narrow_weights);
        Safetensors::save_with_metadata(file, arrays, &text)
    }

    /// [Restores](Self::restore) the run in `file`. It gives `None` only if there is no such file.
    pub fn resume<T: Float>(
        file: impl AsRef<Path>,
        model: &mut (impl Module<T> + ?Sized),
        optimizer: &mut (impl Optimizer<T> + ?Sized),
    ) -> Result<Option<u64>> {
        // A link whose target is gone is an error: starting afresh would hide the loss.
        match file.as_ref().symlink_metadata() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            _ => Self::open(file)?.restore(model, optimizer).map(Some),
        }
    }

    /// Opens a checkpoint and reads its [`progress`](Self::progress), but no array yet.
    pub fn open(file: impl Into<Source>) -> Result<Self> {
        let file = Safetensors::open(file)?;
        if !metadata::is_checkpoint(&file)? {
            bail!(
                Format,
                "{}: it holds arrays, but is not a checkpoint; `load_model` reads weights alone",
                file.name()
            );
        }
        let progress = metadata::progress(&file)?;
        Ok(Self { file, progress })
    }

    /// How far the run had come.
    pub fn progress(&self) -> &Progress {
        &self.progress
    }

    /// Loads `model` and `optimizer`, settings included, and gives the run's position.
    ///
    /// Each array goes to the device of the one that it replaces. Names, shapes and types must
    /// match exactly, and the error lists the differences. After an error nothing has changed.
    ///
    /// For that, the old arrays stay until all new ones are read, but for the zeros of an optimiser
    /// that has not taken a step.
    pub fn restore<T: Float>(
        &mut self,
        model: &mut (impl Module<T> + ?Sized),
        optimizer: &mut (impl Optimizer<T> + ?Sized),
    ) -> Result<u64> {
        let file = &mut self.file;
        let (mut weights, state) = (model::arrays(model, MODEL), optimizer.state()?);
        let mut differences = Differences::default();
        differences.compare(file, MODEL, &weights, Types::Same);
        optimizer::compare(file, model, &state, &mut differences)?;
        differences.into_result(file)?;

        let state = optimizer::read(file, model, optimizer, state)?;
        model::read::<T>(file, &mut weights)?;
        // The last step that can fail.
        optimizer::install(file, optimizer, state)?;
        model::install(model, weights);
        Ok(self.progress.position)
    }
}
