//! Storage replication: the jobs that keep a guest's disks on another host too.

use crate::{
    Client, NodeName, Result, VmId,
    client::{
        reply::{Json, Parsed},
        request::{Request, path},
    },
};

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ReplicationJob {
    /// Such as `100-0`.
    pub id: String,
    pub guest: VmId,
    /// The host that holds the replicas.
    pub target: NodeName,
    pub is_being_removed: bool,
}

impl ReplicationJob {
    fn read(row: Json<'_>) -> Parsed<Self> {
        Ok(Self {
            id: row.required("id")?,
            guest: row.required("guest")?,
            target: row.required("target")?,
            is_being_removed: row.optional::<String>("remove_job")?.is_some(),
        })
    }
}

impl Client {
    /// The jobs of the guests that the token may see.
    pub async fn replication_jobs(&self) -> Result<Vec<ReplicationJob>> {
        let request = Request::get("replication_jobs", path!["cluster", "replication"]);
        self.call(request, |r| r.data().rows(ReplicationJob::read))
            .await
    }

    /// Asks for the job and its replicas to be removed. The scheduler does that within minutes, and
    /// only while the guest exists.
    pub async fn remove_replication_job(&self, job: &ReplicationJob) -> Result<()> {
        let path = path!["cluster", "replication", job.id];
        self.call(Request::delete("remove_replication_job", path), |_| Ok(()))
            .await
    }
}
