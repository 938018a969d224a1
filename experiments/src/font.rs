//! The fonts of a figure: a user's, if there is one, and the embedded one for whatever that lacks.

use std::io::Read;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use resvg::usvg::fontdb::{Database, Source};
use ttf_parser::Face;

const LARGEST_FILE: u64 = 64 << 20;

static EMBEDDED: LazyLock<Font> = LazyLock::new(|| {
    Font::parse(dejavu::sans::regular().to_vec()).expect("the embedded font is valid")
});

#[derive(Clone, Debug)]
pub struct Font {
    bytes: Arc<Vec<u8>>,
    family: String,
}

impl Font {
    pub fn read(path: &Path) -> Result<Self, String> {
        let mut bytes = Vec::new();
        let read = std::fs::File::open(path)
            .and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes));
        if read.map_err(|error| error.to_string())? as u64 > LARGEST_FILE {
            return Err("a font file holds at most 64 MiB".to_owned());
        }
        Self::parse(bytes)
    }

    fn parse(bytes: Vec<u8>) -> Result<Self, String> {
        let refusal =
            |cause: &dyn std::fmt::Display| format!("it is no TrueType or OpenType font ({cause})");
        Face::parse(&bytes, 0).map_err(|error| refusal(&error))?;
        let mut font = Self {
            bytes: Arc::new(bytes),
            family: String::new(),
        };
        let mut database = Database::new();
        database.load_font_source(font.source());
        let (family, _) = (database.faces().find_map(|face| face.families.first()))
            .ok_or_else(|| refusal(&"it has no name"))?;
        // It goes into a list of families, in an attribute.
        font.family = (family.chars())
            .filter(|&letter| letter.is_alphanumeric() || " -_".contains(letter))
            .collect();
        Ok(font)
    }

    /// `own`, if there is one, and then the embedded font.
    pub fn in_order(own: Option<&Self>) -> impl Iterator<Item = &Self> {
        own.into_iter().chain([&*EMBEDDED])
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn source(&self) -> Source {
        Source::Binary(self.bytes.clone())
    }
}

/// Measures text.
pub struct Typeface<'a> {
    faces: Vec<Face<'a>>,
    /// For an SVG, whose viewer may lack the fonts.
    pub families: String,
}

impl<'a> Typeface<'a> {
    pub fn new(own: Option<&'a Font>) -> Self {
        let face = |font: &'a Font| Face::parse(&font.bytes, 0).expect("it was parsed before");
        let families: String = Font::in_order(own)
            .map(|font| format!("'{}', ", font.family))
            .collect();
        Self {
            faces: Font::in_order(own).map(face).collect(),
            families: families + "Verdana, sans-serif",
        }
    }

    /// In ems. `None` if no font has the letter.
    fn advance(&self, letter: char) -> Option<f64> {
        self.faces.iter().find_map(|face| {
            let advance = face.glyph_hor_advance(face.glyph_index(letter)?)?;
            Some(f64::from(advance) / f64::from(face.units_per_em()))
        })
    }

    pub fn lacks(&self, letter: char) -> bool {
        !letter.is_whitespace() && self.advance(letter).is_none()
    }

    pub fn width(&self, text: &str, size: f64) -> f64 {
        size * text
            .chars()
            .map(|letter| self.advance(letter).unwrap_or(1.0))
            .sum::<f64>()
    }

    /// The font size, at most `size`, at which `text` fits `room`.
    pub fn shrunk(&self, text: &str, size: f64, room: f64) -> f64 {
        match self.width(text, size) {
            width if width <= room.max(0.0) => size,
            width => (size * room / width).clamp(1.0, size),
        }
    }

    /// Lines that fit `room`, broken after any of `breaks`.
    pub fn wrap(&self, text: &str, size: f64, room: f64, breaks: &[char]) -> Vec<String> {
        let mut lines: Vec<String> = Vec::new();
        for word in text.split_inclusive(breaks) {
            match lines.last_mut() {
                Some(line) if self.width(format!("{line}{word}").trim_end(), size) <= room => {
                    line.push_str(word)
                }
                _ => lines.push(word.to_owned()),
            }
        }
        lines
            .iter()
            .map(|line| line.trim_end().to_owned())
            .collect()
    }
}
