//! A small server on threads, whose requests share one bound on memory.
//!
//! Clients send batches of points, and get the root mean square of their distances. That takes
//! memory in the square of the batch's size, so a few large requests could exhaust a server that
//! had no bound. The requests come over a channel here; a real server would read them from sockets.
//!
//! `cargo run --release --example server`

use std::thread;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender, bounded};
use ndspace::WorkspacePool;
use ndspace::prelude::*;

const LIMIT: usize = 16 << 20;
const WORKERS: usize = 8;
const PATIENCE: Duration = Duration::from_secs(10);
const DIMENSIONS: usize = 8;

struct Request {
    points: Vec<f32>,
    reply: Sender<Result<f32, Failure>>,
}

/// What a client is told. A web server would make these its status codes.
#[derive(Debug)]
enum Failure {
    Malformed,
    TooLarge(Error),
    Busy(Error),
    Internal(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Internal(error)
    }
}

/// A square matrix, the points' squares, and room for the product's scratch and for gaps.
fn bytes_for(points: usize) -> usize {
    size_of::<f32>() * points * (points + 4 * DIMENSIONS) + (256 << 10)
}

fn handle(pool: &WorkspacePool, points: &[f32]) -> Result<f32, Failure> {
    let count = points.len() / DIMENSIONS;
    let workspace = pool.acquire_timeout(bytes_for(count), PATIENCE);
    let mut workspace = workspace.map_err(|error| match error.kind() {
        ErrorKind::Argument => Failure::TooLarge(error),
        ErrorKind::Timeout => Failure::Busy(error),
        _ => Failure::Internal(error),
    })?;
    workspace.try_scoped(|scope| {
        // The request's own bytes serve as the array.
        let x = Array::borrow_in([count, DIMENSIONS], points, scope);
        let x = x.map_err(|_| Failure::Malformed)?;
        let norms = x.mul(&x)?.sum_axis(1)?;
        // The operators reuse the product's buffer, so there is only one square matrix.
        let squares = x.matmul(&x.t())? * -2.0 + &norms + &norms.reshape([count, 1])?;
        Ok(squares.mean()?.sqrt())
    })
}

fn work(pool: &WorkspacePool, requests: &Receiver<Request>) {
    for request in requests {
        // A client that has gone needs no reply.
        let _ = request.reply.send(handle(pool, &request.points));
    }
}

fn call(server: &Sender<Request>, values: usize) -> Result<f32, Failure> {
    let points = (0..values).map(|i| (i * 37 % 101) as f32 / 100.0).collect();
    let (reply, answer) = bounded(1);
    server.send(Request { points, reply }).expect("it is up");
    answer.recv().expect("every request is answered")
}

fn main() {
    // The workers already use the cores, so each op stays on its own thread.
    ndspace::set_threads(1);
    let pool = WorkspacePool::new(LIMIT);
    let (server, requests) = bounded(WORKERS);
    thread::scope(|threads| {
        for _ in 0..WORKERS {
            threads.spawn(|| work(&pool, &requests));
        }
        let batches = [10, 1500, 300, 1800, 4000, 1200, 50, 1500];
        for values in batches
            .map(|points| points * DIMENSIONS)
            .into_iter()
            .chain([13])
        {
            let server = server.clone();
            threads.spawn(move || {
                let mut replies: Vec<_> = (0..5).map(|_| call(&server, values)).collect();
                match replies.pop().expect("it called") {
                    Ok(distance) => println!("{values:>6} values: {distance:.3}"),
                    Err(Failure::Malformed) => println!("{values:>6} values: not whole points"),
                    Err(Failure::TooLarge(error)) => println!("{values:>6} values: {error}"),
                    Err(Failure::Busy(error)) => println!("{values:>6} values: busy: {error}"),
                    Err(Failure::Internal(error)) => panic!("{error}"),
                }
            });
        }
        drop(server);
    });
    println!("{}", pool.stats());
}
