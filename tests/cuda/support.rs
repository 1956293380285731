//! Processes with a chosen driver, and a look inside the simulated one.
#![allow(unsafe_code)]

use std::{
    env,
    ffi::{CStr, CString, c_char, c_long, c_void},
    fmt::Debug,
    mem,
    path::{Path, PathBuf},
    process::{Command, Output},
    thread,
};

use ndspace::prelude::*;

use crate::examples::example;

/// Tells a child which of its test's processes it is.
const CHILD: &str = "NDSPACE_TEST_CHILD";

/// A directory that `.ci/cuda` has filled.
pub fn prepared(variable: &str, path: &str) -> PathBuf {
    let root = env::var_os(variable).expect("run these tests with `.ci/cuda`");
    let path = Path::new(&root).join(path);
    assert!(path.exists(), "{} is missing", path.display());
    path
}

/// The environment of a process to be.
#[derive(Clone, Debug)]
pub struct Process {
    libraries: Vec<PathBuf>,
    variables: Vec<(&'static str, &'static str)>,
}

/// The simulated driver with two devices, and no cuBLAS.
pub fn simulated() -> Process {
    let libraries = ["driver", "nvml"].map(|name| prepared("NDSPACE_SIMULATOR", name));
    Process::with_libraries(&libraries).set("NDSPACE_CUBLAS", "0")
}

/// The same with the simulated cuBLAS.
pub fn with_cublas() -> Process {
    Process::with_libraries(&["driver", "cublas"].map(|name| prepared("NDSPACE_SIMULATOR", name)))
}

impl Process {
    pub fn with_libraries(libraries: &[PathBuf]) -> Self {
        Self {
            libraries: libraries.to_vec(),
            variables: Vec::new(),
        }
    }

    pub fn set(mut self, variable: &'static str, value: &'static str) -> Self {
        self.variables.push((variable, value));
        self
    }

    /// Calls are traced and counted, but none runs: device memory is free and reads as zeros.
    pub fn dry(self) -> Self {
        self.set("SIM_DRY", "1")
    }

    fn command(&self, program: PathBuf) -> Command {
        let mut command = Command::new(program);
        command.env("LD_LIBRARY_PATH", env::join_paths(&self.libraries).unwrap());
        command
            .env_remove("CUDA_VISIBLE_DEVICES")
            .env_remove("NDSPACE_CUBLAS");
        command.envs(self.variables.iter().copied());
        command
    }

    /// Runs one of the examples.
    pub fn example(&self, name: &str, arguments: &[&str]) -> Output {
        let mut command = self.command(example(name).to_owned());
        command.args(arguments).output().unwrap()
    }

    /// Runs `body` in this environment, by starting the calling test again in a child, and gives
    /// what that wrote to standard error. A test may start several that differ in their
    /// environment. In a child this gives `None` or exits.
    pub fn run(&self, body: impl FnOnce() -> Result<()>) -> Option<String> {
        let output = self.child(body)?;
        let (stdout, stderr) = texts(&output);
        assert!(
            stdout.contains(CHILD),
            "{self:?}: {}\n{stdout}{stderr}",
            output.status
        );
        Some(stderr)
    }

    /// As [`run`](Self::run), where the simulated driver must end the child with these facts.
    #[track_caller]
    pub fn is_stopped(&self, facts: &[&str], body: impl FnOnce() -> Result<()>) {
        let Some(output) = self.child(body) else {
            return;
        };
        let stderr = texts(&output).1;
        assert!(
            output.status.code() == Some(70) && facts.iter().all(|fact| stderr.contains(fact)),
            "{self:?} should stop with {facts:?}: {}\n{stderr}",
            output.status
        );
    }

    fn child(&self, body: impl FnOnce() -> Result<()>) -> Option<Output> {
        let identity = format!("{self:?}");
        if let Ok(wanted) = env::var(CHILD) {
            if wanted == identity {
                wait_for_the_harness();
                body().unwrap();
                println!("{CHILD} is done");
                std::process::exit(0);
            }
            return None;
        }
        let mut command = self.command(env::current_exe().unwrap());
        command.args(["--exact", thread::current().name().unwrap(), "--nocapture"]);
        Some(command.env(CHILD, identity).output().unwrap())
    }
}

/// The main thread allocates after it has started a test's thread, and a count would include that.
fn wait_for_the_harness() {
    let is_asleep = || {
        let stat = std::fs::read_to_string("/proc/self/stat").unwrap();
        stat.contains(") S ")
    };
    while thread::current().name() != Some("main") && !is_asleep() {
        thread::yield_now();
    }
}

/// Standard output and standard error.
pub fn texts(output: &Output) -> (String, String) {
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    (text(&output.stdout), text(&output.stderr))
}

