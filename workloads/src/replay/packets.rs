//! Parsed events as bytes, so that one process can read a trace and others run it.

use inorder_stm::stream::{Pull, Request, Source, Stamp};
use inorder_stm::{BoxError, StateValue};

use super::RowOperator;
use super::source::{Events, Rows};

const FORMAT: u32 = 1;

pub(super) type NextPacket<'a> = dyn FnMut() -> Option<Vec<u8>> + Send + 'a;

pub(super) fn pack<E: StateValue>(events: &Events<E>) -> Vec<u8> {
    let stamps = Vec::from_iter(
        events
            .stamps
            .iter()
            .map(|stamp| (stamp.event, stamp.clock_ns)),
    );
    postcard::to_stdvec(&(FORMAT, stamps, &events.events))
        .expect("an operator's events must serialise")
}

/// Gives one packet's events a pull, however many were asked for.
pub(super) struct Packets<'n, 'a, O>(
    pub(super) &'n mut NextPacket<'a>,
    pub(super) std::marker::PhantomData<O>,
);

impl<O: RowOperator> Source<O::Event> for Packets<'_, '_, O> {
    type Batch = Rows<O>;

    fn pull(&mut self, rows: &mut Rows<O>, _: Request) -> Result<Pull, BoxError> {
        let Some(packet) = (self.0)() else {
            return Ok(Pull::End);
        };
        match postcard::take_from_bytes::<(u32, Vec<(u64, u64)>, Vec<O::Event>)>(&packet) {
            Ok(((FORMAT, stamps, events), [])) if stamps.len() == events.len() => {
                let stamps = stamps
                    .into_iter()
                    .map(|(event, clock_ns)| Stamp::new(event, clock_ns))
                    .collect();
                rows.events = Events { events, stamps };
                Ok(Pull::Ready)
            }
            _ => Err(format!(
                "a packet does not hold events of `{}` in format {FORMAT}",
                O::NAME
            )
            .into()),
        }
    }
}
