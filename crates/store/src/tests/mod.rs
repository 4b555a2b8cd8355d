mod edges;
mod journals;

#[cfg(target_os = "linux")]
mod leases;
