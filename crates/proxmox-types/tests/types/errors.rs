//! Proxmox's sentences and what they are taken to mean.

use capve_proxmox_types::{Error, ErrorKind, ErrorKind::*, TaskLog, TaskState, Upid};

use crate::parse;

const SENTENCES: &[(&str, ErrorKind)] = &[
    (
        "Configuration file 'nodes/pve1/qemu-server/100.conf' does not exist",
        NotOnNode,
    ),
    (
        "unable to find configuration file for VM 100 on node 'pve1'",
        NotOnNode,
    ),
    ("storage 'nfs2' does not exist", UnknownStorage),
    (
        "hostname lookup 'pve9' failed - failed to get address info for: pve9",
        UnknownNode,
    ),
    ("no such cluster node 'pve9'", UnknownNode),
    (
        "unable to create VM 100: config file already exists",
        VmIdTaken,
    ),
    (
        "unable to create VM 100 - VM 100 already exists on node 'pve2'",
        VmIdTaken,
    ),
    (
        "close (rename) atomic file '/etc/pve/nodes/a/qemu-server/100.conf' failed: File exists",
        VmIdTaken,
    ),
    (
        "clone failed: disk image '/mnt/pve/nfs/images/100/vm-100-cloudinit.qcow2' already exists",
        CloudInitVolumeExists,
    ),
    (
        "clone failed: rbd create 'vm-100-cloudinit' error: rbd: create error: (17) File exists",
        CloudInitVolumeExists,
    ),
    ("VM is locked (backup)", Locked),
    (
        "can't lock file '/var/lock/qemu-server/lock-100.conf' - got timeout",
        LockTimeout,
    ),
    (
        "clone failed: cfs-lock 'storage-ceph' error: got lock request timeout",
        LockTimeout,
    ),
    (
        "checksum mismatch (file change by other user?) at /usr/share/Qemu.pm line 9.",
        DigestMismatch,
    ),
    ("checksum mismatch: got 'a' != expect 'b'", ChecksumMismatch),
    ("cluster not ready - no quorum?", NoQuorum),
    ("VM 100 already running", AlreadyRunning),
    ("VM 100 is not running", NotRunning),
    ("VM 100 is running - destroy failed", StillRunning),
    ("QEMU guest agent is not running", AgentNotRunning),
    ("No QEMU guest agent configured", AgentNotRunning),
    ("can't remove VM 100 - protection mode enabled", Protected),
    (
        "base volume 'ceph:base-9000-disk-0' is still in use by linked cloned",
        InUse,
    ),
    ("resource ID 'vm:100' already defined", AlreadyExists),
    (
        "cannot delete service 'vm:100', not HA managed!",
        UnknownHaEntry,
    ),
    (
        "cannot index groups: ha groups have been migrated to rules",
        Unsupported,
    ),
    ("HA rule 'cp' does not exist", UnknownHaEntry),
    // Near misses: none of these means that a VM is elsewhere or that its VMID is taken.
    ("volume 'local:iso/seed.iso' does not exist", Other),
    ("bridge 'vmbr9' does not exist", Other),
    (
        "disk image '/var/lib/vz/images/100/vm-100-disk-0.raw' already exists",
        Other,
    ),
    ("VM quit/powerdown failed - got timeout", Other),
    ("unexpected status", Other),
];

fn upid() -> Upid {
    parse("UPID:pve1:00000001:00000001:65920080:qmclone:9000:capve@pve!ci:")
}

#[test]
fn a_sentence_means_the_same_in_a_reply_and_at_the_end_of_a_task() {
    for (words, kind) in SENTENCES {
        let error = Error::from_reply("start", 500, words);
        assert_eq!((error.kind(), error.message()), (kind, *words));
        assert_eq!(error.may_have_run(), *kind == Other, "{words}");
        let TaskState::Failed(error) = TaskState::ended(&upid(), words) else {
            panic!("{words} passed for success");
        };
        assert_eq!(error.kind(), kind, "{words}");
        assert!(error.may_have_run());
    }
}

#[test]
fn warnings_are_success() {
    for (exit_status, warnings) in [("OK", 0), ("WARNINGS: 2", 2)] {
        assert_eq!(
            TaskState::ended(&upid(), exit_status),
            TaskState::Succeeded { warnings }
        );
    }
}

#[test]
fn a_status_outranks_the_words() {
    for (status, kind, may_have_run) in [
        (302, BadReply, true),
        (400, Invalid, false),
        (401, Unauthorized, false),
        (404, BadReply, true),
        (501, Unsupported, false),
        (504, OutcomeUnknown, true),
        (507, Other, true),
        (595, HostUnreachable, false),
        (596, OutcomeUnknown, true),
        (599, OutcomeUnknown, true),
    ] {
        let error = Error::from_reply("start", status, "VM is locked (clone)");
        assert_eq!(
            (error.kind(), error.may_have_run()),
            (&kind, may_have_run),
            "{status}"
        );
    }
}

#[test]
fn a_refusal_names_the_path_and_privilege() {
    let forbidden = |path: &str, privilege: &str| Forbidden {
        path: path.into(),
        privilege: privilege.into(),
    };
    for (words, kind) in [
        (
            "Permission check failed (/vms/100, VM.Audit)",
            forbidden("/vms/100", "VM.Audit"),
        ),
        (
            "Permission check failed (pool 'k8s' does not exist)",
            Invalid,
        ),
        ("Permission check failed", forbidden("", "")),
    ] {
        assert_eq!(Error::from_reply("start", 403, words).kind(), &kind);
    }
}

#[test]
fn an_agent_that_refuses_is_told_from_one_that_is_silent() {
    let failure = |words| Error::from_reply("agent_file_read", 500, words);
    let refusal = failure("Agent error: Failed to open file '/run/x': No such file or directory");
    assert!(refusal.is_agent_refusal());
    assert_eq!(refusal.kind(), &Other);
    assert!(!failure("QEMU guest agent is not running").is_agent_refusal());
}

#[test]
fn a_refused_tag_is_told_from_other_refusals() {
    let failure = |words| Error::from_reply("update_config", 403, words);
    let refusal = failure("Permission check failed (/, Sys.Modify for modifying tag 'capve')");
    assert!(refusal.refuses_tag("capve"));
    assert!(!refusal.refuses_tag("pve"));
    assert!(!failure("Permission check failed (/vms/100, VM.Config.Options)").refuses_tag("capve"));
}

#[test]
fn a_refused_parameter_is_named_by_a_failed_check_only() {
    let words = "Parameter verification failed. overrule-shutdown: property is not defined";
    let failure = |status| Error::from_reply("stop", status, words);
    assert!(failure(400).refuses_parameter("overrule-shutdown"));
    assert!(!failure(400).refuses_parameter("timeout"));
    assert!(!failure(500).refuses_parameter("overrule-shutdown"));
}

#[test]
fn a_missing_log_is_told_from_a_task_that_misses_a_file() {
    let line = "unable to open file - No such file or directory";
    let log = |total| TaskLog {
        lines: vec![line.into()],
        total,
    };
    assert_eq!(log(1).missing_notice(), Some(line));
    assert_eq!(log(2).missing_notice(), None);
}
