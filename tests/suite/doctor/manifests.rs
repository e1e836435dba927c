//! Manifests as people write, save and pipe them.

use capve_testbed::parse_yaml;

use super::*;
use crate::support::shared_data;

#[tokio::test]
async fn any_spelling_of_a_manifest_gives_the_same_findings_on_the_same_lines() -> Result<()> {
    let clinic = Clinic::start(|sim| sim).await?;
    let manifest = edited(&[("numCores: 2", "numCores: many")]);
    let expected = [(line(&manifest, "many"), "write a whole number")];
    let windows = format!("\u{feff}{}", manifest.replace('\n', "\r\n"));
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let commented = manifest.replace("\n---\n", "\n--- # next\n") + "---\n# nothing\n";
    for bytes in [windows.as_bytes(), &utf16, commented.as_bytes()] {
        let mut doctor = clinic.doctor(&["-f", "-"])?;
        doctor.stdin(File::open(clinic.sandbox.write("input", bytes)?)?);
        let found = diagnose(doctor).await?;
        found.assert_problems(&expected);
        assert_eq!(found.hosts().len(), 5);
    }

    let list = json!({"apiVersion": "v1", "kind": "List", "items": parse_yaml(&manifest)?});
    let list = format!("{list:#}");
    let found = clinic.check(&list).await?;
    found.assert_problems(&[(line(&list, "many"), "write a whole number")]);
    assert_eq!(found.hosts().len(), 5);
    Ok(())
}

#[tokio::test]
async fn each_mistake_in_the_text_has_its_line_and_causes_no_further_finding() -> Result<()> {
    let clinic = Clinic::start(|sim| sim).await?;
    let manifest = edited(&[
        ("[192.0.2.53]", "\n  - [53]\n  - 192.0.2.999"),
        ("[pve1, pve2, pve3]", "${HOSTS}"),
        ("prefix: 24", "prefix: ${IP_PREFIX:=24}"),
        ("templateID: 9000", "templateId: 9000"),
        ("memoryMiB: 4096", "memoryMiB: 4095"),
        ("sizeGb: 20", "sizeGb: 20, full: true"),
        ("replicas: 2", "replicas: ${WORKERS}"),
        ("name: demo-worker}", "name: demo-wroker}"),
        ("  run: echo", "\trun: echo"),
    ]);
    let at = |words| line(&manifest, words);
    clinic.check(&manifest).await?.assert_problems(&[
        (at("[53]"), "a list is not possible"),
        (at(".999"), "is not an IP address"),
        (at("HOSTS"), "${HOSTS} is not filled in"),
        (at("IP_PREFIX"), "${IP_PREFIX} is not filled in"),
        (at("templateId"), "write templateID"),
        (at("4095"), "a multiple of 8"),
        (at("sizeGb"), "move it to spec.template.spec"),
        (at("WORKERS"), "${WORKERS} is not filled in"),
        (at("wroker"), "correct the name"),
        (at("\trun"), "not valid YAML"),
    ]);

    // Between brackets a variable breaks the YAML, and is named all the same.
    let manifest = edited(&[
        ("[pve1, pve2, pve3]", "[pve1, ${HOSTS}] # $${ESCAPED}"),
        ("prefix: 24", "prefix: ${IP_PREFIX:=24}"),
    ]);
    clinic.check(&manifest).await?.assert_problems(&[
        (line(&manifest, "HOSTS"), "${HOSTS} is not filled in"),
        (
            line(&manifest, "IP_PREFIX"),
            "${IP_PREFIX} is not filled in",
        ),
    ]);

    clinic
        .check("")
        .await?
        .assert_problems(&[(0, "holds no object")]);
    clinic
        .check(b"# a\n# \xe9\n")
        .await?
        .assert_problems(&[(2, "UTF-8")]);
    let unmarked_utf16 = Vec::from_iter(MANIFEST.encode_utf16().flat_map(u16::to_le_bytes));
    let found = clinic.check(unmarked_utf16).await?;
    found.assert_problems(&[(1, "save the file as UTF-8")]);
    for (pasted, words) in [
        (format!("```yaml\n{MANIFEST}"), "backticks"),
        (MANIFEST.replacen(": ", ":\u{a0}", 1), "no-break space"),
    ] {
        clinic.check(pasted).await?.assert_problems(&[(1, words)]);
    }
    let absent = diagnose(clinic.doctor(&["-f", "absent.yaml"])?).await?;
    absent.assert_problems(&[(0, "absent.yaml: cannot be read")]);
    Ok(())
}

#[tokio::test]
async fn each_broken_cel_rule_is_reported_once_on_its_line() -> Result<()> {
    let clinic = Clinic::start(|sim| sim).await?;
    let volume =
        "additionalVolumes:\n        - disk: virtio1\n          sizeGb: 1\n          ssd: true";
    let manifest = edited(&[
        ("    port: 6443\n", ""),
        // The webhook refuses this too.
        ("dnsServers:", "abandonAfter: soon\n  dnsServers:"),
        ("full: true", "full: false\n      format: raw"),
        ("numCores: 2", "vmIDRange: {start: 300, end: 200}"),
        ("bootVolume: {disk: scsi0, sizeGb: 20}", volume),
        ("sourceNode: pve1", "providerID: proxmox://a"),
    ]);
    let at = |words| line(&manifest, words);
    let mut doctor = clinic.reading(&manifest, &[])?;
    doctor.env_remove("PROXMOX_URL");
    diagnose(doctor).await?.assert_problems(&[
        (at("controlPlaneEndpoint"), "port is missing"),
        (at("soon"), "spec.abandonAfter: "),
        (
            at("format:"),
            "spec.template.spec.format: needs a full clone",
        ),
        (at("vmIDRange"), "end is below start"),
        (at("ssd:"), "[0].ssd: is not possible on a virtio disk"),
        (at("providerID"), "belongs to one machine"),
        (0, "set url"),
    ]);
    Ok(())
}

