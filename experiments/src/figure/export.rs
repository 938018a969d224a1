//! Turns a figure's SVG into PDF and PNG, with the embedded font alone.

use std::path::PathBuf;
use std::sync::LazyLock;

use krilla::geom::Size;
use krilla::page::PageSettings;
use krilla_svg::{SurfaceExt, SvgSettings};
use resvg::{tiny_skia, usvg};

use crate::error::{At, Result};
use crate::store::write_atomically;

const PNG_DOTS_PER_POINT: f32 = 300.0 / 72.0;

static OPTIONS: LazyLock<usvg::Options> = LazyLock::new(|| {
    // At 72 dots an inch, usvg's unit is the PDF's point.
    let mut options = usvg::Options {
        font_family: super::canvas::FONT.to_owned(),
        dpi: 72.0,
        ..Default::default()
    };
    options
        .fontdb_mut()
        .load_font_data(dejavu::sans::regular().to_vec());
    options
});

/// Writes `svg` to each of `paths`, in the format that its extension names.
pub fn save(svg: &str, paths: &[PathBuf]) -> Result<()> {
    let tree = usvg::Tree::from_str(svg, &OPTIONS).at(&paths[0])?;
    paths.iter().try_for_each(
        |path| match path.extension().and_then(|kind| kind.to_str()) {
            Some("pdf") => write_atomically(path, pdf(&tree).at(path)?),
            Some("png") => write_atomically(path, png(&tree).at(path)?),
            _ => write_atomically(path, svg),
        },
    )
}

fn pdf(tree: &usvg::Tree) -> Result<Vec<u8>, String> {
    let size =
        Size::from_wh(tree.size().width(), tree.size().height()).ok_or("the figure has no area")?;
    let mut document = krilla::Document::new();
    let mut page = document.start_page_with(PageSettings::new(size));
    let mut surface = page.surface();
    surface.draw_svg(tree, size, SvgSettings::default());
    surface.finish();
    page.finish();
    document.finish().map_err(|error| format!("{error:?}"))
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

    #[test]
    fn every_format_keeps_its_text_without_system_fonts() {
        let with = |text: &str| {
            canvas::svg(100.0, 20.0, |canvas| {
                canvas.text(text, (2.0, 10.0), 8.0, Align::Left, INK)
            })
        };
        let svg = with("5 µs <b>&\u{1}");
        assert!(svg.contains("5 µs &lt;b&gt;&amp;") && svg.contains(r#"width="100.00pt""#));
        let [written, blank] =
            [svg, with("")].map(|svg| usvg::Tree::from_str(&svg, &OPTIONS).unwrap());
        assert_ne!(png(&written), png(&blank));
        let embeds_font =
            |tree| String::from_utf8_lossy(&pdf(tree).unwrap()).contains("DejaVuSans");
        assert!(embeds_font(&written) && !embeds_font(&blank));
    }
}
