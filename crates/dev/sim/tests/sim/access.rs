//! Tokens, privileges and pools.

use capve_sim::{TOKEN_ID, Token, VmSpec};
use serde_json::json;

use crate::support::{Api, CLONE, CONFIG, VM, fast, vm};

#[tokio::test]
async fn a_wrong_token_is_a_late_401() {
    let api = Api::start(fast()).await;
    let before = api.sim.now();
    api.with_token(&format!("{TOKEN_ID}=wrong"))
        .get("/version")
        .await
        .is(401, "Authentication failed!");
    assert!(api.sim.now() - before >= 3.0);
}

#[tokio::test]
async fn a_token_confined_to_a_pool_sees_and_changes_only_its_members() {
    let id = "confined@pve!a";
    let token = Token::new(id, "s")
        .grant(
            "/pool/k8s",
            &["VM.Allocate", "VM.Audit", "VM.Config.Options"],
        )
        .grant("/vms/9000", &["VM.Clone"])
        .grant("/storage/ceph", &["Datastore.AllocateSpace"]);
    let config = fast()
        .pool("k8s")
        .token(token)
        .vm(VmSpec::new(200, "pve1", "ceph"));
    let api = Api::start(config).await.with_token(&format!("{id}=s"));
    assert_eq!(api.post(CLONE, &[("newid", "100")]).await.status, 403);
    let params = [("newid", "100"), ("pool", "k8s")];
    let no_bridge = "Permission check failed (/sdn/zones/localnetwork/vmbr0, SDN.Use)";
    api.post(CLONE, &params).await.is(403, no_bridge);
    api.sim
        .grant(id, "/sdn/zones/localnetwork", &["SDN.Use"])
        .unwrap();
    assert_eq!(api.run(CLONE, &params).await, "OK");

    assert!(api.resource(200).await.is_null());
    assert_eq!(api.get("/cluster/nextid?vmid=200").await.status, 400);
    assert_eq!(api.get("/cluster/tasks").await.data(), json!([]));
    assert_eq!(
        api.get("/access/permissions").await.data()["/vms/100"]["VM.Audit"],
        0
    );
    api.put(CONFIG, &[("name", "mine")]).await.data();
    let no_disk = "Permission check failed (/vms/100, VM.Config.Disk)";
    api.put(CONFIG, &[("boot", "order=scsi0")])
        .await
        .is(403, no_disk);
    assert_eq!(api.destroy(VM).await, "OK");
    api.get(CONFIG)
        .await
        .is(403, "Permission check failed (/vms/100, VM.Audit)");
}

#[tokio::test]
async fn a_token_is_shown_the_paths_of_other_acl_entries_on_which_it_has_a_privilege() {
    let reader = Token::new("reader@pve!a", "s").grant("/storage", &["Datastore.Audit"]);
    let other = Token::new("other@pve!a", "s")
        .grant("/storage/ceph", &["Datastore.Allocate"])
        .grant("/vms/100", &["VM.Audit"]);
    let api = Api::start(fast().token(reader).token(other)).await;
    let api = api.with_token("reader@pve!a=s");
    let audit = json!({"Datastore.Audit": 1});
    assert_eq!(
        api.get("/access/permissions").await.data(),
        json!({"/storage": audit, "/storage/ceph": audit})
    );
}

#[tokio::test]
async fn anybody_sees_the_certificates_and_localhost_has_only_the_authority() {
    let api = Api::start(fast().token(Token::new("nobody@pve!a", "s"))).await;
    let nobody = api.with_token("nobody@pve!a=s");
    let named = nobody.get("/nodes/pve2/certificates/info").await.data();
    assert_eq!(named[0]["pem"], api.sim.ca_pem());
    assert_eq!(named[1]["fingerprint"], api.sim.fingerprint());
    let local = nobody.get("/nodes/localhost/certificates/info").await;
    assert_eq!(local.data(), json!([named[0]]));
}

#[tokio::test]
async fn a_revoked_privilege_is_missed_until_it_is_granted() {
    let api = Api::start(fast().vm(vm())).await;
    api.sim.revoke(TOKEN_ID, "/vms", "VM.Audit").unwrap();
    assert_eq!(api.get(CONFIG).await.status, 403);
    api.put(CONFIG, &[("cores", "1")]).await.data();
    api.sim.grant(TOKEN_ID, "/vms/100", &["VM.Audit"]).unwrap();
    api.get(CONFIG).await.data();
    assert!(
        api.sim.grant(TOKEN_ID, "/", &["VM.Monitor"]).is_err(),
        "release 9 has no such privilege"
    );
}
