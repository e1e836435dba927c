//! A thin client, and ways to wait for a condition.

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use capve_sim::{Config, Sim, TOKEN_ID, TOKEN_SECRET, Timings, VmSpec};
use hadris_fs::{Content, Node, Tree};
use hadris_iso::{IsoId, IsoOptions};
use hadris_storage::{BlockSize, MemDevice};
use hyper::ext::ReasonPhrase;
use reqwest::multipart::{Form, Part};
use reqwest::{Certificate, Client, RequestBuilder};
use serde_json::Value;

pub type Params<'a> = &'a [(&'a str, &'a str)];

pub const CLONE: &str = "/nodes/pve1/qemu/9000/clone";
pub const CLONE_ROUTE: &str = "/nodes/{node}/qemu/{vmid}/clone";
pub const CONFIG: &str = "/nodes/pve1/qemu/100/config";
pub const START: &str = "/nodes/pve1/qemu/100/status/start";
pub const STATUS: &str = "/nodes/pve1/qemu/100/status/current";
pub const STOP: &str = "/nodes/pve1/qemu/100/status/stop";
pub const VM: &str = "/nodes/pve1/qemu/100";

/// The default cluster, fast, with live statistics.
pub fn fast() -> Config {
    let timings = Timings {
        statistics: 0.0,
        ..Timings::default()
    };
    Config::default().time_scale(200.0).timings(timings)
}

/// A stopped VM at [`VM`].
pub fn vm() -> VmSpec {
    VmSpec::new(100, "pve1", "ceph")
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub reason: String,
    pub body: Value,
}

impl Reply {
    #[track_caller]
    pub fn data(self) -> Value {
        assert_eq!(self.status, 200, "{self:?}");
        self.body["data"].clone()
    }

    #[track_caller]
    pub fn is(&self, status: u16, reason: &str) {
        assert_eq!(
            (self.status, self.reason.as_str()),
            (status, reason),
            "{}",
            self.body
        );
    }

    #[track_caller]
    pub fn refuses(&self, parameter: &str, reason: &str) {
        assert_eq!(self.status, 400, "{self:?}");
        let given = self.body["errors"][parameter].as_str().unwrap_or_default();
        assert!(given.contains(reason), "{}", self.body);
    }
}

#[derive(Clone)]
pub struct Api {
    pub sim: Sim,
    pub client: Client,
    url: String,
    token: String,
}

pub async fn send(request: RequestBuilder) -> reqwest::Result<Reply> {
    let response = request.send().await?;
    let phrase = response.extensions().get::<ReasonPhrase>();
    let reason = match phrase {
        Some(phrase) => String::from_utf8_lossy(phrase.as_bytes()).into(),
        None => response
            .status()
            .canonical_reason()
            .unwrap_or_default()
            .into(),
    };
    let status = response.status().as_u16();
    let body = serde_json::from_slice(&response.bytes().await?).unwrap_or_default();
    Ok(Reply {
        status,
        reason,
        body,
    })
}

impl Api {
    pub async fn start(config: Config) -> Self {
        let sim = Sim::start(config).await.unwrap();
        let ca = Certificate::from_pem(sim.ca_pem().as_bytes()).unwrap();
        let builder = Client::builder()
            .no_proxy()
            .timeout(Duration::from_secs(30));
        let client = builder.tls_certs_only([ca]).build().unwrap();
        Self {
            url: sim.url(),
            sim,
            client,
            token: format!("{TOKEN_ID}={TOKEN_SECRET}"),
        }
    }

    pub fn via(&self, host: &str) -> Self {
        Self {
            url: self.sim.url_of(host).unwrap(),
            ..self.clone()
        }
    }

    pub fn with_token(&self, token: &str) -> Self {
        Self {
            token: token.into(),
            ..self.clone()
        }
    }

    pub fn request(&self, method: &str, path: &str) -> RequestBuilder {
        let request = self.client.request(
            method.parse().unwrap(),
            format!("{}/api2/json{path}", self.url),
        );
        request.header("Authorization", format!("PVEAPIToken={}", self.token))
    }

    pub async fn get(&self, path: &str) -> Reply {
        send(self.request("GET", path)).await.unwrap()
    }

