//! What a controller remembers of one object. A restart loses it, which costs only time.

use capve_engine::{Memory, Wake};
use capve_plan::Record;

pub(crate) struct ObjectMemory<T> {
    pub wake: Wake,
    pub state: T,
    /// By the name in each VM's record.
    vms: Vec<(String, Memory)>,
}

impl<T: Default> ObjectMemory<T> {
    pub(super) fn new(wake: Wake) -> Self {
        Self {
            wake,
            state: T::default(),
            vms: Vec::new(),
        }
    }

    /// The memory of the record's VM. A record that `is_stored` at first sight is an earlier
    /// manager's.
    pub fn vm(&mut self, record: &Record, is_stored: bool) -> &mut Memory {
        let known = self.vms.iter().position(|(name, _)| *name == record.name);
        let position = known.unwrap_or_else(|| {
            let memory = match is_stored {
                true => Memory::resumed(self.wake.clone(), record),
                false => Memory::new(self.wake.clone()),
            };
            self.vms.reserve_exact(1);
            self.vms.push((record.name.clone(), memory));
            self.vms.len() - 1
        });
        &mut self.vms[position].1
    }

    pub fn known(&self, name: &str) -> Option<&Memory> {
        self.vms
            .iter()
            .find_map(|(known, memory)| (known == name).then_some(memory))
    }

    pub fn vms(&mut self) -> impl Iterator<Item = &mut Memory> {
        self.vms.iter_mut().map(|(_, memory)| memory)
    }

    pub fn retain(&mut self, is_kept: impl Fn(&str) -> bool) {
        self.vms.retain(|(name, _)| is_kept(name));
    }

    pub(super) fn end_pass(&mut self) {
        self.vms().for_each(Memory::end_pass);
    }
}
