use std::collections::BTreeMap;

use super::{Mode, Name, Param, State};
use crate::{DType, Float, Result};

/// Something that holds parameters. [`module!`](crate::module) implements it for a struct.
pub trait Module<T: Float = f32> {
    /// Shows `f` every parameter, always in the same order.
    fn visit(&self, at: Name<'_>, f: &mut dyn FnMut(Name<'_>, &Param<T>));

    /// As [`visit`](Self::visit), for writing.
    fn visit_mut(&mut self, at: Name<'_>, f: &mut dyn FnMut(Name<'_>, &mut Param<T>));

    /// Shows `f` every [`State`], always in the same order.
    fn visit_state(&self, _at: Name<'_>, _f: &mut dyn FnMut(Name<'_>, &State<T>)) {}

    /// Shows `f` every layer's [`Mode`], under a name such as `bn1.mode`.
    ///
    /// [`module!`](crate::module) passes this on to the fields. A module that is written by hand and
    /// holds other layers must do so too, or [`set_mode`](Self::set_mode) does not reach them.
    fn visit_mode(&mut self, _at: Name<'_>, _f: &mut dyn FnMut(Name<'_>, &mut Mode)) {}

    /// Sets the mode of every layer in here.
    #[doc(alias("eval", "train"))]
    fn set_mode(&mut self, mode: Mode) {
        self.visit_mode(Name::ROOT, &mut |_, each| *each = mode);
    }

    /// The number of elements in all parameters. One that has several names counts once.
    fn param_count(&self) -> usize {
        let mut lens = BTreeMap::new();
        self.visit(Name::ROOT, &mut |_, param| {
            lens.insert(param.id(), param.shape().iter().product::<usize>());
        });
        lens.values().sum()
    }

    /// Stops training every parameter in here.
    fn freeze(&mut self) {
        self.visit_mut(Name::ROOT, &mut |_, param| param.set_trainable(false));
    }

    /// As [`freeze`](Self::freeze), and stores the weights of every [`Linear`](crate::nn::Linear) and
    /// [`Embedding`](crate::nn::Embedding) as `dtype`: `F16`, `BF16`, or the model's own type.
    ///
    /// Arithmetic stays in `T`. On a [blank](crate::nn::Init::blank) model this takes no memory, and
    /// loading then reads straight into 16 bits.
    fn freeze_as(&mut self, dtype: DType) -> Result<()> {
        try_visit_mut(self, |_, param| param.freeze_in_model(dtype))
    }

    /// Trains every parameter in here again.
    fn unfreeze(&mut self) {
        self.visit_mut(Name::ROOT, &mut |_, param| param.set_trainable(true));
    }
}

/// Implements [`Module`] for a struct. Its parameters are named after its fields.
///
/// List the fields that are modules, then those to `skip`. A field in neither list is a compile
/// error, so none is left out of training by accident. Write `Name<T>` for a struct that is generic
/// over its element type, and `field as "name"` for a field that files call something else.
///
/// ```
/// use ndspace::prelude::*;
///
/// struct Net {
///     layers: Vec<Linear>,
///     gain: Param,
///     dropout: f64,
/// }
/// module!(Net { layers, gain; skip dropout });
///
/// // BERT has `attention.self.weight`, and no field can be named `self`.
/// struct Attention {
///     inner: Linear,
///     output: Linear,
/// }
/// module!(Attention { inner as "self", output });
/// ```
#[macro_export]
macro_rules! module {
    ($name:ident<$t:ident> { $($fields:tt)* }) => {
        $crate::module!(@impl [$t: $crate::Float] $name<$t>, $t, $($fields)*);
    };
    ($name:ident { $($fields:tt)* }) => {
        $crate::module!(@impl [] $name, f32, $($fields)*);
    };
    (@name $field:ident $rename:literal) => {
        $rename
    };
    // The field `r#type` is named `type`.
    (@name $field:ident) => {
        const {
            let name = stringify!($field);
            match name.as_bytes() {
                [b'r', b'#', ..] => name.split_at(2).1,
                _ => name,
            }
        }
    };
    (@impl [$($generics:tt)*] $name:ty, $t:ty, $($field:ident $(as $rename:literal)?),* $(,)? $(; skip $($skipped:ident),* $(,)?)?) => {
        #[allow(unused_variables)]
        impl<$($generics)*> $crate::nn::Module<$t> for $name {
            fn visit(
                &self,
                at: $crate::nn::Name<'_>,
                f: &mut dyn FnMut($crate::nn::Name<'_>, &$crate::autograd::Param<$t>),
            ) {
                let Self { $($field: _,)* $($($skipped: _,)*)? } = self;
                $($crate::nn::Module::visit(&self.$field, at.field($crate::module!(@name $field $($rename)?)), f);)*
            }

            fn visit_mut(
                &mut self,
                at: $crate::nn::Name<'_>,
                f: &mut dyn FnMut($crate::nn::Name<'_>, &mut $crate::autograd::Param<$t>),
            ) {
                $($crate::nn::Module::visit_mut(&mut self.$field, at.field($crate::module!(@name $field $($rename)?)), f);)*
            }

            fn visit_state(
                &self,
                at: $crate::nn::Name<'_>,
                f: &mut dyn FnMut($crate::nn::Name<'_>, &$crate::nn::State<$t>),
            ) {
                $($crate::nn::Module::visit_state(&self.$field, at.field($crate::module!(@name $field $($rename)?)), f);)*
            }

            fn visit_mode(
                &mut self,
                at: $crate::nn::Name<'_>,
                f: &mut dyn FnMut($crate::nn::Name<'_>, &mut $crate::nn::Mode),
            ) {
                $($crate::nn::Module::<$t>::visit_mode(&mut self.$field, at.field($crate::module!(@name $field $($rename)?)), f);)*
            }
        }
    };
}

impl<T: Float> Module<T> for Param<T> {
    fn visit(&self, at: Name<'_>, f: &mut dyn FnMut(Name<'_>, &Param<T>)) {
        f(at, self);
    }

    fn visit_mut(&mut self, at: Name<'_>, f: &mut dyn FnMut(Name<'_>, &mut Param<T>)) {
        f(at, self);
    }
}

impl<T: Float> Module<T> for State<T> {
    fn visit(&self, _: Name<'_>, _: &mut dyn FnMut(Name<'_>, &Param<T>)) {}

    fn visit_mut(&mut self, _: Name<'_>, _: &mut dyn FnMut(Name<'_>, &mut Param<T>)) {}

    fn visit_state(&self, at: Name<'_>, f: &mut dyn FnMut(Name<'_>, &State<T>)) {
        f(at, self);
    }
}

