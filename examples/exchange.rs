//! The simulated exchange as a program: for the demo, and for trying boardd by hand.

use std::io::Write;
use std::path::PathBuf;

use boardd_sim::{
    Exchange, Frame, Market, SECOND, Transport, interleave, nanos, now, products, read_capture,
};
use clap::Parser;

/// A simulated bitFlyer on loopback
#[derive(Parser)]
enum Command {
    /// Serve both transports and REST, and print the settings that point boardd at them
    Serve {
        #[arg(long, default_value_t = 0)]
        port: u16,
        /// Play this capture once someone has subscribed, instead of the synthetic market
        #[arg(long)]
        capture: Option<PathBuf>,
        /// Times the real pace
        #[arg(long, default_value_t = 1.0)]
        pace: f64,
        /// Drop one link after the other, this many seconds apart
        #[arg(long, value_name = "SECONDS")]
        cut_every: Option<u64>,
        /// How often to do so
        #[arg(long, value_name = "N", default_value_t = 2)]
        cuts: usize,
        #[command(flatten)]
        market: Synthetic,
    },
    /// Print a capture of the synthetic market
    Capture {
        #[arg(long)]
        minutes: i64,
        /// When it starts, as RFC 3339 [default: so that it ends now]
        #[arg(long)]
        from: Option<String>,
        #[command(flatten)]
        market: Synthetic,
    },
}

#[derive(clap::Args)]
struct Synthetic {
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// How many of the 13 products, beginning with FX_BTC_JPY
    #[arg(long, default_value_t = 1)]
    products: usize,
}

impl Synthetic {
    fn frames(&self, start: i64) -> impl Iterator<Item = Frame> {
        let chosen = products().into_iter().take(self.products).zip(self.seed..);
        interleave(chosen.map(move |((product, profile), seed)| {
            Market::new(product, profile, seed, start / 100 * 100)
        }))
    }
}

fn main() -> std::io::Result<()> {
    match Command::parse() {
        Command::Capture { minutes, from, market } => {
            let length = minutes * 60 * SECOND;
            let start = from.map_or(now() - length, |from| nanos(&from));
            let mut out = std::io::BufWriter::with_capacity(1 << 16, std::io::stdout().lock());
            let mut frames = market.frames(start).take_while(|frame| frame.time < start + length);
            frames.try_for_each(|frame| out.write_all(frame.line().as_bytes()))?;
            out.flush()
        }
        Command::Serve { port, capture, pace, cut_every, cuts, market } => {
            let exchange = &Exchange::start(port, None);
            println!("{}", exchange.settings(&[Transport::JsonRpc, Transport::SocketIo]));
            std::thread::scope(|threads| {
                threads.spawn(|| {
                    for (secs, link) in
                        cut_every.into_iter().cycle().zip([0, 1].into_iter().cycle()).take(cuts)
                    {
                        boardd_sim::sleep_ms(secs * 1000);
                        exchange.cut(link);
                    }
                });
                let Some(capture) = capture else {
                    return exchange.play(market.frames(now()), pace);
                };
                exchange.wait_for_subscribers(1, 1);
                boardd_sim::sleep_ms(500);
                exchange.play(read_capture(&capture), pace);
            });
            loop {
                std::thread::park();
            }
        }
    }
}
