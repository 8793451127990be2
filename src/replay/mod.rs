mod follower;
pub use follower::Follower;
