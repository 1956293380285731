//! A tuple of modules is a module, whose parts are named by position.

use super::{Mode, Module, Name, State};
use crate::{Float, autograd::Param};

macro_rules! tuple {
    ($($part:ident $index:tt),*) => {
        impl<T: Float, $($part: Module<T>),*> Module<T> for ($($part,)*) {
            fn visit(&self, at: Name<'_>, f: &mut dyn FnMut(Name<'_>, &Param<T>)) {
                $(self.$index.visit(at.index($index), f);)*
            }

            fn visit_mut(&mut self, at: Name<'_>, f: &mut dyn FnMut(Name<'_>, &mut Param<T>)) {
                $(self.$index.visit_mut(at.index($index), f);)*
            }

            fn visit_state(&self, at: Name<'_>, f: &mut dyn FnMut(Name<'_>, &State<T>)) {
                $(self.$index.visit_state(at.index($index), f);)*
            }

            fn visit_mode(&mut self, at: Name<'_>, f: &mut dyn FnMut(Name<'_>, &mut Mode)) {
                $(self.$index.visit_mode(at.index($index), f);)*
            }
        }
    };
}
tuple!(A 0, B 1);
tuple!(A 0, B 1, C 2);
tuple!(A 0, B 1, C 2, D 3);
tuple!(A 0, B 1, C 2, D 3, E 4);
tuple!(A 0, B 1, C 2, D 3, E 4, F 5);
