//! Figures for a paper. Each is drawn once, as SVG, and converted from that with embedded fonts.

mod bars;
mod canvas;
mod curves;
mod fonts;
mod forest;
mod ranks;
mod scale;
mod spending;

pub use canvas::escape;

use std::{
    collections::HashSet,
    sync::{Arc, LazyLock},
};

use indexmap::{IndexMap, IndexSet};
use resvg::{tiny_skia, usvg};

use self::fonts::Fonts;
use super::{numbers, sheets::file_key, stamp_labels};
use sealrun_analysis::analysis::{Analysis, Levels, Ranking};
use sealrun_analysis::compare::Comparison;
use sealrun_core::{Error, Result, text};

/// Okabe and Ito's colours, which most readers with a colour deficiency can tell apart.
const COLOURS: [&str; 8] = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#777777", "#c9bb26"];
/// More bars, rows or curves than this go on in a further figure.
const PER_FIGURE: usize = 48;
/// A leaderboard's rows are closer, and a page holds so many.
const SIDES_PER_FIGURE: usize = 60;
const MAX_FIGURES: usize = 200;
const PNG_DPI: f32 = 300.0;

pub struct Figure {
    /// Names its files.
    pub key: String,
    pub title: String,
    pub svg: String,
}

/// Every figure, or the first 200 and a warning.
pub fn of(analysis: &Analysis) -> (Vec<Figure>, Option<String>) {
    let plan = analysis.carried_out();
    let stamps = format!("Stamps: {}.", stamp_labels(analysis));
    let fonts = if analysis.has_first_layout() { Fonts::First } else { Fonts::All };
    let mut endpoints = IndexMap::<_, Vec<_>>::new();
    let mut series = IndexMap::<_, Vec<_>>::new();
    analysis.contrasts.iter().for_each(|found| endpoints.entry(&found.endpoint).or_default().push(found));
    endpoints
        .values_mut()
        .for_each(|all| all.sort_by_key(|found| (!found.confirmatory, plan.families.get_index_of(&found.family))));
    analysis.curves.iter().for_each(|found| series.entry((found.entry, &found.series)).or_default().push(found));

    let summaries = analysis.summaries.chunk_by(|a, b| a.name == b.name).flat_map(|all| all.chunks(PER_FIGURE));
    let summaries = summaries.map(|part| {
        (file_key("summary", &part[0].name), numbers::quantity(plan, &part[0]), bars::draw(fonts, plan, part))
    });
    let contrasts = endpoints.values().flat_map(|all| all.chunks(PER_FIGURE)).map(|part| {
        let title = format!("Differences in {}", numbers::label(plan, &part[0].endpoint));
        (file_key("contrasts", &part[0].endpoint), title, forest::contrasts(fonts, plan, part))
    });
    let regressions = analysis.regressions.iter().flat_map(|fit| {
        let parts = fit.terms.get(1..).unwrap_or_default().chunks(PER_FIGURE);
        parts.map(move |part| {
            (
                file_key("regression", &fit.name),
                format!("Odds ratios of {}", fit.name),
                forest::odds(fonts, plan, fit, part),
            )
        })
    });
    let histories = series.values().flat_map(|all| all.chunks(PER_FIGURE));
    let histories = histories.map(|part| {
        (
            file_key("curve", &part[0].series),
            format!("{} at each step", part[0].series),
            curves::draw(fonts, plan, part),
        )
    });

    let rankings = analysis.rankings.iter().flat_map(|it| of_ranking(it, numbers::label(plan, &it.score), plan.alpha));
    finish(summaries.chain(contrasts).chain(rankings).chain(regressions).chain(histories), &stamps)
}

/// The figures of a comparison's rankings.
pub fn of_comparison(comparison: &Comparison) -> (Vec<Figure>, Option<String>) {
    let labels: IndexSet<_> = comparison.stamps.iter().map(|stamp| stamp.label()).collect();
    let drawn = comparison.rankings.iter().flat_map(|it| of_ranking(it, &it.score, comparison.alpha));
    finish(drawn, &format!("Stamps: {}.", Vec::from_iter(labels).join("; ")))
}

/// A figure's key, its title and its drawing.
type Drawn = (String, String, canvas::Canvas);

