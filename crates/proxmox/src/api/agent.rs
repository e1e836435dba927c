//! The QEMU guest agent. A silent agent holds one of its host's three workers for three seconds,
//! so these calls are never retried. What a guest says is not to be trusted.

use crate::{
    Client, Error, ErrorKind, GuestAddress, GuestFile, GuestInterface, NodeName, Result, VmId,
    client::{Effect, FromJson, Json, Parsed, Request, path},
};

impl FromJson for GuestInterface {
    fn read(row: Json<'_>) -> Parsed<Self> {
        let mut addresses = Vec::new();
        for entry in row.list("ip-addresses", Ok)? {
            // Windows adds a zone to link-local addresses, which are of no use here.
            if !entry.required::<String>("ip-address")?.contains('%') {
                addresses.push(GuestAddress {
                    address: entry.required("ip-address")?,
                    prefix: entry.required("prefix")?,
                });
            }
        }
        let mac: Option<String> = row.optional("hardware-address")?;
        Ok(Self {
            name: row.required("name")?,
            mac: mac.map(|mac| mac.to_ascii_uppercase()),
            addresses,
        })
    }
}

impl Client {
    /// A guest's refusal comes as a successful reply with `result.error`.
    async fn ask_agent<T: FromJson>(&self, request: Request) -> Result<T> {
        let call = request.call;
        let read_or_refusal = |reply: Json<'_>| {
            let result = reply.data().field("result");
            let refusal = result.field("error");
            if refusal.is_null() {
                return T::read(result).map(Ok);
            }
            let reason: String = refusal.or_default("desc")?;
            let message = format!("the guest agent refused: {reason}");
            let error = Error::new(call, ErrorKind::Other, message);
            Ok(Err(error.with_may_have_run(false)))
        };
        self.call(request.effect(Effect::Probe), read_or_refusal)
            .await?
    }

    pub async fn agent_ping(&self, node: &NodeName, vmid: VmId) -> Result<()> {
        let path = path!["nodes", node, "qemu", vmid, "agent", "ping"];
        self.ask_agent(Request::post("agent_ping", path)).await
    }

    pub async fn agent_interfaces(
        &self,
        node: &NodeName,
        vmid: VmId,
    ) -> Result<Vec<GuestInterface>> {
        let command = "network-get-interfaces";
        let path = path!["nodes", node, "qemu", vmid, "agent", command];
        self.ask_agent(Request::get("agent_interfaces", path)).await
    }

    pub async fn agent_file_read(
        &self,
        node: &NodeName,
        vmid: VmId,
        file: &str,
    ) -> Result<GuestFile> {
        let path = path!["nodes", node, "qemu", vmid, "agent", "file-read"];
        let request = Request::get("agent_file_read", path).with("file", file);
        self.call(request.effect(Effect::Probe), |reply| {
            Ok(GuestFile {
                content: reply.data().required("content")?,
                truncated: reply.data().flag("truncated")?,
            })
        })
        .await
    }
}
