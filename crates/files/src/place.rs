use ndspace_arena::{Result, Scope};
use ndspace_array::{Array, Device, Element};

/// Where a reader puts an array: pass a `&Device` for its heap, or a `&Scope`.
#[derive(Clone, Debug)]
pub struct Place<'s>(Destination<'s>);

#[derive(Clone, Debug)]
enum Destination<'s> {
    Heap(Device),
    Scope(&'s Scope),
}

impl From<&Device> for Place<'static> {
    fn from(device: &Device) -> Self {
        Self(Destination::Heap(device.clone()))
    }
}

impl<'s> From<&'s Scope> for Place<'s> {
    fn from(scope: &'s Scope) -> Self {
        Self(Destination::Scope(scope))
    }
}

impl<'s> Place<'s> {
    /// A new array that `write` fills: in place if the host can reach it, else through a copy.
    pub(crate) fn fill<T: Element>(
        &self,
        shape: &[usize],
        write: &mut dyn FnMut(&mut [T]) -> Result<()>,
    ) -> Result<Array<'s, T>> {
        let mut filled = |mut array: Array<'s, T>| write(array.as_slice_mut()?).map(|()| array);
        match self.0 {
            Destination::Heap(ref device) => filled(Array::zeros(shape)?)?.to_device(device),
            Destination::Scope(scope) if is_on_host(scope)? => {
                filled(Array::zeros_in(shape, scope)?)
            }
            Destination::Scope(scope) => {
                let staged = filled(Array::zeros(shape)?)?;
                Array::from_slice_in(shape, staged.as_slice()?, scope)
            }
        }
    }
}

fn is_on_host(scope: &Scope) -> Result<bool> {
    Ok(Array::<u8>::zeros_in([0], scope)?.device() == Device::cpu())
}