#[tokio::test]
async fn a_flavor_that_was_not_rendered_has_only_its_variables_wrong() -> Result<()> {
    let clinic = Clinic::start(|sim| sim).await?;
    for file in std::fs::read_dir(programs::repository().join("templates"))? {
        let path = file?.path();
        if path.is_file() && path.to_string_lossy().contains("/cluster-template") {
            let mut doctor = clinic.reading(std::fs::read(&path)?, &[])?;
            doctor.env_remove("PROXMOX_URL");
            let found = diagnose(doctor).await?;
            found.assert_has("problem", "${CLUSTER_NAME} is not filled in");
            let is_news = |finding: &&Value| {
                let message = finding.text("/message");
                finding["check"] == "manifest"
                    && finding["level"] == "problem"
                    && !message.contains("not filled in")
            };
            let other = found.0.items("/findings").iter().find(is_news);
            assert_eq!(other, None, "in {}", path.display());
        }
    }

    // The webhook judges its templates with the same code, before any patch.
    let class = programs::repository().join("templates/clusterclass-proxmox-kubeadm.yaml");
    let found = clinic.check(std::fs::read(class)?).await?;
    found.assert_problems(&[]);
    found.assert_has("warning", "a ClusterClass patches its templates");
    Ok(())
}

#[tokio::test]
async fn published_manifests_are_read_and_misplaced_fields_are_named() -> Result<()> {
    let test = "published_manifests_are_read_and_misplaced_fields_are_named";
    let Some(directory) = shared_data(test, "manifests")? else {
        return Ok(());
    };
    let clinic = Clinic::start(|sim| sim).await?;
    let mut misplaced = Vec::new();
    for file in std::fs::read_dir(directory)? {
        let path = file?.path();
        if path.extension().is_none_or(|ending| ending != "yaml") {
            continue;
        }
        let manifest = std::fs::read_to_string(&path)?;
        let found = clinic.check(&manifest).await?;
        for finding in found.0.items("/findings") {
            if finding["check"] == "manifest" && finding["level"] == "problem" {
                assert!(
                    finding
                        .text("/message")
                        .ends_with("move it to spec.template.spec"),
                    "{finding}"
                );
                let number = usize::try_from(finding["line"].as_u64().unwrap_or_default())?;
                misplaced.extend(
                    manifest
                        .lines()
                        .nth(number - 1)
                        .map(|line| line.trim().to_owned()),
                );
            }
        }
    }
    assert_eq!(
        misplaced,
        ["format: qcow2", "full: true", "format: qcow2", "full: true"]
    );
    Ok(())
}

#[tokio::test]
async fn a_manifest_that_multiplies_its_parts_takes_little_memory_and_time() -> Result<()> {
    let clinic = Clinic::start(|sim| sim).await?;
    let long = "k".repeat(100_000);
    let many = |item: &dyn Fn(usize) -> String| String::from_iter((0..10_000).map(item));
    let ours = "apiVersion: infrastructure.cluster.x-k8s.io/v1alpha2\nkind: ProxmoxMachineTemplate";
    let template = |name: &str, spec: &str| {
        format!("{ours}\nmetadata: {{name: {name}}}\nspec: {{template: {{spec: {{{spec}}}}}}}\n")
    };
    let set = |number| {
        format!(
            "---\n{{apiVersion: a/v1, kind: Set, metadata: {{name: s{number}}}, spec: \
             {{infrastructureRef: {{kind: ProxmoxMachineTemplate, name: t}}}}}}\n"
        )
    };
    let shapes = [
        // A long key over many items.
        (
            format!("? {long}\n: [{}]", many(&|_| "0, ".into())),
            "not a Kubernetes object",
        ),
        // A long name in many findings.
        (
            template(&long, &many(&|number| format!("x{number}: 1, "))),
            "x9999: is not a field",
        ),
        // Long text under many aliases.
        (
            format!("a: &a {long}\nb: [{}]\n---\n", "*a, ".repeat(90)).repeat(20),
            "aliases",
        ),
        // A large template for many groups.
        (
            template("t", &format!("templateID: 9000, description: {long}")) + &many(&set),
            "too many",
        ),
    ];
    for (manifest, words) in shapes {
        clinic.sandbox.write(FILE, manifest)?;
        // Limits on data and on CPU time, which a busy machine does not change.
        let limited = r#"ulimit -d 300000 && ulimit -t 30 && exec "$0" doctor -f "$1""#;
        let mut shell = clinic.sandbox.command("/bin/sh".as_ref());
        shell
            .args(["-c", limited])
            .arg(programs::capve()?)
            .arg(FILE);
        shell
            .env("TOKIO_WORKER_THREADS", "1")
            .env_remove("PROXMOX_URL");
        let ended = output(shell).await?;
        assert_eq!(ended.status.code(), Some(1), "{words}");
        assert!(String::from_utf8(ended.stdout)?.contains(words), "{words}");
    }
    Ok(())
}
