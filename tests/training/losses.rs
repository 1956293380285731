//! Cross-entropy with options, and fused with a linear head. `tests/reference` has PyTorch's values.

use ndspace::prelude::*;

use crate::{assert_fails, scope};

const IGNORED: u32 = u32::MAX;
/// With this many rows, a tile has 256 classes.
const ROWS: usize = 1030;
const CLASSES: usize = 531;

struct Head {
    x: Param<f64>,
    linear: Linear<f64>,
    labels: Array<'static, u32>,
}

impl Head {
    fn new() -> Result<Self> {
        let init = &mut Init::new(0, &Device::cpu()).cast::<f64>();
        let label = |row| match row % 7 {
            3 => IGNORED,
            _ => (row * 31 % CLASSES) as u32,
        };
        Ok(Self {
            x: init.normal([2, ROWS / 2, 3], 4.0)?,
            linear: Linear::new(3, CLASSES, init)?,
            labels: Array::from_fn([2, ROWS / 2], label)?,
        })
    }

    fn fused<'s>(
        &'s self,
        tape: Tape<'s>,
        options: &CrossEntropyOptions<'s, f64>,
    ) -> Result<Var<'s, f64>> {
        let (weight, bias) = (&self.linear.weight, self.linear.bias.as_ref());
        (tape.param(&self.x)).linear_cross_entropy(weight, bias, &self.labels, options)
    }

    /// The loss, and the gradients of three times it, added up over two passes.
    fn results(
        &self,
        loss: impl for<'s> Fn(&'s Self, Tape<'s>) -> Result<Var<'s, f64>>,
    ) -> Result<Vec<f64>> {
        let (mut grads, mut results) = (Grads::new(self)?, Vec::new());
        for _ in 0..2 {
            let scope = scope();
            let loss = loss(self, Tape::train(&scope))?;
            results.push(loss.item()?);
            (loss * 3.0).backward(&mut grads)?;
        }
        self.visit(Name::ROOT, &mut |_, param| {
            assert_eq!(grads.get(param).is_some(), param.is_trainable());
            results.extend(grads.get(param).iter().flat_map(|it| it.to_vec().unwrap()));
        });
        Ok(results)
    }
}

impl Module<f64> for Head {
    fn visit(&self, at: Name<'_>, f: &mut dyn FnMut(Name<'_>, &Param<f64>)) {
        self.x.visit(at, f);
        self.linear.visit(at, f);
    }

    fn visit_mut(&mut self, at: Name<'_>, f: &mut dyn FnMut(Name<'_>, &mut Param<f64>)) {
        self.x.visit_mut(at, f);
        self.linear.visit_mut(at, f);
    }
}

#[track_caller]
fn assert_close(got: &[f64], want: &[f64]) {
    assert_eq!(got.len(), want.len());
    for (at, (got, want)) in got.iter().zip(want).enumerate() {
        assert!((got - want).abs() < 1e-11, "{at}: {got} against {want}");
    }
}

#[test]
fn both_forms_follow_the_definition_across_tiles() -> Result<()> {
    let head = Head::new()?;
    let labels = head.labels.to_vec()?;
    for (smoothing, is_weighted) in [(0.0, false), (0.2, false), (0.2, true)] {
        let weight = |class: usize| if is_weighted { (class % 5) as f64 } else { 1.0 };
        let mut options = (CrossEntropyOptions::new().ignore(IGNORED)).label_smoothing(smoothing);
        if is_weighted {
            options = options.class_weights(&Array::from_fn([CLASSES], weight)?);
        }
        let counted = labels.iter().filter(|&&label| label != IGNORED);
        let divisor: f64 = counted.map(|&label| weight(label as usize)).sum();
        let target = Array::from_fn([2, ROWS / 2, CLASSES], |at| {
            let (label, class) = (labels[at / CLASSES], at % CLASSES);
            let share = f64::from(label == class as u32) * (1.0 - smoothing);
            f64::from(label != IGNORED) * weight(class) * (share + smoothing / CLASSES as f64)
        })?;
        let want = head.results(|head, tape| {
            let logits = tape.param(&head.x).through(&head.linear)?;
            Ok(logits.log_softmax(2)?.mul(&target)?.sum()? / -divisor)
        })?;
        let plain = head.results(|head, tape| {
            let logits = tape.param(&head.x).through(&head.linear)?;
            logits.cross_entropy_with(&head.labels, &options)
        })?;
        assert_close(&plain, &want);
        assert_close(
            &head.results(|head, tape| head.fused(tape, &options))?,
            &want,
        );
    }
    Ok(())
}

#[test]
fn any_part_of_a_head_may_be_frozen_and_a_bias_may_hide_whole_tiles() -> Result<()> {
    let options = CrossEntropyOptions::new().ignore(IGNORED);
    for frozen in 1..7 {
        let (mut head, mut bit) = (Head::new()?, 1);
        head.labels = head.labels.maximum(300)?;
        let bias = head.linear.bias.as_mut().unwrap();
        bias.view_mut()?
            .slice(0, ..300)?
            .assign(f64::NEG_INFINITY)?;
        head.visit_mut(Name::ROOT, &mut |_, param| {
            if frozen & bit != 0 {
                param.freeze();
            }
            bit *= 2;
        });
        let want = head.results(|head, tape| {
            let logits = tape.param(&head.x).through(&head.linear)?;
            logits.cross_entropy_with(&head.labels, &options)
        })?;
        assert_close(
            &head.results(|head, tape| head.fused(tape, &options))?,
            &want,
        );
    }
    Ok(())
}

