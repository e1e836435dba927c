//! Guests' firewalls.

use capve_sim::{Firewall, TEMPLATE};

use crate::support::{Api, CLONE, VM, fast, vm};

const RULES: &str = "/nodes/pve1/qemu/100/firewall/rules";
const SETS: &str = "/nodes/pve1/qemu/100/firewall/ipset";

#[tokio::test]
async fn a_new_rule_is_off_and_on_top_and_a_stale_digest_removes_none() {
    let api = Api::start(fast().vm(vm())).await;
    for group in ["one", "two", "three"] {
        let rule = [("type", "group"), ("action", group), ("pos", "9")];
        api.post(RULES, &rule).await.data();
    }
    let listed = api.get(RULES).await.data();
    assert!(listed[0]["action"] == "three" && listed[0]["enable"] == 0);

    api.put(&format!("{RULES}/0"), &[("moveto", "2")])
        .await
        .data();
    let digest = listed[0]["digest"].as_str().unwrap();
    let stale = api.delete(&format!("{RULES}/0?digest={digest}")).await;
    assert!(stale.reason.contains("changed by other user"), "{stale:?}");
    let rules = api.sim.firewall(100).rules;
    assert!(
        rules
            .iter()
            .map(|rule| &rule["action"])
            .eq(["two", "three", "one"])
    );
}

#[tokio::test]
async fn a_set_stores_each_block_once_and_without_host_bits() {
    let api = Api::start(fast().vm(vm())).await;
    let set = format!("{SETS}/own");
    let add = async |cidr| api.post(&set, &[("cidr", cidr)]).await;
    add("192.0.2.1").await.is(500, "no such IPSet 'own'");
    api.post(SETS, &[("name", "own")]).await.data();
    add("192.0.2.1/32").await.data();
    add("2001:db8::1/64").await.data();
    add("192.0.2.1").await.refuses("cidr", "already exists");
    add("0.0.0.0/0").await.refuses("cidr", "zero prefix");
    add("192.0.2.1/33").await.refuses("cidr", "invalid format");
    assert_eq!(api.get(&set).await.data()[0]["cidr"], "2001:db8::/64");
    api.delete(&set).await.is(500, "IPSet 'own' is not empty");
}

#[tokio::test]
async fn a_clone_gets_its_templates_firewall_and_a_destroy_removes_it() {
    let api = Api::start(fast()).await;
    api.post(SETS, &[("name", "stale")]).await.data();
    let of_template = "/nodes/pve1/qemu/9000/firewall/options";
    api.put(of_template, &[("enable", "1")]).await.data();
    assert_eq!(api.run(CLONE, &[("newid", "100")]).await, "OK");
    assert_eq!(api.sim.firewall(100), api.sim.firewall(TEMPLATE));
    assert_eq!(api.destroy(VM).await, "OK");
    assert_eq!(api.sim.firewall(100), Firewall::default());
}
