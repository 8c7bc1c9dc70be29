//! Linear solves with the chain of one policy. [`System`] serves discounted chains, most of which
//! iteration solves quickly. [`Elimination`] needs no discount, and goes component by component.

mod chain;
mod elimination;
mod factors;
mod feedback;
pub mod front;
mod krylov;
mod matrix;
mod method;
mod profile;
mod refined;
pub mod residual;
mod stages;
mod symbolic;
mod system;
mod tiny;

pub use chain::Side;
pub use elimination::Elimination;
pub use residual::Tolerance;
pub use system::{FEW_STATES, System};
