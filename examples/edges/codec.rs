//! The tasks: ordinary Rust and ordinary crates, run off the executor.
//!
//! Their errors are strings, which could also come back from a device in another process.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use image::codecs::png::{PngDecoder, PngEncoder};
use image::metadata::Orientation;
use image::{DynamicImage, ExtendedColorType, ImageBuffer, ImageDecoder, ImageEncoder};
use image::{ImageFormat, Limits};
use outboard::offload;
use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::{colorspace::ColorSpace, options::DecoderOptions};

use crate::Result;

/// More than any camera takes. A few bytes of header can ask for terabytes.
const MAX_PIXELS: usize = 1 << 28;

/// The width and height that a file's header gives.
#[offload]
pub fn measure(path: PathBuf) -> Result<[usize; 2], String> {
    open(&path).map(|(size, _)| size).map_err(describe)
}

/// The picture, upright and in 16-bit grey, and its width and height.
#[offload]
pub fn decode(path: PathBuf) -> Result<([usize; 2], Vec<u16>), String> {
    let (mut picture, orientation) = match open(&path).map_err(describe)? {
        (_, Decoder::Png(decoder)) => decode_png(*decoder),
        (size, Decoder::Jpeg(decoder)) => decode_jpeg(*decoder, size),
    }
    .map_err(damaged)?;
    picture.apply_orientation(orientation);
    Ok(([picture.width() as usize, picture.height() as usize], to_grey(picture)))
}

/// Writes a grey PNG under a name that nothing has yet.
#[offload]
pub fn save(path: PathBuf, size: [usize; 2], pixels: &[u8]) -> Result<(), String> {
    write_png(&path, size, pixels)
        .map_err(|error| format!("cannot write {}: {error}", path.display()))
}

enum Decoder {
    Png(Box<PngDecoder<BufReader<File>>>),
    Jpeg(Box<JpegDecoder<BufReader<File>>>),
}

/// Reads the header. The contents tell the format, whatever the extension says.
fn open(path: &Path) -> Result<([usize; 2], Decoder)> {
    // Opening a pipe could wait for ever.
    if !fs::metadata(path)?.is_file() {
        return Err("not a regular file".into());
    }
    let mut file = BufReader::with_capacity(1 << 16, File::open(path)?);
    let start = file.fill_buf()?;
    let ((width, height), decoder) = match image::guess_format(start) {
        Ok(ImageFormat::Png) => {
            let decoder = PngDecoder::with_limits(file, Limits::default()).map_err(damaged)?;
            let (width, height) = decoder.dimensions();
            ((width as usize, height as usize), Decoder::Png(Box::new(decoder)))
        }
        Ok(ImageFormat::Jpeg) => {
            let any_size = DecoderOptions::default().set_max_width(!0).set_max_height(!0);
            let mut decoder = JpegDecoder::new_with_options(file, any_size.set_strict_mode(false));
            decoder.decode_headers().map_err(damaged)?;
            (decoder.dimensions().ok_or("no picture in it")?, Decoder::Jpeg(Box::new(decoder)))
        }
        _ if start.is_empty() => return Err("the file is empty".into()),
        _ => return Err("not a PNG or JPEG picture".into()),
    };
    if width * height > MAX_PIXELS {
        return Err(format!("{width}x{height} is over the limit of {MAX_PIXELS} pixels").into());
    }
    Ok(([width, height], decoder))
}

fn decode_png(mut decoder: impl ImageDecoder) -> Result<(DynamicImage, Orientation)> {
    let orientation = decoder.orientation()?;
    Ok((DynamicImage::from_decoder(decoder)?, orientation))
}

/// Calls the decoder beneath `image`, which would fill in a damaged file with grey and cannot skip
/// the colour. Only the pixels are read strictly, as cameras take liberties in headers.
fn decode_jpeg(
    mut decoder: JpegDecoder<BufReader<File>>,
    [width, height]: [usize; 2],
) -> Result<(DynamicImage, Orientation)> {
    let orientation = decoder.exif().and_then(|exif| Orientation::from_exif_chunk(exif));
    let has_luma = matches!(decoder.input_colorspace(), Some(ColorSpace::YCbCr | ColorSpace::Luma));
    let wanted = if has_luma { ColorSpace::Luma } else { ColorSpace::RGB };
    decoder.set_options(decoder.options().set_strict_mode(true).jpeg_set_out_colorspace(wanted));

    let (width, height, samples) = (width.try_into()?, height.try_into()?, decoder.decode()?);
    let picture = if has_luma {
        ImageBuffer::from_raw(width, height, samples).map(DynamicImage::ImageLuma8)
    } else {
        ImageBuffer::from_raw(width, height, samples).map(DynamicImage::ImageRgb8)
    };
    Ok((picture.ok_or("too few pixels")?, orientation.unwrap_or(Orientation::NoTransforms)))
}

/// Several times quicker than `image`'s conversions, which go through floats and ignore alpha.
fn to_grey(picture: DynamicImage) -> Vec<u16> {
    match picture {
        DynamicImage::ImageLuma8(samples) => shades::<_, 1>(&samples),
        DynamicImage::ImageLumaA8(samples) => shades::<_, 2>(&samples),
        DynamicImage::ImageRgb8(samples) => shades::<_, 3>(&samples),
        DynamicImage::ImageRgba8(samples) => shades::<_, 4>(&samples),
        DynamicImage::ImageLuma16(samples) => samples.into_raw(),
        DynamicImage::ImageLumaA16(samples) => shades::<_, 2>(&samples),
        DynamicImage::ImageRgb16(samples) => shades::<_, 3>(&samples),
        other => shades::<_, 4>(&other.into_rgba16()),
    }
}

/// Weighs colours as JPEG does. What is transparent is laid over mid-grey, against which both
/// black and white shapes show.
fn shades<S: Copy + Into<u32>, const CHANNELS: usize>(samples: &[S]) -> Vec<u16> {
    let widen = |sample: S| sample.into() * if size_of::<S>() == 1 { 0x101 } else { 1 };
    let shade = |pixel: &[S; CHANNELS]| {
        let pixel = pixel.map(widen);
        let luma = match pixel[..] {
            [red, green, blue, ..] => (77 * red + 150 * green + 29 * blue) >> 8,
            _ => pixel[0],
        };
        match pixel[..] {
            [_, alpha] | [_, _, _, alpha] => (luma * alpha + 0x8000 * (0xffff - alpha)) / 0xffff,
            _ => luma,
        }
    };
    samples.as_chunks().0.iter().map(|pixel| shade(pixel) as u16).collect()
}

/// The file appears whole or not at all, and never in place of another.
fn write_png(path: &Path, [width, height]: [usize; 2], pixels: &[u8]) -> Result<()> {
    let mut png = Vec::new();
    let (width, height) = (width.try_into()?, height.try_into()?);
    PngEncoder::new(&mut png).write_image(pixels, width, height, ExtendedColorType::L8)?;

    let folder = path.parent().ok_or("it is in no folder")?;
    let mut file = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
    file.write_all(&png)?;
    file.persist_noclobber(path).map_err(|failure| failure.error)?;
    Ok(())
}

fn damaged(error: impl ToString) -> String {
    format!("damaged or cut short: {}", describe(error))
}

fn describe(error: impl ToString) -> String {
    error.to_string().trim().to_owned()
}
