//! Means and ratios over independent units.

use super::{
    Ends, Pairs, Stream, Tails,
    distributions::{t_cdf, t_quantile},
    is_level,
};

/// Up to this many units that differ, the permutation test tries every sign.
const EXACT_SIGNS: usize = 20;

/// Independent units, each with a total and a weight. Its estimate is the sum of the totals over
/// that of the weights.
///
/// A task has its value and the weight 1, and a cluster has the sums of those. In a ratio, the weight is the denominator.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Sample(Vec<(f64, f64)>);

/// An estimate whose error follows Student's t.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Student {
    /// The estimate.
    pub estimate: f64,
    /// Its standard error.
    pub error: f64,
    /// The degrees of freedom.
    pub freedom: f64,
}

impl Student {
    /// From an estimate, and what it is without each of two or more units in turn.
    pub fn jackknife(estimate: f64, without_each: &[f64]) -> Option<Self> {
        let n = Some(without_each.len() as f64).filter(|&n| n >= 2.0)?;
        let mean = without_each.iter().sum::<f64>() / n;
        let squares: f64 = without_each.iter().map(|value| (value - mean).powi(2)).sum();
        Some(Self { estimate, error: (squares * (n - 1.0) / n).sqrt(), freedom: n - 1.0 })
    }

    /// The interval with coverage `1 - alpha`.
    pub fn interval(self, alpha: f64) -> Option<Ends> {
        let half = is_level(alpha).then(|| self.error * t_quantile(alpha / 2.0, self.freedom))?;
        Some((self.estimate - half, self.estimate + half))
    }

    /// The test that the true value is `null`. Without spread it is undefined, unless every unit is at `null`.
    pub fn test(self, null: f64) -> Option<Tails> {
        let t = if self.estimate == null { 0.0 } else { (self.estimate - null) / self.error };
        t.is_finite().then(|| Tails { below: t_cdf(t, self.freedom), above: t_cdf(-t, self.freedom) })
    }
}

impl FromIterator<(f64, f64)> for Sample {
    fn from_iter<I: IntoIterator<Item = (f64, f64)>>(units: I) -> Self {
        Self(units.into_iter().collect())
    }
}

impl Sample {
    /// One unit for each value.
    pub fn of(values: &[f64]) -> Self {
        values.iter().map(|&value| (value, 1.0)).collect()
    }

    /// How many units there are.
    pub fn units(&self) -> usize {
        self.0.len()
    }

    /// Each unit's total and weight.
    pub(super) fn iter(&self) -> impl Iterator<Item = (f64, f64)> {
        self.0.iter().copied()
    }

    /// Each unit's own total over its weight.
    pub fn means(&self) -> Vec<f64> {
        self.0.iter().map(|(total, weight)| total / weight).collect()
    }

    /// The mean or the ratio.
    pub fn estimate(&self) -> f64 {
        self.0.iter().map(|unit| unit.0).sum::<f64>() / self.weight()
    }

    /// How lopsided the units are about the estimate; zero if they don't differ.
    pub fn skewness(&self) -> f64 {
        let estimate = self.estimate();
        let n = self.0.len() as f64;
        let moment =
            |power| self.0.iter().map(|(total, weight)| (total - estimate * weight).powi(power) / n).sum::<f64>();
        Some(moment(3) / moment(2).sqrt().powi(3)).filter(|skewness| skewness.is_finite()).unwrap_or(0.0)
    }

    fn weight(&self) -> f64 {
        self.0.iter().map(|unit| unit.1).sum()
    }

    /// Student's t over the units, of which it needs two.
    ///
    /// With equal weights this is the usual one. Otherwise heavy units leave fewer degrees of freedom than there seem
    /// to be, so the error is the jackknife's (CR3), and the units are counted as (Σw²)² / Σw⁴.
    pub fn student(&self) -> Option<Student> {
        let n = self.0.len() as f64;
        let weight = self.weight();
        let heaviest = self.0.iter().map(|unit| unit.1.abs()).fold(0.0, f64::max);
        let squares = || self.0.iter().map(|unit| (unit.1 / heaviest) * (unit.1 / heaviest));
        let effective = squares().sum::<f64>().powi(2) / squares().map(|square| square * square).sum::<f64>();
        self.linearized(|own| ((n - 1.0) / n).sqrt() / (weight - own), (effective - 1.0).max(1.0))
    }

