//! Damaged and lying files are refused before memory is reserved for what they claim.

use ndspace_array::Device;
use ndspace_files::{Npz, Safetensors, read_idx, read_npy};
use zip::CompressionMethod::{Deflated, Stored};

use crate::support::{assert_refused, gzip, npy, npz, safetensors, source};

#[test]
fn safetensors_headers_are_checked() {
    let one = |shape: &str, end: u64, data: &[u8]| {
        let header =
            format!(r#"{{"x":{{"dtype":"U8","shape":{shape},"data_offsets":[0,{end}]}}}}"#);
        safetensors(&header, data)
    };
    let overlapping = r#"{"a":{"dtype":"U8","shape":[1],"data_offsets":[0,1]},
                          "b":{"dtype":"U8","shape":[1],"data_offsets":[0,1]}}"#;
    let cases = [
        (vec![], "empty"),
        (vec![1, 2, 3], "truncated"),
        (u64::MAX.to_le_bytes().into(), "the limit is 100000000"),
        (99_000_000u64.to_le_bytes().into(), "truncated"),
        (b"PK\x03\x04 and so on".into(), "torch.save"),
        (b"version https://git-lfs".into(), "git lfs pull"),
        (safetensors("{", &[]), "header is invalid"),
        (
            safetensors(&format!("{{\"x\":{}", "[".repeat(5000)), &[]),
            "header is invalid",
        ),
        (safetensors(overlapping, &[0]), "invalid offset"),
        (one("[1000000000]", 1_000_000_000, &[0]), "truncated"),
        (one("[1000000000]", 1, &[0]), "invalid shape"),
        (one("[4294967296,4294967296]", 0, &[]), "overflow"),
        (
            one("[0,4294967296,4294967296]", 0, &[]),
            "more elements than",
        ),
        (one("[1,1,1,1,1,1,1]", 1, &[0]), "7 axes"),
        (one("[1]", 1, &[0, 0]), "more follow"),
        (safetensors("{}", &[]), "no array is named \"x\""),
    ];
    for (bytes, cause) in cases {
        assert_refused(cause, || {
            Safetensors::open(source(bytes))?.read::<u8>("x", &Device::cpu())
        });
    }
}

#[test]
fn npy_headers_are_checked_alone_and_in_archives() {
    let cases = [
        (b"a,b,c\n1,2,3\n".to_vec(), "not a .npy file"),
        (
            b"\x93NUMPY\x02\x00\xff\xff\xff\xff".into(),
            "the limit is 65535",
        ),
        (npy(4, "'<f4'", "()", &[0; 4]), "version 4.0"),
        (npy(1, "'|O'", "(1,)", b"pickle"), "pickled"),
        (npy(1, "[('a', '<f4')]", "(1,)", &[0; 4]), "records"),
        (npy(1, "'<U3'", "(1,)", &[0; 12]), "text"),
        (npy(1, "'<c8'", "(1,)", &[0; 8]), "complex"),
        (npy(1, "'<f4'", "(-1,)", &[]), "header is invalid"),
        (
            npy(1, "'<f4'", &"(".repeat(30_000), &[]),
            "header is invalid",
        ),
        (npy(1, "'<f4'", "(250000000,)", &[0; 4]), "truncated"),
        (
            npy(1, "'<f8'", "(4611686018427387904,)", &[]),
            "more bytes than",
        ),
        (
            npy(1, "'<f4'", "(4294967296, 4294967296)", &[]),
            "more elements than",
        ),
        (npy(1, "'<f4'", "()", &[0; 5]), "more follow"),
    ];
    for (bytes, cause) in cases {
        assert_refused(cause, || read_npy::<f32>(source(&bytes), &Device::cpu()));
        let archive = source(npz(&bytes, Deflated));
        assert_refused(cause, || {
            Npz::open(archive)?.read::<f32>("x", &Device::cpu())
        });
    }
}

/// An archive whose directory and member both claim `len` bytes of data that are not there.
fn lying_npz(len: u32, method: zip::CompressionMethod) -> Vec<u8> {
    let member = npy(1, "'|u1'", &format!("({len},)"), &[]);
    let mut archive = npz(&member, method);
    let entry = archive
        .windows(4)
        .rposition(|w| w == b"PK\x01\x02")
        .unwrap();
    archive[entry + 24..][..4].copy_from_slice(&(member.len() as u32 + len).to_le_bytes());
    archive
}

#[test]
fn archives_are_checked() {
    let read = |bytes: &[u8], limit| {
        Npz::open_with_limit(source(bytes), limit)?.read::<u8>("x", &Device::cpu())
    };
    let zeros = npz(
        &npy(1, "'|u1'", "(2000000,)", &vec![0; 2_000_000]),
        Deflated,
    );
    assert_refused("the limit is 1000000", || read(&zeros, 1_000_000));
    assert_refused("truncated", || read(&zeros[..zeros.len() / 2], u64::MAX));
    let (deflated, stored) = (lying_npz(1 << 30, Deflated), lying_npz(1 << 30, Stored));
    assert_refused("array \"x\"", || read(&deflated, u64::MAX));
    assert_refused("claim", || read(&stored, u64::MAX));

    let mut flipped = npz(&npy(1, "'|u1'", "(4,)", b"data"), Stored);
    let at = flipped.windows(4).position(|w| w == b"data").unwrap();
    flipped[at] ^= 1;
    assert_refused("damaged", || read(&flipped, u64::MAX));
}

#[test]
fn idx_headers_are_checked() {
    let header = |a: u32, b: u32| [[0, 0, 8, 2], a.to_be_bytes(), b.to_be_bytes()].concat();
    let mut bad_checksum = gzip(&[header(1, 1), vec![7]].concat());
    let at = bad_checksum.len() - 8;
    bad_checksum[at] ^= 1;
    let cases = [
        (header(1 << 15, 1 << 15), "truncated"),
        (gzip(&header(1 << 15, 1 << 15)), "truncated"),
        (gzip(&header(1 << 20, 1 << 20)), "the limit is 4294967296"),
        (
            gzip(&[header(1, 1), vec![0; 2_000_000]].concat()),
            "more follow",
        ),
        (bad_checksum, "damaged"),
    ];
    for (bytes, cause) in cases {
        assert_refused(cause, || read_idx::<f32>(source(bytes), &Device::cpu()));
    }
}
