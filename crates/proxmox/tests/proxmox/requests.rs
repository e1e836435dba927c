//! What goes on the wire.

use capve_proxmox::{Client, CloneRequest, ConfigUpdate, ErrorKind, VmId, VolumeId};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::{mock::*, parse};

const HOSTILE: &str = "a&delete=scsi0;lock=1,b=c/d?e#f%41+\r\n é";

/// Splits as Proxmox does, on `;` as well as `&`.
fn fields(form: &str) -> Vec<(String, String)> {
    let form = form.replace(';', "&");
    url::form_urlencoded::parse(form.as_bytes())
        .into_owned()
        .collect()
}

#[tokio::test]
async fn hostile_text_stays_one_value_in_a_form_or_query() {
    let mock = Mock::always(Answer::data(json!({"content": ""}))).await;
    let client = mock.client();
    let mut update = ConfigUpdate::new();
    update.set("description", HOSTILE).unwrap();
    update.set("onboot", false).unwrap();
    update.set("ide0", "none,media=cdrom").unwrap();
    update.delete("ide0").unwrap();
    update.delete("tags").unwrap();
    client
        .update_config(&node(), VM, &update, Some("abc"))
        .await
        .unwrap();
    client.agent_file_read(&node(), VM, HOSTILE).await.unwrap();

    let seen = mock.seen();
    assert_eq!(seen[0].method, "PUT");
    assert_eq!(
        json!(fields(&seen[0].body)),
        json!([
            ["description", HOSTILE],
            ["onboot", "0"],
            ["delete", "ide0,tags"],
            ["digest", "abc"]
        ])
    );
    let (_, query) = seen[1].target.split_once('?').unwrap();
    assert_eq!(json!(fields(query)), json!([["file", HOSTILE]]));
}

#[tokio::test]
async fn a_volume_keeps_its_slashes_and_nothing_else_of_a_url() {
    let mock = Mock::always(Answer::data(json!(UPID))).await;
    let client = Client::new(settings(&[&format!("{}/pve/api2/json/", mock.url)])).unwrap();
    let volume: VolumeId = parse("local:iso/a b?delay=1#%2e.iso");
    client.delete_volume(&node(), &volume).await.unwrap();
    let seen = &mock.seen()[0];
    let encoded = "local:iso/a%20b%3Fdelay=1%23%252e.iso";
    assert_eq!(
        seen.target,
        format!("/pve/api2/json/nodes/pve1/storage/local/content/{encoded}")
    );
    assert!(
        seen.headers
            .contains(&format!("PVEAPIToken=capve@pve!ci={SECRET}\r\n"))
    );
}

#[tokio::test]
async fn an_upload_has_its_checksum_first_and_the_file_last() {
    let mock = Mock::always(Answer::data(json!(UPID))).await;
    let client = mock.client();
    client
        .upload_iso(&node(), &parse("local"), "seed.iso", "image")
        .await
        .unwrap();
    let seen = &mock.seen()[0];
    let lines = seen
        .body
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with("--"));
    let lines: Vec<_> = lines
        .map(|l| l.trim_start_matches("Content-Disposition: form-data; "))
        .collect();
    assert_eq!(
        lines,
        [
            r#"name="content""#,
            "iso",
            r#"name="checksum-algorithm""#,
            "sha256",
            r#"name="checksum""#,
            &hex::encode(Sha256::digest("image")),
            r#"name="filename"; filename="seed.iso""#,
            "image",
        ]
    );
}

#[tokio::test]
async fn nothing_invalid_is_sent() {
    let mock = Mock::always(Answer::data(json!(UPID))).await;
    let client = mock.client();
    let clone = CloneRequest::new(node(), VM, VmId::MAX);
    let named = CloneRequest {
        name: Some("a_b".into()),
        ..clone.clone()
    };
    let linked_elsewhere = CloneRequest {
        storage: Some(parse("ceph")),
        ..clone
    };
    for outcome in [
        client.clone_vm(&named).await,
        client.clone_vm(&linked_elsewhere).await,
        client
            .upload_iso(&node(), &parse("local"), "a\".iso", "")
            .await,
        client
            .update_config_task(&node(), VM, &ConfigUpdate::new(), None)
            .await,
    ] {
        let error = outcome.unwrap_err();
        assert!(*error.kind() == ErrorKind::Invalid && !error.may_have_run());
    }
    assert!(mock.seen().is_empty());
}

#[tokio::test]
async fn a_stop_overrules_a_shutdown_where_that_is_allowed() {
    let mock = Mock::start(|seen| match seen.body.as_str() {
        "" => Answer::data(json!(UPID)),
        _ => Answer::http(
            "400 Refused.",
            r#"{"errors":{"overrule-shutdown":"not for HA"}}"#,
        ),
    })
    .await;
    mock.client().stop(&node(), VM).await.unwrap();
    let bodies: Vec<String> = mock.seen().into_iter().map(|seen| seen.body).collect();
    assert_eq!(bodies, ["overrule-shutdown=1", ""]);
}

#[tokio::test]
async fn a_refused_config_update_may_be_half_applied() {
    let mut update = ConfigUpdate::new();
    update.set("cores", 2).unwrap();
    for (status, may_have_run) in [
        ("500 storage 'ceph' does not exist", true),
        ("500 checksum mismatch (file change by other user?)", false),
    ] {
        let mock = Mock::always(Answer::http(status, "")).await;
        let outcome = mock
            .client()
            .update_config(&node(), VM, &update, None)
            .await;
        assert_eq!(outcome.unwrap_err().may_have_run(), may_have_run);
    }
}
