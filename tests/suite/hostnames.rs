//! What a guest is called.

use crate::prelude::*;

#[tokio::test]
async fn names_with_dots_or_over_63_characters_give_distinct_hostnames() -> Result<()> {
    let world = World::start().await?;
    let long = "x".repeat(63);
    let names = [
        "k8s-1.34-a".into(),
        "k8s-1.34-b".into(),
        format!("{long}a"),
        format!("{long}b"),
    ];
    let mut hostnames = std::collections::BTreeSet::new();
    for name in &names {
        world.machine(name).await?;
        let machine = world.provisioned(name).await?;
        let vm = world.vm(name).await?;
        let hostname = vm.name().unwrap().to_owned();
        assert!(
            hostname.len() <= 63 && !hostname.contains('.'),
            "{hostname}"
        );
        assert_eq!(
            crate::other_guests::meta_data(&vm)?["local-hostname"],
            hostname
        );
        let address = json!({"type": "Hostname", "address": hostname});
        assert!(machine.items("/status/addresses").contains(&address));
        hostnames.insert(hostname);
    }
    assert_eq!(hostnames.len(), names.len());
    world.assert_quiet().await
}
