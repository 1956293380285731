//! Tells what a file is, if it was taken for a safetensors file and is none.

use std::path::Path;

/// How much of a file's start [`identify`] wants.
pub(super) const START_BYTES: u64 = 512;

/// The kind of the file at `path` and the remedy, from its first bytes.
pub(super) fn identify(start: &[u8], path: &Path) -> Option<String> {
    Some(match start {
        [b'P', b'K', 3, 4, ..] if first_member(start).is_some_and(|n| n.ends_with(b".npy")) => {
            "it is a zip archive, as `numpy.savez` writes; read it with `Npz`".into()
        }
        // PyTorch has put its pickle into a zip archive since version 1.6.
        [b'P', b'K', 3, 4, ..] => pickle(path, true),
        [0x80, 2..=5, ..] => pickle(path, false),
        [0x93, b'N', b'U', b'M', ..] => "it is a .npy file".into(),
        _ if start.starts_with(b"version ") => "it is a Git LFS pointer; run `git lfs pull`".into(),
        _ => return None,
    })
}

fn first_member(zip: &[u8]) -> Option<&[u8]> {
    let len = u16::from_le_bytes(*zip.get(26..)?.first_chunk()?);
    zip.get(30..30 + usize::from(len))
}

fn pickle(path: &Path, is_zipped: bool) -> String {
    // Recent versions of PyTorch restrict a load to weights only in the zipped format.
    let (kind, caveat, weights_only) = if is_zipped {
        ("a zip archive with a pickle", "", "True")
    } else {
        let caveat = "if you trust it (loading this old format can run any code), ";
        ("a pickle", caveat, "False")
    };
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let to = path.with_file_name(name.strip_prefix("pytorch_").unwrap_or(&name));
    // A string in JSON is one in Python too.
    let [from, to] = [path, &to.with_extension("safetensors")]
        .map(|path| serde_json::Value::from(path.to_string_lossy()));
    // `save_file` refuses tensors that share memory or are strided, hence the copies.
    format!(
        "it is {kind}, as `torch.save` writes; {caveat}convert it in Python: \
         import torch, safetensors.torch as s; s.save_file({{k: v.contiguous().clone() for k, v in \
         torch.load({from}, \"cpu\", weights_only={weights_only}).items()}}, {to}, {{\"format\": \"pt\"}})"
    )
}
