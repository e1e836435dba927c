//! Endpoints, tokens and trust.

use capve_proxmox::{Client, Endpoint, Settings, Token, Trust};

use crate::generators::{around, check, round_trips};

#[test]
fn urls_read_the_same_however_they_are_typed() {
    let shown = |text| Endpoint::parse_list(text).unwrap()[0].to_string();
    for typed in [
        "pve1.example",
        "PVE1.example:8006",
        " https://pve1.example:8006/\n",
        "HTTPS://pve1.example:8006/api2/json",
        "pve1.example/api2/json/api2/json/",
        "https://pve1.example:8006/#v1:0:18:4",
    ] {
        assert_eq!(shown(typed), "https://pve1.example:8006", "{typed:?}");
    }
    assert_eq!(shown("2001:db8::1"), "https://[2001:db8::1]:8006");
    assert_eq!(
        shown("proxy.example:443/pve/api2/json"),
        "https://proxy.example:443/pve"
    );
    assert_eq!(Endpoint::parse_list("a, b\nc,a:8006").unwrap().len(), 3);
    for bad in [
        "",
        " , ",
        "ftp://pve1",
        "https://",
        "pve1:port",
        "https:/pve1",
        "/api2/json",
    ] {
        assert!(Endpoint::parse_list(bad).is_err(), "{bad:?}");
    }
    let refusal = Endpoint::parse_list("https://root:hunter2@pve1").unwrap_err();
    assert!(!refusal.to_string().contains("hunter2"));
}

#[test]
fn tokens_are_trimmed_and_never_printed() {
    let token = Token::new(" capve@pve!ci\n", "s3cret\n").unwrap();
    assert_eq!(token, Token::new("capve@pve!ci", "s3cret").unwrap());
    assert!(!format!("{:?}", Settings::new(vec![], token)).contains("s3cret"));
    for (id, secret) in [
        ("s3cret", "a@b!c"),
        ("a@b!c=s3cret", "x"),
        ("a@b!c", "s3cret\nX: y"),
    ] {
        let refusal = Token::new(id, secret).unwrap_err();
        assert!(!format!("{refusal} {refusal:?}").contains("s3cret"));
    }
}

#[test]
fn endpoints_round_trip() {
    round_trips::<Endpoint>(r"(https?://)?(pve|\[::1\])(:(80|443|8006))?(/p)?(/api2/json)?/?");
}

#[test]
fn tls_settings_are_taken_or_refused_without_being_quoted() {
    let refusal = |tls| {
        let token = Token::new("capve@pve!a", "secret").unwrap();
        let settings = Settings::new(Endpoint::parse_list("127.0.0.1").unwrap(), token);
        let client = Client::new(Settings { tls, ..settings });
        client.err().map(|error| error.to_string())
    };
    let pem = "-----BEGIN CERTIFICATE-----\n[A-Za-z0-9+/]{64}\n-----END CERTIFICATE-----";
    let hides = |refusal: Option<String>| refusal.is_none_or(|text| text.contains("(hidden)"));
    check(around(pem), |text| {
        assert!(hides(refusal(Trust::RootCa(text))));
    });
    check(around("([0-9a-fA-F]{2}:?){31,32}"), |text| {
        assert!(hides(refusal(Trust::Fingerprint(text))));
    });
}
