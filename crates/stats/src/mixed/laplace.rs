//! Maximum likelihood, with each group's intercept integrated out by Laplace's approximation.
//!
//! The parameters are the fixed effects and then the intercepts' standard deviation. An intercept is
//! that times a standard normal, so the likelihood is smooth and even in it, and zero is no special case.

use super::{
    Fit, Model, Trial,
    linear::{Cholesky, Symmetric, add, largest},
    logistic,
};

const MAX_STEPS: usize = 100;
/// Log odds beyond this mean that an effect is running off to infinity.
const MAX_LOG_ODDS: f64 = 25.0;
const SEPARATED: &str = "an effect has no finite estimate, as happens where a level has only zeros or only ones";

impl Model {
    /// The fit that R's `glmer` makes by default, or why there is none.
    pub fn laplace(&self) -> Result<Fit, &'static str> {
        // Newton's steps are bounded, which needs terms of one scale.
        let scales: Vec<_> = (0..self.terms)
            .map(|n| self.trials().map(|trial| trial.terms[n].abs()).fold(f64::MIN_POSITIVE, f64::max))
            .collect();
        let mut scaled = self.clone();
        for trial in scaled.groups.iter_mut().flatten() {
            trial.terms.iter_mut().zip(&scales).for_each(|(value, scale)| *value /= scale);
        }
        let (point, curvature) = scaled.maximize()?;
        Ok(Fit {
            estimates: point.iter().zip(&scales).map(|(estimate, scale)| estimate / scale).collect(),
            errors: scales.iter().enumerate().map(|(n, scale)| curvature.inverse_at(n).sqrt() / scale).collect(),
            group_sd: Some(point[self.terms].abs()).filter(|&sd| sd > 1e-6).unwrap_or(0.0),
        })
    }

    fn maximize(&self) -> Result<(Vec<f64>, Cholesky), &'static str> {
        // The slope at a deviation of zero is always zero. From 1, a bounded step that is halved would land just there.
        let mut point = [vec![0.0; self.terms], vec![0.7]].concat();
        let (mut height, mut slope) = self.likelihood(&point);
        for _ in 0..MAX_STEPS {
            let curvature = self.curvature(&point);
            let dampings = std::iter::once(0.0).chain((-6..12).map(|power| 10f64.powi(power)));
            let damp = |damping: f64| {
                let mut damped = curvature.clone();
                damped.iter_mut().enumerate().for_each(|(n, row)| row[n] += damping);
                Cholesky::of(damped).ok().map(|factor| (factor, damping))
            };
            let (factor, damping) = dampings.filter_map(damp).next().ok_or("the likelihood is not finite")?;
            let step = factor.solve(slope.clone());
            if largest(&step) < 1e-8 {
                return if damping == 0.0 { Ok((point, factor)) } else { Err("the likelihood has no single peak") };
            }
            let climb = |halvings| {
                let mut next = point.clone();
                add(&mut next, &step, (2.0 / largest(&step)).min(1.0) / 2f64.powi(halvings));
                let (reached, slope) = self.likelihood(&next);
                (reached >= height - 1e-12 * height.abs()).then_some((next, reached, slope))
            };
            (point, height, slope) = (0..40).find_map(climb).ok_or("no step raises the likelihood")?;
            if self.trials().any(|trial| trial.log_odds(&point).abs() > MAX_LOG_ODDS) {
                return Err(SEPARATED);
            }
        }
        Err("it was still moving after 100 steps")
    }

    /// Minus the second derivatives, by central differences of the exact slope.
    fn curvature(&self, point: &[f64]) -> Symmetric {
        const STEP: f64 = 1e-4;
        let row = |n: usize| {
            let [below, above] = [-STEP, STEP].map(|step| {
                let mut moved = point.to_vec();
                moved[n] += step;
                self.likelihood(&moved).1
            });
            (0..=n).map(|m| (below[m] - above[m]) / (2.0 * STEP)).collect()
        };
        (0..point.len()).map(row).collect()
    }

    /// The approximate log likelihood, and its slope.
    fn likelihood(&self, point: &[f64]) -> (f64, Vec<f64>) {
        let sd = point[self.terms];
        let mut height = 0.0;
        let mut slope = vec![0.0; point.len()];
        for group in &self.groups {
            let fixed: Vec<_> = group.iter().map(|trial| trial.log_odds(point)).collect();
            let mode = mode(group, &fixed, sd);
            let chances: Vec<_> = fixed.iter().map(|fixed| logistic(fixed + sd * mode)).collect();
            let mut residual = 0.0;
            let mut weight = 0.0;
            let mut skew = 0.0;
            for ((trial, fixed), p) in group.iter().zip(&fixed).zip(&chances) {
                let against = (fixed + sd * mode) * if trial.success { -1.0 } else { 1.0 };
                height -= against.max(0.0) + libm::log1p(libm::exp(-against.abs()));
                residual += trial.outcome() - p;
                weight += p * (1.0 - p);
                skew += p * (1.0 - p) * (1.0 - 2.0 * p);
            }
            let peak = 1.0 + sd * sd * weight;
            height -= (mode * mode + libm::log(peak)) / 2.0;
            // The peak's sharpness depends on the parameters both directly and through the mode.
            let lean = sd * sd / (2.0 * peak);
            for (trial, p) in group.iter().zip(&chances) {
                let bend = p * (1.0 - p) * (1.0 - 2.0 * p - sd * sd * skew / peak);
                add(&mut slope, &trial.terms, trial.outcome() - p - lean * bend);
            }
            let drift = (residual - sd * mode * weight) / peak;
            slope[self.terms] += mode * residual - sd * weight / peak - lean * skew * (mode + sd * drift);
        }
        (height, slope)
    }
}

