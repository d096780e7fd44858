//! The HTTP side: who is let in, how long they have, and what each failure is called.

use std::future::poll_fn;
use std::ops::RangeInclusive;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{DefaultBodyLimit, FromRequest, Query, Request, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use outboard::{Device, Error, ErrorKind};
use serde::Deserialize;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout_at};

use crate::picture::{MOST_PIXELS, Rejection, thumbnail};

pub const LARGEST_FILE: usize = 32 << 20;
const SIZES: RangeInclusive<u32> = 1..=1024;
const DEFAULT_SIZE: u32 = 128;

pub struct Limits {
    pub time: Duration,
    pub in_flight: usize,
}

struct Service {
    device: Device,
    time: Duration,
    places: Semaphore,
}

pub fn router(device: Device, Limits { time, in_flight }: Limits) -> Router {
    Router::new()
        .route("/thumbnail", post(respond))
        .layer(DefaultBodyLimit::max(LARGEST_FILE))
        .with_state(Arc::new(Service { device, time, places: Semaphore::new(in_flight) }))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Wanted {
    size: Option<u32>,
}

async fn respond(
    State(service): State<Arc<Service>>,
    Query(wanted): Query<Wanted>,
    request: Request,
) -> Result<Response, Refusal> {
    let (size, deadline) = (wanted.size.unwrap_or(DEFAULT_SIZE), Instant::now() + service.time);
    let _place = match service.admit(size, &request) {
        Ok(place) => place,
        Err(refusal) => {
            tokio::spawn(timeout_at(deadline, discard(request.into_body())));
            return Err(refusal);
        }
    };
    let late = |status, what| Refusal(status, format!("{what} took over {:?}", service.time));

    let file = timeout_at(deadline, Bytes::from_request(request, &())).await;
    let file = file.map_err(|_| late(StatusCode::REQUEST_TIMEOUT, "the upload"))?;
    let file = file.map_err(|error| Refusal(error.status(), error.body_text()))?;

    // A timeout drops the offload, and so does a client that hangs up. If it is still queued it
    // never runs; if it is running, its worker is killed after `kill_after` and replaced.
    let png = timeout_at(deadline, thumbnail(file, size).on(&service.device)).await;
    let png = png.map_err(|_| late(StatusCode::GATEWAY_TIMEOUT, "the picture"))???;
    Ok(([(header::CONTENT_TYPE, "image/png")], png).into_response())
}

impl Service {
    /// Decides before the body is read, so that the files in memory are bounded too.
    fn admit(&self, size: u32, request: &Request) -> Result<SemaphorePermit<'_>, Refusal> {
        if !SIZES.contains(&size) {
            let why = format!("`size` is from {} to {}", SIZES.start(), SIZES.end());
            return Err(Refusal(StatusCode::BAD_REQUEST, why));
        }
        if request.body().size_hint().lower() > LARGEST_FILE as u64 {
            let why = format!("the file is over the limit of {LARGEST_FILE} bytes");
            return Err(Refusal(StatusCode::PAYLOAD_TOO_LARGE, why));
        }
        let busy = || "the service is busy; try again".to_owned();
        self.places.try_acquire().map_err(|_| Refusal(StatusCode::SERVICE_UNAVAILABLE, busy()))
    }
}

/// Hanging up on a client that is still sending would show it a broken pipe, and not the answer.
async fn discard(mut body: Body) {
    while let Some(Ok(_)) = poll_fn(|cx| Pin::new(&mut body).poll_frame(cx)).await {}
}

struct Refusal(StatusCode, String);

impl From<Rejection> for Refusal {
    fn from(rejection: Rejection) -> Self {
        match rejection {
            Rejection::UnknownFormat => Self(
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                "the body must be a PNG or JPEG file itself, as from `curl --data-binary @FILE`"
                    .to_owned(),
            ),
            Rejection::TooLarge { width, height } => Self(
                StatusCode::PAYLOAD_TOO_LARGE,
                format!("{width}x{height} is over the limit of {MOST_PIXELS} pixels"),
            ),
            Rejection::Damaged(why) => {
                Self(StatusCode::UNPROCESSABLE_ENTITY, format!("the picture is damaged: {why}"))
            }
        }
    }
}

/// The details hold paths and the worker's last words, which are for the log alone.
impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        eprintln!("{error}");
        match error.kind() {
            ErrorKind::Crashed | ErrorKind::Panicked => Self(
                StatusCode::UNPROCESSABLE_ENTITY,
                "the picture crashed its decoder, or needs too much memory".to_owned(),
            ),
            _ => Self(StatusCode::INTERNAL_SERVER_ERROR, "the service has failed".to_owned()),
        }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let Self(status, why) = self;
        let retry =
            (status == StatusCode::SERVICE_UNAVAILABLE).then_some([(header::RETRY_AFTER, "1")]);
        (status, retry, why + "\n").into_response()
    }
}