    /// Student's interval, made longer on the side of the values' long tail by the first term of the Cornish-Fisher
    /// expansion. If no value is negative, neither is its lower end.
    pub fn skewed_interval(&self, alpha: f64) -> Option<Ends> {
        let student = self.student()?;
        let (low, high) = student.interval(alpha)?;
        let t = t_quantile(alpha / 2.0, student.freedom);
        let shift = student.error * self.skewness() * (2.0 * t * t + 1.0) / (6.0 * (self.0.len() as f64).sqrt());
        let is_amount = self.0.iter().all(|&(total, weight)| total >= 0.0 && weight >= 0.0);
        let least = if is_amount { 0.0 } else { f64::NEG_INFINITY };
        Some(((low + shift.min(0.0)).max(least), high + shift.max(0.0)))
    }

    /// The classical cluster-robust t (CR1), with one degree of freedom less than there are units. For a ratio, it is the delta method.
    pub fn cluster_robust(&self) -> Option<Student> {
        let n = self.0.len() as f64;
        let weight = self.weight();
        self.linearized(|_| (n / (n - 1.0)).sqrt() / weight, n - 1.0)
    }

    /// `factor` gives, from a unit's weight, what its residual counts for.
    fn linearized(&self, factor: impl Fn(f64) -> f64, freedom: f64) -> Option<Student> {
        let estimate = self.estimate();
        let scale = self.0.iter().map(|unit| unit.0.abs()).fold(0.0, f64::max);
        let residual = |(total, weight): &(f64, f64)| (total - estimate * weight) / scale;
        // What is only the rounding of equal values is no spread.
        let spread = self.0.iter().any(|unit| residual(unit).abs() > 1e-10);
        let squares = self
            .0
            .iter()
            .map(|unit| if spread { residual(unit) * factor(unit.1) } else { 0.0 })
            .map(|term| term * term);
        let error = scale * squares.sum::<f64>().sqrt();
        (self.0.len() > 1 && error.is_finite() && estimate.is_finite()).then_some(Student { estimate, error, freedom })
    }

    /// The percentile interval of `samples` resamples of the units. It needs two units, and a
    /// weight in every resample.
    pub fn bootstrap(&self, alpha: f64, samples: usize, seed: u64) -> Option<Ends> {
        let units = &self.0[..];
        let mut stream = Stream::new(seed);
        if units.len() < 2 || samples == 0 || !is_level(alpha) {
            return None;
        }
        let resample = |_| {
            let mut total = 0.0;
            let mut weight = 0.0;
            for _ in 0..units.len() {
                let unit = units[stream.below(units.len())];
                total += unit.0;
                weight += unit.1;
            }
            Some(total / weight).filter(|estimate| estimate.is_finite())
        };
        let mut estimates = (0..samples).map(resample).collect::<Option<Vec<_>>>()?;
        let mut quantile = |share: f64| {
            let place = share * (samples - 1) as f64;
            let (_, &mut at, above) = estimates.select_nth_unstable_by(place as usize, f64::total_cmp);
            at + (above.iter().copied().reduce(f64::min).unwrap_or(at) - at) * place.fract()
        };
        Some((quantile(alpha / 2.0), quantile(1.0 - alpha / 2.0)))
    }

    /// The two-sided p-value of the test that flips the sign of each unit's total.
    ///
    /// It is exact if at most 20 totals are not zero, or if those all have one size. Otherwise it
    /// counts among `samples` draws and the observed signs, and so is never zero.
    pub fn sign_flip(&self, samples: usize, seed: u64) -> f64 {
        let totals: Vec<_> = self.0.iter().map(|unit| unit.0).filter(|&total| total != 0.0).collect();
        if totals.iter().all(|total| total.abs() == totals[0].abs()) {
            let left_only = totals.iter().filter(|&&total| total > 0.0).count() as u64;
            return Pairs { left_only, right_only: totals.len() as u64 - left_only, tied: 0 }.mcnemar();
        }
        // A sum in another order may differ in its last bits.
        let bar = totals.iter().sum::<f64>().abs() - 1e-11 * totals.iter().map(|total| total.abs()).sum::<f64>();
        let signed = |totals: &[f64], signs: u64| -> f64 {
            totals.iter().enumerate().map(|(n, total)| f64::from_bits(total.to_bits() ^ (signs >> n << 63))).sum()
        };
        if totals.len() <= EXACT_SIGNS {
            let sums = |half: &[f64]| (0..1 << half.len()).map(|signs| signed(half, signs)).collect::<Vec<_>>();
            let [first, second] = <[_; 2]>::from(totals.split_at(totals.len() / 2)).map(sums);
            let hits: usize = first.iter().map(|a| second.iter().filter(|&b| (a + b).abs() >= bar).count()).sum();
            return hits as f64 / (first.len() * second.len()) as f64;
        }
        let mut stream = Stream::new(seed);
        let mut draw = || totals.chunks(64).map(|chunk| signed(chunk, stream.bits())).sum::<f64>();
        (1 + (0..samples).filter(|_| draw().abs() >= bar).count()) as f64 / (1 + samples) as f64
    }
}
