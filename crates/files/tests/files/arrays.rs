//! What is written comes back, and what others write is read.

use std::collections::BTreeMap;

use ndspace_arena::{Config, Workspace};
use ndspace_array::{AnyArray, Array, Device, Element, bf16, f16};
use ndspace_files::{Npz, Safetensors, Stored, read_idx, read_npy, save_npy};
use tempfile::tempdir;

use crate::support::{allocated, assert_refused, fixture, gzip, npy, source};

fn round_trip<T: Element>() {
    let (folder, cpu) = (tempdir().unwrap(), &Device::cpu());
    let file = &folder.path().join("file");
    let make =
        |shape: &[usize]| Array::from_fn(shape, |i| T::from_f64((i % 251) as f64 - 1.5)).unwrap();
    let cube = make(&[2, 3, 4]);
    let arrays = [
        make(&[]),
        make(&[0, 3]),
        // More than one chunk.
        make(&[140_000 / size_of::<T>()]),
        cube.t(),
        cube.slice_step(2, 1.., -2).unwrap(),
        cube.broadcast_to([2, 2, 3, 4]).unwrap(),
    ];
    let check = |read: Array<T>, array: &Array<T>| {
        assert_eq!(read.shape(), array.shape());
        assert!(read.as_slice().unwrap() == array.to_vec().unwrap());
    };
    let named = || {
        arrays
            .iter()
            .enumerate()
            .map(|(i, a)| (format!("é/{i}"), a.clone()))
    };
    for array in &arrays {
        save_npy(file, array).unwrap();
        check(read_npy(file, cpu).unwrap(), array);
    }
    Safetensors::save(file, named()).unwrap();
    let mut open = Safetensors::open(file).unwrap();
    named().for_each(|(name, array)| check(open.read(&name, cpu).unwrap(), &array));
    let other = &folder.path().join("other");
    Npz::save(file, named()).unwrap();
    Npz::save_compressed(other, named()).unwrap();
    for mut open in [file, other].map(|file| Npz::open(file).unwrap()) {
        named().for_each(|(name, array)| check(open.read(&name, cpu).unwrap(), &array));
    }
}

#[test]
fn bf16_is_saved_as_safetensors_and_numpy_refuses_it() {
    let (folder, cpu) = (tempdir().unwrap(), &Device::cpu());
    let file = &folder.path().join("file");
    let wide = Array::from_fn([300, 300], |i| i as f32 / 7.0 - 9.0).unwrap();
    let narrow = wide.cast::<bf16>().unwrap();
    let arrays = [("narrow", AnyArray::from(&narrow)), ("wide", wide.into())];
    Safetensors::save(file, arrays.clone()).unwrap();
    for result in [save_npy(file, &narrow), Npz::save(file, arrays)] {
        assert!(
            result
                .unwrap_err()
                .to_string()
                .contains("NumPy has no bf16")
        );
    }
    let mut open = Safetensors::open(file).unwrap();
    assert!(open.read::<f32>("narrow", cpu).unwrap() == narrow.cast::<f32>().unwrap());
    for name in ["narrow", "wide"] {
        let (read, bytes) = allocated(|| open.read::<bf16>(name, cpu).unwrap());
        assert!(read == narrow && bytes < 4 * narrow.len(), "{bytes}");
    }
}

#[test]
fn every_type_and_layout_comes_back_from_every_format() {
    round_trip::<bool>();
    round_trip::<u8>();
    round_trip::<i32>();
    round_trip::<u32>();
    round_trip::<i64>();
    round_trip::<f16>();
    round_trip::<f32>();
    round_trip::<f64>();
}

#[test]
fn mixed_types_and_metadata_share_a_file() {
    let folder = tempdir().unwrap();
    let file = folder.path().join("file");
    let arrays: [(_, AnyArray); 2] = [
        ("a", Array::full([3], 7u8).unwrap().into()),
        ("b", Array::full([], i64::MAX).unwrap().into()),
    ];
    let metadata = BTreeMap::from([("k\"ey".into(), "two\nlines".into())]);
    Safetensors::save_with_metadata(&file, arrays, &metadata).unwrap();
    let mut open = Safetensors::open(&file).unwrap();
    assert_eq!(open.metadata(), &metadata);
    assert_eq!(open.info("a").unwrap().stored(), Stored::U8);
    assert_eq!(
        open.read::<i64>("b", &Device::cpu())
            .unwrap()
            .item()
            .unwrap(),
        i64::MAX
    );
}

