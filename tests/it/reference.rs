//! Every method against SciPy, statsmodels, ppi-python, scikit-learn, krippendorff or R. `fixtures/reference.py` makes the seeded tables,
//! has the program analyze them, and computes the same with those.

use std::process::Command;

use crate::support::{Lab, PROJECT, Said};

pub fn compare(part: &str) {
    let lab = Lab::empty();
    let mut python = Command::new("python3");
    python.args([&format!("{PROJECT}/tests/it/fixtures/reference.py"), env!("CARGO_BIN_EXE_audit"), part]);
    let output = python.current_dir(lab.path(".")).env("AUDIT_HOME", "home").output().unwrap();
    print!("{}", Said::from(output).exits(0).says("numbers agree").out);
}

#[test]
#[ignore = "needs SciPy and statsmodels"]
fn summaries() {
    compare("summaries");
}

#[test]
#[ignore = "needs SciPy and statsmodels"]
fn contrasts() {
    compare("contrasts");
}

#[test]
#[ignore = "needs SciPy and statsmodels"]
fn clusters() {
    compare("clusters");
}

#[test]
#[ignore = "needs SciPy and statsmodels"]
fn power() {
    compare("power");
}

#[test]
#[ignore = "needs statsmodels, and R with lme4"]
fn mixed_models() {
    compare("mixed_models");
}

#[test]
#[ignore = "needs SciPy and R"]
fn pseudomedians() {
    compare("pseudomedians");
}

#[test]
#[ignore = "needs ppi-python"]
fn corrected() {
    compare("corrected");
}

#[test]
#[ignore = "needs scikit-learn and krippendorff"]
fn agreement() {
    compare("agreement");
}
