# Sourced. Installs conda-forge's build of our oldest supported Rust, with the library for AArch64
# too, and sets `oldest_rust` to the folder of its programs.
oldest_version=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
oldest_rust=${CARGO_TARGET_DIR:-$PWD/target}/rust-$oldest_version/bin
[ -x "$oldest_rust/cargo" ] || micromamba create -q -y -p "${oldest_rust%/bin}" -c conda-forge \
    "rust=$oldest_version" "rust-std-aarch64-unknown-linux-gnu=$oldest_version"
