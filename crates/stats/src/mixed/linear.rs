//! The little linear algebra that the fits need. A symmetric matrix is the rows of its lower triangle.

pub type Symmetric = Vec<Vec<f64>>;

pub fn zeros(size: usize) -> Symmetric {
    (1..=size).map(|length| vec![0.0; length]).collect()
}

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// Adds `scale` times `vector`.
pub fn add(to: &mut [f64], vector: &[f64], scale: f64) {
    to.iter_mut().zip(vector).for_each(|(sum, value)| *sum += scale * value);
}

/// Adds `scale` times the outer product of `vector` with itself.
pub fn add_outer(to: &mut Symmetric, vector: &[f64], scale: f64) {
    to.iter_mut()
        .zip(vector)
        .filter(|(_, value)| **value != 0.0)
        .for_each(|(row, value)| add(row, vector, scale * value));
}

pub fn largest(values: &[f64]) -> f64 {
    values.iter().map(|value| if value.is_nan() { f64::INFINITY } else { value.abs() }).fold(0.0, f64::max)
}

pub struct Cholesky(Symmetric);

impl Cholesky {
    /// An error is the first row at which the matrix is no longer positive definite.
    pub fn of(mut rows: Symmetric) -> Result<Self, usize> {
        for i in 0..rows.len() {
            for j in 0..i {
                rows[i][j] = (rows[i][j] - dot(&rows[i][..j], &rows[j][..j])) / rows[j][j];
            }
            let rest = rows[i][i] - dot(&rows[i][..i], &rows[i][..i]);
            rows[i][i] = (rest > 1e-10 * rows[i][i].abs()).then(|| rest.sqrt()).ok_or(i)?;
        }
        Ok(Self(rows))
    }

    pub fn solve(&self, mut vector: Vec<f64>) -> Vec<f64> {
        for (i, row) in self.0.iter().enumerate() {
            vector[i] = (vector[i] - dot(&row[..i], &vector[..i])) / row[i];
        }
        for (i, row) in self.0.iter().enumerate().rev() {
            vector[i] /= row[i];
            let solved = vector[i];
            add(&mut vector[..i], row, -solved);
        }
        vector
    }

    /// An entry on the diagonal of the inverse.
    pub fn inverse_at(&self, index: usize) -> f64 {
        self.solve((0..self.0.len()).map(|n| f64::from(u8::from(n == index))).collect())[index]
    }
}
