//! Reports: where the time went, by function or by stack.

mod builder;
mod comparison;
mod driver;
mod flat;
mod forbid;
pub mod formats;
mod functions;
mod model;
mod on_cpu;
mod partial_flat;
mod partial_tree;
mod summary;
mod tasks;
mod tree;
mod tree_folder;
mod waiting;

pub use comparison::{Change, Comparison, FunctionChange};
pub use driver::Request;
pub use forbid::Rule;
pub use functions::{Function, Kind};
pub use model::Profile;
pub use summary::{Grouping, Row, Section, SortKey};
pub use tree::{CallTree, Cost, Metric, Node, NodeId, ROOT};
pub use waiting::Waiting;
