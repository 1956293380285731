//! A replica, as its user sees it.

use std::{cell::RefCell, fmt, marker::PhantomData};

use ndspace_array::{bail, raw};

use super::{
    bucket::BucketCursor,
    handshake::handshake,
    link::Port,
    payload::{Gradients, Payload, Weights, describe},
};
use crate::{
    Device, Float, Result,
    autograd::Grads,
    nn::{Mean, Module},
};

/// One of several threads or processes that train the same model. See [the module](super).
///
/// Each method that returns a `Result` is a **joint call**: all replicas make it, in the same
/// order. One that strays, or returns early, is an error and not a hang.
pub struct Replica {
    port: RefCell<Port>,
    rank: usize,
    count: usize,
    noun: &'static str,
    /// The rank among the replicas on this machine.
    local_rank: usize,
    /// MPI is called from one thread only.
    not_send: PhantomData<*const ()>,
}

impl Replica {
    pub(super) fn new(port: Port, local_rank: usize) -> Self {
        Self {
            rank: port.rank,
            count: port.count,
            noun: port.noun(),
            port: RefCell::new(port),
            local_rank,
            not_send: PhantomData,
        }
    }

    /// This replica's number, from 0. Let rank 0 alone print and save.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// The number of replicas.
    pub fn count(&self) -> usize {
        self.count
    }

    /// As [`Device::parse`], but `cuda` gives each replica on a machine a GPU of its own, and `auto`
    /// does so if there is one for every replica of the job.
    pub fn device(&self, name: &str) -> Result<Device> {
        let own_gpu = || Device::cuda(self.local_rank as u32);
        match name.trim().to_ascii_lowercase().as_str() {
            "cuda" => own_gpu(),
            "auto" => {
                let gpu = own_gpu();
                let [without] = self.sum([f64::from(gpu.is_err())])?;
                match gpu {
                    Ok(gpu) if without == 0.0 => Ok(gpu),
                    Ok(_) => Ok(raw::cpu_because(format!(
                        "there is no GPU for {without} of the {} {}s",
                        self.count, self.noun
                    ))),
                    Err(error) => Ok(raw::cpu_because(error.to_string())),
                }
            }
            _ => Device::parse(name),
        }
    }

    /// Gives every replica rank 0's parameters and [state](crate::nn::State), bit for bit. An
    /// optimiser is not sent, so to resume, each replica restores the checkpoint.
    ///
    /// # Errors
    /// If the models differ in a name, shape, element type, frozen part or kind of device. They are
    /// then unchanged.
    pub fn broadcast<T: Float>(&self, model: &mut (impl Module<T> + ?Sized)) -> Result<()> {
        if self.count == 1 {
            return Ok(());
        }
        let (facts, leads) = (describe(model), self.rank == 0);
        let mut weights = Weights { model, leads };
        let (len, device) = measure(&mut weights)?;
        let port = &mut *self.port.borrow_mut();
        handshake(port, format_args!("`broadcast`"), &facts, 0)?;
        port.sum_payload(&mut weights, len, &device)
    }

    /// Replaces each replica's `grads` with their mean, weighted by the `rows` that each one's loss
    /// is the mean of. That is the gradient of the whole batch, with the same bits on all.
    ///
    /// The gradients of a replica with no rows are ignored. A parameter has a gradient afterwards
    /// if it had one on any other. [State](crate::nn::State), such as a running mean, is rank 0's.
    ///
    /// # Errors
    /// If no replica has a row, or `grads` was made for another model.
    pub fn average<T: Float>(
        &self,
        model: &(impl Module<T> + ?Sized),
        grads: &mut Grads<T>,
        rows: usize,
    ) -> Result<()> {
        if self.count == 1 && rows > 0 {
            return Ok(());
        }
        let mut gradients = Gradients {
            model,
            grads,
            weight: T::ZERO,
            leads: self.rank == 0,
        };
        let (len, device) = measure(&mut gradients)?;
        let port = &mut *self.port.borrow_mut();
        let facts = format_args!("{len} values of {} to send", T::DTYPE);
        let all_rows = handshake(port, format_args!("`average`"), &facts, rows)?;
        if all_rows == 0.0 {
            bail!(
                Argument,
                "average: every replica has 0 rows; pass the number of rows in this replica's loss"
            );
        }
        gradients.weight = T::from_f64(rows as f64 / all_rows);
        port.sum_payload(&mut gradients, len, &device)
    }

    /// The sum of each of `values` over all replicas, for metrics such as counts.
    pub fn sum<const N: usize>(&self, mut values: [f64; N]) -> Result<[f64; N]> {
        let port = &mut *self.port.borrow_mut();
        handshake(port, format_args!("`sum`"), &format_args!("{N} values"), 0)?;
        port.sum_values(&mut values).map(|()| values)
    }

    /// The mean over the rows of all replicas, or NaN if there were none.
    pub fn mean(&self, mean: &Mean) -> Result<f64> {
        let [sum, rows] = self.sum(mean.totals())?;
        Ok(sum / rows)
    }

    /// Checks that `value` reads the same on every replica. The error names `what` it is, and the
    /// first line that differs.
    pub fn agree(&self, what: &str, value: impl fmt::Display) -> Result<()> {
        let (what, value) = (what.escape_debug(), value.to_string());
        let port = &mut *self.port.borrow_mut();
        handshake(port, format_args!("the check of {what}"), &value, 0).map(drop)
    }

    /// The last joint call, which tells those that go on that this replica has not.
    pub(super) fn finish(&self) -> Result<()> {
        let port = &mut *self.port.borrow_mut();
        handshake(port, format_args!("the end of its work"), &"", 0).map(drop)
    }
}

/// The number of values in `payload`, and where they are.
fn measure<T: Float>(payload: &mut impl Payload<T>) -> Result<(usize, Device)> {
    let mut cursor = BucketCursor::new(&mut [][..], 0);
    payload.pack(&mut cursor)?;
    Ok((cursor.passed, cursor.device))
}

/// As in messages: `worker 1 of 4` for a thread, and `rank 1 of 4` under MPI.
impl fmt::Display for Replica {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} of {}", self.noun, self.rank, self.count)
    }
}

impl fmt::Debug for Replica {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Replica({self})")
    }
}
