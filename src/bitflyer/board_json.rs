//! The two ways in which servers are known to spell a board message.
//!
//! `read` accepts a text only if `write` gives back the same bytes. Such a message is stored as its
//! values alone. Any other goes to the general JSON parser, and its text is stored too.

use crate::market::{Board, Decimal, Level, Style};

/// JavaScript switches to an exponent below 0.000001.
const NODE_EXPONENT_BELOW_UNITS: u64 = 100;

pub fn write(board: &Board, style: Style, out: &mut Vec<u8>) {
    out.extend_from_slice(b"{\"mid_price\":");
    write_number(board.mid_price.unwrap_or_default(), style, out);
    for (key, levels) in [(",\"bids\":[", &board.bids), (",\"asks\":[", &board.asks)] {
        out.extend_from_slice(key.as_bytes());
        for (index, level) in levels.iter().enumerate() {
            out.extend_from_slice(if index == 0 { b"{\"price\":" } else { b",{\"price\":" });
            write_number(level.price, style, out);
            out.extend_from_slice(b",\"size\":");
            write_number(level.size, style, out);
            out.push(b'}');
        }
        out.push(b']');
    }
    out.push(b'}');
}

fn write_number(number: Decimal, style: Style, out: &mut Vec<u8>) {
    let units = number.units();
    if style == Style::Node && (1..NODE_EXPONENT_BELOW_UNITS).contains(&units) {
        let (tens, ones) = (b'0' + units as u8 / 10, b'0' + units as u8 % 10);
        return match (tens, ones) {
            (b'0', _) => out.extend([ones, b'e', b'-', b'8']),
            (_, b'0') => out.extend([tens, b'e', b'-', b'7']),
            _ => out.extend([tens, b'.', ones, b'e', b'-', b'7']),
        };
    }
    number.write(out);
    if style == Style::Exchange && number.whole().is_some() {
        out.extend_from_slice(b".0");
    }
}

/// Fills `board` if `json` is spelled in one of the styles throughout.
pub fn read(json: &[u8], board: &mut Board) -> Option<Style> {
    let mut reads = |style| Reader { rest: json, style }.board(board).map(|()| style);
    reads(Style::Exchange).or_else(|| reads(Style::Node))
}

struct Reader<'a> {
    rest: &'a [u8],
    style: Style,
}

impl Reader<'_> {
    fn board(&mut self, board: &mut Board) -> Option<()> {
        self.expect(b"{\"mid_price\":")?;
        board.mid_price = Some(self.number()?);
        self.expect(b",\"bids\":[")?;
        self.levels(&mut board.bids)?;
        self.expect(b",\"asks\":[")?;
        self.levels(&mut board.asks)?;
        (self.rest == b"}").then_some(())
    }

    fn levels(&mut self, levels: &mut Vec<Level>) -> Option<()> {
        levels.clear();
        if self.expect(b"]").is_some() {
            return Some(());
        }
        loop {
            self.expect(b"{\"price\":")?;
            let price = self.number()?;
            self.expect(b",\"size\":")?;
            levels.push(Level { price, size: self.number()? });
            if self.expect(b"},").is_none() {
                return self.expect(b"}]");
            }
        }
    }

    #[inline]
    fn expect<const N: usize>(&mut self, text: &[u8; N]) -> Option<()> {
        let (head, rest) = self.rest.split_first_chunk::<N>()?;
        (head == text).then(|| self.rest = rest)
    }

    #[inline]
    fn number(&mut self) -> Option<Decimal> {
        const WEIGHTS: [u64; 9] = [0, 10_000_000, 1_000_000, 100_000, 10_000, 1000, 100, 10, 1];
        let start = self.rest;
        let (whole, whole_digits) = self.digits(11)?;
        let (fraction, places) = if self.expect(b".").is_some() { self.digits(8)? } else { (0, 0) };
        if self.style == Style::Node && self.rest.first() == Some(&b'e') {
            return self.node_exponent(start);
        }
        let units = whole * Decimal::UNITS_IN_ONE + fraction * WEIGHTS[places];
        let canonical = match self.style {
            Style::Exchange => fraction % 10 != 0 || places == 1,
            Style::Node => {
                places == 0 || (fraction % 10 != 0 && units >= NODE_EXPONENT_BELOW_UNITS)
            }
        };
        let padded = whole_digits > 1 && start[0] == b'0';
        Decimal::from_units(units).filter(|_| canonical && !padded)
    }

    #[cold]
    fn node_exponent(&mut self, start: &[u8]) -> Option<Decimal> {
        self.rest = self.rest.get("e-8".len()..)?;
        let text = &start[..start.len() - self.rest.len()];
        let (number, mut written) = (Decimal::parse(text).ok()?, Vec::new());
        write_number(number, Style::Node, &mut written);
        (written == text).then_some(number)
    }

    #[inline]
    fn digits(&mut self, at_most: usize) -> Option<(u64, usize)> {
        let (mut value, mut count) = (0u64, 0);
        while let Some(digit @ b'0'..=b'9') = self.rest.get(count) {
            value = value.wrapping_mul(10).wrapping_add(u64::from(digit - b'0'));
            count += 1;
        }
        self.rest = &self.rest[count..];
        (1..=at_most).contains(&count).then_some((value, count))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn message(number: &str, other: &str) -> String {
        format!(r#"{{"mid_price":{other},"bids":[{{"price":{other},"size":{number}}}],"asks":[]}}"#)
    }

    #[test]
    fn both_styles_are_recognised() {
        let style = |text: String| read(text.as_bytes(), &mut Board::default());
        for number in ["0.0", "0.00000001", "5867768.0", "28.519"] {
            assert_eq!(style(message(number, "1.0")), Some(Style::Exchange), "{number}");
        }
        for number in ["0", "1e-8", "1e-7", "1.5e-7", "0.000001", "5860954"] {
            assert_eq!(style(message(number, "1")), Some(Style::Node), "{number}");
        }
    }

    #[test]
    fn whatever_is_read_is_written_back_unchanged() {
        let mut random = fastrand::Rng::with_seed(3);
        let mut accepted = 0;
        for _ in 0..100_000 {
            let pieces =
                ["0", "0", "1", "9", "50", "00000", ".", ".", "e-7", "e-8", "e", "9999999"];
            let number: String =
                (0..random.u8(1..6)).map(|_| random.choice(pieces).unwrap()).collect();
            let text = message(&number, if random.bool() { "1" } else { "1.0" });
            let (mut board, mut written) = (Board::default(), Vec::new());
            if let Some(style) = read(text.as_bytes(), &mut board) {
                write(&board, style, &mut written);
                assert_eq!(String::from_utf8(written).unwrap(), text);
                assert_eq!(board, serde_json::from_str(&text).unwrap());
                accepted += 1;
            }
        }
        assert!(accepted > 5_000, "{accepted}");
    }
}
