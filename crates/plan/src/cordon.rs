//! What a ProxmoxHostMaintenance means to the machines of its site.

use capve_api::{MaintenanceStrategy, ProxmoxHostMaintenance};

/// A cordoned host of a machine's site.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cordon {
    pub host: String,
    pub order: Order,
    pub max_parallel: usize,
}

/// What the machines of a cordoned host are to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Stay,
    Leave,
    Return,
}

impl Cordon {
    /// `None` once it is lifted.
    pub fn of(maintenance: &ProxmoxHostMaintenance) -> Option<Self> {
        let spec = &maintenance.spec;
        let order = match (&maintenance.metadata.deletion_timestamp, spec.strategy) {
            (Some(_), _) if spec.return_machines == Some(true) => Order::Return,
            (Some(_), _) => return None,
            (None, MaintenanceStrategy::Migrate) => Order::Leave,
            (None, _) => Order::Stay,
        };
        Some(Self {
            host: spec.host.clone(),
            order,
            max_parallel: spec.max_parallel(),
        })
    }
}