#[test]
fn a_batch_with_no_label_that_counts_has_a_nan_loss_and_zero_gradients() -> Result<()> {
    let options = CrossEntropyOptions::new().ignore(9).label_smoothing(0.1);
    for rows in [0, 4] {
        let mut head = Head::new()?;
        (head.x, head.labels) = (Param::new(Array::ones([rows, 3])?), Array::full([rows], 9)?);
        let results = head.results(|head, tape| head.fused(tape, &options))?;
        assert!(results[0].is_nan() && results[2..].iter().all(|&grad| grad == 0.0));
    }
    Ok(())
}

#[test]
fn a_tied_head_fits_a_budget_smaller_than_its_logits_or_its_gradient() -> Result<()> {
    const BUDGET: usize = 4 << 20;
    let (rows, classes, width) = (128, 20_000, 64);
    assert!(4 * classes * width.min(rows) > BUDGET);
    let tokens = Embedding::new(classes, width, &mut Init::new(0, &Device::cpu()))?;
    let text = Array::from_fn([rows + 1], |at| (at * 977 % classes) as u32)?;
    let (ids, next) = (text.slice(0, ..rows)?, text.slice(0, 1..)?);
    let gradient = |config: Config, is_fused: bool| {
        let mut grads = Grads::new(&tokens)?;
        Workspace::new(&config)?.scoped(|scope| {
            let hidden = tokens.forward(Tape::train(scope), &ids)? * 0.1;
            let (weight, options) = (&tokens.weight, CrossEntropyOptions::new());
            match is_fused {
                true => hidden.linear_cross_entropy(weight, None, &next, &options),
                false => (hidden.linear(&hidden.tape().param(weight), None)?).cross_entropy(&next),
            }?
            .backward(&mut grads)
        })?;
        grads.get(&tokens.weight).unwrap().detach()
    };
    let tight = Config::learning().budget(BUDGET);
    assert!(gradient(tight.clone(), false).is_err());
    let (got, want) = (gradient(tight, true)?, gradient(Config::learning(), false)?);
    assert!(got.sub(&want)?.abs()?.max()? < 1e-4 * want.max()?);
    Ok(())
}

#[test]
fn bad_labels_shapes_and_settings_are_named() -> Result<()> {
    let (scope, options) = (scope(), CrossEntropyOptions::new());
    let head = Linear::new(3, 5, &mut Init::new(0, &Device::cpu()))?;
    let x = Tape::train(&scope).input(&Array::ones([2, 3])?);
    let (logits, ones) = (head.forward(&x)?, Array::ones([4])?);
    let cases = [
        (
            &[1, 5][..],
            options.clone().ignore(7),
            ErrorKind::Index,
            &["label 5 in row 1", "5 classes"][..],
        ),
        (
            &[1, 2, 3],
            options.clone(),
            ErrorKind::Shape,
            &["[3]", "labels"],
        ),
        (
            &[1, 2],
            options.clone().label_smoothing(1.5),
            ErrorKind::Argument,
            &["1.5"],
        ),
        (
            &[1, 2],
            options.clone().label_smoothing(f64::NAN),
            ErrorKind::Argument,
            &["NaN"],
        ),
        (
            &[1, 2],
            options.clone().class_weights(&ones),
            ErrorKind::Shape,
            &["[4]", "5 classes"],
        ),
    ];
    for (labels, options, kind, facts) in cases {
        let labels = Array::from_slice([labels.len()], labels)?;
        assert_fails(logits.cross_entropy_with(&labels, &options), kind, facts);
        assert_fails(
            x.linear_cross_entropy(&head.weight, None, &labels, &options),
            kind,
            facts,
        );
    }
    let (labels, short) = (Array::zeros([2])?, Param::new(ones.clone()));
    let fused = |weight, bias| x.linear_cross_entropy(weight, bias, &labels, &options);
    assert_fails(fused(&short, None), ErrorKind::Shape, &["[2, 3]", "[4]"]);
    assert_fails(
        fused(&head.weight, Some(&short)),
        ErrorKind::Shape,
        &["bias", "[4]"],
    );
    Ok(())
}

#[test]
fn a_head_in_16_bits_gives_what_its_rounded_weights_do() -> Result<()> {
    let (init, scope) = (&mut Init::new(0, &Device::cpu()), scope());
    let (x, labels) = (
        Array::randn([ROWS, 5], &mut Rng::seed(0))?,
        Array::from_fn([ROWS], |row| (row % 301) as u32)?,
    );
    let options = CrossEntropyOptions::new().ignore(300).label_smoothing(0.1);
    for dtype in [DType::F16, DType::BF16] {
        let mut narrow = Linear::new(5, 300, init)?;
        narrow.weight.freeze_as(dtype)?;
        let mut wide = narrow.clone();
        wide.unfreeze();
        let [got, want] = [&narrow, &wide].map(|head| {
            let (x, bias) = (Tape::train(&scope).watch(&x), head.bias.as_ref());
            let loss = x.linear_cross_entropy(&head.weight, bias, &labels, &options)?;
            let (value, mut grads) = (loss.value().reshape([1])?, Grads::new(head)?);
            let [dx] = (loss * ROWS as f32).backward_with(&mut grads, [&x])?;
            let dbias = grads.get(bias.unwrap()).unwrap();
            Array::concat(0, &[&value, &dx.reshape([dx.len()])?, dbias])?.detach()
        });
        assert!(got?.sub(&want?)?.abs()?.max()? < 1e-4);
    }
    Ok(())
}
