//! The module `sealrun._native`, beneath the Python package in `python/sealrun`. `_native.pyi` there has its types.
//!
//! Results cross as JSON, text or Parquet. No thread of ours ever calls Python: a study's functions are served through a
//! [`study::Channel`], from which a thread of Python's takes requests. So all slow work goes on without the GIL.

mod convert;
mod execution;
mod run;
mod study;

use std::{ffi::OsString, path::PathBuf};

use pyo3::prelude::*;

/// Runs the program `audit`, and gives its exit code.
#[pyfunction]
fn main(py: Python<'_>, path: Option<PathBuf>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| sealrun::internals::main_as(path, arguments))
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(main, module)?)?;
    module.add_class::<execution::Execution>()?;
    module.add_class::<run::Run>()?;
    module.add_class::<study::Channel>()?;
    module.add_class::<study::Study>()
}
