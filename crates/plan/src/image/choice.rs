//! Which ProxmoxImage a machine is made from.

use std::collections::BTreeSet;

use capve_api::{ImageSelector, ProxmoxImage, ProxmoxMachineSpec};

use super::{ChosenImage, Offer};
use crate::placement::list;
use crate::vm_spec::required_version;
use crate::{Problem, Reason};

/// The image that `spec` names, or selects by `version` from those of `images` that are `on_site`.
/// `None` for a machine that is made from a template.
pub fn of<'a>(
    spec: &ProxmoxMachineSpec,
    version: Option<&str>,
    mut images: impl Iterator<Item = &'a ProxmoxImage>,
    on_site: impl Fn(&ProxmoxImage) -> bool,
    offers: impl Fn(&ProxmoxImage) -> Result<Vec<Offer>, Problem>,
) -> Option<ChosenImage> {
    let found = match (&spec.image_ref, &spec.image_selector) {
        (Some(wanted), _) => (images.find(|image| name(image) == wanted.name)).ok_or_else(|| {
            let message = format!("the ProxmoxImage {} does not exist: create it", wanted.name);
            Problem::new(Reason::WaitingForImage, message)
        }),
        (None, Some(selector)) => select(selector, version, images.filter(|it| on_site(it))),
        (None, None) => return None,
    };
    let image = found.as_ref().ok();
    Some(ChosenImage {
        name: image.map(|image| name(image).into()).unwrap_or_default(),
        kubernetes_version: image.and_then(|image| image.spec.kubernetes_version()),
        offers: found.and_then(offers),
    })
}

fn select<'a>(
    selector: &ImageSelector,
    version: Option<&str>,
    images: impl Iterator<Item = &'a ProxmoxImage>,
) -> Result<&'a ProxmoxImage, Problem> {
    let version = required_version(version, "imageSelector")?;
    let is_selected = |image: &&ProxmoxImage| {
        let label = |key| image.metadata.labels.as_ref()?.get(key);
        image.metadata.deletion_timestamp.is_none()
            && (selector.match_labels.iter()).all(|(key, value)| label(key) == Some(value))
    };
    let (found, others): (Vec<_>, Vec<_>) = (images.filter(is_selected))
        .partition(|image| image.spec.kubernetes_version().as_deref() == Some(version));
    match found[..] {
        [image] => Ok(image),
        [] => {
            let labels = selector.match_labels.iter();
            let labels = String::from_iter(
                labels.map(|(key, value)| format!(" and the label {key}={value}")),
            );
            let versions = others.iter().flat_map(|it| it.spec.kubernetes_version());
            let versions = match BTreeSet::from_iter(versions) {
                none if none.is_empty() => String::new(),
                all => format!(". There are images for {}", list(all)),
            };
            let message = format!(
                "no ProxmoxImage of this namespace and site has kubernetesVersion {version}{labels}; capve goes \
                 on when one appears{versions}"
            );
            Err(Problem::new(Reason::TemplateNotFound, message))
        }
        _ => {
            let message = format!(
                "the ProxmoxImages {} all have kubernetesVersion {version}: delete all but one, or tell them \
                 apart with imageSelector.matchLabels",
                list(BTreeSet::from_iter(found.into_iter().map(name)))
            );
            Err(Problem::new(Reason::TemplateAmbiguous, message))
        }
    }
}

fn name(image: &ProxmoxImage) -> &str {
    image.metadata.name.as_deref().unwrap_or_default()
}
