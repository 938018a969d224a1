//! Finds a serial order of events that explains what each one saw.

use std::collections::HashMap;

use inorder_stm::audit::Record;
use inorder_stm::stream::Emitted;

/// `records` holds one record for each event, by number. `None` if no order explains them.
pub(super) fn serial_order<T>(records: &[Emitted<Record<T>>]) -> Option<Vec<usize>> {
    let touches = || {
        let records = records.iter().enumerate();
        records.flat_map(|(event, record)| {
            record.value.touches.iter().map(move |touch| (event, touch))
        })
    };
    let mut overwriters = HashMap::new();
    for (event, touch) in touches().filter(|(_, touch)| touch.put || touch.added) {
        // Two that replaced the same version lost an update.
        if (overwriters.insert((touch.location, touch.previous_writer), event)).is_some() {
            return None;
        }
    }
    let mut followers = vec![Vec::new(); records.len()];
    let mut leaders = vec![0; records.len()];
    for (event, touch) in touches() {
        let writer = touch.previous_writer.map(|writer| (writer as usize, event));
        let overwriter = overwriters.get(&(touch.location, touch.previous_writer));
        let edges = writer
            .into_iter()
            .chain(overwriter.map(|&next| (event, next)));
        for (first, second) in edges.filter(|(first, second)| first != second) {
            followers[first].push(second);
            leaders[second] += 1;
        }
    }
    let mut order: Vec<_> = (0..records.len())
        .filter(|&event| leaders[event] == 0)
        .collect();
    let mut placed = 0;
    while let Some(&event) = order.get(placed) {
        placed += 1;
        for &follower in &followers[event] {
            leaders[follower] -= 1;
            order.extend((leaders[follower] == 0).then_some(follower));
        }
    }
    (order.len() == records.len()).then_some(order)
}
