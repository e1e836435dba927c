//! Whether a VM that has run should be on another host.

use capve_api::ProxmoxHostMaintenanceSpec;
use capve_proxmox_types::NodeName;

use crate::cordon::{Cordon, Order};
pub use crate::record::Move;
use crate::{Record, VmSpec};

impl Move {
    pub fn touches(&self, host: &str) -> bool {
        self.from.as_str() == host || self.to.as_str() == host
    }
}

/// Where a VM is asked to go.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Goal {
    /// `None` for any host that fits.
    pub host: Option<String>,
    /// It goes back to a host that is still cordoned for others.
    pub is_return: bool,
    /// It starts only while fewer migrations than this are under way on its site.
    pub max_parallel: usize,
}

impl Goal {
    /// A drain goes before a return, and that before a person's wish.
    pub fn of(desired: &VmSpec, record: &Record, host: &NodeName) -> Option<Self> {
        if let Some(cordon) = ordered(desired, host, Order::Leave) {
            return Some(Self {
                host: None,
                is_return: false,
                max_parallel: cordon.max_parallel,
            });
        }
        let mut left = record
            .displaced_from
            .iter()
            .take_while(|home| *home != host);
        if let Some(cordon) = left.find_map(|home| ordered(desired, home, Order::Return)) {
            return Some(Self {
                host: Some(cordon.host.clone()),
                is_return: true,
                max_parallel: cordon.max_parallel,
            });
        }
        let wanted = desired.move_to.filter(|wanted| *wanted != host.as_str());
        wanted.map(Self::to)
    }

    pub fn to(host: &str) -> Self {
        let max_parallel = ProxmoxHostMaintenanceSpec::DEFAULT_PARALLEL.into();
        Self {
            host: Some(host.into()),
            is_return: false,
            max_parallel,
        }
    }
}

fn ordered<'a>(desired: &VmSpec<'a>, host: &NodeName, order: Order) -> Option<&'a Cordon> {
    (desired.cordons.iter()).find(|cordon| cordon.host == host.as_str() && cordon.order == order)
}

/// The hosts that a VM on `host` may yet have to return to. Once it is back on one, that and the
/// later ones are done with.
pub(crate) fn still_displaced_from(
    desired: &VmSpec,
    record: &Record,
    host: &NodeName,
) -> Vec<NodeName> {
    let is_back = |home: &NodeName| home == host && ordered(desired, home, Order::Leave).is_none();
    let left = record
        .displaced_from
        .iter()
        .take_while(|home| !is_back(home));
    left.filter(|home| desired.is_cordoned(home.as_str()))
        .cloned()
        .collect()
}
