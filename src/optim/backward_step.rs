//! A step whose updates happen inside the backward pass.

use std::sync::atomic::{AtomicU64, Ordering};

use super::{
    group::Rates,
    slots::{Slots, UpdateRule},
};
use crate::{
    Array, Float, Result, Scope,
    autograd::{HeapGradients, Var, update_in_backward},
    nn::{Module, Name, try_visit_mut},
};

/// Numbers the passes of all optimisers, so that a parameter can tell which one it is in.
static NEXT_PASS: AtomicU64 = AtomicU64::new(1);

impl<T: Float> Slots<T> {
    #[track_caller]
    pub(super) fn backward_step<'w, M: Module<T> + ?Sized>(
        &mut self,
        (rates, rule): (Rates, impl UpdateRule<T>),
        model: &mut M,
        scope: &'w Scope,
        loss: impl for<'s> FnOnce(&'s M, &'s &'w Scope) -> Result<Var<'s, T>>,
    ) -> Result<T> {
        self.prepare(model, |_| ())?;
        let (pass, mut index) = (NEXT_PASS.fetch_add(1, Ordering::Relaxed), 0);
        model.visit_mut(Name::ROOT, &mut |_, param| {
            param.enrol(pass, index);
            index += 1;
        });

        let (mut heap, mut updated) = (self.gradients.take().unwrap_or_default(), 0);
        let mut update = |index, grad: &Array<'_, T>, value: &mut Array<'static, T>| {
            self.update(index, (rates, &rule), grad, value)?;
            updated += 1;
            Ok(())
        };
        let outcome = match loss(model, &scope) {
            Ok(loss) => update_in_backward(loss, (pass, scope), &mut heap, &mut update),
            Err(error) => Err(error),
        };
        let outcome = outcome.and_then(|loss| {
            update_postponed(model, &mut heap, &mut update)?;
            Ok(loss)
        });
        (heap.spare).extend(heap.postponed.drain(..).map(|(_, grad)| grad));
        self.gradients = Some(heap);
        // Later passes then read the values without a lock.
        model.visit_mut(Name::ROOT, &mut |_, param| {
            if param.is_trainable() {
                param.value_mut();
            }
        });

        match outcome {
            Ok(loss) => {
                self.steps += 1;
                loss.item()
            }
            Err(error) if updated == 0 => Err(error),
            Err(error) => Err(error.context(format!(
                "backward_step stopped after updating {updated} of the model's parameters"
            ))),
        }
    }
}

/// Updates the values that were lent during the pass, now that no reference to them is left.
fn update_postponed<T: Float>(
    model: &mut (impl Module<T> + ?Sized),
    heap: &mut HeapGradients<T>,
    mut update: impl FnMut(usize, &Array<'_, T>, &mut Array<'static, T>) -> Result<()>,
) -> Result<()> {
    if heap.postponed.is_empty() {
        return Ok(());
    }
    heap.postponed.sort_unstable_by_key(|&(index, _)| index);
    let (mut postponed, mut count) = (heap.postponed.iter().peekable(), 0);
    try_visit_mut(model, |_, param| {
        let index = count;
        count += 1;
        match postponed.next_if(|&&(at, _)| at == index) {
            Some((_, grad)) => update(index, grad, param.value_mut()),
            None => Ok(()),
        }
    })
}
