//! The smallest program that awaits rayon from tokio.

#[tokio::main]
async fn main() {
    let (sender, receiver) = tokio::sync::oneshot::channel();
    rayon::spawn(move || sender.send(1).expect("main is waiting"));
    println!("{}", receiver.await.expect("the task ran"));
}
