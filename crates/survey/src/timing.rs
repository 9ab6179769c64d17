//! Repeating a measurement, and summing it up.

use std::time::{Duration, Instant};

use anyhow::Result;

const FEWEST_SAMPLES: usize = 3;

/// The time to spend on one figure.
#[derive(Clone, Copy)]
pub struct Budget(pub Duration);

impl Budget {
    /// The median in µs of the times that `sample` gives, after one that warms up.
    pub fn median(self, mut sample: impl FnMut() -> Result<Duration>) -> Result<f64> {
        sample()?;
        let (deadline, mut times) = (Instant::now() + self.0, Vec::new());
        while times.len() < FEWEST_SAMPLES || Instant::now() < deadline {
            times.push(sample()?);
        }
        Ok(percentile(times, 50))
    }
}

/// In µs. There must be at least one time.
pub fn percentile(mut times: Vec<Duration>, percent: usize) -> f64 {
    times.sort_unstable();
    micros(times[times.len() * percent / 100])
}

pub fn micros(time: Duration) -> f64 {
    time.as_secs_f64() * 1e6
}

/// Runs `work`, and all that it starts, on one core. Waking another takes longer than most calls
/// do, and whether that happens is up to the scheduler.
#[cfg(target_os = "linux")]
pub fn on_one_core(work: impl FnOnce() -> Result<()>) -> Result<()> {
    use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};
    let (all, mut one) = (sched_getaffinity(None)?, CpuSet::new());
    one.set(sched_getcpu());
    sched_setaffinity(None, &one)?;
    let result = work();
    sched_setaffinity(None, &all)?;
    result
}

#[cfg(not(target_os = "linux"))]
pub fn on_one_core(work: impl FnOnce() -> Result<()>) -> Result<()> {
    work()
}
