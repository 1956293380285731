//! What a training process holds beside its workspace.

use std::{
    collections::{HashMap, hash_map::Entry},
    fmt,
};

use ndspace_arena::raw::{SharedBuffer, describe};
use ndspace_array::raw;

use crate::{
    AnyArray, Array, Element, Float, Footprint, Recording, Workspace,
    autograd::Grads,
    model::{Module, Name},
    optim::Optimizer,
};

/// Tells a [`Recording`] what else the process holds, and what the model's layers are called.
///
/// A buffer that several arrays share counts once. Other workspaces, such as a loader's, and memory
/// outside arrays are not counted.
///
/// It shares the buffers that it has counted, so use it up before the next step, or that will copy them.
///
/// ```
/// # use ndspace::{Process, prelude::*};
/// let init = &mut Init::new(0, &Device::cpu());
/// let model = Sequential::new().then(Linear::new(8, 4, init)?).then(Tanh);
/// let (mut grads, adam) = (Grads::new(&model)?, Adam::new(&model, 0.1)?);
/// let (x, workspace) = (Array::ones([64, 8])?, Workspace::new(&Config::planned())?);
/// workspace.record();
/// workspace.scoped(|scope| {
///     Tape::train(scope).input(&x).through(&model)?.then(Var::sum)?.backward(&mut grads)
/// })?;
///
/// let process = Process::new().model(&model).grads(&grads).optimizer(&adam);
/// let recording = process.describe(workspace.take_recording()?);
/// assert_eq!(recording.footprint().optimizer, Some(2 * 36 * 4));
/// assert!(recording.alive_at_peak().iter().any(|group| group.layer.is_some()));
/// # Ok::<(), Error>(())
/// ```
#[derive(Default)]
#[must_use]
pub struct Process {
    beside: Footprint,
    /// By key. Holding each keeps its key from going to another.
    counted: HashMap<usize, Option<SharedBuffer<'static>>>,
    /// Every name of each parameter, by its id.
    names: HashMap<u64, Vec<String>>,
}

impl Process {
    /// A process of which nothing is known yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a model's parameters and state. Each buffer that its layers made then shows their path.
    ///
    /// Built-in layers with parameters have a path however they are called. So has any layer in a
    /// `Sequential` that holds parameters, and a layer of your own with parameters if you call it by
    /// `through`. Any other op goes by the layer around it, and a gradient by the layer whose
    /// backward rule made it.
    pub fn model<T: Float>(mut self, model: &(impl Module<T> + ?Sized)) -> Self {
        let mut bytes = 0;
        model.visit(Name::ROOT, &mut |name, param| {
            bytes += self.count(param.stored());
            bytes += param.widened_copy().map_or(0, |copy| self.count(copy));
            let names = self.names.entry(param.id()).or_default();
            names.push(name.to_string());
        });
        model.visit_state(Name::ROOT, &mut |_, state| {
            bytes += self.count(state.value());
        });
        *self.beside.parameters.get_or_insert(0) += bytes;
        self
    }

    /// Adds the memory of gradients, whether or not it holds any now.
    pub fn grads<T: Float>(mut self, grads: &Grads<T>) -> Self {
        let bytes: usize = grads.allocated().map(|sum| self.count(sum)).sum();
        *self.beside.gradients.get_or_insert(0) += bytes;
        self
    }

    /// Adds the arrays of [`Optimizer::state`]. An optimiser without that method adds nothing, and
    /// the page says that its state is not counted; give its arrays to [`array`](Self::array).
    ///
    /// What it keeps for [`backward_step`](crate::optim::Adam::backward_step) counts as gradients.
    pub fn optimizer<T: Float>(mut self, optimizer: &(impl Optimizer<T> + ?Sized)) -> Self {
        if let Ok(state) = optimizer.state() {
            let arrays = (0..state.params.len()).flat_map(|index| state.arrays(index));
            let bytes: usize = arrays.map(|(_, array)| self.count(array)).sum();
            *self.beside.optimizer.get_or_insert(0) += bytes;
            if let Some(gradients) = state.built_in.and_then(|it| it.gradients) {
                let bytes: usize = gradients.iter().map(|sum| self.count(sum)).sum();
                *self.beside.gradients.get_or_insert(0) += bytes;
            }
        }
        self
    }

    /// Adds any other array, such as the data. A view counts with all of its buffer.
    pub fn array<T: Element>(mut self, array: &Array<'_, T>) -> Self {
        let bytes = self.count(array);
        *self.beside.other.get_or_insert(0) += bytes;
        self
    }

    /// The memory of this process, with what `workspace` holds now. It needs no recording.
    pub fn footprint(self, workspace: &Workspace) -> Footprint {
        let (mut footprint, stats) = (self.beside, workspace.stats());
        (footprint.workspace, footprint.bookkeeping) = (stats.held_bytes, stats.bookkeeping_bytes);
        footprint
    }

    /// `recording`, with this process in its page and in its [footprint](Recording::footprint).
    pub fn describe(self, mut recording: Recording) -> Recording {
        describe(&mut recording, self.beside, &self.names);
        recording
    }

    /// The bytes of the array's buffer, unless they were counted before.
    fn count<'s>(&mut self, array: impl Into<AnyArray<'s>>) -> usize {
        let (storage, _) = raw::split(array.into());
        let buffer = storage.buffer();
        match self.counted.entry(buffer.key()) {
            Entry::Occupied(_) => 0,
            Entry::Vacant(entry) => {
                entry.insert(buffer.lease().ok());
                buffer.len()
            }
        }
    }
}

impl fmt::Debug for Process {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Process")
            .field("bytes", &self.beside.total())
            .finish_non_exhaustive()
    }
}