impl<T: Float> Module<T> for Mode {
    fn visit(&self, _: Name<'_>, _: &mut dyn FnMut(Name<'_>, &Param<T>)) {}

    fn visit_mut(&mut self, _: Name<'_>, _: &mut dyn FnMut(Name<'_>, &mut Param<T>)) {}

    fn visit_mode(&mut self, at: Name<'_>, f: &mut dyn FnMut(Name<'_>, &mut Mode)) {
        f(at, self);
    }
}

/// Implements `Module` for a container, from its numbered items and the name of each.
macro_rules! container {
    ([$($generics:tt)*] $container:ty, |$this:ident| $items:expr, $items_mut:expr, |$at:ident, $i:pat_param| $name:expr) => {
        impl<T: Float, $($generics)*> Module<T> for $container {
            fn visit(&self, $at: Name<'_>, f: &mut dyn FnMut(Name<'_>, &Param<T>)) {
                let $this = self;
                $items.enumerate().for_each(|($i, item)| item.visit($name, f));
            }

            fn visit_mut(&mut self, $at: Name<'_>, f: &mut dyn FnMut(Name<'_>, &mut Param<T>)) {
                let $this = self;
                $items_mut.enumerate().for_each(|($i, item)| item.visit_mut($name, f));
            }

            fn visit_state(&self, $at: Name<'_>, f: &mut dyn FnMut(Name<'_>, &State<T>)) {
                let $this = self;
                $items.enumerate().for_each(|($i, item)| item.visit_state($name, f));
            }

            fn visit_mode(&mut self, $at: Name<'_>, f: &mut dyn FnMut(Name<'_>, &mut Mode)) {
                let $this = self;
                $items_mut.enumerate().for_each(|($i, item)| item.visit_mode($name, f));
            }
        }
    };
}
container!([M: Module<T>] Vec<M>, |list| list.iter(), list.iter_mut(), |at, i| at.index(i));
container!([M: Module<T>, const N: usize] [M; N], |list| list.iter(), list.iter_mut(), |at, i| at.index(i));
container!([M: Module<T>] Option<M>, |maybe| maybe.iter(), maybe.iter_mut(), |at, _| at);
container!([M: Module<T> + ?Sized] Box<M>, |boxed| std::iter::once(&**boxed), std::iter::once(&mut **boxed), |at, _| at);

/// Visits the parameters until `f` fails.
pub(crate) fn try_visit<T: Float>(
    model: &(impl Module<T> + ?Sized),
    mut f: impl FnMut(Name<'_>, &Param<T>) -> Result<()>,
) -> Result<()> {
    let mut result = Ok(());
    model.visit(Name::ROOT, &mut |name, param| {
        if result.is_ok() {
            result = f(name, param);
        }
    });
    result
}

/// Visits the parameters for writing until `f` fails.
pub(crate) fn try_visit_mut<T: Float>(
    model: &mut (impl Module<T> + ?Sized),
    mut f: impl FnMut(Name<'_>, &mut Param<T>) -> Result<()>,
) -> Result<()> {
    let mut result = Ok(());
    model.visit_mut(Name::ROOT, &mut |name, param| {
        if result.is_ok() {
            result = f(name, param);
        }
    });
    result
}

/// Visits the state until `f` fails.
pub(crate) fn try_visit_state<T: Float>(
    model: &(impl Module<T> + ?Sized),
    mut f: impl FnMut(Name<'_>, &State<T>) -> Result<()>,
) -> Result<()> {
    let mut result = Ok(());
    model.visit_state(Name::ROOT, &mut |name, state| {
        if result.is_ok() {
            result = f(name, state);
        }
    });
    result
}
