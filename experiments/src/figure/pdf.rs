//! Writes a figure as a PDF of one page.
//!
//! It takes only what the canvas draws: outlines and text, in plain colours. A converter for all of
//! SVG would bring image decoders and a font compiler, which take minutes to build.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;

use flate2::write::ZlibEncoder;
use pdf_writer::types::{CidFontType, FontFlags, LineJoinStyle, SystemInfo, UnicodeCmap};
use pdf_writer::{Content, Filter, Finish, Name, Pdf, Rect, Ref, Str, Stream};
use resvg::tiny_skia::PathSegment::{Close, CubicTo, LineTo, MoveTo, QuadTo};
use resvg::tiny_skia::{Point, Transform};
use resvg::usvg::fontdb::ID;
use resvg::usvg::{Fill, Group, Node, Paint, Path, Text, Tree};
use subsetter::GlyphRemapper;
use ttf_parser::{Face, GlyphId, RawFace, Tag, name_id};

/// Says that text names its glyphs by their numbers in the font.
const IDENTITY: SystemInfo = SystemInfo {
    registry: Str(b"Adobe"),
    ordering: Str(b"Identity"),
    supplement: 0,
};

struct Page<'a> {
    content: Content,
    /// Those that can be embedded. The place of each is its name on the page.
    fonts: Vec<Subset<'a>>,
    /// In 255ths, which is the name of each.
    opacities: BTreeSet<u8>,
}

/// The glyphs of a font that the page shows.
struct Subset<'a> {
    id: ID,
    file: &'a [u8],
    face: Face<'a>,
    glyphs: GlyphRemapper,
    /// What each stands for, by its number in the subset, so that text can be searched and copied.
    texts: BTreeMap<u16, String>,
}

/// `fonts` are the files of the tree's fonts.
pub(super) fn write(tree: &Tree, fonts: &[(ID, &[u8])]) -> Result<Vec<u8>, String> {
    let (width, height) = (tree.size().width(), tree.size().height());
    let mut page = Page {
        content: Content::new(),
        fonts: (fonts.iter().filter_map(|&(id, file)| Subset::of(id, file))).collect(),
        opacities: BTreeSet::new(),
    };
    (page.content.transform([1.0, 0.0, 0.0, -1.0, 0.0, height]))
        .set_line_join(LineJoinStyle::RoundJoin);
    page.draw(tree.root());

    let (mut pdf, mut next) = (Pdf::new(), Ref::new(1));
    // The latest that pdfTeX includes without a warning.
    pdf.set_version(1, 5);
    let [catalog, pages, only, content] = [(); 4].map(|()| next.bump());
    let mut fonts = Vec::new();
    for (place, font) in page.fonts.iter().enumerate() {
        if !font.texts.is_empty() {
            fonts.push((place, font.embed(&mut pdf, &mut next)?));
        }
    }
    compressed(&mut pdf, content, &page.content.finish(), |_| ());
    pdf.catalog(catalog).pages(pages);
    pdf.pages(pages).kids([only]).count(1);
    let mut sheet = pdf.page(only);
    (sheet.parent(pages).contents(content)).media_box(Rect::new(0.0, 0.0, width, height));
    let mut resources = sheet.resources();
    let mut named = resources.fonts();
    for (place, font) in fonts {
        named.pair(Name(format!("F{place}").as_bytes()), font);
    }
    named.finish();
    let mut named = resources.ext_g_states();
    for opacity in page.opacities {
        let mut state = named.insert(Name(format!("G{opacity}").as_bytes())).dict();
        state.pair(Name(b"ca"), f32::from(opacity) / 255.0);
    }
    named.finish();
    resources.finish();
    sheet.finish();
    Ok(pdf.finish())
}

fn compressed(pdf: &mut Pdf, id: Ref, bytes: &[u8], describe: impl FnOnce(&mut Stream)) {
    let mut encoder = ZlibEncoder::new(Vec::new(), flate2::Compression::default());
    let bytes =
        (encoder.write_all(bytes).and_then(|()| encoder.finish())).expect("it is in memory");
    describe(pdf.stream(id, &bytes).filter(Filter::FlateDecode));
}

