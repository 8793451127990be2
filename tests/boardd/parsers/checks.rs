//! What must hold for any input to the parsers that boardd has of its own. The fuzzer uses it too.

use boardd::archive::{Header, Record, SegmentId};
use boardd::bitflyer::{Delivery, Frame, Transport, board_json, write_frame};
use boardd::import::table::{Column, Table};
use boardd::import::{spelling, times};
use boardd::market::{Board, Book, Dataset, Decimal, Kind, Spelling, Stream, Time, packed};

pub fn check(input: &[u8]) {
    numbers(input);
    boards(input);
    packed_board(input);
    record(input);
    logged_line(input);
    table(input);
    if let Ok(text) = str::from_utf8(input) {
        time(text);
        frames(Transport::JsonRpc, text.find('{').map_or(text, |start| &text[start..]));
        frames(Transport::SocketIo, text);
    }
}

fn numbers(input: &[u8]) {
    if let Ok(number) = Decimal::parse(input) {
        assert_eq!(str::from_utf8(input).unwrap().parse(), Ok(number.to_f64()));
        assert_eq!(number.to_string().parse(), Ok(number));
    }
}

fn time(text: &str) {
    if let Ok(time) = times::read(text, None) {
        assert_eq!(times::read(&time.to_string(), None).unwrap(), time);
    }
}

/// A line gives a time just when it gives messages.
fn logged_line(input: &[u8]) {
    let mut deliveries = Vec::new();
    if let Ok(spelled) = spelling::parse(input, None, &mut Board::default(), &mut deliveries) {
        assert_eq!(matches!(spelled, spelling::Spelled::Messages(_)), !deliveries.is_empty());
    }
}

/// The first line is the header. A number that is read has the digits of its cell.
fn table(input: &[u8]) {
    let mut lines = input.split(|&byte| byte == b'\n');
    let Some(Ok(Some(mut table))) = lines.next().map(Table::from_header) else { return };
    for line in lines {
        if !matches!(table.read_row(line), Ok(true)) {
            continue;
        }
        table.time(Column::Time, None).ok();
        let digits = |text: &str| text.replace(|letter| !matches!(letter, '1'..='9'), "");
        let cell = table.text(Column::Price);
        if let Ok(price) = table.number(Column::Price) {
            assert_eq!(digits(&price.to_string()), digits(cell.split(['e', 'E']).next().unwrap()));
        }
    }
}

/// The quick reader takes only what serde_json reads alike, and what it can write back.
fn boards(input: &[u8]) {
    let (mut board, mut text) = (Board::default(), Vec::new());
    if let Some(style) = board_json::read(input, &mut board) {
        assert_eq!(serde_json::from_slice::<Board>(input).unwrap(), board);
        board_json::write(&board, style, &mut text);
        assert_eq!(text, input);
    }
}

/// Returns whether the input was taken for a packed board.
pub fn packed_board(input: &[u8]) -> bool {
    let (mut board, mut back) = (Board::default(), Board::default());
    if packed::unpack(input, &mut board).is_none() {
        return false;
    }
    packed::unpack(&packed::pack(&board), &mut back).unwrap();
    assert_eq!(back, board);
    let mut book = Book::default();
    book.replace(&board);
    book.update(&board);
    book.mid();
    true
}

pub fn header() -> Header {
    let stream = Stream::without_product(Dataset::Board);
    Header { stream, segment: Some(SegmentId(1)), position: 0, span: Time::ALWAYS, basis: None }
}

/// Returns whether the input was taken for a record's entries, which then can be written again.
pub fn record(input: &[u8]) -> bool {
    let Some(record) = Record::parse(header(), input.into()) else { return false };
    let mut again = Record::new(header());
    for entry in record.entries() {
        packed_board(&entry.message.body);
        again.push(&entry);
    }
    assert!(Record::parse(header(), again.bytes().into()).unwrap().entries().eq(record.entries()));
    true
}

/// A frame that is taken in comes back as one that says the same.
fn frames(transport: Transport, text: &str) {
    let mut each = |frame: Frame| {
        let Frame::Delivery(Delivery { product, message, .. }) = frame else { return };
        let mut written = Vec::new();
        write_frame(&message, &product, &mut Board::default(), &mut written).unwrap();
        if transport == Transport::JsonRpc && matches!(message.spelling, Spelling::Usual(_)) {
            assert!(text.contains(str::from_utf8(&written).unwrap()));
        }
        if boardd::market::Product::exactly(&product).is_some() {
            let mut again = None;
            let mut keep = |frame: Frame| {
                let Frame::Delivery(Delivery { message, .. }) = frame else {
                    panic!("it is no message")
                };
                again = Some(message);
            };
            Transport::JsonRpc
                .decode(str::from_utf8(&written).unwrap(), &mut Board::default(), &mut keep)
                .unwrap();
            assert!(again.is_some_and(
                |again| again.value() == message.value() || message.kind == Kind::Executions
            ));
        }
    };
    transport.decode(text, &mut Board::default(), &mut each).ok();
}
