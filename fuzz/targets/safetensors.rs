#![no_main]

#[allow(dead_code)]
#[path = "../../crates/files/tests/files/readers.rs"]
mod readers;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    readers::safetensors(bytes);
});
