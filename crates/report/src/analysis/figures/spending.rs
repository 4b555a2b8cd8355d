//! A leaderboard's scores against what they took: each side's cost, and the tokens that an episode may spend.

use super::{
    COLOURS,
    canvas::{Anchor, At, Canvas, MARGIN},
    fonts::{Fonts, SIZE},
    scale::Scale,
};
use crate::analysis::numbers;
use sealrun_analysis::analysis::{Ranking, Standing};
use sealrun_core::plan::Better;

const PLOT: (f64, f64) = (330.0, 190.0);
const FAINT: &str = "#bdbdbd";

/// Axes for amounts and scores, drawn below any legend.
struct Plot {
    canvas: Canvas,
    amounts: Scale,
    scores: Scale,
}

impl Plot {
    fn new(fonts: Fonts, [mut amounts, mut scores]: [Scale; 2], titles: [&str; 2], legend: Vec<String>) -> Self {
        let left = MARGIN + 14.0 + scores.label_width() + 4.5;
        let width = PLOT.0.max(amounts.least_length());
        let mut canvas = Canvas::new(fonts, left + width + amounts.label_width() / 2.0 + MARGIN);
        let top = canvas.legend(left, &("side".into(), legend.into_iter().collect())) + 4.0;
        let title = fonts.fit(titles[1]);
        let bottom = top + PLOT.1.max(fonts.width(&title));
        amounts.span = (left, left + width);
        scores.span = (bottom, top);
        scores.draw_upright(&mut canvas, left, left + width, true);
        amounts.draw_level(&mut canvas, bottom, bottom);
        canvas.text((MARGIN + 4.0, top.midpoint(bottom)), Anchor::Upright, &title);
        canvas.text((left + width / 2.0, bottom + 21.0), Anchor::Middle, titles[0]);
        canvas.height = bottom + 28.0;
        Self { canvas, amounts, scores }
    }

    fn at(&self, amount: f64, score: f64) -> At {
        (self.amounts.at(amount), self.scores.at(score))
    }
}

/// Each side's cost, or else its tokens, against its score. There is none unless every side's is known.
pub fn frontier(fonts: Fonts, ranking: &Ranking, score: &str, alpha: f64) -> Option<Canvas> {
    let all = &ranking.standings;
    let of_all = |amount: fn(&Standing) -> Option<f64>| {
        all.iter().map(amount).collect::<Option<Vec<_>>>().filter(|amounts| amounts.iter().any(|&amount| amount > 0.0))
    };
    let costs = of_all(|it| it.cost).map(|costs| (costs, "dollars a cell"));
    let (amounts, unit) = costs.or_else(|| Some((of_all(|it| it.tokens)?, "tokens a cell")))?;
    let sign = if ranking.better == Better::Higher { 1.0 } else { -1.0 };
    let merit = |n: usize| sign * all[n].estimate;
    let beats = |a: usize, b: usize| {
        amounts[a] <= amounts[b] && merit(a) >= merit(b) && (amounts[a] < amounts[b] || merit(a) > merit(b))
    };
    let (mut best, others): (Vec<_>, Vec<_>) =
        (0..all.len()).partition(|&n| !(0..all.len()).any(|other| beats(other, n)));
    best.sort_by(|&a, &b| amounts[a].total_cmp(&amounts[b]));

    let scores = Scale::linear(all.iter().flat_map(|it| [Some(it.estimate), it.ci_low, it.ci_high]).flatten(), 0.0);
    let mut plot = Plot::new(fonts, [Scale::amounts(&amounts), scores], [unit, score], Vec::new());
    let points: Vec<_> = (0..all.len()).map(|n| plot.at(amounts[n], all[n].estimate)).collect();
    plot.canvas.line(&steps(best.iter().map(|&n| points[n]), plot.amounts.span.1), COLOURS[0], 0.9);
    for (sides, colour, of_interval) in [(&others, COLOURS[6], FAINT), (&best, COLOURS[0], COLOURS[4])] {
        for &n in sides {
            if let Some((low, high)) = all[n].ci_low.zip(all[n].ci_high) {
                plot.canvas.line(&[plot.at(amounts[n], low), plot.at(amounts[n], high)], of_interval, 0.6);
            }
        }
        sides.iter().for_each(|&n| plot.canvas.dot(points[n], colour, true));
    }
    let names = best.iter().rev().chain(&others).map(|&n| (points[n], fonts.fit_half(&all[n].side)));
    let unnamed = all.len() - add_names(&mut plot, fonts, &points, names);
    plot.canvas.note = format!(
        "Blue: the frontier, where no other side's estimate is as good for less. Upright lines: {}s.",
        numbers::coverage(alpha)
    );
    plot.canvas.note.extend((unnamed > 0).then(|| format!(" There is no room for {unnamed} of the names.")));
    Some(plot.canvas)
}

