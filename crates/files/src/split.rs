//! Labelled examples, divided for training and testing.

use std::path::{Path, PathBuf};

use ndspace_arena::Result;
use ndspace_array::{Array, Device, bail};

use crate::{Source, Stored, idx, read_idx};

/// More classes than this mean that the labels are something else.
pub(crate) const MAX_CLASSES: usize = 1 << 16;

/// Inputs, one example to a row, and the class of each. A loader takes it as a dataset.
pub type Labelled = (Array<'static>, Array<'static, u32>);

/// A classification dataset on the CPU's heap.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Split {
    /// The examples to learn from.
    pub train: Labelled,
    /// The examples held back.
    pub test: Labelled,
    /// The name of each class.
    pub classes: Vec<String>,
    /// The shape of one example before it became a row, such as `[28, 28]`.
    pub example_shape: Vec<usize>,
    /// The mean and the deviation by which each feature of a table was standardised. A feature
    /// whose deviation is 0 became 0. It is empty for IDX files.
    pub scaling: Vec<(f64, f64)>,
}

impl Split {
    /// The length of a row of inputs.
    pub fn features(&self) -> usize {
        self.example_shape.iter().product()
    }

    /// Reads the four IDX files that `folder` holds under MNIST's names, gzipped or not.
    ///
    /// Both `train-images-idx3-ubyte` and `train-images.idx3-ubyte` are found.
    pub fn from_idx_folder(folder: impl AsRef<Path>) -> Result<Self> {
        let folder = folder.as_ref();
        match folder.metadata() {
            Ok(found) if found.is_dir() => {}
            Ok(_) => bail!(Io, "{}: this is not a folder", folder.display()),
            Err(error) => bail!(Io, "{}: cannot read: {error}", folder.display()),
        }
        let pair = |part| -> Result<[Source; 2]> {
            Ok([
                find(folder, &format!("{part}-images"), "idx3-ubyte")?.into(),
                find(folder, &format!("{part}-labels"), "idx1-ubyte")?.into(),
            ])
        };
        Self::from_idx(pair("train")?, pair("t10k")?)
    }

    /// Reads two pairs of IDX files, each images and then labels. Bytes are scaled to `0.0..=1.0`.
    pub fn from_idx(train: [Source; 2], test: [Source; 2]) -> Result<Self> {
        let (train, test) = (IdxPair::read(train)?, IdxPair::read(test)?);
        if test.example_shape != train.example_shape {
            bail!(
                Format,
                "{} holds images of shape {:?}, but {} holds {:?}",
                test.images_name,
                test.example_shape,
                train.images_name,
                train.example_shape
            );
        }
        if test.classes > train.classes {
            bail!(
                Format,
                "{} holds label {}, but the labels of {} end at {}",
                test.labels_name,
                test.classes - 1,
                train.labels_name,
                train.classes - 1
            );
        }
        Ok(Self {
            train: train.examples,
            test: test.examples,
            classes: (0..train.classes).map(|class| class.to_string()).collect(),
            example_shape: train.example_shape,
            scaling: Vec::new(),
        })
    }
}

fn find(folder: &Path, stem: &str, ending: &str) -> Result<PathBuf> {
    let (dashed, dotted) = (format!("{stem}-{ending}"), format!("{stem}.{ending}"));
    let found = [&dashed, &dotted]
        .into_iter()
        .flat_map(|name| [folder.join(name), folder.join(format!("{name}.gz"))])
        // Some archives unpack each file into a folder of the same name.
        .chain([&dashed, &dotted].map(|name| folder.join(&dashed).join(name)))
        .find(|path| path.is_file());
    match found {
        Some(path) => Ok(path),
        None => bail!(
            Io,
            "{}: found neither {dashed} nor {dotted}, with or without .gz",
            folder.display()
        ),
    }
}

struct IdxPair {
    examples: Labelled,
    example_shape: Vec<usize>,
    classes: usize,
    images_name: String,
    labels_name: String,
}

impl IdxPair {
    fn read([images, labels]: [Source; 2]) -> Result<Self> {
        let (images_name, labels_name, cpu) = (images.name(), labels.name(), Device::cpu());
        let (mut images, stored) = idx::read::<f32>(images, &(&cpu).into())?;
        let labels: Array<u32> = read_idx(labels, &cpu)?;
        let shape = images.shape().to_vec();
        if shape.len() < 2 || images.is_empty() {
            bail!(Format, "{images_name}: shape {shape:?} holds no images");
        }
        if labels.shape() != [shape[0]] {
            bail!(
                Format,
                "{labels_name} holds labels of shape {:?}, but {images_name} holds {} images",
                labels.shape(),
                shape[0]
            );
        }
        let largest = labels.iter()?.max().unwrap_or(0) as usize;
        if largest >= MAX_CLASSES {
            bail!(
                Format,
                "{labels_name}: it holds label {largest}, and the limit is {MAX_CLASSES} classes"
            );
        }
        let (pixels, features) = (images.as_slice_mut()?, shape[1..].iter().product());
        if stored == Stored::U8 {
            pixels.iter_mut().for_each(|pixel| *pixel /= 255.0);
        } else if let Some(at) = pixels.iter().position(|pixel| !pixel.is_finite()) {
            let (image, value) = (at / features, pixels[at]);
            bail!(Format, "{images_name}: image {image} holds {value}");
        }
        Ok(Self {
            examples: (images.reshape([shape[0], features])?, labels),
            example_shape: shape[1..].into(),
            classes: largest + 1,
            images_name,
            labels_name,
        })
    }
}
