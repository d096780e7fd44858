//! The launch rows on what Rust can await today: rayon with a oneshot channel, or `spawn_blocking`.

use std::marker::PhantomData;

use workloads::Request;
use workloads::awaited::{self, Offloader};

trait Pool: 'static {
    /// Starts `work` at once.
    fn spawn<T: Send + 'static>(
        work: impl FnOnce() -> T + Send + 'static,
    ) -> impl Future<Output = T> + Send;
}

struct Rayon;

impl Pool for Rayon {
    fn spawn<T: Send + 'static>(
        work: impl FnOnce() -> T + Send + 'static,
    ) -> impl Future<Output = T> + Send {
        let (sender, receiver) = tokio::sync::oneshot::channel();
        rayon::spawn(move || drop(sender.send(work())));
        async { receiver.await.expect("the task ran") }
    }
}

struct Blocking;

impl Pool for Blocking {
    fn spawn<T: Send + 'static>(
        work: impl FnOnce() -> T + Send + 'static,
    ) -> impl Future<Output = T> + Send {
        let task = tokio::task::spawn_blocking(work);
        async { task.await.expect("the task ran") }
    }
}

struct On<P>(PhantomData<P>);

impl<P: Pool> Offloader for On<P> {
    type Triad = [Vec<f32>; 3];

    fn increment(value: u64) -> impl Future<Output = u64> {
        P::spawn(move || value + 1)
    }

    async fn submit_increment(value: u64) -> impl Future<Output = u64> + Send {
        Self::increment(value)
    }

    fn keep_busy() -> impl Future<Output = ()> {
        P::spawn(awaited::keep_busy)
    }

    async fn load_triad(b: Vec<f32>, c: Vec<f32>) -> Self::Triad {
        [vec![0.0; b.len()], b, c]
    }

    // So short a loop is quickest whole, with its arrays moved there and back.
    async fn triad(arrays: &mut Self::Triad) {
        let [mut out, b, c] = std::mem::take(arrays);
        let work = move || {
            awaited::plain_triad(&mut out, &b, &c);
            [out, b, c]
        };
        *arrays = P::spawn(work).await;
    }

    async fn triad_output([out, ..]: Self::Triad) -> Vec<f32> {
        out
    }
}

fn main() {
    let request = Request::from_args();
    let figure = match request.variant.as_str() {
        "rayon" => awaited::measure::<On<Rayon>>(&request),
        "spawn_blocking" => awaited::measure::<On<Blocking>>(&request),
        other => panic!("no pool is called {other}"),
    };
    println!("{figure}");
}
