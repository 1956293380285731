//! The simulated driver's trace and its dry runs, on which the tests of grids rest.

use ndspace::prelude::*;

use crate::support::*;

#[test]
fn a_trace_lists_launches_and_cublas_calls() {
    with_cublas().run(|| {
        let device = &Device::cuda(0)?;
        let a = Array::<f32>::ones([40, 40])?.to_device(device)?;
        let (launches, gemms) = (count("launches"), count("gemms"));
        let calls = trace(|| a.matmul(&a)?.exp())?;
        assert_eq!(calls.launches.len() as i64, count("launches") - launches);
        assert_eq!(calls.cublas.len() as i64, count("gemms") - gemms);
        let (launch, call) = (calls.launches.last().unwrap(), &calls.cublas[0]);
        assert!(launch.kernel.ends_with("_f32") && launch.blocks() > 0);
        assert_eq!(launch.block, [256, 1, 1]);
        assert_eq!([call.m, call.n, call.k, call.batch], [40, 40, 40, 1]);
        assert!(trace(|| Ok(()))?.launches.is_empty());
        Ok(())
    });
}

#[test]
fn a_dry_run_traces_work_that_would_take_hours_and_reads_zeros() {
    simulated().dry().run(|| {
        let one = Array::<f32>::ones([1])?.to_device(&Device::cuda(0)?)?;
        let x = one.broadcast_to([1 << 15, 1 << 15])?.exp()?;
        let calls = trace(|| x.matmul(&x)?.sum().map(|sum| assert_eq!(sum, 0.0)))?;
        assert!(calls.launches.iter().any(|launch| launch.blocks() >= 256));
        Ok(())
    });
}
