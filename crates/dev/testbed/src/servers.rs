//! Starts etcd, kube-apiserver and kube-controller-manager, listening on local addresses only.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;

use anyhow::Result;
use rcgen::KeyPair;
use tokio::net::TcpStream;

use crate::client::Access;
use crate::pki::Authority;
use crate::port::Port;
use crate::programs::Kubernetes;
use crate::sandbox::{Process, Sandbox};

/// Records what controllers ask, so that tests can count writes and see what RBAC refused.
const AUDIT_POLICY: &str = "\
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived, ResponseStarted]
rules:
  - level: Metadata
    userGroups: [system:serviceaccounts]
";

pub(crate) struct Etcd {
    url: String,
    _process: Process,
    _ports: [Port; 2],
}

impl Etcd {
    pub async fn start(sandbox: &Sandbox, programs: &Kubernetes) -> Result<Self> {
        let (port, peer_port) = (Port::claim()?, Port::claim()?);
        let url = format!("http://127.0.0.1:{port}");
        let peer_url = format!("http://127.0.0.1:{peer_port}");
        let mut command = sandbox.command(&programs.etcd);
        command.args([
            "--data-dir=etcd",
            "--unsafe-no-fsync",
            "--heartbeat-interval=50",
            "--election-timeout=250",
            &format!("--listen-client-urls={url}"),
            &format!("--advertise-client-urls={url}"),
            &format!("--listen-peer-urls={peer_url}"),
            &format!("--initial-advertise-peer-urls={peer_url}"),
            &format!("--initial-cluster=default={peer_url}"),
        ]);
        let process = sandbox.spawn("etcd", &mut command)?;
        let address = (Ipv4Addr::LOCALHOST, port.number());
        process
            .ready(|| async { Ok(TcpStream::connect(address).await?) })
            .await?;
        Ok(Self {
            url,
            _process: process,
            _ports: [port, peer_port],
        })
    }
}

pub(crate) struct ApiServer {
    /// Access as an administrator.
    pub admin: Access,
    _process: Process,
}

impl ApiServer {
    /// Starts a server whose files and etcd keys lie under `name`. It takes its serving
    /// certificate from `authority`, and trusts that for clients and webhooks.
    pub async fn start(
        sandbox: &Sandbox,
        programs: &Kubernetes,
        etcd: &Etcd,
        name: &str,
        address: SocketAddr,
        authority: &Authority,
    ) -> Result<Self> {
        let token = uuid::Uuid::new_v4().to_string();
        let serving = authority.issue(&[&address.ip().to_string()])?;
        let write = |file: &str, text: &str| sandbox.write(&format!("{name}/{file}"), text);
        let trusted = write("ca.crt", authority.certificate())?;
        write("tls.crt", &serving.certificate)?;
        write("tls.key", &serving.key)?;
        let accounts = KeyPair::generate()?;
        write("accounts.key", &accounts.serialize_pem())?;
        write("accounts.pub", &accounts.public_key_pem())?;
        write("tokens.csv", &format!("{token},admin,admin,system:masters"))?;
        write("audit.yaml", AUDIT_POLICY)?;

        // Services get loopback addresses, and beds that run side by side get different ones.
        let [high, low] = address.port().to_be_bytes();
        let mut command = sandbox.command(&programs.apiserver);
        command
            .current_dir(sandbox.dir().join(name))
            .env("SSL_CERT_FILE", trusted)
            .args([
                &format!("--etcd-servers={}", etcd.url),
                &format!("--etcd-prefix=/{name}"),
                &format!("--bind-address={}", address.ip()),
                &format!("--secure-port={}", address.port()),
                &format!("--service-cluster-ip-range=127.{high}.{low}.0/24"),
                &format!("--service-account-issuer=https://{address}"),
                "--advertise-address=127.0.0.1",
                "--endpoint-reconciler-type=none",
                "--tls-cert-file=tls.crt",
                "--tls-private-key-file=tls.key",
                "--client-ca-file=ca.crt",
                "--service-account-key-file=accounts.pub",
                "--service-account-signing-key-file=accounts.key",
                "--token-auth-file=tokens.csv",
                "--authorization-mode=RBAC",
                "--enable-priority-and-fairness=false",
                "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
                "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
                "--audit-policy-file=audit.yaml",
                "--audit-log-path=audit.log",
            ]);
        let process = sandbox.spawn(name, &mut command)?;
        let admin = Access {
            address,
            authority: authority.certificate().to_owned(),
            token,
        };
        let kube = admin.connect("")?;
        process.ready(|| kube.raw("/readyz")).await?;
        process
            .ready(|| kube.raw("/api/v1/namespaces/kube-system"))
            .await?;
        Ok(Self {
            admin,
            _process: process,
        })
    }
}

/// Start this after the CRDs: the garbage collector looks for new kinds only every 30 s.
pub(crate) fn controller_manager(
    sandbox: &Sandbox,
    programs: &Kubernetes,
    kubeconfig: &Path,
) -> Result<Process> {
    let mut command = sandbox.command(&programs.controller_manager);
    command.arg("--kubeconfig").arg(kubeconfig).args([
        "--secure-port=0",
        "--leader-elect=false",
        "--kube-api-qps=500",
        "--kube-api-burst=500",
        "--controllers=garbagecollector,namespace,clusterrole-aggregation",
    ]);
    sandbox.spawn("kube-controller-manager", &mut command)
}
