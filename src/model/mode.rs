/// Whether a layer acts as in training or as in evaluation, whatever the pass that it is in.
///
/// [`BatchNorm`](crate::nn::BatchNorm) and [`Dropout`](crate::nn::Dropout) each have one, and
/// [`Module::set_mode`](super::Module::set_mode) sets all those in a part of a model. A mode does not
/// decide what gets a gradient: the tape and [`freeze`](super::Module::freeze) do. Files do not record it.
/// [`Var::dropout`](crate::autograd::Var::dropout) has none, and always follows its tape.
///
/// ```
/// # use ndspace::prelude::*;
/// let mut norm = BatchNorm::new(2, &mut Init::new(0, &Device::cpu()))?;
/// norm.freeze(); // its weight and bias stay as they are
/// norm.set_mode(Mode::Eval); // and so do its statistics
///
/// let scope = Workspace::new(&Config::learning())?.enter();
/// norm.forward(&Tape::train(&scope).input(&Array::ones([4, 2])?))?;
/// assert_eq!(norm.running_mean.value().to_vec()?, [0.0, 0.0]);
/// # Ok::<(), Error>(())
/// ```
///
/// To give your own layer a mode, list a field of this type in [`module!`](crate::module), and ask
/// [`Tape::is_training_in`](crate::autograd::Tape::is_training_in).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// As the tape says.
    #[default]
    Follow,
    /// Dropout is off, and batch normalisation uses its running statistics and leaves them alone.
    Eval,
    /// Dropout is on, and batch normalisation uses the batch's statistics and updates its own.
    Train,
}
