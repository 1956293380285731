//! What holds on any machine, with or without a GPU or the `cuda` feature.

use ndspace::prelude::*;

#[test]
fn an_unknown_device_lists_the_valid_forms() {
    for name in [
        "",
        "gpu",
        "cuda:",
        "cuda:-1",
        "cuda:+0",
        "cuda:0x",
        "cuda:99999999999",
        "cpu:0",
    ] {
        let message = Device::parse(name).unwrap_err().to_string();
        assert!(
            message.contains("`cpu`, `cuda`, `cuda:N` and `auto`"),
            "{message}"
        );
    }
    assert_eq!(Device::parse(" Cpu\n").unwrap(), Device::cpu());
}

#[test]
fn a_cuda_build_runs_on_a_machine_with_no_gpu() -> Result<()> {
    let auto = Device::parse("AUTO")?;
    match Device::parse("CUDA") {
        Ok(gpu) => assert_eq!((&auto, auto.fallback_reason()), (&gpu, None)),
        Err(error) => {
            let message = error.to_string();
            assert_eq!(
                (error.kind(), auto.fallback_reason()),
                (ErrorKind::Device, Some(&*message))
            );
            assert_eq!(message.contains("built without"), !cfg!(feature = "cuda"));
            assert!(auto.is_cpu() && message.starts_with("cuda:0"));
        }
    }
    let scope = Workspace::new(&Config::learning().on(&auto))?.enter();
    let x = Array::full([2, 2], 3.0f32)?.to_device_in(&scope)?;
    assert_eq!(x.matmul(&x)?.to_vec()?, [18.0; 4]);
    Ok(())
}
