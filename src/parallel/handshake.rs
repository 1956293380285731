//! The check that starts every joint call: all replicas are in the same call, with the same facts.
//!
//! Without it, a replica that strays would hang the others or mix unrelated values into their sum.

use std::{
    fmt::{self, Write},
    hash::{DefaultHasher, Hasher},
};

use ndspace_array::bail;

use super::link::Port;
use crate::Result;

/// Checks that all replicas give the same `call` and `facts`, and sums their `rows`. It allocates
/// only if they differ, and then every replica gets the same error.
pub(super) fn handshake(
    port: &mut Port,
    call: fmt::Arguments<'_>,
    facts: &dyn fmt::Display,
    rows: usize,
) -> Result<f64> {
    let text = format_args!("{call}\n{facts}");
    let mut hash = HashWriter(DefaultHasher::new());
    // A `Display` that fails has still written the same on every replica.
    hash.write_fmt(text).ok();
    // Numbers are all equal if the mean of their squares is the square of their mean. The pieces
    // are small enough for both sums to be exact.
    let pieces = hash.0.finish().to_le_bytes().map(f64::from);
    let mut sums = [rows as f64; 17];
    for (pair, piece) in sums.chunks_exact_mut(2).zip(pieces) {
        pair.copy_from_slice(&[piece, piece * piece]);
    }
    port.sum_values(&mut sums)?;
    let equal = |pair: &[f64]| (pair[0] as u128).pow(2) == pair[1] as u128 * port.count as u128;
    if !sums.chunks_exact(2).all(equal) {
        explain(port, &text.to_string())?;
    }
    Ok(sums[16])
}

/// Fails with the first line in which a replica's `text` differs from rank 0's.
fn explain(port: &mut Port, text: &str) -> Result<()> {
    let first = text_of(port, 0, text)?;
    let mut differs = vec![0.0; port.count];
    differs[port.rank] = f64::from(first != text);
    port.sum_values(&mut differs)?;
    // Programs from different compilers may hash the same text differently.
    let Some(rank) = differs.iter().position(|&differs| differs != 0.0) else {
        return Ok(());
    };
    let other = text_of(port, rank, text)?;
    let noun = port.noun();
    let [(call, ours), (other_call, theirs)] =
        [&first, &other].map(|text| text.split_once('\n').unwrap_or_default());
    if call != other_call {
        bail!(
            Replica,
            "the replicas are out of step: {noun} 0 is at {call}, but {noun} {rank} at \
             {other_call}; all must make the same calls in the same order"
        );
    }
    let lines = ours.split('\n').zip(theirs.split('\n'));
    let same = lines.take_while(|(ours, theirs)| ours == theirs).count();
    let [ours, theirs] =
        [ours, theirs].map(|facts| facts.split('\n').nth(same).unwrap_or("nothing more"));
    bail!(
        Replica,
        "the replicas differ at {call}: {noun} 0 has {ours}, but {noun} {rank} has {theirs}; \
         start them all with the same program, settings and files"
    )
}

/// The `text` of replica `rank`, on every replica.
fn text_of(port: &mut Port, rank: usize, text: &str) -> Result<String> {
    let text = if port.rank == rank { text } else { "" };
    let mut len = [text.len() as f64];
    port.sum_values(&mut len)?;
    let mut bytes = Vec::from_iter(text.bytes().map(f64::from));
    bytes.resize(len[0] as usize, 0.0);
    port.sum_values(&mut bytes)?;
    let bytes = Vec::from_iter(bytes.into_iter().map(|byte| byte as u8));
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

struct HashWriter(DefaultHasher);

impl Write for HashWriter {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.write(text.as_bytes());
        Ok(())
    }
}
