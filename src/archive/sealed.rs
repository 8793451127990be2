//! A checksum for the small blobs that only speed charts up. One that fails it is as good as absent.

use crate::market::Time;

fn checksum(time: Time, bytes: &[u8]) -> [u8; 4] {
    let mut crc = flate2::Crc::new();
    crc.update(&time.0.to_le_bytes());
    crc.update(bytes);
    crc.sum().to_le_bytes()
}

/// `time` is that of its row.
pub fn seal(time: Time, bytes: &[u8]) -> Vec<u8> {
    [bytes, &checksum(time, bytes)].concat()
}

pub fn unseal(time: Time, sealed: &[u8]) -> Option<&[u8]> {
    let (bytes, found) = sealed.split_last_chunk()?;
    (*found == checksum(time, bytes)).then_some(bytes)
}