fn of_ranking(ranking: &Ranking, score: &str, alpha: f64) -> Vec<Drawn> {
    let name =
        ranking.benchmark.as_ref().map_or(ranking.name.clone(), |benchmark| format!("{benchmark}-{}", ranking.name));
    let figure = |kind, title: &str, canvas| (file_key(kind, &name), format!("{title} {score}"), canvas);
    let parts =
        ranking.standings.chunks(SIDES_PER_FIGURE).map(|part| ranks::draw(Fonts::All, ranking, part, score, alpha));
    let frontier =
        spending::frontier(Fonts::All, ranking, score, alpha).map(|it| figure("frontier", "Spending against", it));
    let budgets = spending::budgets(Fonts::All, ranking, score).map(|it| figure("budgets", "Token budget against", it));
    parts.map(|canvas| figure("ranking", "Ranking by", canvas)).chain(frontier).chain(budgets).collect()
}

fn finish(mut all: impl Iterator<Item = Drawn>, stamps: &str) -> (Vec<Figure>, Option<String>) {
    let mut taken = HashSet::new();
    let finish = |(key, title, canvas): Drawn| Figure {
        key: text::unique(&key, &mut taken),
        svg: canvas.finish(&title, stamps),
        title,
    };
    let figures = all.by_ref().take(MAX_FIGURES).map(finish).collect();
    (
        figures,
        all.next().map(|_| format!("only the first {MAX_FIGURES} figures are drawn; the tables have every result")),
    )
}

impl Figure {
    /// The figure as PDF and as PNG.
    pub fn convert(&self) -> Result<(Vec<u8>, Vec<u8>)> {
        static FONTS: LazyLock<Arc<usvg::fontdb::Database>> = LazyLock::new(|| {
            let mut known = usvg::fontdb::Database::new();
            for file in fonts::files() {
                known.load_font_source(usvg::fontdb::Source::Binary(Arc::new(file)));
            }
            Arc::new(known)
        });
        let failed =
            |cause: &dyn std::fmt::Display| Error::new(format!("the figure {} can't be drawn: {cause}", self.key));
        let options = usvg::Options { fontdb: FONTS.clone(), dpi: 72.0, ..usvg::Options::default() };
        let tree = usvg::Tree::from_str(&self.svg, &options).map_err(|error| failed(&error))?;
        let pdf = svg2pdf::to_pdf(&tree, Default::default(), Default::default()).map_err(|error| failed(&error))?;
        let zoom = PNG_DPI / 72.0;
        let size = tree.size();
        let pixels =
            tiny_skia::Pixmap::new((size.width() * zoom).floor() as u32, (size.height() * zoom).floor() as u32);
        let mut pixels = pixels.ok_or_else(|| failed(&"it has no size"))?;
        resvg::render(&tree, tiny_skia::Transform::from_scale(zoom, zoom), &mut pixels.as_mut());
        Ok((pdf, pixels.encode_png().map_err(|error| failed(&error))?))
    }
}

/// How groups are laid out: the last column that varies picks the colour, and the others the place.
struct Arrangement {
    /// The heading of the places, and each one's label.
    places: (String, IndexSet<String>),
    /// The same for the colours; empty if there is only one.
    colours: (String, IndexSet<String>),
    /// Each group's place and colour.
    slots: Vec<(usize, usize)>,
}

impl Arrangement {
    /// With `colour_first`, a lone column picks the colour, and not the place.
    fn of(groups: &[&Levels], colour_first: bool) -> Self {
        let distinct = |name: &String| groups.iter().map(|group| &group[name]).collect::<HashSet<_>>().len();
        let mut varying: Vec<_> = groups[0].keys().filter(|name| distinct(name) > 1).collect();
        let several = varying.len() > usize::from(!colour_first);
        let coloured = varying.pop_if(|last| several && distinct(last) <= COLOURS.len());
        if varying.is_empty() && !colour_first {
            varying.extend(groups[0].keys().last());
        }
        let mut places = IndexSet::new();
        let mut colours = IndexSet::new();
        let slot = |group: &&Levels| {
            let place: Vec<_> = varying.iter().map(|&name| numbers::level(&group[name])).collect();
            let colour = coloured.map(|name| colours.insert_full(numbers::level(&group[name])).0);
            (places.insert_full(place.join(", ")).0, colour.unwrap_or(0))
        };
        let slots = groups.iter().map(slot).collect();
        let heading = varying.iter().map(|name| name.as_str()).collect::<Vec<_>>();
        Self { places: (heading.join(", "), places), colours: (coloured.cloned().unwrap_or_default(), colours), slots }
    }
}