fn matrix(of: Transform) -> [f32; 6] {
    [of.sx, of.ky, of.kx, of.sy, of.tx, of.ty]
}

fn rgb(paint: &Paint) -> [f32; 3] {
    let Paint::Color(colour) = paint else {
        return [0.0; 3];
    };
    [colour.red, colour.green, colour.blue].map(|part| f32::from(part) / 255.0)
}

impl Page<'_> {
    fn draw(&mut self, group: &Group) {
        (self.content.save_state()).transform(matrix(group.transform()));
        for node in group.children() {
            self.content.save_state();
            match node {
                Node::Group(group) => self.draw(group),
                Node::Path(path) => self.path(path),
                Node::Text(text) => self.text(text),
                Node::Image(_) => {}
            }
            self.content.restore_state();
        }
        self.content.restore_state();
    }

    fn set_fill(&mut self, fill: &Fill) {
        let ([red, green, blue], opacity) = (rgb(fill.paint()), fill.opacity().to_u8());
        self.content.set_fill_rgb(red, green, blue);
        if opacity < u8::MAX {
            self.opacities.insert(opacity);
            (self.content).set_parameters(Name(format!("G{opacity}").as_bytes()));
        }
    }

    fn path(&mut self, path: &Path) {
        path.fill().inspect(|fill| self.set_fill(fill));
        let content = &mut self.content;
        if let Some(stroke) = path.stroke() {
            let [red, green, blue] = rgb(stroke.paint());
            let dashes = stroke.dasharray().unwrap_or_default().iter().copied();
            (content.set_stroke_rgb(red, green, blue))
                .set_line_width(stroke.width().get())
                .set_dash_pattern(dashes, 0.0);
        }
        let mut from = Point::zero();
        for segment in path.data().segments() {
            match segment {
                MoveTo(to) => content.move_to(to.x, to.y),
                LineTo(to) => content.line_to(to.x, to.y),
                CubicTo(a, b, to) => content.cubic_to(a.x, a.y, b.x, b.y, to.x, to.y),
                QuadTo(via, to) => {
                    let [a, b] = [from, to].map(|end| end + via + via);
                    content.cubic_to(a.x / 3.0, a.y / 3.0, b.x / 3.0, b.y / 3.0, to.x, to.y)
                }
                Close => content.close_path(),
            };
            if let MoveTo(to) | LineTo(to) | QuadTo(_, to) | CubicTo(_, _, to) = segment {
                from = to;
            }
        }
        match (path.fill(), path.stroke()) {
            (Some(_), Some(_)) => content.fill_nonzero_and_stroke(),
            (Some(_), None) => content.fill_nonzero(),
            (None, Some(_)) => content.stroke(),
            (None, None) => content.end_path(),
        };
    }

    fn text(&mut self, text: &Text) {
        let spans = text.layouted();
        let glyphs = || spans.iter().flat_map(|span| &span.positioned_glyphs);
        let place_of = |id: ID| self.fonts.iter().position(|font| font.id == id);
        let places: Option<Vec<_>> = glyphs().map(|glyph| place_of(glyph.font)).collect();
        let Some(places) = places else {
            return self.draw(text.flattened());
        };
        (spans.iter().find_map(|span| span.fill.as_ref())).inspect(|fill| self.set_fill(fill));
        self.content.begin_text();
        for (glyph, place) in glyphs().zip(places) {
            let (font, size) = (&mut self.fonts[place], glyph.font_size());
            let number = font.glyphs.remap(glyph.id.0);
            (font.texts.entry(number)).or_insert_with(|| glyph.text.clone());
            let scale = f32::from(font.face.units_per_em()) / size;
            (self
                .content
                .set_font(Name(format!("F{place}").as_bytes()), size))
            .set_text_matrix(matrix(glyph.outline_transform().pre_scale(scale, scale)))
            .show(Str(&number.to_be_bytes()));
        }
        self.content.end_text();
    }
}

