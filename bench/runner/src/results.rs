//! The samples taken so far, and their medians.

use std::collections::HashMap;

/// Samples by server and workload. `None` is a sample that failed.
#[derive(Default)]
pub struct Results(HashMap<(&'static str, &'static str), Vec<Option<f64>>>);

impl Results {
    pub fn record(&mut self, server: &'static str, workload: &'static str, sample: Option<f64>) {
        self.0.entry((server, workload)).or_default().push(sample);
    }

    /// The median, unless any sample failed.
    pub fn figure(&self, server: &'static str, workload: &'static str) -> Option<f64> {
        let samples = self.0.get(&(server, workload))?;
        median(samples.iter().copied().collect::<Option<_>>()?)
    }

    pub fn any_failed(&self) -> bool {
        self.0.values().flatten().any(Option::is_none)
    }
}

pub fn median(mut samples: Vec<f64>) -> Option<f64> {
    samples.sort_by(f64::total_cmp);
    let upper = samples.get(samples.len() / 2)?;
    Some(upper.midpoint(samples[(samples.len() - 1) / 2]))
}
