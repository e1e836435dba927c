//! What is taken from a task's log.

use capve_proxmox::{Error, ErrorKind, TaskLog, Upid};
use proptest::prelude::*;
use serde_json::json;

use crate::{mock::*, parse};

fn log(lines: &[&str]) -> TaskLog {
    TaskLog {
        lines: lines.iter().map(ToString::to_string).collect(),
        total: lines.len() as u64,
    }
}

fn explained(kind: &str, exit_status: &str, lines: &[&str]) -> Error {
    let upid: Upid = parse(&UPID.replace("qmstart", kind));
    let last = format!("TASK ERROR: {exit_status}");
    log(&[lines, &[&last]].concat()).explain(&upid, Error::from_task(kind, exit_status))
}

#[test]
fn a_failure_quotes_the_lines_that_tell_why_and_no_others() {
    let lines = [
        "WARN: iothread cannot be used, ignoring",
        "generating cloud-init ISO",
        "kvm: cannot set up guest memory 'pc.ram': Cannot allocate memory",
        "stopping swtpm instance",
    ];
    assert_eq!(
        explained("qmstart", "start failed: QEMU exited with code 1", &lines).message(),
        "start failed: QEMU exited with code 1 (on pve1). Its log says: \
         kvm: cannot set up guest memory 'pc.ram': Cannot allocate memory"
    );
    let plain = explained("qmstart", "VM is locked (backup)", &["starting"]);
    assert_eq!(plain.message(), "VM is locked (backup) (on pve1)");
    let odd = explained(
        "qmstart",
        "QEMU exited with code 1",
        &["starting", "kvm: out of luck"],
    );
    assert!(odd.message().ends_with("says: kvm: out of luck"), "{odd}");
}

#[test]
fn a_migration_names_its_target_and_reads_the_same_each_time() {
    let at = |time: &str, took: &str| {
        let lines = [
            format!(
                "2026-01-31 {time} # /usr/bin/ssh -o 'HostKeyAlias=pve3' root@192.0.2.3 /bin/true"
            ),
            format!(
                "2026-01-31 {time} ERROR: migration aborted (duration {took}): Can't connect to destination address using public key"
            ),
        ];
        explained("qmigrate", "migration aborted", &[&lines[0], &lines[1]])
    };
    let error = at("12:00:00", "00:00:01");
    assert_eq!(error, at("12:07:41", "00:00:03"));
    assert_eq!(error.kind(), &ErrorKind::SshFailed);
    assert!(error.message().contains("(on pve1, to pve3)"), "{error}");
}

#[test]
fn a_download_names_its_url_without_secrets_and_its_server_classifies_nothing() {
    let url = "https://me:hunter2@images.example/a.qcow2?signature=hunter2";
    let lines = [
        &format!("downloading {url} to /var/lib/vz/import/a.qcow2"),
        &format!("Unable to fetch '{url}'"),
        "2026-01-31 12:00:00 ERROR 503: no quorum.",
    ];
    let error = explained("download", "download failed: exit code 8", &lines);
    let message = error.message();
    assert!(
        message.contains("from https://images.example/a.qcow2)"),
        "{error}"
    );
    assert!(
        message.contains("ERROR 503") && !message.contains("hunter2"),
        "{error}"
    );
    assert_eq!(error.kind(), &ErrorKind::Other);
}

#[test]
fn the_log_classifies_only_what_the_exit_status_leaves_open() {
    let lines = ["cfs-lock 'storage-ceph' error: got lock request timeout"];
    let kind = |exit_status| explained("qmclone", exit_status, &lines).kind().clone();
    assert_eq!(kind("clone failed: exit code 1"), ErrorKind::LockTimeout);
    assert_eq!(kind("VM is locked (backup)"), ErrorKind::Locked);
}

#[test]
fn warnings_are_listed_once() {
    let lines = [
        "WARN: a",
        "b",
        "2026-01-31 12:00:00 WARN: c",
        "WARN: c",
        "TASK WARNINGS: 3",
    ];
    assert_eq!(log(&lines).warnings(), ["a", "c"]);
}

#[test]
fn a_warning_that_proxmox_does_not_count_spoils_a_log() {
    assert!(log(&["update VM 100: -name failover", "TASK OK"]).is_clean());
    let uncounted = "rbd error: rbd: error: image still has watchers";
    assert!(!log(&[uncounted, "TASK OK"]).is_clean());
}

#[tokio::test]
async fn a_log_that_is_gone_or_cut_short_does_not_pass_for_a_clean_one() {
    for (line, is_whole) in [
        ("TASK OK", true),
        ("no content", false),
        ("unable to open file - No such file or directory", false),
    ] {
        let mock = Mock::always(Answer::data(json!([{"n": 1, "t": line}]))).await;
        let read = mock.client().ended_task_log(&parse(UPID)).await;
        assert_eq!(read.is_ok(), is_whole, "{line}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        ..ProptestConfig::with_cases(64)
    })]

    #[test]
    fn any_log_gives_one_short_line(
        lines in prop::collection::vec("(-|0|é|error |http://| \\(duration |\\)|'|\n|to node '){0,300}", 0..8),
    ) {
        let lines: Vec<&str> = lines.iter().map(String::as_str).collect();
        let error = explained("qmigrate", "exit code 1", &lines);
        prop_assert!(error.message().chars().count() <= 1001 && !error.message().contains('\n'));
    }
}
