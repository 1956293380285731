//! A recording as a page, a picture or a file.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use super::{Recording, html, svg};
use crate::draft::Draft;
use crate::{Error, ErrorKind, Result};

impl Recording {
    /// One page that needs no network: the cycle as a picture to hover over and zoom into, what is
    /// alive and what is idle at its peak, its spills and heap fallbacks, its
    /// [footprint](Self::footprint), its [curve](Self::curve), and the config to use.
    pub fn to_html(&self) -> String {
        html::Page(self).to_string()
    }

    /// The page's picture alone, for light and dark backgrounds.
    pub fn to_svg(&self) -> String {
        svg::Picture(self).to_string()
    }

    /// Writes the [picture](Self::to_svg) if `path` ends in `.svg`, and else the
    /// [page](Self::to_html). If that fails, an old file stays whole.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let text = match path.extension() {
            Some(extension) if extension.eq_ignore_ascii_case("svg") => self.to_svg(),
            _ => self.to_html(),
        };
        write_whole(path, &text).map_err(|cause| {
            let message = format!("cannot write the memory report to {}", path.display());
            Error::new(ErrorKind::Io, message).with_source(cause)
        })
    }
}

fn write_whole(path: &Path, text: &str) -> io::Result<()> {
    // A pipe or a terminal has no old content to keep.
    if fs::metadata(path).is_ok_and(|found| !found.is_file()) {
        return fs::write(path, text);
    }
    let draft = Draft::of(path)?;
    draft.file().write_all(text.as_bytes())?;
    draft.publish()
}
