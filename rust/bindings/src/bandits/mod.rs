pub mod arms;
pub mod identify;
pub mod noise;
