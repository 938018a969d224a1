//! Finds the durations in the Arrow schema that pandas, Polars and Arrow store in a Parquet file.
//! To Parquet itself they are bare integers. Arrow's own crates take minutes to build.

use base64::prelude::{BASE64_STANDARD, Engine};

/// Of `Type` in Arrow's `Schema.fbs`.
const DURATION: u8 = 18;

/// A position in a FlatBuffer.
#[derive(Clone, Copy)]
struct At<'a>(&'a [u8], usize);

impl<'a> At<'a> {
    fn bytes<const N: usize>(self, skip: usize) -> Option<[u8; N]> {
        self.0.get(self.1 + skip..)?.first_chunk().copied()
    }

    fn number(self) -> Option<usize> {
        Some(u32::from_le_bytes(self.bytes(0)?) as usize)
    }

    fn follow(self) -> Option<Self> {
        Some(Self(self.0, self.1 + self.number()?))
    }

    /// `None` also for one that has its default.
    fn field(self, index: usize) -> Option<Self> {
        let back = i32::from_le_bytes(self.bytes(0)?) as isize;
        let offsets = Self(self.0, self.1.checked_add_signed(-back)?);
        let entry = |skip| Some(usize::from(u16::from_le_bytes(offsets.bytes(skip)?)));
        let offset =
            entry(4 + 2 * index).filter(|&offset| offset > 0 && entry(0) > Some(4 + 2 * index))?;
        Some(Self(self.0, self.1 + offset))
    }

    fn text(self) -> Option<&'a [u8]> {
        self.0.get(self.1 + 4..)?.get(..self.number()?)
    }
}

/// The name of each top-level column of durations, and how many decimal places of a second it counts.
pub(crate) fn durations(encoded: &str) -> Option<Vec<(String, usize)>> {
    let bytes = BASE64_STANDARD.decode(encoded).ok()?;
    let message = At(&bytes, if bytes.starts_with(&[0xff; 4]) { 8 } else { 4 }).follow()?;
    let fields = message.field(2)?.follow()?.field(1)?.follow()?;
    let mut room = bytes.len();
    let duration = |index: usize| {
        let field = At(&bytes, fields.1 + 4 + 4 * index).follow()?;
        (field.field(2)?.bytes(0)? == [DURATION]).then_some(())?;
        let unit = field.field(3)?.follow()?.field(0);
        let unit = unit.map_or(Some([1]), |unit| unit.bytes(0))?;
        let name = String::from_utf8_lossy(field.field(0)?.follow()?.text()?);
        // Fields could share one long name.
        room = room.checked_sub(name.len())?;
        Some((name.into_owned(), 3 * usize::from(unit[0].min(3))))
    };
    let count = fields.number()?.min(bytes.len());
    Some((0..count).filter_map(duration).collect())
}

#[test]
fn durations_have_their_units() {
    // As pyarrow stores a: duration[ms], b: int64, c: duration[ns].
    let schema = "/////9gAAAAQAAAAAAAKAAwABgAFAAgACgAAAAABBAAMAAAACAAIAAAABAAIAAAABAAAAAMAAAB8AAAANAAAAAQAAACg////\
        AAABEhAAAAAYAAAABAAAAAAAAAABAAAAYwAGAAgABgAGAAAAAAADAMz///8AAAECEAAAABwAAAAEAAAAAAAAAAEAAABiAAAACAAMAAgABwAIAAAA\
        AAAAAUAAAAAQABQACAAGAAcADAAAABAAEAAAAAAAARIQAAAAGAAAAAQAAAAAAAAAAQAAAGEAAAAEAAQABAAAAAAAAAA=";
    let units = vec![("a".into(), 3), ("c".into(), 9)];
    assert_eq!(durations(schema), Some(units));
    (0..schema.len()).for_each(|end| drop(durations(&schema[..end])));
}
