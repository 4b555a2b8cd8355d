//! Figures that are no mean of the samples' values, but a formula over their sums, such as perplexity and F1.

/// Labels from 0 up to this are told apart.
const MAX_CLASSES: usize = 64;

/// Such a figure of a log.
#[derive(Debug, Clone, PartialEq)]
pub struct Pooled {
    pub name: String,
    pub formula: Formula,
    /// The scores that hold its parts, in the order of [`Formula::parts`].
    pub parts: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Formula {
    /// exp(-log-likelihood per sample)
    Perplexity,
    /// exp(-log-likelihood per word or byte)
    WeightedPerplexity,
    BitsPerByte,
    /// The share of all instructions that were followed.
    Share,
    /// Of the label 1, among the labels 0 and 1.
    F1,
    /// Matthews' correlation coefficient.
    Correlation,
}

impl Formula {
    /// What each sample has.
    pub fn parts(self) -> &'static [&'static str] {
        match self {
            Self::Perplexity => &["log_likelihood"],
            Self::WeightedPerplexity | Self::BitsPerByte => &["log_likelihood", "length"],
            Self::Share => &["passed", "count"],
            Self::F1 | Self::Correlation => &["target", "prediction"],
        }
    }

    /// The least and the greatest figure, if both exist.
    pub fn range(self) -> Option<[f64; 2]> {
        match self {
            Self::Share | Self::F1 => Some([0.0, 1.0]),
            Self::Correlation => Some([-1.0, 1.0]),
            _ => None,
        }
    }

    /// What a sample with these parts adds to the sums. None if it has a label that the formula doesn't take.
    pub fn terms(self, parts: &[f64]) -> Option<Vec<f64>> {
        let class = |label: f64, classes: usize| (0..classes).find(|&class| class as f64 == label);
        match (self, parts) {
            (Self::Perplexity, &[log_likelihood]) => Some(vec![log_likelihood, 1.0]),
            (Self::F1, &[target, prediction]) => {
                class(target, 2).and(class(prediction, 2)).map(|_| vec![2.0 * target * prediction, target + prediction])
            }
            (Self::Correlation, &[target, prediction]) => {
                // The samples, the right ones, and then for each class how often it is the target and is predicted.
                let target = class(target, MAX_CLASSES)?;
                let prediction = class(prediction, MAX_CLASSES)?;
                let mut terms = vec![0.0; 4 + 2 * target.max(prediction)];
                terms[0] = 1.0;
                terms[1] = f64::from(u8::from(target == prediction));
                terms[2 + 2 * target] = 1.0;
                terms[3 + 2 * prediction] = 1.0;
                Some(terms)
            }
            (Self::WeightedPerplexity | Self::BitsPerByte | Self::Share, &[total, size]) => Some(vec![total, size]),
            _ => None,
        }
    }

    /// The figure of all these samples' terms.
    pub fn over(self, terms: &[Vec<f64>]) -> Option<f64> {
        self.of_sums(&sums(terms))
    }

    /// The figure without each of the samples in turn.
    pub fn without_each(self, terms: &[Vec<f64>]) -> Option<Vec<f64>> {
        let all = sums(terms);
        let without = |own: &Vec<f64>| {
            let mut rest = all.clone();
            rest.iter_mut().zip(own).for_each(|(sum, term)| *sum -= term);
            self.of_sums(&rest)
        };
        terms.iter().map(without).collect()
    }

    fn of_sums(self, sums: &[f64]) -> Option<f64> {
        let (&[first, second], classes) = sums.split_first_chunk()?;
        // Like scikit-learn, which lm-eval calls, F1 and the correlation are 0 where they are undefined.
        let or_zero = |top: f64, bottom: f64| if bottom == 0.0 { 0.0 } else { top / bottom };
        let figure = match self {
            Self::Perplexity | Self::WeightedPerplexity => libm::exp(-first / second),
            Self::BitsPerByte => -first / second / std::f64::consts::LN_2,
            Self::Share => first / second,
            Self::F1 => or_zero(first, second),
            Self::Correlation => {
                let samples = first;
                let right = second;
                let dot = |a: usize, b: usize| classes.chunks(2).map(|class| class[a] * class[b]).sum::<f64>();
                let spread = (samples * samples - dot(0, 0)) * (samples * samples - dot(1, 1));
                or_zero(right * samples - dot(0, 1), spread.sqrt())
            }
        };
        Some(figure).filter(|figure| figure.is_finite())
    }
}

fn sums(terms: &[Vec<f64>]) -> Vec<f64> {
    let mut sums = vec![0.0; terms.iter().map(Vec::len).max().unwrap_or(0)];
    for own in terms {
        sums.iter_mut().zip(own).for_each(|(sum, term)| *sum += term);
    }
    sums
}
