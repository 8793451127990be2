//! Reads frames in lines.

use anyhow::{Context, Result};

use super::bad_lines::BadLines;
use super::lines::{End, Lines};
use super::recording::Recording;
use super::spelling::{self, Spelled};
use crate::bitflyer::Delivery;
use crate::market::Board;

pub fn read(lines: &mut Lines, recording: &mut Recording, bad_lines: &mut BadLines) -> Result<()> {
    let (zone, mut board, mut deliveries) = (recording.importer.zone, Board::default(), Vec::new());
    while let Some(line) = lines.next_line()? {
        let (number, end) = (line.number, line.end);
        deliveries.clear();
        match spelling::parse(line.text(), zone, &mut board, &mut deliveries) {
            Ok(Spelled::Messages(received)) => {
                bad_lines.note_good();
                recording.pass_time(received)?;
                for Delivery { channel, product, message, .. } in deliveries.drain(..) {
                    let added = recording.add(received, &product, channel, message);
                    added.with_context(|| format!("line {number}"))?;
                }
            }
            Ok(Spelled::Break) => recording.break_off()?,
            // A file that begins so is that of a new connection.
            Ok(Spelled::Subscription) if !bad_lines.has_good_lines() => recording.break_off()?,
            Ok(Spelled::Subscription | Spelled::Other) => {}
            Err(error) => {
                recording.break_off()?;
                match end {
                    End::Cut => {}
                    End::File if bad_lines.has_good_lines() => bad_lines.note_cut(number),
                    End::File | End::LineBreak => bad_lines.note_bad(number, error)?,
                }
            }
        }
        if end == End::Cut {
            bad_lines.note_cut(number);
            recording.break_off()?;
        }
        recording.show_progress(lines.packed_bytes());
    }
    Ok(())
}
