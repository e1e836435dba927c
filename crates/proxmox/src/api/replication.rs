//! Storage replication: the jobs that keep a guest's disks on another host too.

use crate::{
    Client, ReplicationJob, Result,
    client::{FromJson, Json, Parsed, Request, path},
};

impl FromJson for ReplicationJob {
    fn read(row: Json<'_>) -> Parsed<Self> {
        Ok(Self::new(
            row.required("id")?,
            row.required("guest")?,
            row.required("target")?,
            row.optional::<String>("remove_job")?.is_some(),
        ))
    }
}

impl Client {
    /// The jobs of the guests that the token may see.
    pub async fn replication_jobs(&self) -> Result<Vec<ReplicationJob>> {
        let request = Request::get("replication_jobs", path!["cluster", "replication"]);
        self.fetch(request).await
    }

    /// Asks for the job and its replicas to be removed. The scheduler does that within minutes, and
    /// only while the guest exists.
    pub async fn remove_replication_job(&self, job: &ReplicationJob) -> Result<()> {
        let path = path!["cluster", "replication", job.id];
        self.fetch(Request::delete("remove_replication_job", path))
            .await
    }
}
