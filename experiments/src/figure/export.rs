//! Turns a figure's SVG into PDF and PNG, with no font of the system's.

use std::path::PathBuf;

use resvg::{tiny_skia, usvg};

use super::pdf;
use crate::error::{At, Result};
use crate::font::Font;
use crate::store::write_atomically;

const PNG_DOTS_PER_POINT: f32 = 300.0 / 72.0;

fn parse(svg: &str, font: Option<&Font>) -> Result<usvg::Tree, usvg::Error> {
    // At 72 dots an inch, usvg's unit is the PDF's point.
    let mut options = usvg::Options {
        dpi: 72.0,
        ..Default::default()
    };
    let ids: Vec<_> = Font::in_order(font)
        .flat_map(|font| options.fontdb_mut().load_font_source(font.source()))
        .collect();
    // Not by name: a user's font may be another weight of the embedded family.
    options.font_resolver.select_font = Box::new(move |_, _| ids.first().copied());
    usvg::Tree::from_str(svg, &options)
}

/// Writes `svg` to each of `paths`, in the format that its extension names.
pub fn save(svg: &str, font: Option<&Font>, paths: &[PathBuf]) -> Result<()> {
    let tree = parse(svg, font).at(&paths[0])?;
    paths.iter().try_for_each(
        |path| match path.extension().and_then(|kind| kind.to_str()) {
            Some("pdf") => write_atomically(path, pdf(&tree, font).at(path)?),
            Some("png") => write_atomically(path, png(&tree).at(path)?),
            _ => write_atomically(path, svg),
        },
    )
}

fn pdf(tree: &usvg::Tree, font: Option<&Font>) -> Result<Vec<u8>, String> {
    // A collection's file has several faces, of which the first is the font.
    let faces = tree.fontdb().faces().filter(|face| face.index == 0);
    let files = Font::in_order(font).map(Font::bytes);
    pdf::write(tree, &Vec::from_iter(faces.map(|face| face.id).zip(files)))
}

fn png(tree: &usvg::Tree) -> Result<Vec<u8>, String> {
    let [width, height] =
        [tree.size().width(), tree.size().height()].map(|side| (side * PNG_DOTS_PER_POINT) as u32);
    let mut image = tiny_skia::Pixmap::new(width, height).ok_or("the figure is too large")?;
    resvg::render(
        tree,
        tiny_skia::Transform::from_scale(PNG_DOTS_PER_POINT, PNG_DOTS_PER_POINT),
        &mut image.as_mut(),
    );
    image.encode_png().map_err(|error| error.to_string())
}

#[cfg(test)]
mod tests {
    use super::super::canvas::{self, Align, INK};
    use super::*;
    use crate::font::Typeface;

    #[test]
    fn every_format_keeps_its_text_without_system_fonts() {
        let with = |text: &str| {
            canvas::svg((100.0, 20.0), 1.0, &Typeface::new(None), |canvas| {
                canvas.text(text, (2.0, 10.0), 8.0, Align::Left, INK)
            })
            .text
        };
        let svg = with("5 µs <b>&\u{1}");
        assert!(svg.contains("5 µs &lt;b&gt;&amp;") && svg.contains(r#"width="100.00pt""#));
        let [written, blank] = [svg, with("")].map(|svg| parse(&svg, None).unwrap());
        assert_ne!(png(&written), png(&blank));
        let embeds_font =
            |tree| String::from_utf8_lossy(&pdf(tree, None).unwrap()).contains("DejaVuSans");
        assert!(embeds_font(&written) && !embeds_font(&blank));
    }
}
