use std::{
    any::{Any, type_name},
    fmt,
};

use super::{Layer, Mode, Module, Name, State};
use crate::{
    Float, Result,
    autograd::{LayerSpan, Param, Var},
};

/// Layers applied one after another. As in PyTorch, their parameters are named by position:
/// `0.weight`, `2.bias`. It prints a line for each layer, with the shapes of its parameters.
#[derive(Default)]
pub struct Sequential<T: Float = f32> {
    layers: Vec<Box<dyn Printable<T>>>,
}

impl<T: Float> Sequential<T> {
    /// No layers, so the output is the input.
    pub fn new() -> Self {
        Self::default()
    }

    /// Appends `layer`.
    #[must_use]
    pub fn then(mut self, layer: impl Layer<T> + Send + Sync + 'static) -> Self {
        self.layers.push(Box::new(layer));
        self
    }
}

impl<T: Float> Module<T> for Sequential<T> {
    fn visit(&self, at: Name<'_>, f: &mut dyn FnMut(Name<'_>, &Param<T>)) {
        self.layers.visit(at, f);
    }

    fn visit_mut(&mut self, at: Name<'_>, f: &mut dyn FnMut(Name<'_>, &mut Param<T>)) {
        self.layers.visit_mut(at, f);
    }

    fn visit_state(&self, at: Name<'_>, f: &mut dyn FnMut(Name<'_>, &State<T>)) {
        self.layers.visit_state(at, f);
    }

    fn visit_mode(&mut self, at: Name<'_>, f: &mut dyn FnMut(Name<'_>, &mut Mode)) {
        self.layers.visit_mode(at, f);
    }
}

impl<T: Float> Layer<T> for Sequential<T> {
    #[track_caller]
    fn forward<'s>(&'s self, x: &Var<'s, T>) -> Result<Var<'s, T>> {
        self.forward_owned(x.clone())
    }

    fn forward_owned<'s>(&'s self, mut x: Var<'s, T>) -> Result<Var<'s, T>> {
        let scope = x.tape().scope();
        let _span = LayerSpan::of(self, scope);
        for (index, layer) in self.layers.iter().enumerate() {
            let _span = LayerSpan::at(index, scope);
            x = x.through(&**layer)?;
        }
        Ok(x)
    }
}

impl<T: Float> fmt::Display for Sequential<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.print(f, 0)
    }
}

impl<T: Float> fmt::Debug for Sequential<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.print(f, 0)
    }
}

/// Any layer can be printed from its type and its parameters, also one that is not `Debug`.
trait Printable<T: Float>: Layer<T> + Send + Sync {
    fn print(&self, f: &mut fmt::Formatter<'_>, indent: usize) -> fmt::Result;
}

impl<T: Float, L: Layer<T> + Send + Sync + 'static> Printable<T> for L {
    fn print(&self, f: &mut fmt::Formatter<'_>, indent: usize) -> fmt::Result {
        let Some(Sequential::<T> { layers }) = (self as &dyn Any).downcast_ref() else {
            return print_layer(f, type_name::<L>(), self);
        };
        writeln!(f, "Sequential(")?;
        for (index, layer) in layers.iter().enumerate() {
            write!(f, "{:indent$}  {index}: ", "")?;
            (**layer).print(f, indent + 2)?;
            writeln!(f)?;
        }
        write!(f, "{:indent$})", "")
    }
}

fn print_layer<T: Float>(
    f: &mut fmt::Formatter<'_>,
    name: &str,
    layer: &dyn Module<T>,
) -> fmt::Result {
    let name = name.replace(&format!("<{}>", T::DTYPE), "");
    for path in name.split_inclusive(['<', ' ']) {
        f.write_str(path.rsplit("::").next().unwrap_or(path))?;
    }
    let mut params = Vec::new();
    layer.visit(Name::ROOT, &mut |name, param| {
        params.push(format!("{name}: {:?}", param.shape()))
    });
    match params.is_empty() {
        true => Ok(()),
        false => write!(f, "({})", params.join(", ")),
    }
}
