//! The service on a simulated device, where overload, delays and crashes are scripted; and once
//! with real workers and a real socket.

use std::future::pending;
use std::io::Cursor;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes, to_bytes};
use axum::http::{Request, StatusCode, header};
use axum::response::Response;
use image::codecs::jpeg::JpegEncoder;
use image::{GenericImageView, ImageEncoder, ImageFormat, Rgb, RgbImage};
use outboard::test::Sim;
use outboard::{Device, ErrorKind};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::Instant;
use tower::ServiceExt;

use crate::connections::serve;
use crate::service::{LARGEST_FILE, Limits, router};

const TIME: Duration = Duration::from_secs(60);

fn service(device: Device, in_flight: usize) -> Router {
    router(device, Limits { time: TIME, in_flight })
}

/// Red on the left and blue on the right.
fn flag() -> RgbImage {
    RgbImage::from_fn(64, 32, |x, _| Rgb(if x < 32 { [255, 0, 0] } else { [0, 0, 255] }))
}

fn file(format: ImageFormat) -> Vec<u8> {
    let mut file = Cursor::new(Vec::new());
    flag().write_to(&mut file, format).unwrap();
    file.into_inner()
}

/// A small PNG whose header asks for a square of eight bytes a pixel.
fn bomb(side: u32) -> Vec<u8> {
    let mut png = file(ImageFormat::Png);
    png[16..26].copy_from_slice(&[&side.to_be_bytes()[..], &side.to_be_bytes(), &[16, 6]].concat());
    let checksum = crc32fast::hash(&png[12..29]);
    png[29..33].copy_from_slice(&checksum.to_be_bytes());
    png
}

async fn post(service: &Router, query: &str, body: impl Into<Body>) -> Response {
    let request = Request::post(format!("/thumbnail{query}")).body(body.into()).unwrap();
    service.clone().oneshot(request).await.unwrap()
}

async fn good_request(service: Router) -> StatusCode {
    post(&service, "?size=8", file(ImageFormat::Png)).await.status()
}

async fn body_of(response: Response) -> Bytes {
    to_bytes(response.into_body(), usize::MAX).await.unwrap()
}

#[outboard::test]
async fn pictures_are_shrunk_and_never_enlarged(device: Device) {
    let service = service(device, 1);
    for (format, query, size) in [
        (ImageFormat::Png, "?size=16", (16, 8)),
        (ImageFormat::Jpeg, "?size=16", (16, 8)),
        (ImageFormat::Png, "?size=1", (1, 1)),
        (ImageFormat::Jpeg, "", (64, 32)),
    ] {
        let response = post(&service, query, file(format)).await;
        assert_eq!(response.headers()[header::CONTENT_TYPE], "image/png");
        let small = image::load_from_memory(&body_of(response).await).unwrap();
        assert_eq!(small.dimensions(), size);
        assert!(
            size.0 == 1
                || small.get_pixel(0, 0)[0] > 240 && small.get_pixel(size.0 - 1, 0)[2] > 240
        );
    }
}

#[outboard::test]
async fn a_photograph_is_turned_upright(device: Device) {
    let turned_right = b"MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0";
    let mut jpeg = Vec::new();
    let mut encoder = JpegEncoder::new(&mut jpeg);
    encoder.set_exif_metadata(turned_right.to_vec()).unwrap();
    encoder.encode_image(&flag()).unwrap();
    let png = body_of(post(&service(device, 1), "?size=16", jpeg).await).await;
    let small = image::load_from_memory(&png).unwrap();
    assert!(small.dimensions() == (8, 16) && small.get_pixel(7, 0)[0] > 240);
}

#[outboard::test]
async fn bad_requests_are_told_why(device: Device) {
    let service = service(device, 1);
    let (png, jpeg) = (file(ImageFormat::Png), file(ImageFormat::Jpeg));
    for (query, body, status, words) in [
        ("", Vec::new(), 415, "PNG or JPEG"),
        ("", b"GIF89a".to_vec(), 415, "PNG or JPEG"),
        ("", png[..png.len() / 2].to_vec(), 422, "damaged"),
        ("", jpeg[..jpeg.len() - 60].to_vec(), 422, "damaged"),
        ("", bomb(100_000), 413, "100000x100000 is over"),
        ("", vec![0; LARGEST_FILE + 1], 413, "limit"),
        ("?size=0", png.clone(), 400, "from 1 to 1024"),
        ("?size=big", png.clone(), 400, "size"),
        ("?width=9", png.clone(), 400, "unknown field `width`"),
    ] {
        let response = post(&service, query, body).await;
        let found = (response.status().as_u16(), body_of(response).await);
        assert!(
            found.0 == status && str::from_utf8(&found.1).unwrap().contains(words),
            "{found:?}"
        );
    }
}

