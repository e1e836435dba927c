//! What depends on which hosts the URLs lead to.

use super::*;

#[tokio::test]
async fn a_host_whose_corosync_has_stopped_is_named() -> Result<()> {
    let clinic = Clinic::start(|sim| sim).await?;
    clinic.sim.stop_corosync("pve2")?;
    let found = diagnose(clinic.doctor(&[])?).await?;
    found.assert_problems(&[(0, "pve2 has no quorum, though its cluster status claims it")]);
    Ok(())
}

#[tokio::test]
async fn two_installations_with_the_same_names_in_one_list_are_told_apart() -> Result<()> {
    let clinic = Clinic::start(|sim| sim).await?;
    let namesake = Sim::start(Config::default().time_scale(50.0)).await?;
    let mut doctor = clinic.doctor(&[])?;
    let urls = [clinic.sim.url(), namesake.url()].join(",");
    let authorities = [clinic.sim.ca_pem(), namesake.ca_pem()].concat();
    doctor.envs([("PROXMOX_URL", urls), ("PROXMOX_ROOT_CA", authorities)]);
    let found = diagnose(doctor).await?;
    found.assert_problems(&[(0, "its certificate authority is")]);
    found.assert_has("problem", &namesake.url());
    Ok(())
}

#[tokio::test]
async fn seeds_that_would_go_over_ssh_are_warned_of_and_a_slow_storage_is_named() -> Result<()> {
    let backups = Storage::new("backups", StorageKind::Pbs).hosts(&["pve2"]);
    let clinic = Clinic::start(|sim| sim.storage(backups).time_scale(2.0)).await?;
    clinic.sim.silence_storage("backups", true)?;
    let through_pve1 = async || {
        let mut doctor = clinic.reading(MANIFEST, &[])?;
        doctor.env("PROXMOX_URL", clinic.sim.url());
        diagnose(doctor).await
    };
    let found = through_pve1().await?;
    found.assert_has("warning", "pve2, pve3: no URL leads there");
    found.assert_problems(&[(0, "not active: backups")]);
    found.assert_has("problem", "list the URL of pve2, or set seedStorage");

    clinic
        .sim
        .add_storage(Storage::new("isos", StorageKind::Nfs));
    let found = through_pve1().await?;
    found.assert_problems(&[]);
    assert_eq!(found.at("warning"), [""; 0]);
    Ok(())
}
