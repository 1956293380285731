//! Sizes on the command line.

/// Reads a size such as `48MiB`, `1.5 gb` or `4096`, in any letter case. As in GNU's tools, `MiB`
/// and `M` are powers of 1024, and `MB` is a power of 1000.
pub fn bytes(text: &str) -> Result<usize, &'static str> {
    const EXPECTED: &str =
        "expected a size such as 48MiB, in B, KiB, MiB, GiB, TiB, kB, MB, GB or TB";
    let text = text.trim().to_ascii_lowercase();
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    let number: f64 = (text[..text.len() - unit.len()].parse()).map_err(|_| EXPECTED)?;
    let unit = unit.trim_start();
    let mut prefixes = ['k', 'm', 'g', 't'].into_iter().zip(1..);
    let prefixed = prefixes.find_map(|(prefix, power)| Some((unit.strip_prefix(prefix)?, power)));
    let scale = match prefixed {
        Some(("" | "i" | "ib", power)) => 1024u64.pow(power),
        Some(("b", power)) => 1000u64.pow(power),
        None if matches!(unit, "" | "b") => 1,
        _ => return Err(EXPECTED),
    };
    match (number * scale as f64).round() {
        ..1.0 => Err("expected a size above 0, such as 48MiB"),
        bytes if bytes >= isize::MAX as f64 => Err("no machine can address that many bytes"),
        bytes => Ok(bytes as usize),
    }
}
