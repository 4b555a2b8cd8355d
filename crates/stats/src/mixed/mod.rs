//! The binomial mixed model: the log odds of a trial are its fixed effects plus its group's
//! intercept, and the intercepts are normal about zero.

mod laplace;
mod linear;
mod variational;

use linear::{Cholesky, dot};

/// Trials in groups.
#[derive(Debug, Clone)]
pub struct Model {
    terms: usize,
    groups: Vec<Vec<Trial>>,
}

/// One outcome.
#[derive(Debug, Clone)]
pub struct Trial {
    /// Its value of each fixed term, the intercept's 1 included.
    pub terms: Vec<f64>,
    /// Whether it succeeded.
    pub success: bool,
}

/// A fit that converged.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Fit {
    /// Each term's log odds ratio.
    pub estimates: Vec<f64>,
    /// The standard error or the posterior standard deviation of each.
    pub errors: Vec<f64>,
    /// The standard deviation of the groups' intercepts.
    pub group_sd: f64,
}

impl Model {
    /// A model of these groups, if there are trials and all have the same number of terms.
    pub fn new(groups: Vec<Vec<Trial>>) -> Option<Self> {
        let terms = groups.iter().flatten().next()?.terms.len();
        groups.iter().flatten().all(|trial| trial.terms.len() == terms).then_some(Self { terms, groups })
    }

    /// The first term that the ones before it determine, so that its effect can't be told from theirs.
    pub fn redundant_term(&self) -> Option<usize> {
        let mut products = linear::zeros(self.terms);
        self.trials().for_each(|trial| linear::add_outer(&mut products, &trial.terms, 1.0));
        Cholesky::of(products).err()
    }

    fn trials(&self) -> impl Iterator<Item = &Trial> {
        self.groups.iter().flatten()
    }
}

impl Trial {
    fn outcome(&self) -> f64 {
        f64::from(u8::from(self.success))
    }

    fn log_odds(&self, effects: &[f64]) -> f64 {
        dot(&self.terms, effects)
    }
}

fn logistic(log_odds: f64) -> f64 {
    1.0 / (1.0 + libm::exp(-log_odds))
}
