//! Sorts rows by time in bounded memory: blocks are sorted in a temporary file, and then merged.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Cursor, Read, Seek, SeekFrom, Write};
use std::ops::Range;

use crate::records::{Place, Records};
use crate::stored::{Stored, in_temporary_file, temporary_file};
use crate::time::Time;

const BLOCK_BYTES: usize = 64 << 20;

/// What stands before each row's text.
struct Head {
    time: Time,
    place: Place,
    length: usize,
}

impl Head {
    const BYTES: usize = 36;

    fn write(time: Time, place: Place, length: usize, out: &mut Vec<u8>) {
        out.extend(time.attos.to_le_bytes());
        out.extend(place.row.to_le_bytes());
        out.extend(place.line.to_le_bytes());
        out.extend((length as u32).to_le_bytes());
    }

    fn read(bytes: &[u8]) -> Self {
        fn at<const N: usize>(bytes: &[u8], from: usize) -> [u8; N] {
            *bytes[from..].first_chunk().expect("a head is whole")
        }
        let [row, line] = [16, 24].map(|from| u64::from_le_bytes(at(bytes, from)));
        let attos = i128::from_le_bytes(at(bytes, 0));
        Self {
            time: Time { attos },
            place: Place { row, line },
            length: u32::from_le_bytes(at(bytes, 32)) as usize,
        }
    }

    /// Its place in the order.
    fn turn(&self, backwards: bool) -> Turn {
        let row = self.place.row;
        (self.time, if backwards { !row } else { row })
    }
}

type Turn = (Time, u64);

/// Takes rows in the order of the file. Blocks are sorted only at its end, since only then is it
/// known which way ties go.
pub(crate) struct Sorter {
    block: Vec<u8>,
    rows: usize,
    most_rows: usize,
    file: Option<File>,
    spilled: Vec<Range<u64>>,
}

impl Sorter {
    pub(crate) fn new(most_rows: usize) -> Self {
        Self {
            block: Vec::new(),
            rows: 0,
            most_rows: most_rows.max(1),
            file: None,
            spilled: Vec::new(),
        }
    }

    pub(crate) fn push(&mut self, time: Time, place: Place, text: &[u8]) -> io::Result<()> {
        if self.rows == self.most_rows || self.block.len() + Head::BYTES + text.len() > BLOCK_BYTES
        {
            self.spill()?;
        }
        Head::write(time, place, text.len(), &mut self.block);
        self.block.extend_from_slice(text);
        self.rows += 1;
        Ok(())
    }

    fn spill(&mut self) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(temporary_file()?),
        };
        file.write_all(&self.block).map_err(in_temporary_file)?;
        let start = self.spilled.last().map_or(0, |last| last.end);
        self.spilled.push(start..start + self.block.len() as u64);
        self.block.clear();
        self.rows = 0;
        Ok(())
    }

    pub(crate) fn finish(mut self, backwards: bool) -> io::Result<Sorted> {
        let mut last = Vec::with_capacity(self.block.len());
        write_sorted(&self.block, backwards, &mut last)?;
        let mut blocks: Vec<Box<dyn BufRead + Send>> = vec![Box::new(Cursor::new(last))];
        if let Some(mut file) = self.file {
            for range in &self.spilled {
                self.block.resize((range.end - range.start) as usize, 0);
                file.seek(SeekFrom::Start(range.start))?;
                file.read_exact(&mut self.block)?;
                file.seek(SeekFrom::Start(range.start))?;
                write_sorted(&self.block, backwards, &file).map_err(in_temporary_file)?;
            }
            let file = Stored::new(file, 0);
            let ahead = (BLOCK_BYTES / self.spilled.len()).clamp(1 << 10, 1 << 18);
            for Range { start, end } in self.spilled {
                let block = file.from(start).take(end - start);
                blocks.push(Box::new(BufReader::with_capacity(ahead, block)));
            }
        }
        let mut sorted = Sorted {
            blocks: Vec::new(),
            next: BinaryHeap::new(),
            backwards,
        };
        for mut rest in blocks {
            if let Some(head) = next_head(&mut rest)? {
                let at = sorted.blocks.len();
                sorted.next.push(Reverse((head.turn(backwards), at)));
                sorted.blocks.push((head, rest));
            }
        }
        Ok(sorted)
    }
}

fn write_sorted(block: &[u8], backwards: bool, out: impl Write) -> io::Result<()> {
    let (mut rows, mut start) = (Vec::new(), 0);
    while start < block.len() {
        let head = Head::read(&block[start..]);
        let end = start + Head::BYTES + head.length;
        let (time, tie) = head.turn(backwards);
        rows.push((time, tie, start as u32, end as u32));
        start = end;
    }
    rows.sort_unstable();
    let mut out = BufWriter::with_capacity(1 << 18, out);
    for (.., start, end) in rows {
        out.write_all(&block[start as usize..end as usize])?;
    }
    out.flush()
}

fn next_head(block: &mut dyn BufRead) -> io::Result<Option<Head>> {
    if block.fill_buf()?.is_empty() {
        return Ok(None);
    }
    let mut bytes = [0; Head::BYTES];
    block.read_exact(&mut bytes)?;
    Ok(Some(Head::read(&bytes)))
}

/// The rows, in their turn.
pub(crate) struct Sorted {
    /// Each block's next row, and the bytes from its text on.
    blocks: Vec<(Head, Box<dyn BufRead + Send>)>,
    next: BinaryHeap<Reverse<(Turn, usize)>>,
    backwards: bool,
}

impl Sorted {
    /// Adds up to `most` rows.
    pub(crate) fn pull(&mut self, records: &mut Records, most: usize) -> io::Result<()> {
        let mut text = Vec::new();
        while records.has_room(most)
            && let Some(mut first) = self.next.peek_mut()
        {
            let (head, rest) = &mut self.blocks[first.0.1];
            text.resize(head.length, 0);
            rest.read_exact(&mut text)?;
            records.push(&text, head.place, 0);
            match next_head(rest)? {
                Some(next) => (first.0.0, *head) = (next.turn(self.backwards), next),
                None => drop(PeekMut::pop(first)),
            }
        }
        Ok(())
    }
}
