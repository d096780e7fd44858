//! The program, run on pictures that the tests make.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::io::Cursor;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;
use image::codecs::jpeg::JpegEncoder;
use image::{DynamicImage, GrayImage, ImageBuffer, ImageEncoder, ImageFormat, Luma, Rgba};
use tempfile::TempDir;

use crate::{Options, codec, run};

/// A scratch folder, in which every path of a test lies.
struct Folder(TempDir);

struct Outcome {
    status: ExitCode,
    results: String,
    errors: String,
}

impl Folder {
    fn with(files: &[(&str, &[u8])]) -> Self {
        let folder = Self(TempDir::new().unwrap());
        for (name, bytes) in files {
            fs::create_dir_all(folder.path(name).parent().unwrap()).unwrap();
            fs::write(folder.path(name), bytes).unwrap();
        }
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    async fn edges(&self, inputs: &[&str], out: &str) -> Outcome {
        self.edges_on("emu", inputs, out).await
    }

    async fn edges_on(&self, device: &str, inputs: &[&str], out: &str) -> Outcome {
        let flags = ["edges", "--device", device, "--out"].map(OsString::from);
        let paths = [out].into_iter().chain(inputs.iter().copied()).map(|p| self.path(p).into());
        let options = Options::parse_from(flags.into_iter().chain(paths));
        let (mut results, mut errors) = (Vec::new(), Vec::new());
        let status = run(options, &mut results, &mut errors).await;
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Outcome { status, results: text(results), errors: text(errors) }
    }

    fn contents(&self, folder: &str) -> BTreeMap<String, Vec<u8>> {
        let name = |path: &Path| path.file_name().unwrap().to_str().unwrap().to_owned();
        let paths = fs::read_dir(self.path(folder)).unwrap().map(|entry| entry.unwrap().path());
        paths.map(|path| (name(&path), fs::read(path).unwrap_or_default())).collect()
    }

    fn names(&self, folder: &str) -> Vec<String> {
        self.contents(folder).into_keys().collect()
    }

    fn picture(&self, name: &str) -> GrayImage {
        image::open(self.path(name)).unwrap().into_luma8()
    }
}

/// Dark on the left of column `step`, and light from there on.
fn step_at(step: u32) -> DynamicImage {
    GrayImage::from_fn(75, 40, |x, _| Luma([if x < step { 40 } else { 200 }])).into()
}

fn encode(picture: impl Into<DynamicImage>, format: ImageFormat) -> Vec<u8> {
    let mut bytes = Cursor::new(Vec::new());
    picture.into().write_to(&mut bytes, format).unwrap();
    bytes.into_inner()
}

fn png(picture: impl Into<DynamicImage>) -> Vec<u8> {
    encode(picture, ImageFormat::Png)
}

fn jpeg(picture: impl Into<DynamicImage>) -> Vec<u8> {
    encode(picture, ImageFormat::Jpeg)
}

fn noise() -> GrayImage {
    GrayImage::from_fn(70, 50, |x, y| Luma([((x + 70 * y).pow(2) % 251) as u8]))
}

#[track_caller]
fn assert_one_edge_at(step: u32, edges: &GrayImage) {
    for (x, y, Luma([brightness])) in edges.enumerate_pixels() {
        let is_right = match x {
            _ if x == step || x + 1 == step => *brightness > 200,
            _ if x.abs_diff(step) > 4 => *brightness < 20,
            _ => true,
        };
        assert!(is_right, "{brightness} at ({x}, {y}), with the step at {step}");
    }
}

#[tokio::test]
async fn the_edge_is_found_in_every_kind_of_picture() {
    let step = step_at(32);
    let dim = ImageBuffer::from_fn(75, 40, |x, _| Luma([if x < 32 { 100u16 } else { 4000 }]));
    // Only the alpha has the step: what lies under the transparent part must not show.
    let cut_out = ImageBuffer::from_fn(75, 40, |x, y| match x < 32 {
        true => Rgba([(x * y * 37) as u8, 0, 255, 0]),
        false => Rgba([0, 0, 0, 255]),
    });
    let files: [(&str, &[u8]); _] = [
        ("in/grey.png", &png(step.clone())),
        ("in/grey alpha.png", &png(step.to_luma_alpha8())),
        ("in/colour.PNG", &png(step.to_rgb8())),
        ("in/deep.png", &png(step.to_rgba16())),
        ("in/deep colour.png", &png(step.to_rgb16())),
        ("in/deep grey alpha.png", &png(step.to_luma_alpha16())),
        ("in/dim.png", &png(dim)),
        ("in/cut-out.png", &png(cut_out)),
        ("in/further/down/photo.JPEG", &jpeg(step.to_rgb8())),
        ("in/grey.photo.jpg", &jpeg(step.clone())),
        ("in/really a png.jpg", &png(step.clone())),
        ("in/notes.txt", b"not a picture, and not named as one"),
        ("in/._photo.jpg", b"hidden"),
    ];
    let folder = Folder::with(&files);
    let Outcome { status, results, errors } = folder.edges(&["in"], "out").await;
    assert_eq!((status, errors.as_str()), (ExitCode::SUCCESS, ""));
    assert!(results.lines().last().unwrap().starts_with("11 written, 0 failed"), "{results}");
    assert_eq!(folder.names("out").len(), 11);
    for name in folder.names("out") {
        let edges = folder.picture(&format!("out/{name}"));
        assert_eq!(edges.dimensions(), (75, 40));
        assert_one_edge_at(32, &edges);
    }
}

#[tokio::test]
async fn a_photograph_is_turned_upright() {
    // Big-endian TIFF with one tag: the orientation is 6, a quarter turn clockwise.
    let exif = b"MM\0\x2a\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0";
    let mut sideways = Vec::new();
    let mut encoder = JpegEncoder::new(&mut sideways);
    encoder.set_exif_metadata(exif.to_vec()).unwrap();
    step_at(16).rotate270().write_with_encoder(encoder).unwrap();

    let folder = Folder::with(&[("photo.jpg", &sideways)]);
    assert_eq!(folder.edges(&["photo.jpg"], "out").await.status, ExitCode::SUCCESS);
    assert_eq!(folder.picture("out/photo.png").dimensions(), (75, 40));
    assert_one_edge_at(16, &folder.picture("out/photo.png"));
}

#[tokio::test]
async fn across_and_down_are_treated_alike_and_flat_pictures_have_no_edges() {
    let flat = |width, height| png(GrayImage::from_pixel(width, height, Luma([255])));
    let folder = Folder::with(&[
        ("in/upright.png", &png(step_at(20))),
        ("in/sideways.png", &png(step_at(20).rotate90())),
        ("in/dot.png", &flat(1, 1)),
        ("in/row.png", &flat(100, 1)),
        ("in/column.png", &flat(1, 100)),
    ]);
    assert_eq!(folder.edges(&["in"], "out").await.status, ExitCode::SUCCESS);
    let turned_back = image::imageops::rotate270(&folder.picture("out/sideways.png"));
    assert_eq!(turned_back, folder.picture("out/upright.png"));
    for (name, width, height) in [("dot", 1, 1), ("row", 100, 1), ("column", 1, 100)] {
        assert_eq!(folder.picture(&format!("out/{name}.png")), GrayImage::new(width, height));
    }
}

#[tokio::test]
async fn bad_files_are_named_and_the_rest_go_on() {
    let (whole_png, whole_jpeg) = (png(noise()), jpeg(noise()));
    let mut absurd = whole_jpeg.clone();
    let frame = absurd.windows(2).position(|marker| marker == [0xff, 0xc0]).unwrap();
    absurd[frame + 5..frame + 9].fill(0xff);

    let folder = Folder::with(&[
        ("good.png", &whole_png),
        ("empty.png", b""),
        ("text.jpg", b"<html>404</html>"),
        ("cut.png", &whole_png[..whole_png.len() / 2]),
        ("cut.jpg", &whole_jpeg[..whole_jpeg.len() * 3 / 4]),
        ("absurd.jpg", &absurd),
        ("bare/notes.txt", b""),
    ]);
    let expected = [
        ("empty.png", "the file is empty"),
        ("text.jpg", "not a PNG or JPEG"),
        ("cut.png", "damaged or cut short"),
        ("cut.jpg", "damaged or cut short"),
        ("absurd.jpg", "65535x65535 is over the limit"),
        ("bare", "found no PNG or JPEG"),
        ("missing.png", ""),
    ];
    let inputs: Vec<_> = expected.iter().map(|(name, _)| *name).chain(["good.png"]).collect();
    let Outcome { status, results, errors } = folder.edges(&inputs, "out").await;
    assert_eq!(status, ExitCode::FAILURE);
    assert!(results.contains("1 written, 7 failed"), "{results}");
    for (name, why) in expected {
        assert!(errors.contains(&format!("{name}: {why}")), "{name} in {errors}");
    }
    assert_eq!(folder.names("out"), ["good.png"]);
}

#[tokio::test]
async fn pictures_of_one_name_each_get_a_result_run_after_run() {
    let folder = Folder::with(&[
        ("a/cat.jpg", &jpeg(step_at(8))),
        ("a/cat.png", &png(step_at(24))),
        ("b/CAT.png", &png(step_at(40))),
    ]);
    folder.edges(&["a", "b", "a/cat.png", "b/../a"], "out").await;
    assert_eq!(folder.names("out").len(), 3, "a file named twice is done once");
    folder.edges(&["b"], "out").await;
    for (name, step) in [("cat", 8), ("cat-2", 24), ("CAT-3", 40), ("CAT-4", 40)] {
        assert_one_edge_at(step, &folder.picture(&format!("out/{name}.png")));
    }
}

#[tokio::test]
async fn inputs_survive_an_output_folder_among_them() {
    let original = png(step_at(8));
    let folder = Folder::with(&[("in/cat.png", &original)]);
    folder.edges(&["in"], "in/out").await;
    folder.edges(&["in"], "in/../in/out").await;
    assert_eq!(folder.names("in/out"), ["cat-2.png", "cat.png"]);
    assert_eq!(folder.contents("in/out")["cat.png"], folder.contents("in/out")["cat-2.png"]);

    assert_eq!(folder.edges(&["in/cat.png"], "in").await.status, ExitCode::SUCCESS);
    assert_eq!(folder.names("in"), ["cat-2.png", "cat.png", "out"]);
    assert_eq!(folder.contents("in")["cat.png"], original);
}

#[cfg(unix)]
#[tokio::test]
async fn nothing_is_written_through_a_link() {
    use std::os::unix::fs::symlink;

    let original = png(step_at(8));
    let folder = Folder::with(&[("in/cat.png", &original), ("out/.keep", b"")]);
    symlink(folder.path("in/cat.png"), folder.path("out/cat.png")).unwrap();
    fs::hard_link(folder.path("in/cat.png"), folder.path("out/cat-2.png")).unwrap();
    symlink(folder.path("in/absent.png"), folder.path("out/cat-3.png")).unwrap();
    symlink(folder.path("in"), folder.path("in/loop")).unwrap();

    assert_eq!(folder.edges(&["in"], "out").await.status, ExitCode::SUCCESS);
    assert_one_edge_at(8, &folder.picture("out/cat-4.png"));
    assert_eq!(folder.names("in"), ["cat.png", "loop"]);
    assert_eq!(folder.contents("in")["cat.png"], original);
}

#[test]
fn a_file_that_appears_meanwhile_is_kept_and_nothing_is_left_beside_it() {
    let folder = Folder::with(&[("out/cat.png", b"theirs")]);
    let error = codec::save::local(folder.path("out/cat.png"), [1, 1], &[0]).unwrap_err();
    assert!(error.starts_with("cannot write"), "{error}");
    assert_eq!(folder.contents("out"), [("cat.png".to_owned(), b"theirs".to_vec())].into());
}

#[tokio::test]
async fn pictures_take_turns_on_a_device_with_room_for_one() {
    let (small, large) = (png(step_at(8)), png(GrayImage::new(200, 200)));
    let names: Vec<_> = (0..12).map(|n| format!("in/{n}.png")).collect();
    let mut files: Vec<_> = names.iter().map(|name| (name.as_str(), &small[..])).collect();
    files.push(("in/5 large.png", &large));

    let folder = Folder::with(&files);
    let outcome = folder.edges_on("emu?cores=8&memory=16KiB", &["in"], "out").await;
    assert!(outcome.results.contains("12 written, 1 failed"), "{}", outcome.errors);
    let Outcome { errors, .. } = outcome;
    assert!(errors.contains("5 large.png") && errors.contains("free of"), "{errors}");
}

#[tokio::test]
async fn a_wrong_device_or_output_folder_stops_the_run() {
    let folder = Folder::with(&[("cat.png", &png(step_at(8)))]);
    let Outcome { status, errors, .. } = folder.edges_on("abacus", &["cat.png"], "out").await;
    assert!(status == ExitCode::from(2) && errors.contains("abacus"), "{errors}");
    let Outcome { status, errors, .. } = folder.edges(&["cat.png"], "cat.png").await;
    assert!(status == ExitCode::from(2) && errors.contains("cannot write to"), "{errors}");
    assert_eq!(folder.names(""), ["cat.png"]);
}

#[tokio::test]
async fn with_no_files_it_draws_the_mandelbrot_set() {
    let folder = Folder::with(&[]);
    assert_eq!(folder.edges(&[], "out").await.status, ExitCode::SUCCESS);
    let edges = folder.picture("out/mandelbrot.png");
    // Along the real axis the set is solid up to the cusp at 1/4, and ends there.
    let column = |re: f32| ((re + 2.5) / 3.6 * edges.width() as f32) as u32;
    let brightest = |from, to| {
        (column(from)..column(to)).map(|x| edges[(x, edges.height() / 2)].0[0]).max().unwrap()
    };
    assert_eq!(brightest(-0.7, 0.2), 0);
    assert!(brightest(0.24, 0.26) > 200);
}
