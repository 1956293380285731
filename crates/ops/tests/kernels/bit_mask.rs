//! Masks of bits, against the formulas that read whole values.

use ndspace_ops::{
    Dst, Float, Formula, Src, Unary, UnaryGrad, mask_bytes, pack_mask, relu_with_mask, unpack_mask,
    zero_masked,
};

use crate::support::{LENGTHS, Random, output, smallest_normal, test_types, written};

fn awkward<T: Float>(random: &mut Random, len: usize) -> Vec<T> {
    let tiny = smallest_normal::<T>() / 4.0;
    let values = [0.0, 1.5, tiny, f64::INFINITY, f64::NAN].map(|value| [value, -value]);
    let values = values.as_flattened();
    Vec::from_iter((0..len).map(|_| T::from_f64(values[random.below(values.len())])))
}

fn bits<T: Float>(values: &[T]) -> Vec<u64> {
    values
        .iter()
        .map(|value| value.to_f64().to_bits())
        .collect()
}

fn packed(values: &[bool]) -> Vec<u8> {
    let byte = |eight: &[bool]| eight.iter().rfold(0, |byte, &bit| 2 * byte + u8::from(bit));
    values.chunks(8).map(byte).collect()
}

fn relu<T: Float>() {
    let random = &mut Random(8);
    for len in LENGTHS.into_iter().chain([25, 57]) {
        let [x, dy] = [(); 2].map(|()| awkward::<T>(random, len));
        let y = output(len, |y| Unary::Relu.run([Src::Slice(&x)], Dst::Uninit(y)));
        let inputs = [Src::Slice(&y[..]), Src::Slice(&dy)];
        let dx = output(len, |dx| {
            UnaryGrad(Unary::Relu).run(inputs, Dst::Uninit(dx))
        });
        let mask = packed(&Vec::from_iter(x.iter().map(|&x| x <= T::ZERO)));

        let (mut apart, mut in_place) = (Vec::new(), x.clone());
        let masks = [
            written(mask_bytes(len), |mask| {
                apart = output(len, |y| relu_with_mask(Some(&x), Dst::Uninit(y), mask).0);
            }),
            output(mask_bytes(len), |mask| {
                relu_with_mask(None, Dst::Init(&mut in_place), mask).1
            }),
        ];
        assert_eq!(masks, [&mask[..]; 2], "{len}");
        assert_eq!([bits(&apart), bits(&in_place)], [&bits(&y)[..]; 2], "{len}");

        let apart = output(len, |dx| zero_masked(Some(&dy), Dst::Uninit(dx), &mask));
        let in_place = bits(zero_masked(None, Dst::Init(&mut dy.clone()), &mask));
        assert_eq!([bits(&apart), in_place], [&bits(&dx)[..]; 2], "{len}");
    }
}
test_types!(relu: f32 f64);

#[test]
fn bools_are_packed_and_unpacked() {
    let random = &mut Random(9);
    for len in LENGTHS {
        let values = Vec::from_iter((0..len).map(|_| random.below(2) == 1));
        let mask = output(mask_bytes(len), |mask| pack_mask(&values, mask));
        assert_eq!(mask, packed(&values));
        assert_eq!(output(len, |values| unpack_mask(&mask, values)), values);
    }
}

#[test]
#[should_panic(expected = "a mask of 1 bytes and its input do not fit an output of 9")]
fn a_short_mask_is_refused() {
    zero_masked(None, Dst::Init(&mut [0f32; 9]), &[0]);
}
