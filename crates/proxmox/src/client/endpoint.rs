//! Proxmox API addresses, read as people type them.

use std::{fmt, str::FromStr};

use url::{Host, Url};

use crate::InvalidValue;

const PROXMOX_PORT: u16 = 8006;

/// Where one Proxmox host, or a proxy in front of it, serves the API.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Endpoint {
    /// Without `/api2/json`, a query or a fragment.
    url: Url,
    /// `https://host` may mean a reverse proxy on 443, or Proxmox with its port left out.
    is_port_open_to_doubt: bool,
}

impl Endpoint {
    /// Reads one or more URLs, separated by commas or white space.
    pub fn parse_list(text: &str) -> Result<Vec<Self>, InvalidValue> {
        let mut endpoints = Vec::new();
        refuse_credentials(text)?;
        let words = text.split(|c: char| c == ',' || c.is_whitespace());
        for word in words.filter(|word| !word.is_empty()) {
            let endpoint = word.parse()?;
            if !endpoints.contains(&endpoint) {
                endpoints.push(endpoint);
            }
        }
        if endpoints.is_empty() {
            return Err(refusal(text));
        }
        Ok(endpoints)
    }

    /// The addresses to try, in order.
    pub(super) fn urls(&self) -> Vec<Url> {
        let mut other = self.url.clone();
        if self.is_port_open_to_doubt && other.set_port(Some(PROXMOX_PORT)).is_ok() {
            vec![self.url.clone(), other]
        } else {
            vec![self.url.clone()]
        }
    }

    /// Whether the token would travel unencrypted.
    pub fn is_plain_http(&self) -> bool {
        self.url.scheme() == "http"
    }
}

pub(super) fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.to_canonical().is_loopback(),
        None => false,
    }
}

fn refusal(text: &str) -> InvalidValue {
    let problem = "give an address such as https://pve1.example.com:8006";
    InvalidValue::new("url", text, problem)
}

/// The text is not quoted, since it may hold a password.
fn refuse_credentials(text: &str) -> Result<(), InvalidValue> {
    if text.contains('@') {
        let problem = "leave the user and password out of it; the API token is given separately";
        return Err(InvalidValue::new("url", "…@…", problem));
    }
    Ok(())
}

impl FromStr for Endpoint {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let text = text.trim();
        refuse_credentials(text)?;
        let (scheme, rest) = match text.split_once("://") {
            Some((scheme, rest)) => (Some(scheme), rest),
            None if text.parse::<std::net::Ipv6Addr>().is_ok() => {
                return format!("[{text}]").parse();
            }
            None => (None, text),
        };
        // `Url` hides a port that is the scheme's default, so look at the text.
        let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
        let has_port = authority.contains(':') && !authority.ends_with([']', ':']);
        let mut url = Url::parse(&format!("{}://{rest}", scheme.unwrap_or("https")))
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .filter(|_| !authority.is_empty() && !authority.ends_with(':'))
            .ok_or_else(|| refusal(text))?;
        if scheme.is_none() && !has_port {
            url.set_port(Some(PROXMOX_PORT))
                .map_err(|()| refusal(text))?;
        }
        let prefix: Vec<&str> = url
            .path()
            .split('/')
            .filter(|segment| !segment.is_empty())
            .take_while(|segment| *segment != "api2")
            .collect();
        url.set_path(&prefix.join("/"));
        url.set_query(None);
        url.set_fragment(None);
        Ok(Self {
            is_port_open_to_doubt: scheme.is_some() && url.scheme() == "https" && !has_port,
            url,
        })
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let origin = self.url.origin().ascii_serialization();
        let is_443_meant =
            !self.is_plain_http() && self.url.port().is_none() && !self.is_port_open_to_doubt;
        let port = if is_443_meant { ":443" } else { "" };
        write!(f, "{origin}{port}{}", self.url.path().trim_end_matches('/'))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_https_without_a_port_is_tried_on_two_ports() {
        for (text, expected) in [
            ("https://pve.example", &[443, 8006][..]),
            ("https://[2001:db8::1]/", &[443, 8006]),
            ("https://pve.example:443", &[443]),
            ("pve.example", &[8006]),
            ("http://pve.example", &[80]),
        ] {
            let urls = text.parse::<Endpoint>().unwrap().urls();
            let ports: Vec<u16> = urls.iter().filter_map(Url::port_or_known_default).collect();
            assert_eq!(ports, expected, "{text}");
        }
    }
}
