//! A lease in the place of the lock on a run.

use std::{fs::File, sync::Arc, time::Duration};

use rustix::fs::{Mode, OFlags, open};

use crate::{device::Device, disk::RunDir, lease::Lease};

const SHORT: Duration = Duration::from_millis(60);
const ENDLESS: Duration = Duration::from_secs(60);

#[test]
fn a_lease_stands_in_for_a_lock_that_fails_and_for_one_that_a_replaced_holder_keeps() {
    let dir = tempfile::tempdir().unwrap();
    let run = dir.path().join("run");
    let held = File::open(dir.path()).unwrap();
    held.lock().unwrap();
    let locks = |lease: Option<&Arc<Lease>>| {
        let writer = RunDir::existing(&run, Device { lease: lease.cloned(), ..Device::default() });
        // A file that is opened only as a path can't be locked at all.
        [OFlags::PATH, OFlags::RDONLY]
            .map(|how| writer.lock(open(dir.path(), how, Mode::empty()).unwrap().into()).is_ok())
    };
    let first = Lease::take_for(&run, ENDLESS).unwrap();
    let second = Lease::take_for(&run, SHORT).unwrap();
    assert_eq!([None, Some(&first), Some(&second)].map(locks), [[false, false], [true, false], [true, true]]);
}