impl<'a> Subset<'a> {
    /// `None` for a font that a PDF cannot hold as it is, such as a variable one.
    fn of(id: ID, file: &'a [u8]) -> Option<Self> {
        let (face, glyphs) = (Face::parse(file, 0).ok()?, GlyphRemapper::new());
        (!face.is_variable() && subsetter::subset(file, 0, &glyphs).is_ok()).then(|| Self {
            id,
            file,
            face,
            glyphs,
            texts: BTreeMap::new(),
        })
    }

    /// A tag of six letters tells it from the font's other subsets in one paper.
    fn name(&self, file: &[u8]) -> String {
        let hash = xxhash_rust::xxh3::xxh3_64(file).to_le_bytes();
        let tag = String::from_iter(hash[..6].iter().map(|byte| char::from(b'A' + byte % 26)));
        let names = self.face.names().into_iter();
        let mut names = names.filter(|name| name.name_id == name_id::POST_SCRIPT_NAME);
        let name = names.find_map(|name| name.to_string());
        format!("{tag}+{}", name.as_deref().unwrap_or("Unnamed"))
    }

    fn embed(&self, pdf: &mut Pdf, next: &mut Ref) -> Result<Ref, String> {
        let [font, glyphs, descriptor, outlines, texts] = [(); 5].map(|()| next.bump());
        let file = subsetter::subset(self.file, 0, &self.glyphs)
            .map_err(|cause| format!("the font cannot be embedded: {cause}"))?;
        let cff =
            (RawFace::parse(&file, 0).ok()).and_then(|face| face.table(Tag::from_bytes(b"CFF ")));
        let (face, name) = (&self.face, self.name(&file));
        let name = Name(name.as_bytes());
        let thousandths = |units: f32| units * 1000.0 / f32::from(face.units_per_em());

        (pdf.type0_font(font).base_font(name))
            .encoding_predefined(Name(b"Identity-H"))
            .descendant_font(glyphs)
            .to_unicode(texts);
        let advance = |glyph| face.glyph_hor_advance(GlyphId(glyph)).unwrap_or(0);
        let widths = (self.glyphs.remapped_gids()).map(|glyph| thousandths(advance(glyph).into()));
        let mut entry = pdf.cid_font(glyphs);
        (entry.base_font(name).system_info(IDENTITY)).font_descriptor(descriptor);
        entry.widths().consecutive(0, widths);
        match cff {
            Some(_) => entry.subtype(CidFontType::Type0),
            None => {
                (entry.subtype(CidFontType::Type2)).cid_to_gid_map_predefined(Name(b"Identity"))
            }
        };
        entry.finish();

        let bounds = face.global_bounding_box();
        let [left, bottom, right, top] = [bounds.x_min, bounds.y_min, bounds.x_max, bounds.y_max]
            .map(|units| thousandths(units.into()));
        let mut entry = pdf.font_descriptor(descriptor);
        (entry.name(name).flags(FontFlags::SYMBOLIC))
            .bbox(Rect::new(left, bottom, right, top))
            .italic_angle(face.italic_angle())
            .ascent(thousandths(face.ascender().into()))
            .descent(thousandths(face.descender().into()))
            .cap_height(thousandths(
                face.capital_height().unwrap_or(face.ascender()).into(),
            ))
            // Required, but of use only to a viewer that lacks the font.
            .stem_v(80.0);
        match cff {
            Some(_) => entry.font_file3(outlines),
            None => entry.font_file2(outlines),
        };
        entry.finish();
        compressed(pdf, outlines, cff.unwrap_or(&file), |stream| {
            match cff {
                Some(_) => stream.pair(Name(b"Subtype"), Name(b"CIDFontType0C")),
                None => stream.pair(Name(b"Length1"), file.len() as i32),
            };
        });

        let mut map = UnicodeCmap::new(Name(b"Custom"), IDENTITY);
        for (&number, text) in self.texts.iter().filter(|(_, text)| !text.is_empty()) {
            map.pair_with_multiple(number, text.chars());
        }
        compressed(pdf, texts, &map.finish(), |_| ());
        Ok(font)
    }
}
