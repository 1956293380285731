use ndspace::prelude::*;

pub const MIB: usize = 1 << 20;

/// What ND4J's scenarios use unless they say otherwise.
pub fn nd4j_default() -> Config {
    Config::learning().spill(Spill::External)
}

pub fn big(id: &str) -> Result<Workspace> {
    Workspace::named(id, &Config::strict(MIB))
}

pub fn zeros(len: usize, scope: &Scope) -> Result<Array<'_, f64>> {
    Array::zeros_in([len], scope)
}

pub fn one_to_five(scope: &Scope) -> Result<Array<'_, f64>> {
    Array::from_fn_in([5], |i| (i + 1) as f64, scope)
}

/// The live bytes, which stand in for ND4J's offset.
pub fn live(scope: &Scope) -> usize {
    scope.workspace().stats().live_bytes
}

/// Runs a cycle in which arrays of these lengths are alive together, and gives the capacity after.
pub fn cycle(workspace: &Workspace, lens: &[usize]) -> Result<usize> {
    workspace.scoped(|scope| {
        let arrays = lens.iter().map(|&len| zeros(len, scope));
        arrays.collect::<Result<Vec<_>>>().map(drop)
    })?;
    Ok(workspace.stats().capacity)
}

pub fn lease(ring: &Workspace, len: usize, stamp: f64) -> Result<Array<'static, f64>> {
    Array::full_in([len], stamp, &ring.enter())?.lease()
}

pub fn address<T: ndspace::Element>(array: &Array<'_, T>) -> usize {
    array.as_slice().unwrap().as_ptr().addr()
}

pub fn current() -> Option<String> {
    Workspace::current()?.id().map(str::to_owned)
}
