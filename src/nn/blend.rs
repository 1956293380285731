//! Copies or blends one model into another.

use std::{
    fmt::{self, Write},
    hash::{DefaultHasher, Hasher},
    ptr,
};

use ndspace_array::{bail, raw};

use super::{Module, Name, State, try_visit_mut, try_visit_state};
use crate::{AnyArray, Array, DType, Element, Float, Result, autograd::Param, bf16, f16};

/// Overwrites the parameters and the [`State`] of `target` with those of `source`. It is
/// [`blend_model`] with a share of 1.
#[doc(alias = "load_state_dict")]
#[track_caller]
pub fn copy_model<T: Float>(
    target: &mut (impl Module<T> + ?Sized),
    source: &(impl Module<T> + ?Sized),
) -> Result<()> {
    blend("copy_model", target, source, 1.0)
}

/// Moves the parameters and the [`State`] of `target` towards those of `source`, in place: each
/// becomes `(1 - share) · own + share · source's`. What is frozen moves too, and stays frozen.
///
/// It allocates only for a parameter that is stored in 16 bits, and on the CPU not even for that if
/// both models have the same.
///
/// ```
/// use ndspace::{nn::{blend_model, copy_model}, prelude::*};
///
/// let model = Linear::new(4, 2, &mut Init::new(0, &Device::cpu()))?;
/// let mut average = Linear::new(4, 2, &mut Init::blank(&Device::cpu()))?;
/// copy_model(&mut average, &model)?;
/// assert_eq!(average.weight.value(), model.weight.value());
/// // After each step, for a moving average with a decay of 0.999:
/// blend_model(&mut average, &model, 0.001)?;
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
/// If `share` is not from 0 to 1, or if the models differ in a name, a shape or a device. `target`
/// is then unchanged.
#[doc(alias("ema", "polyak", "soft_update", "lerp"))]
#[track_caller]
pub fn blend_model<T: Float>(
    target: &mut (impl Module<T> + ?Sized),
    source: &(impl Module<T> + ?Sized),
    share: f64,
) -> Result<()> {
    blend("blend_model", target, source, share)
}

/// Two models cannot be visited in step, so the source's arrays wait on the stack, this many at a time.
const BATCH: usize = 32;

fn blend<T: Float>(
    op: &str,
    target: &mut (impl Module<T> + ?Sized),
    source: &(impl Module<T> + ?Sized),
    share: f64,
) -> Result<()> {
    if !(0.0..=1.0).contains(&share) {
        bail!(
            Argument,
            "{op}: the share is {share}, but must be from 0 to 1"
        );
    }
    check_alike(op, target, source)?;
    if share == 0.0 {
        return Ok(());
    }
    for start in (0..visit_parts(source, |_, _, _| {})).step_by(BATCH) {
        let (mut values, mut addresses) = ([const { None }; BATCH], [ptr::null(); BATCH]);
        let slot = |index: usize| index.checked_sub(start).filter(|&slot| slot < BATCH);
        visit_parts(source, |index, _, part| {
            slot(index)
                .into_iter()
                .for_each(|slot| values[slot] = Some(part.value()));
        });
        visit_parts(target, |index, _, part| {
            slot(index)
                .into_iter()
                .for_each(|slot| addresses[slot] = part.address());
        });
        // An array with several names moves once, under the first.
        visit_parts(target, |index, _, part| {
            for slot in (index + 1).saturating_sub(start)..BATCH {
                if addresses[slot] == part.address() {
                    values[slot] = None;
                }
            }
        });
        let mut indices = 0..;
        let mut next = || values[slot(indices.next()?)?].take();
        try_visit_mut(target, |_, param| {
            next().map_or(Ok(()), |from| blend_param(param, from, share))
        })?;
        try_visit_state(target, |_, state| {
            next().map_or(Ok(()), |from| {
                state.update(|own| blend_array(own, &from.downcast()?, share))
            })
        })?;
    }
    Ok(())
}

