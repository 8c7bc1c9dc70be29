//! Linear solves with the chain of one policy. [`System`] iterates on a chain for as long as it
//! converges fast. Every other solve goes through [`Elimination`]. That takes small, dense and
//! already planned matrices whole, and `method` picks for each component of the rest.

mod chain;
mod elimination;
mod extended;
mod factors;
mod feedback;
pub mod front;
mod krylov;
mod matrix;
mod method;
mod profile;
pub mod residual;
mod small;
mod symbolic;
mod system;
mod tridiagonal;

pub use chain::Side;
pub use elimination::Elimination;
pub use residual::Tolerance;
pub use system::{FEW_STATES, System};
