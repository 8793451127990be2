//! Every query in the dashboards and the recipes, against a real InfluxDB, with its values checked.

use std::collections::BTreeMap;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::support::*;

const MINUTE: i64 = 60 * SECOND;

/// Five recent minutes of two products, of which the fourth is missing.
struct Scene {
    rig: Rig,
    frames: Vec<Frame>,
    start: i64,
}

struct Trade {
    id: i64,
    time: i64,
    price: f64,
    signed_size: f64,
}

impl Scene {
    fn new() -> Self {
        let start = (now() / MINUTE - 10) * MINUTE;
        let markets = products()
            .into_iter()
            .take(2)
            .map(|(product, profile)| Market::new(product, profile, 110, start));
        let frames = interleave(markets).take_while(|frame| frame.time < start + 5 * MINUTE);
        let frames: Vec<_> = frames.filter(|frame| (frame.time - start) / MINUTE != 3).collect();
        let rig = Rig::start(&[JsonRpc, SocketIo], &[FX]);
        rig.recorder.import(&frames);
        rig.recorder.ok(&["backfill", "funding_rate", "--from", "-3d"]);
        rig.process.stop();
        let rig = Rig { process: rig.recorder.start(), ..rig };
        wait_for("coverage", || rig.influx.count("covered", "coverage") > 100);
        wait_for("the `boardd` point", || {
            rig.influx.count("links", "boardd WHERE links_up = 2") > 0
        });
        Self { rig, frames, start }
    }

    fn minute(&self, time: i64) -> i64 {
        self.start + (time - self.start).div_euclid(MINUTE) * MINUTE
    }

    fn last_snapshot(&self) -> (i64, &Frame) {
        let frame = oracle::board(&self.frames, FX)
            .filter(|frame| frame.kind == Kind::Snapshot)
            .last()
            .unwrap();
        let stamps = self
            .rig
            .influx
            .stamped_board(FX)
            .into_iter()
            .filter(|(_, point)| point.kind == Kind::Snapshot);
        let stamp = stamps.map(|(stamp, _)| stamp).max().unwrap();
        assert!((stamp - frame.time).abs() < SECOND / 100);
        (stamp / 1_000_000, frame)
    }

    fn trades(&self) -> Vec<Trade> {
        let frames = self
            .frames
            .iter()
            .filter(|frame| frame.kind == Kind::Executions && frame.product == FX);
        let rows =
            frames.flat_map(|frame| serde_json::from_str::<Vec<Value>>(&frame.payload).unwrap());
        let trade = |row: Value| Trade {
            id: row["id"].as_i64().unwrap(),
            time: nanos(row["exec_date"].as_str().unwrap()),
            price: row["price"].as_f64().unwrap(),
            signed_size: row["size"].as_f64().unwrap()
                * if row["side"] == "BUY" { 1.0 } else { -1.0 },
        };
        rows.map(trade).collect()
    }

    /// The book after each snapshot, and with `on_changes` also after each change of its top.
    fn books(&self, product: &str, on_changes: bool) -> Vec<(i64, [Vec<oracle::Level>; 2])> {
        let (mut book, mut books) =
            (oracle::Book::default(), Vec::<(i64, [Vec<oracle::Level>; 2])>::new());
        for frame in oracle::board(&self.frames, product) {
            book.has_snapshot &=
                books.last().is_none_or(|(last, _)| frame.time - last < 30 * SECOND);
            book.apply(frame);
            let levels = book.levels();
            let has_changed = || {
                books.last().is_some_and(|(_, last)| {
                    [last[0][0], last[1][0]] != [levels[0][0], levels[1][0]]
                })
            };
            if frame.kind == Kind::Snapshot || (on_changes && book.has_snapshot && has_changed()) {
                books.push((frame.time, levels));
            }
        }
        books
    }