/// The likeliest value of a group's standard normal: Newton's method, kept within a bracket.
fn mode(group: &[Trial], fixed: &[f64], sd: f64) -> f64 {
    let mut mode = 0.0;
    let mut high = sd.abs() * group.len() as f64;
    let mut low = -high;
    let mut last = f64::INFINITY;
    for _ in 0..200 {
        let mut slope = -mode;
        let mut peak = 1.0;
        for (trial, fixed) in group.iter().zip(fixed) {
            let p = logistic(fixed + sd * mode);
            slope += sd * (trial.outcome() - p);
            peak += sd * sd * p * (1.0 - p);
        }
        let step = slope / peak;
        if step.abs() < 1e-10 {
            return mode + step;
        }
        *(if slope > 0.0 { &mut low } else { &mut high }) = mode;
        let closing = (low..=high).contains(&(mode + step)) && step.abs() < last / 2.0;
        (mode, last) = if closing { (mode + step, step.abs()) } else { (low.midpoint(high), high - low) };
    }
    mode
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Stream;

    #[test]
    fn the_mode_is_found_where_newtons_method_alone_would_swing() {
        for (sd, fixed) in [0.1, 1.0, 5.0, -30.0].into_iter().flat_map(|sd| [-20.0, -4.0, 0.0, 9.0].map(|at| (sd, at)))
        {
            for successes in [0, 1, 5, 12] {
                let group = Vec::from_iter((0..12).map(|n| Trial { terms: Vec::new(), success: n < successes }));
                let found = mode(&group, &[fixed; 12], sd);
                let slope = sd * (f64::from(successes) - 12.0 * logistic(fixed + sd * found)) - found;
                assert!(slope.abs() < 1e-8, "{sd}, {fixed}, {successes}: {slope}");
            }
        }
    }

    #[test]
    fn groups_that_differ_a_little_have_a_fit() {
        for seed in 0..60 {
            let mut stream = Stream::new(seed);
            let mut uniform = || stream.below(1 << 30) as f64 / f64::from(1 << 30);
            let group = |_| {
                let intercept = (uniform() - 0.5) * (1.0 + (seed % 3) as f64 / 2.0);
                let trial = |n| {
                    let arm = f64::from(n % 2);
                    Trial { terms: vec![1.0, arm], success: uniform() < logistic(intercept + 0.3 * arm) }
                };
                (0..4 + 2 * (seed as i32 % 5)).map(trial).collect()
            };
            assert_eq!(Model::new((0..40).map(group).collect()).unwrap().laplace().err(), None, "{seed}");
        }
    }
}
