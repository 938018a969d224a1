//! Trades → filter → ten-minute window → price-drop detector → buy orders, with a second monitor
//! attached through the event channel.
//!
//!     cargo run --example market_monitor
//!     cargo run --example market_monitor -- --dot | dot -Tpdf > monitor.pdf

use inorder_executors::channel::{Channel, Interest, WhenSlow};
use inorder_executors::graph::{Graph, Node, Window, Windowed, aggregate};
use inorder_stm::{BoxError, Context, Map, Operator, Reject, Schema};
use rand::{RngExt, SeedableRng};

const SYMBOLS: [&str; 4] = ["ACME", "BOLT", "CRUX", "DYNE"];

#[derive(Clone)]
struct Trade {
    symbol: usize,
    second: i64,
    cents: u64,
    size: u64,
}

/// A window's highest price and its last.
type Prices = (u64, u64);

/// Fires when a price is 3% under its peak, and not again while the window overlaps that one.
struct PriceDrop {
    quiet_until: Map<usize, i64>,
}

impl Operator for PriceDrop {
    type Event = Windowed<usize, Prices>;
    type Output = Windowed<usize, Prices>;

    fn process(
        &self,
        window: &Self::Event,
        cx: &mut impl Context<Self::Output>,
    ) -> Result<(), Reject> {
        let (peak, last) = window.value;
        let quiet =
            (self.quiet_until.get(cx, &window.key)).is_some_and(|until| window.start < *until);
        if last * 100 <= peak * 97 && !quiet {
            self.quiet_until.put(cx, &window.key, window.end);
            cx.emit(window.clone());
        }
        Ok(())
    }
}

/// Two hours of made-up trades, ten a second, whose prices walk at random.
fn trades() -> impl Iterator<Item = Trade> {
    let (mut rng, mut prices) = (
        rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(1),
        [10_000u64; 4],
    );
    (0..72_000).map(move |tick| {
        let symbol = rng.random_range(0..SYMBOLS.len());
        prices[symbol] = prices[symbol].saturating_add_signed(rng.random_range(-8..=8));
        Trade {
            symbol,
            second: tick / 10,
            cents: prices[symbol],
            size: rng.random_range(1..=1000),
        }
    })
}

fn main() -> Result<(), BoxError> {
    let channel = Channel::new();
    let graph = Graph::new();
    let (watched, published) = graph.source("trades", trades()).fork();
    published.publish(channel.advertise());

    let mut schema = Schema::new();
    let detector = PriceDrop {
        quiet_until: schema.map("quiet_until"),
    };
    let ten_minutes = Window::time(600, |trade: &Trade| trade.second).sliding(60);
    let prices = aggregate::custom(
        |trade: &Trade| (trade.cents, trade.cents),
        |earlier: &Prices, later| (earlier.0.max(later.0), later.1),
    );
    watched
        .on(Node::named("round lots").fused())
        .filter(|trade| trade.size >= 100)
        .on(Node::named("ten minutes").threads(2))
        .window(ten_minutes, |trade| trade.symbol, prices)
        .on(Node::named("price drop"))
        .operator(detector, schema.state())
        .on(Node::named("buy orders"))
        .for_each(|drop| {
            let [peak, last] = [drop.value.0, drop.value.1].map(|cents| cents as f64 / 100.0);
            println!(
                "minute {:3}: buy {} at {last:.2}, down from {peak:.2}",
                drop.end / 60,
                SYMBOLS[drop.key]
            );
        });
    if std::env::args().any(|argument| argument == "--dot") {
        print!("{}", graph.dot());
        return Ok(());
    }

    // This monitor would rather lose trades than slow the first one down.
    let blocks = channel
        .subscribe(Interest::new(WhenSlow::LoseOldest).only(|trade: &Trade| trade.size > 990));
    let monitor = std::thread::spawn(move || (blocks.iter().count(), blocks.lost()));
    graph.run()?;
    channel.close();
    let (seen, lost) = monitor.join().map_err(|_| "the second monitor panicked")?;
    println!("the second monitor saw {seen} block trades and lost {lost}");
    Ok(())
}