#[outboard::test(seeds = 10)]
async fn requests_past_the_limit_are_shed_at_once(sim: Sim) {
    let (service, gate) = (service(sim.device(), 2), sim.hold("thumbnail"));
    let admitted = [(); 2].map(|()| tokio::spawn(good_request(service.clone())));
    gate.reached_by(2).await;

    let shed = post(&service, "", file(ImageFormat::Png)).await;
    assert_eq!(shed.status(), StatusCode::SERVICE_UNAVAILABLE);
    assert_eq!(shed.headers()[header::RETRY_AFTER], "1");
    assert_eq!(gate.arrivals(), 2);

    gate.open();
    for request in admitted {
        assert_eq!(request.await.unwrap(), StatusCode::OK);
    }
    assert_eq!(good_request(service).await, StatusCode::OK);
}

#[outboard::test(seeds = 10)]
async fn a_decoder_that_hangs_times_out_and_frees_its_place(sim: Sim) {
    let (service, gate, began) = (service(sim.device(), 1), sim.hold("thumbnail"), Instant::now());
    assert_eq!(good_request(service.clone()).await, StatusCode::GATEWAY_TIMEOUT);
    assert_eq!(began.elapsed().as_secs(), TIME.as_secs());
    gate.open();
    assert_eq!(good_request(service).await, StatusCode::OK);
}

#[outboard::test]
async fn an_upload_that_stalls_times_out_and_frees_its_place(device: Device) {
    let service = service(device, 1);
    let stalled = Body::from_stream(futures::stream::pending::<std::io::Result<Bytes>>());
    assert_eq!(post(&service, "", stalled).await.status(), StatusCode::REQUEST_TIMEOUT);
    assert_eq!(good_request(service).await, StatusCode::OK);
}

#[outboard::test(seeds = 10)]
async fn a_client_that_hangs_up_frees_its_place(sim: Sim) {
    let (service, gate) = (service(sim.device(), 1), sim.hold("thumbnail"));
    let request = tokio::spawn(good_request(service.clone()));
    gate.reached().await;
    request.abort();
    assert!(request.await.unwrap_err().is_cancelled());
    gate.open();
    assert_eq!(good_request(service).await, StatusCode::OK);
}

#[outboard::test]
async fn a_failure_costs_one_request(sim: Sim) {
    let service = service(sim.device(), 1);
    for (kind, status) in [(ErrorKind::Crashed, 422), (ErrorKind::OutOfMemory, 500)] {
        sim.fail_next("thumbnail", kind);
        assert_eq!(good_request(service.clone()).await, status);
        assert_eq!(good_request(service.clone()).await, StatusCode::OK);
    }
}

#[tokio::test(start_paused = true)]
async fn a_client_that_stalls_in_its_headers_is_hung_up_on() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut stream = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
    let began = Instant::now();
    stream.write_all(b"POST /thumbnail HTTP/1.1\r\ncontent-").await.unwrap();
    tokio::spawn(serve(listener, Router::new(), TIME, pending()));
    // Whether the end is a reset depends on what the server had read.
    assert_eq!(stream.read(&mut [0]).await.unwrap_or(0), 0);
    assert!(began.elapsed() >= TIME);
}

#[tokio::test]
#[cfg_attr(not(target_os = "linux"), ignore = "worker processes need Linux")]
async fn a_bomb_kills_a_real_worker_and_the_server_goes_on() {
    let device = Device::open("process?workers=1&heap=64MiB&output=discard").await.unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(serve(listener, service(device, 1), TIME, pending()));
    for (body, words) in [
        (bomb(5000), "too much memory"),
        // It is refused long before it has been sent.
        (vec![0; LARGEST_FILE + 1], "413 Payload Too Large"),
        (file(ImageFormat::Png), "200 OK"),
    ] {
        let head = "POST /thumbnail HTTP/1.1\r\nconnection: close\r\ncontent-length";
        let request = [format!("{head}: {}\r\n\r\n", body.len()).into_bytes(), body].concat();
        let (mut stream, mut reply) = (TcpStream::connect(address).await.unwrap(), Vec::new());
        stream.write_all(&request).await.unwrap();
        stream.read_to_end(&mut reply).await.unwrap();
        let reply = String::from_utf8_lossy(&reply);
        assert!(reply.contains(words), "{reply}");
    }
}
