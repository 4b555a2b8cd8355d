//! The normal, t and binomial distributions.

use statrs::distribution::{ContinuousCDF, Normal, StudentsT};

use super::threshold;

pub fn normal_cdf(z: f64) -> f64 {
    libm::erfc(-z / std::f64::consts::SQRT_2) / 2.0
}

/// The value that a standard normal exceeds with probability `tail`.
pub fn normal_quantile(tail: f64) -> f64 {
    -Normal::standard().inverse_cdf(tail)
}

pub fn t_cdf(t: f64, freedom: f64) -> f64 {
    StudentsT::new(0.0, 1.0, freedom).map_or(f64::NAN, |distribution| distribution.cdf(t))
}

/// The value that t exceeds with probability `tail`, which is at most a half.
pub fn t_quantile(tail: f64, freedom: f64) -> f64 {
    // The library's own inverse loses digits at many degrees of freedom.
    threshold(0.0, 1.0 / tail, |t| t_cdf(-t, freedom) <= tail)
}

pub fn binomial_mass(k: u64, n: u64, p: f64) -> f64 {
    let k = k as f64;
    let n = n as f64;
    let part = |count: f64, chance: f64| if count == 0.0 { 0.0 } else { count * libm::log(chance) };
    let ways = libm::lgamma(n + 1.0) - libm::lgamma(k + 1.0) - libm::lgamma(n - k + 1.0);
    libm::exp(ways + part(k, p) + part(n - k, 1.0 - p))
}

/// The chance of at most `k` successes. The terms are summed outwards from `k`, which stays exact
/// for counts at which a continued fraction runs out of steps.
pub fn binomial_cdf(k: u64, n: u64, p: f64) -> f64 {
    if k >= n || p == 0.0 {
        return 1.0;
    }
    if k as f64 > n as f64 * p {
        return 1.0 - binomial_cdf(n - k - 1, n, 1.0 - p);
    }
    let mut term = binomial_mass(k, n, p);
    let mut sum = term;
    for i in (1..=k).rev() {
        if term <= sum * 1e-17 {
            break;
        }
        term *= i as f64 / (n - i + 1) as f64 * (1.0 - p) / p;
        sum += term;
    }
    sum
}
