use std::fmt;

/// The path to a parameter, such as `blocks.0.weight`. It lives on the stack.
#[derive(Clone, Copy, Debug)]
pub struct Name<'a>(Option<(&'a Name<'a>, Part<'a>)>);

#[derive(Clone, Copy, Debug)]
enum Part<'a> {
    Field(&'a str),
    Index(usize),
}

impl<'a> Name<'a> {
    /// The path of the model itself.
    pub const ROOT: Self = Self(None);

    /// The path of a named part.
    pub fn field(&'a self, name: &'a str) -> Self {
        Self(Some((self, Part::Field(name))))
    }

    /// The path of a numbered part.
    pub fn index(&'a self, index: usize) -> Self {
        Self(Some((self, Part::Index(index))))
    }
}

impl fmt::Display for Name<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some((parent, part)) = self.0 else {
            return Ok(());
        };
        if parent.0.is_some() {
            write!(f, "{parent}.")?;
        }
        match part {
            Part::Field(name) => f.write_str(name),
            Part::Index(index) => write!(f, "{index}"),
        }
    }
}
