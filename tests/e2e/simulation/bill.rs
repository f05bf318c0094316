//! What AWS would charge for what a world has counted.

use super::world::World;

#[derive(Clone, Copy, Debug, Default)]
pub struct Bill {
    pub invocations: f64,
    /// The invocations that a message or the schedule made, and so not API Gateway.
    pub wakings: f64,
    pub messages: f64,
    /// What is sent to WebSockets.
    pub frames: f64,
    pub read_units: f64,
    pub write_units: f64,
}

/// Prices are millionths of a dollar, as listed for us-east-1.
impl Bill {
    /// What has been counted since the last time.
    pub fn take(world: &World) -> Self {
        std::mem::take(&mut world.lock().bill)
    }

    pub fn table(&self) -> f64 {
        self.read_units * 0.125 + self.write_units * 0.625
    }

    /// An invocation is taken as 30 ms of 512 MB on arm64. A message is sent, received and deleted.
    pub fn total(&self) -> f64 {
        let gateway = self.invocations - self.wakings + self.frames;
        self.table() + gateway + self.invocations * (0.2 + 0.2) + self.messages * 3.0 * 0.4
    }
}