#[test]
fn files_from_python_are_converted() {
    let (cpu, expected) = (&Device::cpu(), [-2.0, -1.0, 0.0, 1.0, 2.0, 3.0]);
    let check = |array: Array| {
        assert_eq!(
            (array.shape(), array.as_slice().unwrap()),
            (&[2, 3][..], &expected[..])
        );
    };
    check(read_npy(fixture("fortran_big_endian.npy"), cpu).unwrap());

    let mut torch = Safetensors::open(fixture("torch.safetensors")).unwrap();
    for name in ["f16", "bf16", "i8"] {
        check(torch.read(name, cpu).unwrap());
    }
    assert!(
        torch
            .read::<f32>("f8", cpu)
            .unwrap_err()
            .to_string()
            .contains("F8_E4M3")
    );

    let mut numpy = Npz::open(fixture("numpy.npz")).unwrap();
    assert!(
        numpy
            .read::<f32>("objects", cpu)
            .unwrap_err()
            .to_string()
            .contains("pickled")
    );
    check(numpy.read("x", cpu).unwrap());
    assert_eq!(
        numpy.read::<u32>("labels", cpu).unwrap().to_vec().unwrap(),
        [0, 1, 2, 3, 4, 5]
    );
    assert_eq!(
        numpy.read::<f64>("scalar", cpu).unwrap().item().unwrap(),
        1.5
    );
    assert_eq!(numpy.info("empty").unwrap().shape(), [0, 3]);
}

#[test]
fn every_f16_has_the_value_that_the_standard_defines() {
    let data: Vec<u8> = (0..=u16::MAX).flat_map(u16::to_le_bytes).collect();
    let read: Array<f64> =
        read_npy(source(npy(1, "'<f2'", "(65536,)", &data)), &Device::cpu()).unwrap();
    for (bits, value) in read.iter().unwrap().enumerate() {
        let (exponent, fraction) = ((bits >> 10) & 31, (bits & 1023) as f64 / 1024.0);
        let expected = match exponent {
            0 => fraction / 16384.0,
            31 if fraction == 0.0 => f64::INFINITY,
            31 => f64::NAN,
            _ => (1.0 + fraction) * f64::from(1u32 << exponent) / 32768.0,
        };
        assert!(
            value.abs() == expected || value.is_nan() && expected.is_nan(),
            "{bits:#x}"
        );
        assert!(value.is_nan() || value.is_sign_negative() == (bits >= 0x8000));
    }
}

#[test]
fn npy_headers_of_every_version_and_age_are_read() {
    for (version, shape) in [(1, "(2L,)"), (2, "(2,)"), (3, "( 2 , )")] {
        let file = source(npy(version, "\">u2\"", shape, &[1, 0, 0, 2]));
        assert_eq!(
            read_npy::<i32>(file, &Device::cpu())
                .unwrap()
                .to_vec()
                .unwrap(),
            [256, 2]
        );
    }
}

#[test]
fn conversions_that_would_change_a_value_are_refused() {
    let (cpu, file) = (&Device::cpu(), |descr| {
        source(npy(1, descr, "()", &[0xff; 8]))
    });
    assert_refused("holds -1, which does not fit u32", || {
        read_npy::<u32>(file("'<i8'"), cpu)
    });
    assert_refused("does not fit i64", || read_npy::<i64>(file("'<u8'"), cpu));
    assert_refused("f64, which cannot be read as i64", || {
        read_npy::<i64>(file("'<f8'"), cpu)
    });
    assert_refused("cannot be read as bool", || {
        read_npy::<bool>(file("'<i8'"), cpu)
    });
    assert_eq!(
        read_npy::<f64>(file("'<u8'"), cpu).unwrap().item().unwrap(),
        u64::MAX as f64
    );
}

#[test]
fn idx_is_big_endian_and_may_be_gzipped() {
    let file = [0, 0, 0x0b, 2, 0, 0, 0, 1, 0, 0, 0, 2, 0xff, 0xfe, 1, 0];
    for file in [file.to_vec(), gzip(&file)] {
        let array: Array<i32> = read_idx(source(file), &Device::cpu()).unwrap();
        assert_eq!(
            (array.shape(), array.as_slice().unwrap()),
            (&[1, 2][..], &[-2, 256][..])
        );
    }
}

#[test]
fn an_array_is_read_straight_into_its_place() {
    let (folder, bytes) = (tempdir().unwrap(), 4 << 20);
    let file = folder.path().join("file");
    Safetensors::save(&file, [("x", Array::full([bytes / 4], 2.0f32).unwrap())]).unwrap();
    let mut open = Safetensors::open(&file).unwrap();

    let (_, taken) = allocated(|| open.read::<f32>("x", &Device::cpu()).unwrap());
    assert!((bytes..bytes + bytes / 10).contains(&taken), "{taken}");

    let workspace = Workspace::new(&Config::strict(bytes)).unwrap();
    let scope = workspace.enter();
    let (array, taken) = allocated(|| open.read::<f32>("x", &scope).unwrap());
    assert!(array.is_attached() && taken < bytes / 10, "{taken}");
    assert_eq!(array.get([bytes / 4 - 1]).unwrap(), 2.0);
}
