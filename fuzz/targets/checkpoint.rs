#![no_main]

#[path = "../../tests/files/reader.rs"]
mod readers;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    readers::checkpoint(bytes);
});
