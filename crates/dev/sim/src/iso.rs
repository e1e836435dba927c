//! Reads a seed as a guest would: the label and the root directory of an ISO 9660 image.
//!
//! Names come from Joliet if the image has it, else from Rock Ridge, else they are the
//! plain ones. A truncated or malformed image reads as no seed.

use std::collections::BTreeMap;

use bytes::Bytes;

const SECTOR: usize = 2048;
const PRIMARY: u8 = 1;
const SUPPLEMENTARY: u8 = 2;
const TERMINATOR: u8 = 255;

/// Copies a file without its trailing zeros, which are most of a small ISO.
pub fn trim(data: &[u8]) -> Bytes {
    let padding = data
        .rchunks_exact(SECTOR)
        .take_while(|chunk| *chunk == [0; SECTOR])
        .count();
    Bytes::copy_from_slice(
        data.get(..data.len() - padding * SECTOR)
            .unwrap_or_default(),
    )
}

/// Undoes [`trim`].
pub fn pad(data: &[u8], size: u64) -> Bytes {
    let mut whole = vec![0; usize::try_from(size).unwrap_or_default()];
    if let Some(start) = whole.get_mut(..data.len()) {
        start.copy_from_slice(data);
    }
    whole.into()
}

/// The files of a trimmed image of `size` bytes, if it is labelled `cidata`.
pub fn read_seed(data: &[u8], size: u64) -> Option<BTreeMap<String, Vec<u8>>> {
    // Anything else, such as a disk, may be far too large to pad.
    data.get(16 * SECTOR + 1..)?.strip_prefix(b"CD001")?;
    // A drive fills up the last sector, which some writers leave short.
    let image = pad(data, size.next_multiple_of(SECTOR as u64));
    let descriptors = || {
        let sectors = image.chunks_exact(SECTOR).skip(16);
        sectors.take_while(|d| d.get(1..6) == Some(b"CD001") && d.first() != Some(&TERMINATOR))
    };
    let primary = descriptors().find(|d| d.first() == Some(&PRIMARY))?;
    let label = primary
        .get(40..72)?
        .split(|byte| *byte == 0)
        .next()?
        .trim_ascii_end();
    if (label != b"cidata" && label != b"CIDATA") || number(primary, 80)? > image.len() / SECTOR {
        return None;
    }
    let joliet =
        descriptors().find(|d| d.first() == Some(&SUPPLEMENTARY) && d.get(88..90) == Some(b"%/"));
    let root = extent(&image, joliet.unwrap_or(primary).get(156..190)?)?;

    let mut files = BTreeMap::new();
    for mut sector in root.chunks(SECTOR) {
        while let Some(&length) = sector.first().filter(|length| **length > 0) {
            let (record, rest) = sector.split_at_checked(length.into())?;
            sector = rest;
            let is_directory = record.get(25)? & 2 != 0;
            if !is_directory {
                files.insert(
                    name(record, joliet.is_some())?,
                    extent(&image, record)?.to_vec(),
                );
            }
        }
    }
    Some(files)
}

fn number(bytes: &[u8], at: usize) -> Option<usize> {
    u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?)
        .try_into()
        .ok()
}

fn extent<'a>(image: &'a [u8], record: &[u8]) -> Option<&'a [u8]> {
    match number(record, 10)? {
        0 => Some(&[]),
        length => image
            .get(number(record, 2)?.checked_mul(SECTOR)?..)?
            .get(..length),
    }
}

fn name(record: &[u8], joliet: bool) -> Option<String> {
    let length = usize::from(*record.get(32)?);
    let raw = record.get(33..33 + length)?;
    let name = if joliet {
        let units = raw
            .as_chunks()
            .0
            .iter()
            .map(|pair| u16::from_be_bytes(*pair));
        char::decode_utf16(units)
            .collect::<Result<String, _>>()
            .ok()?
    } else if let Some(name) = record.get(33 + (length | 1)..).and_then(rock_ridge_name) {
        return Some(name);
    } else {
        String::from_utf8_lossy(raw).to_lowercase()
    };
    Some(name.trim_end_matches(";1").trim_end_matches('.').to_owned())
}

fn rock_ridge_name(mut entries: &[u8]) -> Option<String> {
    loop {
        let length = *entries.get(2).filter(|length| **length >= 4)?;
        let (entry, rest) = entries.split_at_checked(length.into())?;
        if entry.starts_with(b"NM") {
            return String::from_utf8(entry.get(5..)?.to_vec()).ok();
        }
        entries = rest;
    }
}
