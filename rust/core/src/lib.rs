//! The kernels and algorithms of itlearn. Each module imports only those listed before it:
//! [`runtime`], [`numeric`], [`random`], [`bandits`].

#[macro_use]
mod error;
#[macro_use]
pub mod runtime;
#[macro_use]
pub mod numeric;
pub mod bandits;
pub mod random;

pub use error::{Error, Result};
