//! The cluster as a whole: version, membership, quorum and VMIDs.

use std::ops::RangeInclusive;

use crate::{
    Client, ClusterStatus, ErrorKind, PropertyString, Result, Version, VmId,
    client::{FromJson, Json, Malformed, Parsed, Request, path, status},
};

impl FromJson for Version {
    fn read(data: Json<'_>) -> Parsed<Self> {
        let text: String = data.required("version")?;
        let mut numbers = text.split(['.', '-', '~']).map(|part| part.parse().ok());
        let mut next = || numbers.next().flatten();
        let unreadable = || Malformed("version: expected one such as 9.0.3".into());
        Ok(Self {
            major: next().ok_or_else(unreadable)?,
            minor: next().ok_or_else(unreadable)?,
            patch: next().unwrap_or(0),
        })
    }
}

impl Client {
    pub async fn version(&self) -> Result<Version> {
        let request = Request::get("version", path!["version"]);
        self.fetch(request).await
    }

    pub async fn cluster_status(&self) -> Result<ClusterStatus> {
        self.call(status::request(), status::read).await
    }

    /// The lowest free VMID. It is not reserved.
    pub async fn next_id(&self) -> Result<VmId> {
        let request = Request::get("next_id", path!["cluster", "nextid"]);
        self.call(request, |r| r.data().parse()).await
    }

    /// Sees every guest, whatever the token's privileges. A host without quorum may wrongly say
    /// yes, so ask a [`Client::trusted`] one before concluding that a VM is gone.
    pub async fn is_vmid_free(&self, vmid: VmId) -> Result<bool> {
        let request = Request::get("is_vmid_free", path!["cluster", "nextid"]).with("vmid", vmid);
        let confirm = |reply: Json<'_>| match reply.data().parse::<VmId>()? {
            free if free == vmid => Ok(true),
            other => Err(Malformed(format!("it is about VMID {other}, not {vmid}"))),
        };
        match self.call(request, confirm).await {
            Err(error) if *error.kind() == ErrorKind::VmIdTaken => Ok(false),
            outcome => outcome,
        }
    }

    /// The range from which the datacenter suggests VMIDs.
    pub async fn vmid_range(&self) -> Result<RangeInclusive<VmId>> {
        let request = Request::get("vmid_range", path!["cluster", "options"]);
        self.call(request, |r| read_vmid_range(r.data().field("next-id")))
            .await
    }
}

/// The option is an object or a property string, and its upper bound is exclusive.
fn read_vmid_range(option: Json<'_>) -> Parsed<RangeInclusive<VmId>> {
    let unreadable = || Malformed("next-id: expected lower and upper bounds".into());
    let bound = |name: &'static str| match option.value().as_str() {
        None => option.optional::<u32>(name),
        Some(text) => {
            let options = PropertyString::parse(text, None).map_err(|_| unreadable())?;
            let bound = options.get(name).map(str::parse).transpose();
            bound.map_err(|_| unreadable())
        }
    };
    let lower = bound("lower")?.unwrap_or(100);
    let upper = bound("upper")?.unwrap_or(1_000_000).saturating_sub(1);
    let clamped = |id: u32| VmId::new(id.clamp(VmId::MIN.get(), VmId::MAX.get()));
    let ends = clamped(lower).and_then(|lower| Ok(lower..=clamped(upper)?));
    ends.map_err(|_| unreadable())
}
