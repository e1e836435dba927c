//! Tar archives that hold nothing of the building machine: no time and no owner.

use std::io::Write;

use anyhow::Result;
use flate2::Compression;
use flate2::write::GzEncoder;
use tar::{Builder, EntryType, Header};

/// A tar archive of paths, modes and contents, all root's. A folder's path ends in `/`.
pub fn archive(entries: &[(&str, u32, &[u8])]) -> Result<Vec<u8>> {
    let mut archive = Builder::new(Vec::new());
    for &(path, mode, contents) in entries {
        let mut header = Header::new_ustar();
        header.set_entry_type(match path.ends_with('/') {
            true => EntryType::Directory,
            false => EntryType::Regular,
        });
        header.set_mode(mode);
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(0);
        header.set_size(contents.len().try_into()?);
        archive.append_data(&mut header, path, contents)?;
    }
    Ok(archive.into_inner()?)
}

pub fn gzip(bytes: &[u8], compression: Compression) -> Result<Vec<u8>> {
    let mut gzip = GzEncoder::new(Vec::new(), compression);
    gzip.write_all(bytes)?;
    Ok(gzip.finish()?)
}
