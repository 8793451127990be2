//! What must hold for any input to the parsers that boardd has of its own. The fuzzer uses it too.

use boardd::archive::{Header, Record, Stream};
use boardd::bitflyer::wire::{Frame, Transport};
use boardd::bitflyer::{Kind, Spelling, board_json, capture, packed};
use boardd::market::{Board, Book, Decimal, Time};

pub fn check(input: &[u8]) {
    numbers(input);
    boards(input);
    stored(input);
    if let Ok(text) = str::from_utf8(input) {
        frames(Transport::JsonRpc, capture::split(text).map_or(text, |(_, frame)| frame));
        frames(Transport::SocketIo, text);
    }
}

fn numbers(input: &[u8]) {
    if let Ok(number) = Decimal::parse(input) {
        assert_eq!(str::from_utf8(input).unwrap().parse(), Ok(number.to_f64()));
        assert_eq!(number.to_string().parse(), Ok(number));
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

fn stored(input: &[u8]) {
    let (mut board, mut back) = (Board::default(), Board::default());
    if packed::unpack(input, &mut board).is_some() {
        packed::unpack(&packed::pack(&board), &mut back).unwrap();
        assert_eq!(back, board);
        let mut book = Book::default();
        book.replace(&board);
        book.update(&board);
        book.mid();
    }
    let header = Header {
        stream: Stream::new("", ""),
        segment: 1,
        position: 0,
        span: Time::ALWAYS,
        basis: None,
    };
    Record::parse(header, input.into())
        .iter()
        .for_each(|record| assert_eq!(record.entries().count(), record.len()));
}

/// A frame that is taken in comes back as one that says the same.
fn frames(transport: Transport, text: &str) {
    let mut each = |frame: Frame| {
        let Frame::Message { product, message, .. } = frame else { return };
        let mut written = Vec::new();
        message.write_frame(&product, &mut Board::default(), &mut written).unwrap();
        if transport == Transport::JsonRpc && matches!(message.spelling, Spelling::Usual(_)) {
            assert!(text.contains(str::from_utf8(&written).unwrap()));
        }
        if product.parse::<boardd::market::Product>().is_ok_and(|code| code.as_str() == product) {
            let mut again = None;
            let mut keep = |frame: Frame| {
                let Frame::Message { message, .. } = frame else { panic!("it is no message") };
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
