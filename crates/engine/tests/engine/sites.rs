//! What the ways into one site share.

use std::sync::Arc;

use capve_engine::{Clock, Connection, Site, Sites, Subscribers};
use capve_plan::site::SiteId;
use capve_proxmox::{ClusterIdentity, Endpoint, Settings, Token, Trust};
use capve_sim::{Config, Sim, TOKEN_ID, TOKEN_SECRET};
use tokio::net::{TcpListener, TcpStream};

use crate::panics::eventually;

#[test]
fn a_note_without_an_authority_shares_the_site_of_its_name_but_never_joins_two() {
    let sites = Sites::default();
    let site = |authority: Option<&str>| {
        let nodes = ["pve".parse().unwrap()].into();
        let authority = authority.map(String::from);
        let id = SiteId(ClusterIdentity {
            name: None,
            nodes,
            authority,
        });
        Arc::as_ptr(&sites.get(&id, Clock::default()))
    };
    let [old, one, other] = [None, Some("AA"), Some("BB")].map(site);
    assert!(old == one && one != other);
    assert_eq!([None, Some("AA"), Some("BB")].map(site), [old, one, other]);
}

/// Leads each connection to the next of `urls`, and closes it after a moment, as a proxy may.
async fn load_balancer(urls: Vec<String>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        for url in urls.iter().cycle() {
            let (mut from, _) = listener.accept().await.unwrap();
            let address = url.trim_start_matches("https://").trim_end_matches('/');
            let mut to = TcpStream::connect(address).await.unwrap();
            tokio::spawn(async move {
                let copy = tokio::io::copy_bidirectional(&mut from, &mut to);
                tokio::time::timeout(std::time::Duration::from_secs(1), copy).await
            });
        }
    });
    url
}

#[tokio::test]
async fn a_token_that_shares_a_list_still_notices_a_load_balancer() {
    let sim = Sim::start(Config::default().time_scale(20.0))
        .await
        .unwrap();
    let url = load_balancer(sim.urls()).await;
    let site = Site::new("20".parse().unwrap());
    let open = || {
        let token = Token::new(TOKEN_ID, TOKEN_SECRET).unwrap();
        let mut settings = Settings::new(Endpoint::parse_list(&url).unwrap(), token);
        settings.tls = Trust::Insecure;
        Connection::to(site.clone(), settings, Subscribers::default(), 64).unwrap()
    };
    let both = [open(), open()];
    eventually(|| both.iter().all(|one| one.client.is_load_balanced())).await;
}
