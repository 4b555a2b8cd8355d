//! Axes with round ticks.

use super::{
    canvas::{Anchor, Canvas, GRID, INK, minus},
    fonts::Fonts,
};

pub struct Scale {
    low: f64,
    high: f64,
    /// Each tick's value and label.
    ticks: Vec<(f64, String)>,
    /// `low` and `high` are the logarithms of values.
    is_logarithmic: bool,
    /// Where `low` and `high` are on the page.
    pub span: (f64, f64),
}

fn extent(values: impl IntoIterator<Item = f64>) -> (f64, f64) {
    let values = values.into_iter().map(|value| value.clamp(-1e300, 1e300));
    values.fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), value| (low.min(value), high.max(value)))
}

impl Scale {
    /// From a round number to a round number, around `values`, with ticks at least `least_step` apart.
    pub fn linear(values: impl IntoIterator<Item = f64>, least_step: f64) -> Self {
        let (low, high) = extent(values);
        let (low, high) =
            if high - low > 1e-9 * high.abs().max(1e-290) { (low, high) } else { (low, low + low.abs().max(1.0)) };
        let rough = ((high - low) / 6.0).max(least_step);
        let power = libm::floor(libm::log10(rough)) as i32;
        let steps = [(1.0, power), (2.0, power), (5.0, power), (1.0, power + 1)]
            .map(|(digit, power)| (digit * libm::exp10(power.into()), power));
        let (step, power) = steps.into_iter().find(|(step, _)| *step >= rough).unwrap_or(steps[3]);
        let first = (low / step + 1e-9).floor() as i64;
        let last = (high / step - 1e-9).ceil() as i64;
        let label = |value: f64| match power {
            _ if value == 0.0 => "0".into(),
            -6..=5 => format!("{value:.*}", (-power).max(0) as usize),
            _ => format!("{:e}", sealrun_stats::significant(value, 10)),
        };
        let ticks = (first..=last).map(|n| n as f64 * step).map(|value| (value, minus(&label(value)))).collect();
        Self { low: first as f64 * step, high: last as f64 * step, ticks, is_logarithmic: false, span: (0.0, 1.0) }
    }

    /// For logarithms of ratios, labelled with the ratios.
    pub fn ratios(logs: impl IntoIterator<Item = f64>) -> Self {
        let (low, high) = extent(logs.into_iter().chain([-0.1, 0.1]));
        let (base, unit) =
            if high - low < 3.5 { (2.0, std::f64::consts::LN_2) } else { (10.0, std::f64::consts::LN_10) };
        let powers = Self::linear([low / unit, high / unit], 1.0);
        let label = |power: f64| {
            if power.abs() > 4.0 && base == 10.0 {
                minus(&format!("1e{power}"))
            } else {
                sealrun_stats::significant(libm::pow(base, power), 6).to_string()
            }
        };
        let ticks = powers.ticks.iter().map(|&(power, _)| (power * unit, label(power))).collect();
        Self { low: powers.low * unit, high: powers.high * unit, ticks, is_logarithmic: false, span: (0.0, 1.0) }
    }

    /// For costs and tokens: from 0, or in powers of ten if they differ by much.
    pub fn amounts(values: &[f64]) -> Self {
        let (low, high) = extent(values.iter().copied());
        if low <= 0.0 || high < 30.0 * low {
            return Self::linear([low.min(0.0), high], 0.0);
        }
        let [low, high] = [low, high].map(libm::log10);
        let powers = Self::linear([low, high], 1.0);
        let tick = |&(power, _): &(f64, String)| {
            let value = sealrun_stats::significant(libm::exp10(power), 6);
            (power, if power.abs() > 5.0 { minus(&format!("1e{power}")) } else { value.to_string() })
        };
        let room = (high - low) / 25.0;
        let all = Self { ticks: powers.ticks.iter().map(tick).collect(), ..powers };
        let mut scale = if high - low > 2.0 { all.cropped(low - room, high + room) } else { all };
        scale.ticks.iter_mut().for_each(|(value, _)| *value = libm::exp10(*value));
        Self { is_logarithmic: true, ..scale }
    }

    /// With a tick at this value too.
    pub fn with_tick(mut self, value: f64) -> Self {
        self.ticks.retain(|(known, _)| *known != value);
        self.ticks.push((value, value.to_string()));
        self
    }

    /// Ends at these values, and not at ticks.
    pub fn cropped(mut self, low: f64, high: f64) -> Self {
        if low < high {
            self.ticks.retain(|(value, _)| (low..=high).contains(value));
            self.low = low;
            self.high = high;
        }
        self
    }

    pub fn at(&self, value: f64) -> f64 {
        let value = if self.is_logarithmic { libm::log10(value) } else { value };
        self.span.0 + (self.span.1 - self.span.0) * ((value - self.low) / (self.high - self.low)).clamp(0.0, 1.0)
    }

    pub fn label_width(&self) -> f64 {
        Fonts::All.widest(self.ticks.iter().map(|(_, label)| label))
    }

    /// The length at which its labels don't touch, if they stand side by side.
    pub fn least_length(&self) -> f64 {
        (self.label_width() + 9.0) * (self.ticks.len() as f64 - 1.0)
    }

    /// Draws it upright at `left`, with grid lines as far as `right`.
    pub fn draw_upright(&self, canvas: &mut Canvas, left: f64, right: f64, labelled: bool) {
        for (value, label) in &self.ticks {
            let y = self.at(*value);
            canvas.line(&[(left, y), (right, y)], GRID, 0.5);
            canvas.line(&[(left - 2.5, y), (left, y)], INK, 0.6);
            if labelled {
                canvas.text((left - 4.5, y), Anchor::End, label);
            }
        }
        canvas.line(&[(left, self.span.0), (left, self.span.1)], INK, 0.6);
    }

    /// Draws it level at `bottom`, with grid lines up to `top`.
    pub fn draw_level(&self, canvas: &mut Canvas, bottom: f64, top: f64) {
        for (value, label) in &self.ticks {
            let x = self.at(*value);
            if top < bottom {
                canvas.line(&[(x, top), (x, bottom)], GRID, 0.5);
            }
            canvas.line(&[(x, bottom), (x, bottom + 2.5)], INK, 0.6);
            canvas.text((x, bottom + 8.5), Anchor::Middle, label);
        }
        canvas.line(&[(self.span.0, bottom), (self.span.1, bottom)], INK, 0.6);
    }
}