fn blend_param<T: Float>(param: &mut Param<T>, from: AnyArray<'static>, share: f64) -> Result<()> {
    let from = match from.dtype() {
        DType::F16 => widened_if_other::<T, f16>(param, from)?,
        DType::BF16 => widened_if_other::<T, bf16>(param, from)?,
        _ => Some(from.downcast()?),
    };
    from.map_or(Ok(()), |from| {
        param.update_widened(|own| blend_array(own, &from, share))
    })
}

/// `from` as `T`, unless `param` equals it, as do the frozen weights under two models' adapters.
fn widened_if_other<T: Float, S: Element>(
    param: &Param<T>,
    from: AnyArray<'static>,
) -> Result<Option<Array<'static, T>>> {
    let from = from.downcast::<S>()?;
    // Comparing arrays on a GPU would download them.
    if from.device().is_cpu()
        && param.dtype() == S::DTYPE
        && param.stored().downcast::<S>()? == from
    {
        return Ok(None);
    }
    from.cast().map(Some)
}

fn blend_array<T: Float>(
    own: &mut Array<'static, T>,
    from: &Array<'_, T>,
    share: f64,
) -> Result<()> {
    // Zero times an infinite old value would be NaN.
    if share == 1.0 {
        return own.assign(from);
    }
    raw::scale(own, T::from_f64(1.0 - share))?;
    own.add_scaled(T::from_f64(share), from)
}

#[derive(Clone, Copy)]
enum ModelPart<'a, T> {
    Param(&'a Param<T>),
    State(&'a State<T>),
}

impl<T: Float> ModelPart<'_, T> {
    fn value(self) -> AnyArray<'static> {
        match self {
            Self::Param(param) => param.stored(),
            Self::State(state) => state.value().into(),
        }
    }

    fn address(self) -> *const () {
        match self {
            Self::Param(param) => ptr::from_ref(param).cast(),
            Self::State(state) => ptr::from_ref(state).cast(),
        }
    }
}

/// All that two parts must have in common, beside their name.
impl<T: Float> fmt::Display for ModelPart<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Param(param) => write!(
                f,
                "a parameter of {:?} on {}",
                param.shape(),
                param.device()
            ),
            Self::State(state) => {
                let value = state.value();
                write!(f, "state of {:?} on {}", value.shape(), value.device())
            }
        }
    }
}

/// Shows `f` the parameters and then the state, numbered from 0, and counts them.
fn visit_parts<T: Float>(
    model: &(impl Module<T> + ?Sized),
    mut f: impl FnMut(usize, Name<'_>, ModelPart<'_, T>),
) -> usize {
    let mut count = 0;
    let mut show = |name: Name<'_>, part: ModelPart<'_, T>| {
        f(count, name, part);
        count += 1;
    };
    model.visit(Name::ROOT, &mut |name, param| {
        show(name, ModelPart::Param(param))
    });
    model.visit_state(Name::ROOT, &mut |name, state| {
        show(name, ModelPart::State(state))
    });
    count
}

/// Writes a line for each part.
fn list<T: Float, W: Write + Default>(model: &(impl Module<T> + ?Sized)) -> W {
    let mut lines = W::default();
    visit_parts(model, |_, name, part| {
        writeln!(lines, "`{name}`, {part}").expect("it writes to memory");
    });
    lines
}

/// Text, of which only a hash is kept, so that comparing it allocates nothing.
#[derive(Default)]
struct Hashed(DefaultHasher);

impl Write for Hashed {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.write(text.as_bytes());
        Ok(())
    }
}

fn check_alike<T: Float>(
    op: &str,
    target: &(impl Module<T> + ?Sized),
    source: &(impl Module<T> + ?Sized),
) -> Result<()> {
    if list::<T, Hashed>(target).0.finish() == list::<T, Hashed>(source).0.finish() {
        return Ok(());
    }
    let lists = [list::<T, String>(target), list(source)];
    let [target, source] = lists
        .each_ref()
        .map(|list| list.lines().chain(["nothing more"]));
    match target.zip(source).find(|(own, other)| own != other) {
        Some((own, other)) => bail!(
            Shape,
            "{op}: the target has {own}, where the source has {other}; build both in the same way"
        ),
        None => Ok(()),
    }
}
