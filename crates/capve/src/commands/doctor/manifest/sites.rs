//! Deals a manifest out to its sites, with the specs that hold on each.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use capve_api::{ProxmoxClusterSpec, ProxmoxIdentity, ProxmoxImage, ProxmoxImageSpec};
use capve_plan::access::{Access, Source};
use capve_plan::effective;
use capve_plan::image::shared;
use serde_json::Value;

use super::{Group, Manifest, Object, Origin};

/// What a manifest asks of one site.
#[derive(Default)]
pub struct SiteManifest {
    /// See [`Access::key`].
    pub key: Option<String>,
    /// The names of the failure domains on it.
    pub domains: BTreeSet<String>,
    pub region: Option<String>,
    /// The name of its credentials Secret, and that Secret if the files have it.
    pub secret_name: Option<String>,
    pub secret: Option<Object<Value>>,
    pub manifest: Manifest,
}

impl SiteManifest {
    pub fn label(&self) -> String {
        match &self.key {
            None => "default".into(),
            Some(_) => Vec::from_iter(self.domains.iter().cloned()).join("+"),
        }
    }
}

impl Manifest {
    /// The default site comes first. It has all that belongs to no cluster of the files.
    pub fn sites(&self) -> Vec<SiteManifest> {
        let mut sites = vec![SiteManifest::default()];
        for (position, cluster) in self.clusters.iter().enumerate() {
            for access in Access::all(&cluster.spec) {
                let known = sites.iter().position(|site| site.key == access.key);
                let index = known.unwrap_or(sites.len());
                if known.is_none() {
                    sites.push(SiteManifest::default());
                }
                self.deal(position, &access, &mut sites[index]);
            }
        }
        for image in self.images.iter().filter(|it| it.spec.cluster().is_none()) {
            self.deal_shared(image, &mut sites);
        }
        let own = &mut sites[0].manifest;
        (own.groups).extend(
            self.groups
                .iter()
                .filter(|it| it.cluster.is_none())
                .cloned(),
        );
        let stray = |image: &&Object<ProxmoxImageSpec>| {
            image.spec.cluster().is_some() && self.cluster_of_image(image).is_none()
        };
        own.images.extend(self.images.iter().filter(stray).cloned());
        if self.clusters.is_empty() {
            own.identities.clone_from(&self.identities);
            let secret = self.identities.first().map(|it| &it.spec.spec.secret_name);
            sites[0].secret = secret.and_then(|name| self.secret(name, None));
        }
        sites
    }

    pub fn identity(&self, name: &str) -> Option<&Object<Arc<ProxmoxIdentity>>> {
        self.identities.iter().find(|it| it.origin.name == name)
    }

    /// The position of the image's cluster, or else of one beside it. A shared image has none.
    pub fn cluster_of_image(&self, image: &Object<ProxmoxImageSpec>) -> Option<usize> {
        image.spec.cluster()?;
        let near = (self.clusters.iter().enumerate())
            .filter(|(_, it)| it.origin.shares_namespace(&image.origin));
        let nearest = near.min_by_key(|(_, it)| it.origin.name != image.spec.cluster_name);
        nearest.map(|(position, _)| position)
    }

    fn secret(&self, name: &str, beside: Option<&Origin>) -> Option<Object<Value>> {
        let mut named = self.secrets.iter().filter(|it| it.origin.name == name);
        (named.find(|it| beside.is_none_or(|user| it.origin.shares_namespace(user)))).cloned()
    }

    /// Gives a shared image to the site that a cluster reaches with the same credentials, or else to
    /// the default one.
    fn deal_shared(
        &self,
        Object { spec, origin }: &Object<ProxmoxImageSpec>,
        sites: &mut [SiteManifest],
    ) {
        let stand_in = shared::stand_in(&ProxmoxImage::new("", spec.clone())).unwrap_or_default();
        let own = Access::default_of(&stand_in.spec);
        let mut accesses = self.clusters.iter().flat_map(|it| Access::all(&it.spec));
        let key = accesses
            .find(|it| it.source == own.source)
            .and_then(|it| it.key);
        let Some(site) = sites.iter_mut().find(|site| site.key == key) else {
            return;
        };
        let identity = own.identity().and_then(|name| self.identity(name));
        let is_new = |it: &&Object<_>| site.manifest.identity(&it.origin.name).is_none();
        let new = identity.filter(is_new).cloned();
        site.manifest.identities.extend(new);
        let spec = effective::image(spec, &stand_in.spec, identity.map(|it| &*it.spec));
        site.manifest.images.push(origin.with(spec));
    }

    /// Gives `site` what the cluster at `position` has there.
    fn deal(&self, position: usize, access: &Access, site: &mut SiteManifest) {
        let Object {
            spec: cluster,
            origin,
        } = &self.clusters[position];
        let found = access.identity().and_then(|name| self.identity(name));
        let identity = found.map(|found| &found.spec);
        let (name, beside) = match access.source {
            Source::Secret(secret) => (
                Some(&secret.name),
                secret.namespace.is_none().then_some(origin),
            ),
            _ => (identity.map(|it| &it.spec.secret_name), None),
        };
        site.key.clone_from(&access.key);
        site.secret_name = name.cloned();
        site.secret = name.and_then(|name| self.secret(name, beside));
        for domain in access.domains(cluster) {
            site.domains.insert(domain.name.clone());
            site.region = site.region.take().or(domain.region.clone());
        }

        let (own, on_site) = (
            &mut site.manifest,
            effective::cluster(cluster, access, None),
        );
        if let Some(found) = found.filter(|found| own.identity(&found.origin.name).is_none()) {
            own.identities.push(found.clone());
        }
        let plain = own.clusters.len();
        own.clusters.push(origin.with(on_site.clone().into_owned()));
        // A domain that does not exist is reported on the default site.
        let is_here = |domain: Option<&str>| {
            Access::for_new(cluster, domain).ok().and_then(|it| it.key) == access.key
        };
        for group in self.groups.iter().filter(|it| it.cluster == Some(position)) {
            for (domain, mut group) in shares(group, cluster)
                .into_iter()
                .filter(|it| is_here(it.0))
            {
                let overrides = effective::overrides(cluster, access, domain);
                let spec = &mut group.machine.spec;
                *spec =
                    effective::machine(spec, cluster, overrides, identity.map(|it| &**it), false)
                        .into_owned();
                group.identity = identity.cloned();
                group.cluster = Some(plain);
                if let Cow::Owned(spec) = effective::cluster(cluster, access, overrides)
                    && spec != *on_site
                {
                    group.cluster = Some(own.clusters.len());
                    own.clusters.push(origin.with(spec));
                }
                own.groups.push(group);
            }
        }
        for image in &self.images {
            if self.cluster_of_image(image) == Some(position)
                && is_here(image.spec.failure_domain.as_deref())
            {
                let spec = effective::image(&image.spec, &on_site, identity.map(|it| &**it));
                own.images.push(image.origin.with(spec));
            }
        }
    }
}

/// The group stays whole unless its domains differ in more than their hosts.
fn shares<'a>(group: &'a Group, cluster: &'a ProxmoxClusterSpec) -> Vec<(Option<&'a str>, Group)> {
    let mut domains = cluster.failure_domains.iter();
    match domains.any(|it| it.overrides.is_some() || Access::of_domain(cluster, it).key.is_some()) {
        true => group.by_domain(cluster),
        false => vec![(None, group.clone())],
    }
}
