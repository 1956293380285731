//! Files of version 0.1 keep the `r#` of a raw field name, as in `r#type.weight`.

use std::collections::{HashMap, HashSet};

use crate::files::Safetensors;

/// A file's names with `r#`, by their plain form.
pub(super) struct OldNames(HashMap<String, String>);

impl OldNames {
    pub(super) fn of(file: &Safetensors) -> Self {
        Self::among(file.names())
    }

    pub(super) fn among<'a>(names: impl Iterator<Item = &'a str>) -> Self {
        let in_order: Vec<_> = names.collect();
        let names: HashSet<_> = in_order.iter().copied().collect();
        let renamed = in_order.iter().map(|&name| (plain(name), name.into()));
        Self(renamed.filter(|(new, _)| !names.contains(&**new)).collect())
    }

    /// What the file calls the array that a model calls `name`.
    pub(super) fn in_file<'a>(&'a self, name: &'a str) -> &'a str {
        self.0.get(&plain(name)).map_or(name, String::as_str)
    }
}

fn plain(name: &str) -> String {
    name.strip_prefix("r#").unwrap_or(name).replace(".r#", ".")
}