/// Writes each name beside its point where it is clear of other points and names, and gives how many found room.
fn add_names(plot: &mut Plot, fonts: Fonts, points: &[At], names: impl Iterator<Item = (At, String)>) -> usize {
    // Left, top, right and bottom.
    let mut taken = Vec::<[f64; 4]>::new();
    for ((x, y), name) in names {
        let width = fonts.width(&name);
        let places =
            [-6.0, 0.0, 6.0].into_iter().flat_map(|down| [x - 4.0 - width, x + 4.0].map(|left| (left, y + down)));
        let mut frames = places.map(|(left, y)| [left, y - SIZE / 2.0, left + width, y + SIZE / 2.0]);
        let is_free = |own: &[f64; 4]| {
            let is_inside = own[0] > plot.amounts.span.0 && own[2] < plot.canvas.width && own[3] < plot.scores.span.0;
            // A name that ends near another point could be taken for that one's.
            let others =
                points.iter().filter(|&&it| it != (x, y)).map(|&(x, y)| [x - 12.0, y - 4.0, x + 12.0, y + 4.0]);
            let is_apart = |it: [f64; 4]| own[2] < it[0] || it[2] < own[0] || own[3] < it[1] || it[3] < own[1];
            is_inside && others.chain(taken.iter().copied()).all(is_apart)
        };
        if let Some(frame) = frames.find(is_free) {
            plot.canvas.text((frame[0], frame[1].midpoint(frame[3])), Anchor::Start, &name);
            taken.push(frame);
        }
    }
    taken.len()
}

/// Each side's score at growing budgets. There is none unless every side's is known.
pub fn budgets(fonts: Fonts, ranking: &Ranking, score: &str) -> Option<Canvas> {
    let all = Some(&ranking.standings).filter(|all| all.iter().all(|side| !side.by_budget.is_empty()))?;
    let points = || all.iter().flat_map(|side| &side.by_budget);
    let tokens: Vec<_> = points().map(|point| point.tokens.max(1) as f64).collect();
    // The last colours are too like the grey of the rest.
    let coloured = if all.len() <= COLOURS.len() { all.len() } else { COLOURS.len() - 2 };
    let legend = all[..coloured].iter().map(|side| side.side.clone()).collect();
    let scales = [Scale::amounts(&tokens), Scale::linear(points().map(|point| point.estimate).chain([0.0]), 0.0)];
    let mut plot = Plot::new(fonts, scales, ["output tokens that an episode may spend", score], legend);
    for (n, side) in all.iter().enumerate().rev() {
        let own = side.by_budget.iter().map(|point| plot.at(point.tokens.max(1) as f64, point.estimate));
        let line = steps(own, plot.amounts.span.1);
        let (colour, weight) = if n < coloured { (COLOURS[n], 1.2) } else { (FAINT, 0.5) };
        plot.canvas.line(&line, colour, weight);
    }
    plot.canvas.note =
        "An episode that spent more than a budget gets the worst score there. No agent was told of that budget.".into();
    plot.canvas
        .note
        .extend((coloured < all.len()).then(|| format!(" Grey: the other {} sides.", all.len() - coloured)));
    Some(plot.canvas)
}

/// A line that stays level from each point to the next, and from the last as far as `end`.
fn steps(points: impl Iterator<Item = At>, end: f64) -> Vec<At> {
    let mut line = Vec::<At>::new();
    for (x, y) in points {
        line.extend(line.last().map(|&(_, before)| (x, before)).into_iter().chain([(x, y)]));
    }
    line.extend(line.last().map(|&(_, y)| (end, y)));
    line
}