/// A function of the simulated driver, which must be loaded.
pub fn symbol(name: &CStr) -> *mut c_void {
    // SAFETY: the strings end in NUL, and nothing new is loaded.
    let function = unsafe {
        let driver = libc::dlopen(c"libcuda.so".as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        assert!(!driver.is_null(), "the driver is not loaded");
        libc::dlsym(driver, name.as_ptr())
    };
    assert!(!function.is_null(), "the driver has no {name:?}");
    function
}

/// A counter of the simulated driver.
pub fn count(name: &str) -> i64 {
    // SAFETY: the simulated driver defines the function so.
    let function: extern "C" fn(*const c_char) -> c_long =
        unsafe { mem::transmute(symbol(c"sim_count")) };
    function(CString::new(name).unwrap().as_ptr())
}

/// What was queued, in order.
#[derive(Debug, Default)]
pub struct Trace {
    pub launches: Vec<Launch>,
    pub cublas: Vec<CublasCall>,
}

#[derive(Debug)]
pub struct Launch {
    /// The entry point, such as `softmax_f32`.
    pub kernel: String,
    pub grid: [usize; 3],
    pub block: [usize; 3],
}

impl Launch {
    pub fn blocks(&self) -> usize {
        self.grid.iter().product()
    }
}

/// The sizes of a product as cuBLAS sees it, in column-major order.
#[derive(Debug)]
pub struct CublasCall {
    pub m: usize,
    pub n: usize,
    pub k: usize,
    pub batch: usize,
}

/// What `body` queues on the simulated driver, which must be loaded.
pub fn trace<T>(body: impl FnOnce() -> Result<T>) -> Result<Trace> {
    // SAFETY: the simulated driver defines the function so, and its text lasts until the next call.
    let take = || unsafe {
        let function: extern "C" fn() -> *const c_char = mem::transmute(symbol(c"sim_trace"));
        CStr::from_ptr(function()).to_string_lossy().into_owned()
    };
    take();
    body()?;
    let mut trace = Trace::default();
    for line in take().lines() {
        let (name, sizes) = line.split_once(' ').unwrap();
        let sizes: Vec<usize> = sizes.split(' ').map(|n| n.parse().unwrap()).collect();
        match sizes[..] {
            [m, n, k, batch] => trace.cublas.push(CublasCall { m, n, k, batch }),
            _ => trace.launches.push(Launch {
                kernel: name.to_owned(),
                grid: sizes[..3].try_into().unwrap(),
                block: sizes[3..].try_into().unwrap(),
            }),
        }
    }
    Ok(trace)
}

#[track_caller]
pub fn fails<T: Debug>(result: Result<T>, kind: ErrorKind, facts: &[&str]) {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), kind, "{error:?}");
    for fact in facts {
        assert!(
            format!("{error:?}").contains(fact),
            "{error:?} lacks {fact:?}"
        );
    }
}

/// Checks that `cuda` fails with these facts, and that `auto` gives the CPU and says the same.
pub fn unavailable(facts: &[&str]) -> Result<()> {
    fails(Device::parse("cuda"), ErrorKind::Device, facts);
    let auto = Device::parse("auto")?;
    assert!(
        auto.is_cpu()
            && facts
                .iter()
                .all(|fact| auto.fallback_reason().unwrap().contains(fact))
    );
    assert_eq!(Array::full([3], 2.0f32)?.to_device(&auto)?.sum()?, 6.0);
    Ok(())
}

/// A small classifier and all that trains it.
pub struct Trainer {
    pub loader: Loader<(Array<'static>, Array<'static, u32>)>,
    pub workspace: Workspace,
    model: Sequential,
    grads: Grads,
    adam: Adam,
}

impl Trainer {
    /// Its epochs have six batches and a short one.
    pub fn new(device: &Device, workers: usize) -> Result<Self> {
        let rng = &mut Rng::seed(0);
        let data = (
            Array::rand([100, 12], rng)?,
            Array::from_fn([100], |i| i as u32 % 4)?,
        );
        let init = &mut Init::new(0, device);
        let model = Sequential::new()
            .then(Linear::new(12, 16, init)?)
            .then(Relu)
            .then(Linear::new(16, 4, init)?);
        Ok(Self {
            loader: Loader::new(data, 16, device)?.shuffle(1).workers(workers),
            workspace: Workspace::new(&Config::learning().on(device))?,
            grads: Grads::new(&model)?,
            adam: Adam::new(&model, 0.01)?,
            model,
        })
    }

    /// Trains for an epoch, and shows `inspect` each loss without reading it.
    pub fn epoch(
        &mut self,
        number: u64,
        mut inspect: impl FnMut(&Var<'_>) -> Result<()>,
    ) -> Result<()> {
        for batch in self.loader.epoch(number) {
            let (x, y) = batch?;
            self.workspace.scoped(|scope| {
                let loss = self
                    .model
                    .forward(&Tape::train(scope).input(&x))?
                    .cross_entropy(&y)?;
                inspect(&loss)?;
                loss.backward(&mut self.grads)
            })?;
            self.adam.step(&mut self.model, &mut self.grads)?;
        }
        Ok(())
    }
}