    /// Checks a column against what `value` makes of each minute's items.
    #[track_caller]
    fn check<T>(
        &self,
        rows: &[Row],
        column: &str,
        items: &[(i64, T)],
        value: impl Fn(&[&T]) -> f64,
    ) {
        let mut minutes: BTreeMap<i64, Vec<&T>> = BTreeMap::new();
        items
            .iter()
            .for_each(|(time, item)| minutes.entry(self.minute(*time)).or_default().push(item));
        assert!(minutes.len() >= 4);
        for (minute, items) in minutes {
            let (row, expected) =
                (rows.iter().find(|row| row.integer("time") == minute).unwrap(), value(&items));
            assert!(
                (row.number(column) - expected).abs() <= 1e-4,
                "{column}: {row:?} is not {expected}"
            );
        }
    }

    fn check_trades(&self, rows: &[Row]) {
        let trades = Vec::from_iter(self.trades().into_iter().map(|trade| (trade.time, trade)));
        let volume =
            |trades: &[&Trade]| trades.iter().map(|trade| trade.signed_size.abs()).sum::<f64>();
        for column in rows[0].0.keys().filter(|column| *column != "time") {
            self.check(rows, column, &trades, |trades| {
                let prices = trades.iter().map(|trade| trade.price);
                match &**column {
                    "open" => trades[0].price,
                    "close" => trades[trades.len() - 1].price,
                    "high" => prices.fold(0.0, f64::max),
                    "low" => prices.fold(f64::MAX, f64::min),
                    "volume" => volume(trades),
                    "vwap" => {
                        trades
                            .iter()
                            .map(|trade| trade.price * trade.signed_size.abs())
                            .sum::<f64>()
                            / volume(trades)
                    }
                    "imbalance" => {
                        trades.iter().map(|trade| trade.signed_size).sum::<f64>() / volume(trades)
                    }
                    other => panic!("nothing checks `{other}`"),
                }
            });
        }
    }

    fn check_spread(&self, rows: &[Row]) {
        let spread = |(time, book): (i64, [Vec<oracle::Level>; 2])| {
            (time, (book[1][0].0 - book[0][0].0) / mid(&book) * 1e4)
        };
        let spreads = Vec::from_iter(self.books(FX, true).into_iter().map(spread));
        self.check(rows, "mean", &spreads, |spreads| {
            spreads.iter().copied().sum::<f64>() / spreads.len() as f64
        });
        self.check(rows, "widest", &spreads, |spreads| {
            spreads.iter().fold(f64::MIN, |most, spread| spread.max(most))
        });
    }

    fn check_liquidity(&self, rows: &[Row]) {
        for (inner, outer) in
            [(f64::MIN, 5.0), (5.0, 10.0), (10.0, 20.0), (20.0, 50.0), (50.0, 100.0)]
        {
            for (side, sign) in [(0, -1.0), (1, 1.0)] {
                let size = |book: &&[Vec<oracle::Level>; 2]| -> f64 {
                    let is_inside = |bp: f64| inner < bp && bp <= outer;
                    let levels = book[side]
                        .iter()
                        .filter(|level| is_inside(sign * (level.0 / mid(book) - 1.0) * 1e4));
                    levels.map(|level| level.1).sum()
                };
                let mean = |books: &[&_]| books.iter().map(size).sum::<f64>() / books.len() as f64;
                self.check(rows, &(sign * outer).to_string(), &self.books(FX, false), mean);
            }
        }
        assert!(
            rows.iter().all(|row| row.0.len() == 11 && row.0.keys().all(|column| row.has(column)))
        );
    }

