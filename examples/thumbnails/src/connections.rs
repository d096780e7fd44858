//! Accepts connections. `axum::serve` would wait for a request's headers for ever.

use std::pin::pin;
use std::time::Duration;

use axum::Router;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;

/// Hangs up on a client that has not sent its headers within `patience`. After `stop`, requests
/// that are under way have as long again.
pub async fn serve(
    mut listener: impl Listener,
    router: Router,
    patience: Duration,
    stop: impl Future<Output = ()>,
) {
    let (mut http, open, mut stop) = (http1::Builder::new(), GracefulShutdown::new(), pin!(stop));
    http.timer(TokioTimer::new()).header_read_timeout(patience);
    loop {
        let (stream, _) = tokio::select! {
            accepted = listener.accept() => accepted,
            () = &mut stop => break,
        };
        let service = TowerToHyperService::new(router.clone());
        tokio::spawn(open.watch(http.serve_connection(TokioIo::new(stream), service)));
    }
    drop(listener);
    let _ = tokio::time::timeout(patience, open.shutdown()).await;
}
