//! The replicas of an upstream: one for each address of each of its servers.

mod balancer;
mod breakers;
mod clock;
mod evidence;
mod health;
mod load;
mod replica;
mod set;
mod settings;
mod standing;
mod verdict;

pub use balancer::{Balancer, Choice, Plan};
pub use evidence::Suspicion;
pub use health::{HealthCheck, HealthReport};
pub use replica::{Activity, Replica};
pub use set::Replicas;
pub use settings::{ReplicaSettings, Resolver};
