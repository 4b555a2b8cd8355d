//! Errors and results on their way to Python.

use pyo3::prelude::*;
use serde::Serialize;

use sealrun::{Error, ErrorKind, Result};

/// A result as JSON, and as text for people.
pub type Shown = (String, String);

pub fn shown(value: &impl Serialize, text: String) -> Shown {
    (sealrun_core::json::to_value(value).to_string(), text)
}

/// Does the work without the GIL, and makes its error an exception.
pub fn detached<T: Send>(py: Python<'_>, work: impl FnOnce() -> Result<T> + Send) -> PyResult<T> {
    py.detach(work).map_err(|error| exception(py, &error).unwrap_or_else(|failure| failure))
}

fn exception(py: Python<'_>, error: &Error) -> PyResult<PyErr> {
    let class = if error.kind() == ErrorKind::Evidence { "EvidenceError" } else { "Error" };
    let made = py.import("sealrun._errors")?.getattr(class)?.call1((sealrun::internals::error_text(error),))?;
    Ok(PyErr::from_value(made))
}
