//! Packs the seed's files into an ISO 9660 image, in memory and without reading the clock.

use hadris_fs::{Content, Node, Tree};
use hadris_iso::{IsoId, IsoOptions};
use hadris_storage::{BlockSize, MemDevice};

use crate::Error;

/// The label that guests look for. Ignition knows it only in lower case.
pub const VOLUME_LABEL: &str = "cidata";

const SECTOR_BYTES: u32 = 2048;

pub(crate) fn pack(files: &[(&str, &[u8])]) -> Result<Vec<u8>, Error> {
    let mut tree = Tree::new();
    for (name, content) in files {
        tree.insert(name, Node::file(Content::bytes(content.to_vec())))
            .map_err(failed)?;
    }
    // Plain ISO 9660 cannot spell `user-data`, and readers differ in the extension they know.
    let options = IsoOptions::new()
        .with_id(IsoId::Volume, VOLUME_LABEL)
        .with_joliet()
        .with_rock_ridge();
    let size = hadris_iso::plan(&tree, &options).map_err(failed)?.size();
    let image = vec![0; usize::try_from(size).map_err(failed)?];
    let sector = BlockSize::new(SECTOR_BYTES).ok_or_else(|| failed("invalid sector size"))?;
    let mut device = MemDevice::new(image, sector);
    hadris_iso::sync::write(&mut device, &tree, &options).map_err(failed)?;
    Ok(device.into_inner())
}

fn failed(cause: impl ToString) -> Error {
    Error::write("the ISO", cause)
}
