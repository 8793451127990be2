//! Reads gzip member by member. A recorder that is killed, and then appends to its file, leaves a
//! cut-off member before the next. One decoder would make wrong lines out of the next one's bytes.

use std::io::{self, BufRead, ErrorKind, Read};

use flate2::bufread::GzDecoder;

pub const MAGIC: &[u8] = &[0x1F, 0x8B, 0x08];
const CHUNK_BYTES: u64 = 64 << 10;
/// Enough for a header, and for the first text after it.
const LOOKAHEAD_BYTES: usize = 1024;

/// Each cut gives one `UnexpectedEof`, after which reading goes on with the next member.
pub struct Members<R>(Option<GzDecoder<UpToNextMember<R>>>);

/// The compressed bytes, which seem to end where another member begins.
struct UpToNextMember<R> {
    source: R,
    buffer: Vec<u8>,
    /// What may be read of the buffer.
    start: usize,
    end: usize,
    ends_at_a_member: bool,
}

impl<R: Read> Members<R> {
    pub fn new(source: R) -> io::Result<Self> {
        let mut input = UpToNextMember {
            source,
            buffer: Vec::new(),
            start: 0,
            end: 0,
            ends_at_a_member: false,
        };
        input.refill(1)?;
        Ok(Self(Some(GzDecoder::new(input))))
    }

    /// `is_cut` if what is left of this member is to be passed over.
    fn begin_next(&mut self, is_cut: bool) -> io::Result<()> {
        let Some(mut input) = self.0.take().map(GzDecoder::into_inner) else { return Ok(()) };
        if is_cut {
            io::copy(&mut input, &mut io::sink())?;
        }
        if input.fill_buf()?.is_empty() {
            input.refill(1)?;
        }
        if !input.fill_buf()?.is_empty() {
            self.0 = Some(GzDecoder::new(input));
        }
        Ok(())
    }
}

impl<R: Read> Read for Members<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = self.0.as_mut().filter(|_| !out.is_empty()) {
            match member.read(out) {
                Ok(0) => self.begin_next(false)?,
                Err(error) if error.raw_os_error().is_some() => return Err(error),
                // A power cut leaves zeros where a member was to begin.
                Err(error)
                    if error.kind() == ErrorKind::UnexpectedEof || member.header().is_none() =>
                {
                    self.begin_next(true)?;
                    return Err(ErrorKind::UnexpectedEof.into());
                }
                outcome => return outcome,
            }
        }
        Ok(0)
    }
}

impl<R: Read> UpToNextMember<R> {
    /// Goes on past what has been read, up to the first member that begins `skip` bytes on or later.
    fn refill(&mut self, skip: usize) -> io::Result<()> {
        self.buffer.drain(..self.end);
        let is_last = self.buffer.len() < 2 * LOOKAHEAD_BYTES
            && self.source.by_ref().take(CHUNK_BYTES).read_to_end(&mut self.buffer)?
                < CHUNK_BYTES as usize;
        let searched = self.buffer.len() - if is_last { 0 } else { LOOKAHEAD_BYTES };
        let mut candidates =
            memchr::memmem::find_iter(&self.buffer, MAGIC).take_while(|&at| at < searched);
        let member = candidates.find(|&at| at >= skip && begins_a_member(&self.buffer[at..]));
        (self.start, self.end, self.ends_at_a_member) =
            (0, member.unwrap_or(searched), member.is_some());
        Ok(())
    }
}

/// The magic turns up by chance in compressed data, but not with text after it, and once in 20 TB
/// with the rest of a usual header. That is all there is of a member that was cut off at once.
fn begins_a_member(bytes: &[u8]) -> bool {
    if let [_, _, _, 0 | 8, _, _, _, _, 0 | 2 | 4, 3 | 255, ..] = bytes {
        return true;
    }
    let mut text = [0; 16];
    let is_text = |byte: &u8| byte.is_ascii_graphic() || byte.is_ascii_whitespace();
    let start = &bytes[..bytes.len().min(LOOKAHEAD_BYTES)];
    GzDecoder::new(start).read_exact(&mut text).is_ok() && text.iter().all(is_text)
}

impl<R: Read> BufRead for UpToNextMember<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.start == self.end && !self.ends_at_a_member {
            self.refill(0)?;
        }
        Ok(&self.buffer[self.start..self.end])
    }

    fn consume(&mut self, bytes: usize) {
        self.start += bytes;
    }
}

impl<R: Read> Read for UpToNextMember<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?.read(out).inspect(|&bytes| self.consume(bytes))
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn members_that_are_cut_anywhere_give_only_their_own_text() {
        let mut random = fastrand::Rng::with_seed(3);
        for round in 0..300 {
            let (mut file, mut texts) = (Vec::new(), Vec::new());
            for letter in b'a'..b'e' {
                let length = random.usize(200..[400, 200_000][usize::from(round % 10 == 0)]);
                let text = Vec::from_iter((0..length).map(|_| random.alphabetic() as u8 & 0x5F));
                let text = [&[letter], &text[..]].concat();
                let mut encoder =
                    flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
                encoder.write_all(&text).unwrap();
                let member = encoder.finish().unwrap();
                let is_whole = random.bool();
                file.extend(
                    &member
                        [..if is_whole { member.len() } else { random.usize(100..member.len()) }],
                );
                texts.push((text, is_whole));
            }
            let (mut members, mut read, mut cuts) =
                (Members::new(&file[..]).unwrap(), Vec::new(), 0);
            while let Err(error) = members.read_to_end(&mut read) {
                assert_eq!(error.kind(), ErrorKind::UnexpectedEof, "round {round}");
                cuts += 1;
            }
            let parts = Vec::from_iter(read.chunk_by(|_, next| next.is_ascii_uppercase()));
            assert_eq!(
                (parts.len(), cuts),
                (4, texts.iter().filter(|(_, is_whole)| !is_whole).count())
            );
            for (part, (text, is_whole)) in parts.iter().zip(&texts) {
                assert!(text.starts_with(part) && (!is_whole || part == text), "round {round}");
            }
        }
    }
}
