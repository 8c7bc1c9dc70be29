pub mod arms;
pub mod experiment;
pub mod identify;
pub mod noise;
pub mod outcome;
mod question;
