//! The numbers by which the `map` kernel tells element-wise formulas apart.

use ndspace_ops::{Binary, MulAdd, Pow, Unary, UnaryGrad};

/// The case in `kernels/formulas.cuh` for the formula of that name.
///
/// # Panics
/// If `ndspace-ops` has no such formula.
pub fn formula_code(name: &str) -> u32 {
    let binary = Binary::ALL.iter().map(|op| op.name());
    let unary = Unary::ALL
        .iter()
        .flat_map(|&op| [op.name(), UnaryGrad(op).name()]);
    let code = binary
        .chain([MulAdd.name(), Pow.name()])
        .chain(unary)
        .position(|other| other == name);
    code.expect("every formula is listed") as u32
}
