//! What the images of a namespace have for a machine.

use capve_api::{ProxmoxImage, ProxmoxMachineSpec};
use capve_plan::access::Access;
use capve_plan::image::{ChosenImage, ImageRecord, choice, readiness};
use capve_plan::{Problem, Reason};
use kube::ResourceExt;

use super::status;
use crate::controllers::harness::SiteAccess;
use crate::k8s::{self, Caches, Key};

/// The image for a machine of `spec` and this Kubernetes version on `site`, if it uses one.
pub(crate) fn chosen(
    caches: &Caches,
    site: &SiteAccess,
    spec: &ProxmoxMachineSpec,
    version: Option<&str>,
) -> Option<ChosenImage> {
    if !spec.uses_image() {
        return None;
    }
    let images = (caches.images).lookup(&Key::images(k8s::namespace(&*site.cluster)));
    // An image that has not reached Proxmox yet may turn out to be on this site.
    let is_on_site = |image: &ProxmoxImage| {
        let its_site = caches.cluster_of_image(image).and_then(|cluster| {
            let access = Access::for_new(&cluster.spec, image.spec.failure_domain.as_deref());
            access.ok()?.site(&cluster).ok()
        });
        (its_site.zip(site.id())).is_none_or(|(its, own)| its.may_be(&own))
    };
    let offers = |image: &ProxmoxImage| {
        if readiness::is_ready(image) {
            return Ok(ImageRecord::of(image)?.offers());
        }
        let (name, why) = (image.name_any(), status::why_not_ready(image));
        let message = format!("the ProxmoxImage {name} {why}");
        Err(Problem::new(Reason::WaitingForImage, message))
    };
    choice::of(
        spec,
        version,
        images.iter().map(|it| &**it),
        is_on_site,
        offers,
    )
}
