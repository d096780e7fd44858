//! What runs in a worker: ordinary decoders, on bytes from anybody.

use std::error::Error;
use std::io::Cursor;

use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, RgbImage};
use outboard::offload;
use serde::{Deserialize, Serialize};
use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::{colorspace::ColorSpace, options::DecoderOptions};

/// More than cameras take. It spares a worker the plainest bombs, and its heap limit the rest.
pub const MOST_PIXELS: u64 = 1 << 27;

/// Why a file has no thumbnail. It comes back from the worker by serde.
#[derive(Debug, Serialize, Deserialize)]
pub enum Rejection {
    UnknownFormat,
    TooLarge { width: u32, height: u32 },
    Damaged(String),
}

impl<E: Error> From<E> for Rejection {
    fn from(error: E) -> Self {
        Self::Damaged(error.to_string().trim().to_owned())
    }
}

/// An upright PNG that fits a square of `size`. A picture is never enlarged.
#[offload]
pub fn thumbnail(file: &[u8], size: u32) -> Result<Vec<u8>, Rejection> {
    let format = image::guess_format(file).ok().filter(ImageFormat::reading_enabled);
    let format = format.ok_or(Rejection::UnknownFormat)?;
    let mut decoder = ImageReader::with_format(Cursor::new(file), format).into_decoder()?;
    let ((width, height), orientation) = (decoder.dimensions(), decoder.orientation()?);
    if u64::from(width) * u64::from(height) > MOST_PIXELS {
        return Err(Rejection::TooLarge { width, height });
    }
    let mut picture = match format {
        ImageFormat::Jpeg => decode_jpeg(file, width, height)?,
        _ => DynamicImage::from_decoder(decoder)?,
    };
    if width.max(height) > size {
        picture = picture.thumbnail(size, size);
    }
    picture.apply_orientation(orientation);
    let mut png = Cursor::new(Vec::new());
    picture.write_to(&mut png, ImageFormat::Png)?;
    Ok(png.into_inner())
}

/// `image` would fill in what a damaged file lacks with grey, so this asks the decoder beneath it.
fn decode_jpeg(file: &[u8], width: u32, height: u32) -> Result<DynamicImage, Rejection> {
    let options = DecoderOptions::default().set_max_width(!0).set_max_height(!0);
    let options = options.jpeg_set_out_colorspace(ColorSpace::RGB);
    let mut decoder =
        JpegDecoder::new_with_options(Cursor::new(file), options.set_strict_mode(false));
    // Cameras take liberties in headers.
    decoder.decode_headers()?;
    decoder.set_options(decoder.options().set_strict_mode(true));
    let picture = RgbImage::from_raw(width, height, decoder.decode()?);
    Ok(picture.ok_or(Rejection::Damaged("it has too few pixels".to_owned()))?.into())
}
