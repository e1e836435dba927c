//! A machine's life when nothing goes wrong.

use crate::prelude::*;

#[tokio::test]
async fn a_machine_gets_one_vm_and_leaves_nothing() -> Result<()> {
    let world = World::start().await?;
    world.machine("a").spec(json!({"numCores": 6})).await?;
    let machine = world.provisioned("a").await?;

    let vm = world.vm("a").await?;
    assert!(vm.running);
    assert_eq!(vm.get("cores"), Some("6"));
    let provider_id = format!("proxmox://{}", vm.uuid().unwrap());
    assert_eq!(machine["spec"]["providerID"], provider_id);
    let network = vm.boots[0].seed_text("network-config").unwrap();
    assert!(network.contains(&format!("{}/24", machine.addresses()[0])));

    world.join("a").await?;
    let ejected = |sim: &capve_sim::Sim| sim.snapshot().isos.is_empty();
    world.until_sim("the seed is deleted", ejected).await?;
    world.assert_quiet().await?;

    world.delete_cluster(CLUSTER).await?;
    assert_eq!(world.calls("POST", "/clone"), 1);
    world.assert_nothing_left().await
}
