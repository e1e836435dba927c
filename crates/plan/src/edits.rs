//! What an edit of `tags`, `description` or `startOnHostBoot` changes in a running VM's config.
//!
//! Only a field that was edited is written, and of it only what the manifest put there goes.

use std::ops::Range;

use capve_proxmox_types::{ConfigUpdate, Tags, VmConfig, grammar};

use crate::claims::short_digest;
use crate::hardware::{self, invalid};
use crate::record::Fingerprint;
use crate::{History, LiveSettings, Problem, Record, TAG, VmSpec, marks};

impl LiveSettings {
    pub(crate) fn of(desired: &VmSpec) -> Self {
        let tags = desired.spec.tags.iter();
        let text = marks::users_text(desired.description());
        Self {
            tags: tags.map(|tag| tag.trim().to_ascii_lowercase()).collect(),
            description: Fingerprint::of(&Vec::from_iter(text.trim().lines())),
            start_on_host_boot: desired.spec.start_on_host_boot,
            pool: desired.pool().map(String::from),
        }
    }
}

impl Fingerprint {
    fn of(lines: &[&str]) -> Option<Self> {
        let trimmed = Vec::from_iter(lines.iter().map(|line| line.trim()));
        (!lines.is_empty()).then(|| Self {
            lines: lines.len(),
            digest: short_digest(&trimmed.join("\n")),
        })
    }

    fn find(&self, lines: &[&str]) -> Option<Range<usize>> {
        let mut windows = lines.windows(self.lines.max(1));
        let start = windows.position(|window| Self::of(window).as_ref() == Some(self))?;
        Some(start..start + self.lines)
    }
}

/// The write that brings `config` from any version in the record's history to the manifest's.
pub(crate) fn update(
    desired: &VmSpec,
    record: &Record,
    config: &VmConfig,
) -> Result<ConfigUpdate, Problem> {
    let history = &record.live;
    let mut update = ConfigUpdate::new();
    let mut write = |field, key, value: Option<String>| {
        let written = match value {
            None => Ok(()),
            Some(value) if value.is_empty() => update.delete(key),
            Some(value) => update.set(key, value),
        };
        written.map_err(invalid(field))
    };
    if history.is_edited(|one| &one.tags) {
        write("tags", "tags", tags(desired, history, config)?)?;
    }
    if history.is_edited(|one| &one.description) {
        let notes = notes(desired, history, config);
        write("description", "description", notes)?;
    }
    if history.is_edited(|one| one.start_on_host_boot) {
        let wanted = hardware::starts_on_host_boot(desired, record);
        let changed = (wanted != config.flag("onboot")).then(|| wanted.to_string());
        write("startOnHostBoot", "onboot", changed)?;
    }
    Ok(update)
}

/// The new list, if it differs. Others' tags stay as they are written.
fn tags(
    desired: &VmSpec,
    history: &History<LiveSettings>,
    config: &VmConfig,
) -> Result<Option<String>, Problem> {
    let wanted = Tags::new(&desired.spec.tags).map_err(invalid("tags"))?;
    let was_asked = |tag: &str| history.iter().any(|one| one.tags.contains(tag));
    let stays = |tag: &&str| {
        let tag = tag.to_ascii_lowercase();
        tag == TAG || wanted.contains(&tag) || !was_asked(&tag)
    };
    let (present, missing) = (config.tags(), wanted.difference(&config.tags()));
    let kept = grammar::list(config.get("tags").unwrap_or_default()).filter(stays);
    let list = Vec::from_iter(kept.chain(missing.iter())).join(";");
    Ok((Tags::read(&list) != present).then_some(list))
}

/// The new notes, if they differ. A description that an admin has reworded is theirs, and stays.
fn notes(desired: &VmSpec, history: &History<LiveSettings>, config: &VmConfig) -> Option<String> {
    let (above, block) = marks::split_at_block(config.description().unwrap_or_default());
    let mut lines = Vec::from_iter(above.lines());
    let text = marks::users_text(desired.description());
    let new = Vec::from_iter(text.trim().lines());
    let wanted = Fingerprint::of(&new);
    let versions = history.iter().filter_map(|one| one.description.as_ref());
    // One version may be a part of another, so the longest counts.
    let found = versions
        .filter_map(|version| Some((version.find(&lines)?, Some(version) == wanted.as_ref())))
        .max_by_key(|(place, is_wanted)| (place.len(), !is_wanted));
    match found {
        Some((_, true)) => return None,
        None if new.is_empty() => return None,
        Some((place, false)) => drop(lines.splice(place, new)),
        None => lines = [new, vec![""], lines].concat(),
    }
    let notes = format!("{}\n\n{block}", lines.join("\n").trim_end());
    Some(notes.trim().to_owned())
}
