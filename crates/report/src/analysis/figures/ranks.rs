//! A leaderboard: each side's score with its interval, and beside it the ranks that the data allows.

use super::{
    COLOURS,
    canvas::{Anchor, Canvas, INK, MARGIN, minus},
    fonts::Fonts,
    scale::Scale,
};
use crate::analysis::numbers::{self, Digits};
use sealrun_analysis::analysis::{Ranking, Standing};

const PITCH: f64 = 10.5;
const GAP: f64 = 14.0;
const PANEL: f64 = 125.0;

/// Draws `sides`, which are some or all of the ranking's. `score` is what the score is called.
pub fn draw(fonts: Fonts, ranking: &Ranking, sides: &[Standing], score: &str, alpha: f64) -> Canvas {
    let all = &ranking.standings;
    let digits = Digits::of_standings(all);
    let names: Vec<_> = sides.iter().map(|side| fonts.fit(&side.side)).collect();
    let estimates: Vec<_> = sides.iter().map(|side| minus(&digits.show(side.estimate))).collect();
    let ranges: Vec<_> = sides.iter().map(numbers::ranks).collect();
    let title = fonts.fit(score);
    let last = all.len() as f64;

    let mut scores = Scale::linear(all.iter().flat_map(|it| [Some(it.estimate), it.ci_low, it.ci_high]).flatten(), 0.0);
    let mut ranks = Scale::linear([0.0, last], 1.0).cropped(0.5, last + 0.5).with_tick(1.0);
    let after_ranks = MARGIN + fonts.width(&all.len().to_string());
    let left = after_ranks + 5.0 + fonts.widest(&names) + GAP / 2.0;
    scores.span = (left, left + PANEL.max(scores.least_length()).max(fonts.width(&title)));
    let after_estimates = scores.span.1 + GAP / 2.0 + fonts.widest(&estimates);
    ranks.span = (after_estimates + GAP, after_estimates + GAP + PANEL);
    let right = ranks.span.1 + GAP / 2.0 + fonts.widest(&ranges);

    let mut canvas = Canvas::new(fonts, right + MARGIN);
    let bottom = MARGIN + 3.0 + PITCH * sides.len() as f64;
    canvas.line(&[(MARGIN, MARGIN), (right, MARGIN)], INK, 0.6);
    scores.draw_level(&mut canvas, bottom, MARGIN + 0.5);
    ranks.draw_level(&mut canvas, bottom, MARGIN + 0.5);
    for (n, side) in sides.iter().enumerate() {
        let y = MARGIN + 1.5 + PITCH * (n as f64 + 0.5);
        let colour = if side.best_rank == 1 { COLOURS[0] } else { COLOURS[6] };
        canvas.text((after_ranks, y), Anchor::End, &side.rank.to_string());
        canvas.text((after_ranks + 5.0, y), Anchor::Start, &names[n]);
        if let Some((low, high)) = side.ci_low.zip(side.ci_high) {
            canvas.line(&[(scores.at(low), y), (scores.at(high), y)], colour, 1.1);
        }
        canvas.dot((scores.at(side.estimate), y), colour, true);
        canvas.text((after_estimates, y), Anchor::End, &estimates[n]);
        let [from, to] = [side.best_rank as f64 - 0.5, side.worst_rank as f64 + 0.5].map(|rank| ranks.at(rank));
        canvas.area(&[(from, y - 3.0), (to, y - 3.0), (to, y + 3.0), (from, y + 3.0)], colour, 0.35);
        let own = ranks.at(side.rank as f64);
        canvas.line(&[(own, y - 3.0), (own, y + 3.0)], colour, 1.2);
        canvas.text((right, y), Anchor::End, &ranges[n]);
    }
    canvas.text((left.midpoint(scores.span.1), bottom + 21.0), Anchor::Middle, &title);
    canvas.text((ranks.span.0.midpoint(ranks.span.1), bottom + 21.0), Anchor::Middle, "possible ranks");
    canvas.height = bottom + 28.0;
    canvas.note = format!("Blue: may be the best. {}", numbers::ranking_method(ranking, alpha));
    canvas.warn(&ranking.warnings);
    canvas
}
