//! A term leaves its fused expression, or is used as what it is not.

use ndspace::prelude::*;

fn kept(x: &Array) -> Result<()> {
    let mut kept = None;
    Array::fuse([x], |[x]| {
        #[cfg(escape)]
        kept.replace(x); //~ E0521
        x
    })?;
    kept.map_or(Ok(()), |_: ndspace::Term| Ok(()))
}

fn nested(x: &Array) -> Result<()> {
    Array::fuse([x], |[outer]| {
        #[cfg(escape)]
        Array::fuse([x], |[inner]| inner + outer); //~ error
        outer
    })?;
    Ok(())
}

fn misused(x: &Array) -> Result<()> {
    Array::fuse([x], |[term]| {
        #[cfg(escape)]
        {
            term.sum(); //~ E0599
            term > term; //~ E0369
            term * x; //~ not an operand in a fused expression
            term * term.less(0.0); //~ not an operand in a fused expression
        }
        term
    })?;
    Ok(())
}
