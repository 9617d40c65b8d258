//! Content codings: gzip, deflate, Brotli and zstd.

use std::io::{self, Read, Write};

use flate2::Compression;

const GZIP_LEVEL: u32 = 4;
const BROTLI_QUALITY: u32 = 4;
const ZSTD_LEVEL: i32 = 3;
/// Encoders look back 2^17 bytes, which keeps their memory small.
const WINDOW_BITS: u32 = 17;
/// RFC 9659 lets a decoder refuse a zstd window over 2^23 bytes.
const LARGEST_ZSTD_WINDOW_BITS: u32 = 23;

/// A coding that can be produced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coding {
    /// `zstd`.
    Zstd,
    /// `br`.
    Brotli,
    /// `gzip`.
    Gzip,
}

impl Coding {
    /// Its name in `Content-Encoding`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Zstd => "zstd",
            Self::Brotli => "br",
            Self::Gzip => "gzip",
        }
    }

    /// About the most memory that one of its encoders takes.
    pub const fn encoder_bytes(self) -> usize {
        match self {
            Self::Zstd => 1500 << 10,
            Self::Brotli => 2000 << 10,
            Self::Gzip => 400 << 10,
        }
    }
}

/// Compresses a body piece by piece.
pub struct Encoder(Writer);

enum Writer {
    Zstd(zstd::Encoder<'static, Vec<u8>>),
    Brotli(Box<brotli::CompressorWriter<Vec<u8>>>),
    Gzip(flate2::write::GzEncoder<Vec<u8>>),
}

impl Encoder {
    /// `length` is that of the whole body, if it is known. It lets zstd size its tables to fit.
    pub fn new(coding: Coding, length: Option<u64>) -> io::Result<Self> {
        Ok(Self(match coding {
            Coding::Zstd => {
                let mut encoder = zstd::Encoder::new(Vec::new(), ZSTD_LEVEL)?;
                encoder.window_log(WINDOW_BITS)?;
                encoder.set_pledged_src_size(length)?;
                Writer::Zstd(encoder)
            }
            Coding::Brotli => {
                let writer =
                    brotli::CompressorWriter::new(Vec::new(), 4096, BROTLI_QUALITY, WINDOW_BITS);
                Writer::Brotli(Box::new(writer))
            }
            Coding::Gzip => Writer::Gzip(flate2::write::GzEncoder::new(
                Vec::new(),
                Compression::new(GZIP_LEVEL),
            )),
        }))
    }

    /// Adds `piece`, and gives the output so far. With `flush`, that holds all the input so far.
    pub fn write(&mut self, piece: &[u8], flush: bool) -> io::Result<Vec<u8>> {
        let writer: &mut dyn Write = match &mut self.0 {
            Writer::Zstd(writer) => writer,
            Writer::Brotli(writer) => writer,
            Writer::Gzip(writer) => writer,
        };
        writer.write_all(piece)?;
        if flush {
            writer.flush()?;
        }
        Ok(std::mem::take(match &mut self.0 {
            Writer::Zstd(writer) => writer.get_mut(),
            Writer::Brotli(writer) => writer.get_mut(),
            Writer::Gzip(writer) => writer.get_mut(),
        }))
    }

    /// Gives the rest of the output.
    pub fn finish(self) -> io::Result<Vec<u8>> {
        match self.0 {
            Writer::Zstd(writer) => writer.finish(),
            Writer::Brotli(writer) => Ok(writer.into_inner()),
            Writer::Gzip(writer) => writer.finish(),
        }
    }
}

/// Why a body could not be decoded.
#[derive(Debug, thiserror::Error)]
pub enum DecodeError {
    /// The coding is not one of gzip, deflate, br and zstd.
    #[error("the content coding `{0:.40}` is not supported")]
    Unsupported(String),
    /// The decoded body is longer than this.
    #[error("the decoded body is over {0} bytes")]
    TooLarge(usize),
    /// The body is not in the coding that its header names, or is cut short.
    #[error("the body cannot be decoded: {0}")]
    Broken(#[from] io::Error),
}

/// Undoes the codings that a `Content-Encoding` value lists, up to `limit` bytes.
pub fn decode(content_encoding: &str, body: &[u8], limit: usize) -> Result<Vec<u8>, DecodeError> {
    let mut reader: Box<dyn Read + '_> = Box::new(body);
    for (count, name) in content_encoding.rsplit(',').map(str::trim).enumerate() {
        reader = match name.to_ascii_lowercase().as_str() {
            // Each decoder takes megabytes, and no real server stacks more than two.
            _ if count > 2 => return Err(DecodeError::Unsupported(content_encoding.into())),
            "" | "identity" => reader,
            "gzip" | "x-gzip" => Box::new(flate2::read::MultiGzDecoder::new(reader)),
            "deflate" => Box::new(flate2::read::ZlibDecoder::new(reader)),
            "br" => Box::new(brotli::Decompressor::new(reader, 4096)),
            "zstd" => {
                let mut decoder = zstd::Decoder::new(reader)?;
                decoder.window_log_max(LARGEST_ZSTD_WINDOW_BITS)?;
                Box::new(decoder)
            }
            _ => return Err(DecodeError::Unsupported(name.into())),
        };
    }
    let mut decoded = Vec::new();
    reader.take((limit as u64).saturating_add(1)).read_to_end(&mut decoded)?;
    if decoded.len() > limit { Err(DecodeError::TooLarge(limit)) } else { Ok(decoded) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_coding_decodes_whole_and_is_refused_when_cut_or_too_large() {
        let text = "resilient ".repeat(5000);
        for coding in [Coding::Zstd, Coding::Brotli, Coding::Gzip] {
            let mut encoder = Encoder::new(coding, None).unwrap();
            let mut body = encoder.write(text.as_bytes(), true).unwrap();
            let flushed = body.len();
            body.extend(encoder.finish().unwrap());
            assert_eq!(decode(coding.name(), &body, text.len()).unwrap(), text.as_bytes());
            assert!(matches!(decode(coding.name(), &body, 100), Err(DecodeError::TooLarge(100))));
            let cut = decode(coding.name(), &body[..flushed], text.len());
            assert!(matches!(cut, Err(DecodeError::Broken(_))), "{coding:?}");
        }
    }
}
