//! The config as it is written.

use super::Config;

impl Config {
    pub fn variable(&self, name: &str) -> Option<String> {
        super::variables::with(self.variables.clone(), || super::variables::get(name))
    }
}