    pub async fn post(&self, path: &str, params: Params<'_>) -> Reply {
        send(self.request("POST", path).form(params)).await.unwrap()
    }

    pub async fn put(&self, path: &str, params: Params<'_>) -> Reply {
        send(self.request("PUT", path).form(params)).await.unwrap()
    }

    pub async fn delete(&self, path: &str) -> Reply {
        send(self.request("DELETE", path)).await.unwrap()
    }

    /// Follows a task to its end, and returns its exit status.
    pub async fn finish(&self, reply: Reply) -> String {
        let path = format!("{}/status", task_path(&reply.data()));
        let status = async || {
            self.get(&path).await.data()["exitstatus"]
                .as_str()
                .map(String::from)
        };
        eventually(status).await
    }

    pub async fn run(&self, path: &str, params: Params<'_>) -> String {
        self.finish(self.post(path, params).await).await
    }

    pub async fn destroy(&self, path: &str) -> String {
        self.finish(self.delete(path).await).await
    }

    pub async fn upload(&self, host: &str, storage: &str, name: &str, data: &[u8]) -> Reply {
        self.try_upload(host, storage, name, data).await.unwrap()
    }

    pub async fn try_upload(
        &self,
        host: &str,
        storage: &str,
        name: &str,
        data: &[u8],
    ) -> reqwest::Result<Reply> {
        let form = Form::new()
            .text("content", "iso")
            .text("checksum-algorithm", "sha256");
        let file = Part::bytes(data.to_vec()).file_name(name.to_owned());
        let form = form.text("checksum", sha256(data)).part("filename", file);
        let path = format!("/nodes/{host}/storage/{storage}/upload");
        send(self.request("POST", &path).multipart(form)).await
    }

    /// A guest's entry in `/cluster/resources`, or null.
    pub async fn resource(&self, vmid: u32) -> Value {
        let all = self.get("/cluster/resources?type=vm").await.data();
        all.as_array()
            .unwrap()
            .iter()
            .find(|vm| vm["vmid"] == vmid)
            .cloned()
            .unwrap_or_default()
    }

    /// The log of the task that began last.
    pub fn last_log(&self) -> String {
        self.sim.snapshot().tasks.last().unwrap().log.join("\n")
    }

    pub fn value(&self, vmid: u32, key: &str) -> Option<String> {
        self.sim.vm(vmid)?.config.remove(key)
    }
}

pub fn task_path(upid: &Value) -> String {
    let upid = upid.as_str().unwrap();
    format!("/nodes/{}/tasks/{upid}", upid.split(':').nth(1).unwrap())
}

pub fn sha256(data: &[u8]) -> String {
    hex::encode(aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, data))
}

pub async fn eventually<T>(mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let poll = async {
        loop {
            if let Some(found) = probe().await {
                return found;
            }
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), poll)
        .await
        .expect("the condition never held")
}

pub async fn until(condition: impl Fn() -> bool) {
    eventually(async || condition().then_some(())).await;
}

pub fn iso_with(options: &IsoOptions) -> Vec<u8> {
    let mut tree = Tree::new();
    for (name, text) in [("meta-data", "instance-id: one\n"), ("user-data", "")] {
        tree.insert(name, Node::file(Content::bytes(text.as_bytes().to_vec())))
            .unwrap();
    }
    let size = hadris_iso::plan(&tree, options).unwrap().size() as usize;
    let mut device = MemDevice::new(vec![0u8; size], BlockSize::new(2048).unwrap());
    hadris_iso::sync::write(&mut device, &tree, options).unwrap();
    device.into_inner()
}

pub fn seed() -> Vec<u8> {
    iso_with(
        &IsoOptions::new()
            .with_id(IsoId::Volume, "cidata")
            .with_joliet(),
    )
}

/// A file of Proxmox's own data, which is not part of this repository.
pub fn shared_data(test: &str, name: &str) -> Option<PathBuf> {
    let directory = std::env::var_os("CAPVE_SHARED_DATA");
    if directory.is_none() {
        // Not `eprintln!`, which the test harness would capture.
        let notice = format!("SKIPPED {test}: CAPVE_SHARED_DATA is not set\n");
        std::io::stderr().write_all(notice.as_bytes()).unwrap();
    }
    directory.map(|directory| PathBuf::from(directory).join(name))
}
