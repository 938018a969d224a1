//! The engine on its own: orders come in on a channel, and leave as receipts in their input order.
//!
//!     cargo run --release --package inorder-stm --example embedded

use std::sync::mpsc;

use inorder_stm::{Context, Engine, Error, Job, Map, Operator, Reject, Schema, stream};

struct Warehouse {
    sold: Map<String, u64>,
    stock_of_each: u64,
}

impl Operator for Warehouse {
    type Event = (String, u64);
    type Output = String;

    fn process(
        &self,
        (item, wanted): &Self::Event,
        cx: &mut impl Context<String>,
    ) -> Result<(), Reject> {
        let sold = self.sold.get(cx, item).map_or(0, |sold| *sold) + wanted;
        let left = self.stock_of_each.checked_sub(sold).ok_or(Reject)?;
        self.sold.put(cx, item, sold);
        cx.emit(format!("{wanted} {item}, {left} left"));
        Ok(())
    }
}

fn sell(mut on_receipt: impl FnMut(String) + Send) -> Result<(), Error> {
    let mut schema = Schema::new();
    let warehouse = Warehouse {
        sold: schema.map("sold"),
        stock_of_each: 10,
    };

    let (orders, incoming) = mpsc::sync_channel(1024);
    std::thread::spawn(move || {
        [("bolts", 6), ("nuts", 3), ("bolts", 5), ("bolts", 4)]
            .into_iter()
            .try_for_each(|(item, wanted)| orders.send((item.to_owned(), wanted)))
    });

    let sink = stream::for_each(|receipt| {
        on_receipt(receipt.value);
        Ok(())
    });
    let job = Job::new(&warehouse, stream::channel(incoming), sink);
    Engine::new(4).run(&job, &mut schema.state()).map(drop)
}

fn main() -> Result<(), Error> {
    sell(|receipt| println!("{receipt}"))
}

#[test]
fn the_order_that_comes_too_late_is_refused() {
    let mut receipts = Vec::new();
    sell(|receipt| receipts.push(receipt)).unwrap();
    assert_eq!(
        receipts,
        ["6 bolts, 4 left", "3 nuts, 7 left", "4 bolts, 0 left"]
    );
}
