//! A board message's values in about 4 bytes a level, where its JSON takes 35.
//!
//! All numbers are LEB128. First come the mid price (written like a size, and `u64::MAX` if
//! absent), the power of ten that divides every price, and the counts of bids and asks.
//! Each level is then its price's zigzag distance from the one before, and its size as digits with a
//! count of trailing zeros. Equal values give equal bytes, and
//! successive snapshots share long runs.

use super::book::{Board, Level};
use super::decimal::Decimal;

const POWERS_OF_TEN: [u64; 9] =
    [1, 10, 100, 1000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000];
/// A size's low 3 bits index this list of trailing zeros.
const SIZE_ZEROS: [usize; 8] = [0, 2, 3, 4, 5, 6, 7, 8];

#[inline]
pub fn put_number(out: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

#[inline]
pub fn take_number(bytes: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for (index, &byte) in bytes.iter().take(10).enumerate() {
        number |= u64::from(byte & 0x7F) << (7 * index);
        if byte < 0x80 {
            *bytes = &bytes[index + 1..];
            return Some(number);
        }
    }
    None
}

pub fn put_signed(out: &mut Vec<u8>, number: i64) {
    put_number(out, ((number << 1) ^ (number >> 63)) as u64);
}

#[inline]
pub fn take_signed(bytes: &mut &[u8]) -> Option<i64> {
    take_number(bytes).map(|number| (number >> 1) as i64 ^ -((number & 1) as i64))
}

pub fn pack(board: &Board) -> Vec<u8> {
    let levels = || board.bids.iter().chain(&board.asks);
    let mut out = Vec::with_capacity(16 + 5 * (board.bids.len() + board.asks.len()));
    let zeros = levels().map(|level| trailing_zeros(level.price.units()).1).min().unwrap_or(0);
    put_size(&mut out, board.mid_price.map_or(u64::MAX, Decimal::units));
    for number in [zeros, board.bids.len(), board.asks.len()] {
        put_number(&mut out, number as u64);
    }
    let mut previous = (board.mid_price.unwrap_or_default().units() / POWERS_OF_TEN[zeros]) as i64;
    for level in levels() {
        let price = (level.price.units() / POWERS_OF_TEN[zeros]) as i64;
        put_signed(&mut out, price - previous);
        put_size(&mut out, level.size.units());
        previous = price;
    }
    out
}

/// Fills `board`, reusing its memory. `None` if the bytes did not come from `pack`.
pub fn unpack(mut bytes: &[u8], board: &mut Board) -> Option<()> {
    let bytes = &mut bytes;
    board.mid_price = Decimal::from_units(take_size(bytes)?);
    let step = *POWERS_OF_TEN.get(take_number(bytes)? as usize)?;
    let counts = [take_number(bytes)?, take_number(bytes)?];
    let mut price = (board.mid_price.unwrap_or_default().units() / step) as i64;
    for (levels, count) in [&mut board.bids, &mut board.asks].into_iter().zip(counts) {
        levels.clear();
        for _ in 0..count {
            price = price.checked_add(take_signed(bytes)?)?;
            levels.push(Level {
                price: Decimal::from_units((price as u64).checked_mul(step)?)?,
                size: Decimal::from_units(take_size(bytes)?)?,
            });
        }
    }
    bytes.is_empty().then_some(())
}

pub fn has_mid(mut bytes: &[u8]) -> bool {
    take_size(&mut bytes).is_some_and(|mid| mid != u64::MAX)
}

/// What stands for the levels alone, whatever the mid price: the power of ten, the counts and the
/// first price, and then the remaining bytes. `None` if there are no levels.
pub fn levels(mut bytes: &[u8]) -> Option<([u64; 4], &[u8])> {
    let mid = Decimal::from_units(take_size(&mut bytes)?).unwrap_or_default();
    let [zeros, bids, asks] = [(); 3].map(|()| take_number(&mut bytes));
    let start = mid.units() / POWERS_OF_TEN.get(zeros? as usize)?;
    let first_price = start.wrapping_add_signed(take_signed(&mut bytes)?);
    Some(([zeros?, bids?, asks?, first_price], bytes))
}

/// The digits without up to 8 trailing zeros, and how many those were.
#[inline]
fn trailing_zeros(units: u64) -> (u64, usize) {
    if units.is_multiple_of(100_000_000) {
        return (units / 100_000_000, 8);
    }
    let (mut digits, mut zeros) = (units, 0);
    for step in [4, 2, 1] {
        if digits.is_multiple_of(POWERS_OF_TEN[step]) {
            digits /= POWERS_OF_TEN[step];
            zeros += step;
        }
    }
    (digits, zeros)
}

/// The first byte holds the zeros and 4 bits of the digits, so that any `u64` fits.
#[inline]
fn put_size(out: &mut Vec<u8>, units: u64) {
    let (digits, code) = match trailing_zeros(units) {
        (_, 0 | 1) => (units, 0),
        (digits, zeros) => (digits, zeros as u8 - 1),
    };
    let more = digits >> 4;
    out.push(code | (digits as u8 & 0xF) << 3 | u8::from(more != 0) << 7);
    if more != 0 {
        put_number(out, more);
    }
}

#[inline]
fn take_size(bytes: &mut &[u8]) -> Option<u64> {
    let first = *bytes.split_off_first()?;
    let more = if first >= 0x80 { take_number(bytes)? } else { 0 };
    let digits = more << 4 | u64::from(first >> 3 & 0xF);
    digits.checked_mul(POWERS_OF_TEN[SIZE_ZEROS[usize::from(first & 7)]])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_values_come_back() {
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..20_000 {
            let counts = [random.usize(..4), random.usize(..4)];
            let has_mid = random.bool();
            let mut number = || {
                let round = 10u64.pow(random.u32(0..11));
                Decimal::from_units((random.u64(..) >> random.u32(1..64)) / round * round).unwrap()
            };
            let mid_price = has_mid.then(&mut number);
            let [bids, asks] = counts.map(|count| {
                (0..count).map(|_| Level { price: number(), size: number() }).collect()
            });
            let (board, mut back) = (Board { mid_price, bids, asks }, Board::default());
            unpack(&pack(&board), &mut back).unwrap();
            assert_eq!(back, board);
            assert_eq!(levels(&pack(&board)), levels(&pack(&Board { mid_price: None, ..back })));
            assert_eq!(levels(&pack(&board)).is_none(), counts == [0, 0]);
            assert_eq!(super::has_mid(&pack(&board)), has_mid);
        }
    }
}
