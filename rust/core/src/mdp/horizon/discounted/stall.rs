//! Telling a search that still gains from one that only shuffles tied actions.

/// Exact evaluations in a row without any gain, after which only rounding can be the obstacle.
const PATIENCE: usize = 4;

pub struct StallDetector {
    /// Each state's best value so far.
    record: Vec<f64>,
    least_radius: f64,
    idle: usize,
}

impl StallDetector {
    pub fn new() -> StallDetector {
        StallDetector { record: Vec::new(), least_radius: f64::INFINITY, idle: 0 }
    }

    pub fn is_faltering(&self) -> bool {
        self.idle > 0
    }

    pub fn is_stuck(&self) -> bool {
        self.idle >= PATIENCE
    }

    /// Takes in the radius of a greedy step's residual.
    pub fn note_radius(&mut self, radius: f64) {
        if radius < 0.7 * self.least_radius {
            (self.least_radius, self.idle) = (radius, 0);
        }
    }

    /// Takes in a policy's values, and how far each may be wrong. Returns whether any has fallen.
    pub fn note_values(
        &mut self,
        values: &[f64],
        offset: f64,
        error_margin: impl Fn(f64) -> f64,
    ) -> bool {
        self.record.resize(values.len(), f64::NEG_INFINITY);
        let (mut fell, mut rose) = (false, false);
        for (best, &value) in self.record.iter_mut().zip(values) {
            let (change, margin) = (value + offset - *best, 2.0 * error_margin(value));
            (fell, rose) = (fell || change < -margin, rose || change > margin);
            *best = best.max(value + offset);
        }
        self.idle = if rose { 0 } else { self.idle + 1 };
        fell
    }
}