    fn check_depth_chart(&self, panel: &Value, queries: &[String]) {
        let reply = |query: &String| {
            serde_json::from_str::<Value>(&self.rig.influx.query_json("bitflyer", query, "ms"))
                .unwrap()
        };
        let mut node = Command::new("node");
        node.arg(project_file("tests/node/transform.js"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let mut node = node.spawn().unwrap();
        let input = json!({"panel": panel, "replies": Vec::from_iter(queries.iter().map(reply))});
        serde_json::to_writer(node.stdin.take().unwrap(), &input).unwrap();
        let frames: Vec<BTreeMap<String, Vec<f64>>> =
            serde_json::from_slice(&node.wait_with_output().unwrap().stdout).unwrap();
        let ([frame], [bids, asks]) = (&frames[..], oracle::sides(self.last_snapshot().1)) else {
            panic!("{frames:?}")
        };
        assert!(frame.len() == 3 && frame["price"].len() == 600 && frame["price"].is_sorted());
        for (index, &price) in frame["price"].iter().enumerate() {
            let bid: f64 = bids.iter().filter(|level| level.0 >= price).map(|level| level.1).sum();
            let ask: f64 = asks.iter().filter(|level| level.0 <= price).map(|level| level.1).sum();
            assert!(
                (frame["bids"][index] - bid).abs() < 1e-9
                    && (frame["asks"][index] - ask).abs() < 1e-9,
                "at {price}"
            );
        }
    }

    /// Fills in a query as Grafana does.
    fn expand(&self, query: &Value, from: i64) -> String {
        let filter = format!("time >= {}ms and time <= {}ms", from / 1_000_000, now() / 1_000_000);
        let query =
            query.as_str().unwrap().replace("$timeFilter", &filter).replace("$__interval", "1m");
        let query = query.replace("${product}", FX).replace("$product", FX);
        if query.contains("${snapshot}") {
            query.replace("${snapshot}", &self.last_snapshot().0.to_string())
        } else {
            query
        }
    }

    fn check_dashboard(&self, dashboard: &Value) {
        for variable in dashboard["templating"]["list"].as_array().unwrap() {
            let rows = self.rig.influx.query(&self.expand(&variable["query"], self.start));
            match variable["name"] == "product" {
                true => assert_eq!(
                    Vec::from_iter(rows.iter().map(|row| row.text("value"))),
                    ["BTC_JPY", FX]
                ),
                false => assert_eq!(rows[0].integer("last"), self.last_snapshot().0),
            }
        }
        for panel in dashboard["panels"].as_array().unwrap() {
            let from = if panel["timeFrom"].is_null() { self.start } else { now() - DAY };
            let queries = Vec::from_iter(
                panel["targets"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|target| self.expand(&target["query"], from)),
            );
            let results = Vec::from_iter(queries.iter().map(|query| self.rig.influx.query(query)));
            let latest = |column: &str| {
                results[0].iter().rfind(|row| row.has(column)).unwrap().number(column)
            };
            match panel["title"].as_str().unwrap() {
                "Depth" => self.check_depth_chart(panel, &queries),
                "Liquidity" => self.check_liquidity(&results[0]),
                "Candles" | "Imbalance" => self.check_trades(&results[0]),
                "Spread" => self.check_spread(&results[0]),
                "Funding" => {
                    let rates = Rest::funding()
                        .filter(|(time, _)| (from..now()).contains(time))
                        .map(|(_, rate)| rate);
                    assert_eq!(
                        Vec::from_iter(results[0].iter().map(|row| row.number("rate"))),
                        Vec::from_iter(rates)
                    );
                }
                "Coverage" => {
                    let states = |index: usize, name: &str| {
                        [1, 3].map(|minute| results[index][minute].text(name))
                    };
                    assert_eq!(
                        [states(0, "board"), states(2, "ticker")],
                        [["covered", "capture_break"]; 2]
                    );
                    assert_eq!(states(1, "executions"), ["unconfirmed"; 2]);
                }
                "Lag" => assert!(latest("shipping") < 60_000.0),
                "Links" => assert_eq!([latest("up"), latest("configured")], [2.0, 2.0]),
                "Disk" => assert!(
                    (latest("days_left")
                        / self.rig.recorder.status()["disk_days_left"].as_f64().unwrap()
                        - 1.0)
                        .abs()
                        < 0.5
                ),
                "Size" => assert!(latest("archive") > 1e5 && latest("memory") > 1e6),
                other => panic!("nothing checks the panel `{other}`"),
            }
        }
    }

    fn check_recipe(&self, title: &str, language: &str, code: &str) {
        let code = code.replace("1800000000000", &self.last_snapshot().0.to_string());
        assert!(language != "sql" || code.contains("time >"), "{title} has no time bound");
        let rows = if language == "sql" { self.rig.influx.query(&code) } else { Vec::new() };
        match (title, language) {
            ("The latest snapshot", _) if rows.len() == 1 => {
                assert_eq!(rows[0].integer("last"), self.last_snapshot().0)
            }
            ("The latest snapshot", _) => {
                let sides = oracle::sides(self.last_snapshot().1);
                let sent = |row: &Row| {
                    sides[usize::from(row.text("bid_or_ask") == "ask")]
                        [row.text("uniq").parse::<usize>().unwrap()]
                };
                assert!(
                    rows.len() == 600
                        && rows
                            .iter()
                            .all(|row| sent(row) == (row.number("price"), row.number("size")))
                );
            }
            ("The spread", _) => self.check_spread(&rows),
            ("Candles with VWAP" | "Buy and sell imbalance", _) => self.check_trades(&rows),
            ("The FX premium over spot", _) => {
                let mids = |product| {
                    self.books(product, true)
                        .into_iter()
                        .map(move |(time, book)| (time, (product, mid(&book))))
                };
                let last = |mids: &[&(&str, f64)], product| {
                    mids.iter().rfind(|mid| mid.0 == product).unwrap().1
                };
                let mids = Vec::from_iter(mids(FX).chain(mids("BTC_JPY")));
                self.check(&rows, "percent", &mids, |mids| {
                    100.0 * (last(mids, FX) / last(mids, "BTC_JPY") - 1.0)
                });
            }
            ("Outage or quiet market?", _) => {
                let of = |from: i64, to: i64| {
                    rows.iter().filter(move |row| {
                        (from..to).contains(&((row.integer("time") - self.start) / SECOND))
                    })
                };
                assert_eq!(
                    of(180, 240)
                        .filter(|row| row.number("covered") == 0.0
                            && row.text("reason") == "capture_break")
                        .count(),
                    6
                );
                assert_eq!(of(10, 110).count(), 0);
            }
            (_, "sh") => code.lines().for_each(|line| {
                drop(self.rig.recorder.ok(&Vec::from_iter(line.split(' ').skip(1))))
            }),
            (_, "python") => {
                std::fs::write(self.rig.recorder.path("recipe.py"), code).unwrap();
                let joined = python(&self.rig.recorder, "recipe.py".as_ref(), &[]);
                let trade = self
                    .trades()
                    .into_iter()
                    .find(|trade| trade.time > self.start + MINUTE)
                    .unwrap();
                let [bids, asks] = reference_at(&self.frames, FX, trade.time / 1000 * 1000 - 1);
                assert_says(
                    &joined,
                    &[&format!(
                        "\n{},{:.1},{:.1},{:.1}\n",
                        trade.id, trade.price, bids[0].0, asks[0].0
                    )],
                );
                assert_eq!(joined.lines().count(), self.trades().len() + 1);
            }
            _ => panic!("nothing checks the recipe `{title}`"),
        }
    }
}

fn mid(book: &[Vec<oracle::Level>; 2]) -> f64 {
    book[0][0].0.midpoint(book[1][0].0)
}

#[test]
fn the_dashboards_show_the_right_values() {
    let scene = Scene::new();
    for name in ["market", "recorder"] {
        let json =
            std::fs::read(project_file(&format!("config/grafana/dashboards/{name}.json"))).unwrap();
        scene.check_dashboard(&serde_json::from_slice(&json).unwrap());
    }
}

#[test]
fn the_recipes_give_the_right_values() {
    let (scene, mut checked) = (Scene::new(), 0);
    for section in
        std::fs::read_to_string(project_file("docs/recipes.md")).unwrap().split("\n## ").skip(1)
    {
        for block in section.split("```").skip(1).step_by(2) {
            let (language, code) = block.split_once('\n').unwrap();
            scene.check_recipe(section.lines().next().unwrap(), language, code);
            checked += 1;
        }
    }
    assert_eq!(checked, 9);
}
