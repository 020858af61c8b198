//! What a run turns on and off.

use anyhow::Result;

/// The events that a run turns on and off. All calls but one come from the same thread.
pub trait Switch: Send + Sync + 'static {
    /// Called only if there is a command, on the thread that is about to fork it.
    fn before_launch(&self) -> Result<()> {
        Ok(())
    }
    /// Whether the command is to wait for [`Self::before_exec`].
    fn needs_pid(&self) -> bool {
        false
    }
    /// Called on another thread, between the command's fork and its exec.
    fn before_exec(&self, _pid: u32) -> Result<()> {
        Ok(())
    }
    /// Starts measuring.
    fn enable(&self) -> Result<()>;
    /// Stops measuring. Called only after `enable`.
    fn disable(&self) -> Result<()>;
}
