//! Mean-field variational Bayes: every parameter gets an independent normal posterior.
//!
//! The priors are normal about zero, with a standard deviation of 2 for each fixed effect, and of 1
//! for the logarithm of the intercepts' standard deviation. All but that last posterior are fitted
//! for a given precision of the intercepts, and the precision is then solved for.

use super::{
    Fit, Model,
    linear::{self, Cholesky, add, add_outer, dot, largest},
    logistic,
};
use crate::threshold;

const EFFECT_PRECISION: f64 = 0.25;
const UNSETTLED: &str = "the posterior was still moving at the limit of its steps";

/// The positive points of ten-point Gauss-Legendre quadrature on five standard deviations each way,
/// each with its weight times the normal density.
///
/// It is coarse, but it is statsmodels' rule. A finer one moves an estimate by a few hundredths
/// where rates are high, and the two programs would no longer agree.
const POINTS: [(f64, f64); 5] = [
    (0.744371694908156, 0.446842230922532),
    (2.1669769706462363, 0.05133163319100693),
    (3.397047841495122, 0.0013634228808373382),
    (4.325316833444923, 2.5817246032801412e-05),
    (4.869532642585859, 9.435139014703695e-07),
];

struct Posterior {
    effects: Vec<f64>,
    effect_variances: Vec<f64>,
    /// Each group's mean and variance.
    intercepts: Vec<(f64, f64)>,
}

impl Model {
    /// The fit of statsmodels' `BinomialBayesMixedGLM.fit_vb`, or why there is none. Its standard
    /// deviations ignore how the parameters depend on each other, and so are too small.
    pub fn variational(&self) -> Result<Fit, &'static str> {
        let variance =
            |n: usize| 1.0 / (EFFECT_PRECISION + self.trials().map(|t| t.terms[n].powi(2) / 4.0).sum::<f64>());
        let mut posterior = Posterior {
            effects: vec![0.0; self.terms],
            effect_variances: (0..self.terms).map(variance).collect(),
            intercepts: vec![(0.0, 0.5); self.groups.len()],
        };
        // How far the logarithm of the precision that the posterior implies is from the one that it was fitted for.
        let mut gap = |log_precision: f64| {
            self.settle(&mut posterior, libm::exp(log_precision))?;
            let (mean, variance) = posterior.log_sd();
            Ok::<_, &'static str>(2.0 * (variance - mean) - log_precision)
        };
        // Walks until the gap changes its sign, and then closes in by the Illinois method.
        let mut far = None;
        let mut near = (0.0, gap(0.0)?);
        for _ in 0..100 {
            if near.1.abs() < 1e-10 {
                let errors = posterior.effect_variances.iter().map(|variance| variance.sqrt()).collect();
                return Ok(Fit { group_sd: libm::exp(posterior.log_sd().0), estimates: posterior.effects, errors });
            }
            let at = far.map_or(near.0 + near.1.signum(), |far: (f64, f64)| {
                (far.0 * near.1 - near.0 * far.1) / (near.1 - far.1)
            });
            let next = (at, gap(at)?);
            far = if next.1 * near.1 < 0.0 { Some(near) } else { far.map(|far| (far.0, far.1 / 2.0)) };
            near = next;
        }
        Err(UNSETTLED)
    }

    /// Newton's steps on all the means at once, with each variance set to its fixed point.
    fn settle(&self, posterior: &mut Posterior, precision: f64) -> Result<(), &'static str> {
        for round in 0..1000 {
            let mut curvature = linear::zeros(self.terms);
            let mut slope = vec![0.0; self.terms];
            add(&mut slope, &posterior.effects, -EFFECT_PRECISION);
            let mut groups = Vec::with_capacity(self.groups.len());
            for (group, &(mean, variance)) in self.groups.iter().zip(&posterior.intercepts) {
                let mut pull = -precision * mean;
                let mut peak = precision;
                let mut coupling = vec![0.0; self.terms];
                for trial in group {
                    let squares = trial.terms.iter().zip(&posterior.effect_variances).map(|(x, v)| x * x * v);
                    let spread = (variance + squares.sum::<f64>()).sqrt();
                    let (chance, weight) = expected(trial.log_odds(&posterior.effects) + mean, spread);
                    add(&mut slope, &trial.terms, trial.outcome() - chance);
                    add(&mut coupling, &trial.terms, weight);
                    add_outer(&mut curvature, &trial.terms, weight);
                    pull = pull + trial.outcome() - chance;
                    peak += weight;
                }
                groups.push((pull, peak, coupling));
            }
            // Whole steps can swing to and fro where the data say little.
            let pace = if round < 30 { 1.0 } else { 0.3 };
            let mut moved = Vec::new();
            let mut approach = |variance: &mut f64, peak: f64| {
                moved.push(*variance * peak - 1.0);
                *variance += pace * (1.0 / peak - *variance);
            };
            for (n, row) in curvature.iter_mut().enumerate() {
                row[n] += EFFECT_PRECISION;
                approach(&mut posterior.effect_variances[n], row[n]);
            }
            // The intercepts are eliminated, so that the system has only the fixed effects.
            for ((pull, peak, coupling), intercept) in groups.iter().zip(&mut posterior.intercepts) {
                add_outer(&mut curvature, coupling, -1.0 / peak);
                add(&mut slope, coupling, -pull / peak);
                approach(&mut intercept.1, *peak);
            }
            let step = Cholesky::of(curvature).map_err(|_| "its terms can't be told apart")?.solve(slope);
            let shifts: Vec<_> =
                groups.iter().map(|(pull, peak, coupling)| (pull - dot(coupling, &step)) / peak).collect();
            let size = largest(&step).max(largest(&shifts));
            let scale = pace * (2.0 / size).min(1.0);
            add(&mut posterior.effects, &step, scale);
            posterior.intercepts.iter_mut().zip(shifts).for_each(|(intercept, shift)| intercept.0 += scale * shift);
            if size.max(largest(&moved)) < 1e-10 {
                return Ok(());
            }
        }
        Err(UNSETTLED)
    }
}

impl Posterior {
    /// The best mean and variance for the logarithm of the intercepts' standard deviation.
    fn log_sd(&self) -> (f64, f64) {
        let squares: f64 = self.intercepts.iter().map(|(mean, variance)| mean * mean + variance).sum();
        let groups = self.intercepts.len() as f64;
        // At the optimum, the squares times the expected precision equal the groups plus the mean.
        let variance = |mean: f64| 1.0 / (1.0 + 2.0 * (groups + mean));
        let past = |mean: f64| squares * libm::exp(2.0 * (variance(mean) - mean)) <= groups + mean;
        let mean = threshold(-groups.min(50.0), 50.0, past);
        (mean, variance(mean))
    }
}

/// The expected chance of success and its expected slope, if the log odds are normal.
fn expected(mean: f64, sd: f64) -> (f64, f64) {
    POINTS.iter().fold((0.0, 0.0), |(chance, slope), (z, weight)| {
        let above = logistic(mean + sd * z);
        let below = logistic(mean - sd * z);
        (chance + weight * (above + below), slope + weight * z * (above - below) / sd)
    })
}
