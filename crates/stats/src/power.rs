//! The chance that a paired test finds a true difference.

use super::{
    distributions::{binomial_cdf, binomial_mass, normal_cdf, normal_quantile, t_quantile},
    threshold,
};

/// The most tasks that [`Design::tasks`] looks at.
pub const MAX_TASKS: u64 = 100_000_000;
/// Beyond this many discordant pairs, the normal approximation replaces the exact sum.
const EXACT_DISCORDANT: f64 = 2000.0;

/// What is assumed of the tasks' differences.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Design {
    /// The paired t test, on differences with this standard deviation.
    Spread(f64),
    /// The exact McNemar test, if this share of the tasks is solved at one level only.
    Discordance(f64),
    /// The exact McNemar test, if the baseline has this rate and a task's two outcomes have this correlation.
    Rate {
        /// The baseline's rate.
        rate: f64,
        /// The correlation; 0 is the safe guess.
        correlation: f64,
    },
}

impl Design {
    /// The two-sided test's power with `tasks` tasks, if the true difference is `effect`. There is
    /// none if the assumptions rule that difference out.
    pub fn power(self, tasks: u64, effect: f64, alpha: f64) -> Option<f64> {
        let discordance = match self {
            Self::Spread(sd) => return (sd > 0.0 && tasks > 1).then(|| t_power(tasks, effect / sd, alpha)),
            Self::Discordance(share) => share,
            Self::Rate { rate, correlation } => {
                let other = Some(rate + effect).filter(|other| (0.0..=1.0).contains(other))?;
                let both = rate * other + correlation * (rate * (1.0 - rate) * other * (1.0 - other)).sqrt();
                (both >= (rate + other - 1.0).max(0.0) - 1e-12).then_some(rate + other - 2.0 * both)?
            }
        };
        let possible = discordance > 0.0 && effect.abs() <= discordance + 1e-12 && discordance <= 1.0;
        possible.then(|| mcnemar_power(tasks, discordance, effect.abs().min(discordance), alpha))
    }

    /// The fewest tasks that reach `power`.
    pub fn tasks(self, effect: f64, alpha: f64, power: f64) -> Option<u64> {
        let enough = |tasks: u64| self.power(tasks, effect, alpha).is_some_and(|found| found >= power);
        let mut high = (1..).map(|doublings| MAX_TASKS.min(1 << doublings)).take(27).find(|&tasks| enough(tasks))?;
        let mut low = high / 2;
        while high - low > 1 {
            let middle = low.midpoint(high);
            *(if enough(middle) { &mut high } else { &mut low }) = middle;
        }
        Some(high)
    }

    /// The smallest rise that `tasks` tasks find with `power`.
    pub fn effect(self, tasks: u64, alpha: f64, power: f64) -> Option<f64> {
        let greatest = match self {
            Self::Spread(sd) => sd * 1e3,
            Self::Discordance(share) => share,
            Self::Rate { rate, .. } => 1.0 - rate,
        };
        let effect = threshold(0.0, greatest, |effect| self.power(tasks, effect, alpha).is_none_or(|p| p >= power));
        self.power(tasks, effect, alpha).filter(|&found| found >= power).map(|_| effect)
    }
}

/// Averages the normal power over the sample's standard deviation, on a grid of its logarithm.
fn t_power(tasks: u64, standardized: f64, alpha: f64) -> f64 {
    const POINTS: u32 = 4000;
    let freedom = tasks as f64 - 1.0;
    let shift = standardized * (tasks as f64).sqrt();
    let bar = t_quantile(alpha / 2.0, freedom);
    let reach = 7.0 / freedom.sqrt();
    let start = -reach - 30.0 / freedom;
    let mut sum = 0.0;
    let mut weights = 0.0;
    for point in 0..=POINTS {
        let log = start + (reach - start) * f64::from(point) / f64::from(POINTS);
        let weight = libm::exp(freedom * (log - libm::expm1(2.0 * log) / 2.0));
        let scaled = bar * libm::exp(log);
        sum += weight * (normal_cdf(shift - scaled) + normal_cdf(-shift - scaled));
        weights += weight;
    }
    sum / weights
}

fn mcnemar_power(tasks: u64, discordance: f64, effect: f64, alpha: f64) -> f64 {
    let expected = tasks as f64 * discordance;
    let z = normal_quantile(alpha / 2.0);
    if expected > EXACT_DISCORDANT {
        let bar = z * expected.sqrt() + 1.0;
        let mean = tasks as f64 * effect;
        let spread = (expected - mean * effect).sqrt();
        return normal_cdf((mean - bar) / spread) + normal_cdf((-mean - bar) / spread);
    }
    let reach = 8.0 * expected.sqrt() + 20.0;
    let loss = (1.0 - effect / discordance) / 2.0;
    // How many counts in each tail are significant, which only grows with the discordant pairs.
    let mut rejected = 0;
    let given = |pairs: u64| {
        while 2.0 * binomial_cdf(rejected, pairs, 0.5) <= alpha {
            rejected += 1;
        }
        let tails = |most| binomial_cdf(most, pairs, loss) + binomial_cdf(most, pairs, 1.0 - loss);
        binomial_mass(pairs, tasks, discordance) * rejected.checked_sub(1).map_or(0.0, tails)
    };
    ((expected - reach).max(0.0) as u64..=tasks.min((expected + reach) as u64)).map(given).sum()
}
