//! State that the layers above keep with a workspace, one value of each type.

use std::any::Any;
use std::cell::OnceCell;

use crate::Scope;

/// A list that only grows, so that its values can be lent without a guard.
#[derive(Default)]
pub(crate) struct Attachments(OnceCell<Box<(Box<dyn Any>, Attachments)>>);

/// The workspace's `T`, which is made on first use and lives as long as the workspace.
#[inline]
pub fn attachment<T: Default + 'static>(scope: &Scope) -> &T {
    let mut list = &scope.arena().attachments;
    loop {
        let new = || Box::new((Box::<T>::default() as _, Attachments::default()));
        let (value, rest) = &**list.0.get_or_init(new);
        match value.downcast_ref() {
            Some(value) => return value,
            None => list = rest,
        }
    }
}

/// A number above 0 that no other cycle of this thread has.
#[inline]
pub fn cycle_id(scope: &Scope) -> u64 {
    scope.arena().open_cycle.rank()
}
