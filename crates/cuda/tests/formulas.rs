//! Writes the formulas of `ndspace-ops` as CUDA, and checks that `kernels/formulas.cuh` says the same.

use std::{array, cell::RefCell, env, fs, ops};

use ndspace_cuda::formula_code;
use ndspace_ops::{AdamStep, Arithmetic, Binary, MulAdd, Pow, Real, SgdStep, Unary, UnaryGrad};

/// The starts of the names of CUDA's functions that take tens of instructions.
const LONG_FUNCTIONS: [&str; 6] = ["= exp", "= log", "= sin", "= cos", "= tanh", "= erf"];

/// The statements of one function, each of which defines a variable.
#[derive(Default)]
struct Body(RefCell<Vec<String>>);

#[derive(Clone, Copy)]
struct Variable<'a>(&'a Body, usize);

impl Body {
    fn define(&self, expression: String) -> Variable<'_> {
        let mut lines = self.0.borrow_mut();
        let known = lines.iter().position(|line| *line == expression);
        let number = known.unwrap_or_else(|| {
            lines.push(expression);
            lines.len() - 1
        });
        Variable(self, number)
    }

    fn inputs<const N: usize>(&self, name: &str) -> [Variable<'_>; N] {
        array::from_fn(|i| self.define(format!("{name}[{i}]")))
    }

    fn finish(&self, results: &[Variable<'_>]) -> String {
        let lines = self.0.borrow();
        let steps = lines
            .iter()
            .enumerate()
            .map(|(i, line)| format!("v{i} = {line}"));
        let steps: String = steps
            .map(|step| format!("    const auto {step};\n"))
            .collect();
        let stores = results
            .iter()
            .enumerate()
            .map(|(i, v)| format!("    out[{i}] = v{};\n", v.1));
        steps + &stores.collect::<String>()
    }
}

impl Variable<'_> {
    fn call(self, function: &str, others: &[Self]) -> Self {
        let others: String = others
            .iter()
            .map(|other| format!(", v{}", other.1))
            .collect();
        self.0.define(format!("{function}(v{}{others})", self.1))
    }

    fn infix(self, symbol: &str, other: Self) -> Self {
        self.0.define(format!("v{} {symbol} v{}", self.1, other.1))
    }
}

/// Methods that call a function of CUDA or of `kernels/common.cuh`.
macro_rules! calls {
    ($($method:ident($($other:ident),*) $function:literal;)*) => {$(
        fn $method(self $(, $other: Self)*) -> Self {
            self.call($function, &[$($other),*])
        }
    )*};
}

macro_rules! operators {
    ($($trait:ident $method:ident($($other:ident)?) $function:literal;)*) => {$(
        impl ops::$trait for Variable<'_> {
            type Output = Self;
            calls! { $method($($other)?) $function; }
        }
    )*};
}

operators! {
    Add add(other) "plus";
    Sub sub(other) "minus";
    Mul mul(other) "times";
    Div div(other) "divide";
    Neg neg() "-";
}

impl Arithmetic for Variable<'_> {
    calls! { maximum(other) "maximum"; minimum(other) "minimum"; }
}

impl Real for Variable<'_> {
    type Mask = Self;

    calls! {
        mul_add(factor, term) "fma"; abs() "fabs"; floor() "floor"; sqrt() "sqrt"; exp() "exp";
        expm1() "expm1"; ln() "log"; sin() "sin"; cos() "cos"; tanh() "tanh"; erf() "erf"; erfc() "erfc";
    }

    fn constant(self, value: f64) -> Self {
        assert!(value.is_finite(), "CUDA has no literal for {value}");
        self.0.define(format!("T({value:?})"))
    }

    fn less(self, other: Self) -> Self {
        self.infix("<", other)
    }

    fn less_equal(self, other: Self) -> Self {
        self.infix("<=", other)
    }

    fn equal(self, other: Self) -> Self {
        self.infix("==", other)
    }

    fn select(mask: Self, yes: Self, no: Self) -> Self {
        mask.0
            .define(format!("v{} ? v{} : v{}", mask.1, yes.1, no.1))
    }
}

fn function(name: &str, body: &str) -> String {
    format!(
        "\ntemplate <class T> __device__ void {name}(const T* constants, const T* in, T* out) {{\n{body}}}\n"
    )
}

/// A function that applies the formula of a code to `Operands` of `kernels/packs.cuh`.
fn choice(name: &str, cases: &str) -> String {
    format!(
        "\ntemplate <class T, u32 LEN> __device__ void {name}(u32 code, Operands<T, LEN>& operands) {{\n{cases}}}\n"
    )
}

fn statements(formula: impl Fn(&Body) -> Vec<Variable<'_>>) -> String {
    let body = Body::default();
    body.finish(&formula(&body))
}

fn case(name: &str, formula: impl Fn(&Body) -> Variable<'_>) -> String {
    let (code, body) = (formula_code(name), statements(|body| vec![formula(body)]));
    // A copy for each element of a pack is worth its size only if the formula is short.
    let is_long = LONG_FUNCTIONS.iter().any(|name| body.contains(name));
    let apply = if is_long { "in_turn" } else { "unrolled" };
    format!(
        "  if (code == {code}) return operands.{apply}([](const T* in, T* out) {{  // {name}\n{body}  }});\n"
    )
}

fn header() -> String {
    let binary = |op: &Binary| case(op.name(), |body| op.eval(body.inputs("in")));
    let of_numbers: String = Binary::ALL.iter().map(binary).collect();
    let mut of_floats = case(MulAdd.name(), |body| MulAdd.eval(body.inputs("in")));
    of_floats += &case(Pow.name(), |body| Pow.eval(body.inputs("in")));
    for &op in Unary::ALL {
        of_floats += &case(op.name(), |body| op.eval(body.inputs("in")));
        of_floats += &case(UnaryGrad(op).name(), |body| {
            UnaryGrad(op).eval(body.inputs("in"))
        });
    }
    let adam =
        statements(|body| AdamStep::eval(body.inputs("constants"), body.inputs("in")).into());
    let sgd = |has_velocity: bool| {
        statements(|body| {
            let velocity = has_velocity.then(|| body.define("in[2]".into()));
            SgdStep::eval(body.inputs("constants"), body.inputs("in"), velocity).into()
        })
    };
    [
        "// Generated from the formulas of ndspace-ops by `.ci/cuda generate`. Do not edit.\n"
            .into(),
        format!(
            "\nconstexpr u32 FIRST_FLOAT_CODE = {};\n",
            Binary::ALL.len()
        ),
        choice("number_formula", &of_numbers),
        choice("float_formula", &of_floats),
        function("adam_formula", &adam),
        function("sgd_formula", &sgd(false)),
        function("momentum_formula", &sgd(true)),
    ]
    .concat()
}

#[test]
fn every_formula_has_its_cuda_form() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/kernels/formulas.cuh");
    if env::var_os("NDSPACE_WRITE_FORMULAS").is_some() {
        fs::write(path, header()).unwrap();
    }
    let committed = fs::read_to_string(path).unwrap();
    assert!(
        committed.lines().eq(header().lines()),
        "kernels/formulas.cuh is out of date; run `.ci/cuda generate`"
    );
}
